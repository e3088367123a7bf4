"""What the rankers read, and what they learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats, Ints
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import has_known_outcome, is_priority


@dataclass(frozen=True)
class RankerInputs:
    numbers: pd.DataFrame
    """The float32 inputs of all features, and those that the models without labels derive from them."""
    keys: pd.DataFrame
    """The int64 hash of each text column."""
    anomaly_terms: Floats
    anomaly_scores: Floats
    amounts: Floats

    def __len__(self) -> int:
        return len(self.amounts)

    def take(self, rows: Ints | Flags | slice) -> Self:
        frames = self.numbers.iloc[rows], self.keys.iloc[rows]
        return type(self)(*frames, self.anomaly_terms[rows], self.anomaly_scores[rows], self.amounts[rows])


@dataclass(frozen=True)
class RankerData:
    inputs: RankerInputs
    targets: Flags
    is_priority: Flags
    weights: Floats
    folds: Ints
    log_sampling_rate: float
    """The log of the share of legitimate rows that are here. Adding it to a logit undoes the subsampling."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, inputs: RankerInputs, parameters: Hyperparameters) -> Self:
        """Select the rankers' rows from a training `frame` and its `inputs`."""
        selected = frame["ranker_weight"].to_numpy() > 0
        frame, inputs = frame[selected], inputs.take(selected)
        weights, priority = frame["ranker_weight"].to_numpy(copy=True), is_priority(frame).to_numpy()
        sampling_rate = 1 / weights[~priority].mean() if (~priority).any() else 1
        weights[~priority] *= sampling_rate
        is_unreviewed = ~has_known_outcome(frame).to_numpy()
        weights[is_unreviewed] *= parameters.unreviewed_weight

        # Few verdicts give little contrast, so the most anomalous unreviewed rows serve as a prior.
        targets, is_prior = frame["is_fraud"].to_numpy(), np.zeros(len(frame), bool)
        if is_unreviewed.any() and parameters.prior_frauds:
            scores = inputs.anomaly_scores
            is_prior = is_unreviewed & (
                scores >= np.quantile(scores[is_unreviewed], 1 - parameters.prior_share)
            )
            prior_weight = parameters.prior_frauds**2 / (parameters.prior_frauds + targets.sum())
            weights[is_prior] = prior_weight / is_prior.sum()
        return cls(
            inputs,
            targets | is_prior,
            priority,
            weights,
            frame["fold"].to_numpy(),
            float(np.log(sampling_rate)),
        )

    def exclude_fold(self, fold: int) -> Self:
        """Return the rows that the member for `fold` learns from. It gets all if no other fold has any."""
        rows = self.folds != fold if (self.folds != fold).any() else slice(None)
        arrays = self.targets[rows], self.is_priority[rows], self.weights[rows], self.folds[rows]
        return type(self)(self.inputs.take(rows), *arrays, self.log_sampling_rate)

    def subsample_negatives(self, row_count: int) -> Self:
        """Return the frauds, the verdicts, and about `row_count` of the other rows."""
        is_common = ~self.targets & ~self.is_priority
        rate = min(row_count / max(is_common.sum(), 1), 1)
        rows = ~is_common | (np.diff(np.floor(np.cumsum(is_common) * rate), prepend=0) > 0)
        arrays = self.targets[rows], self.is_priority[rows], self.weights[rows], self.folds[rows]
        return type(self)(self.inputs.take(rows), *arrays, self.log_sampling_rate + float(np.log(rate)))

    @property
    def base_logit(self) -> float:
        """The log odds of fraud among these rows, smoothed so that they are finite."""
        return float(np.log((self.weights @ self.targets + 1) / (self.weights @ ~self.targets + 1)))
