"""The score with labels: the weighted mean of the rankers' logits.

Every ranker has one member for each fold, trained on the other folds. A row from the labelled period is
scored by the member that has not seen it, and a later row by all of them. So no score is in-sample.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats
from nightaudit.models import networks
from nightaudit.models.training import LossHistory
from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import count_cases, has_known_outcome, is_priority
from nightaudit.transactions.model.linear_ranker import LinearRanker
from nightaudit.transactions.model.network_encoder import NetworkEncoder
from nightaudit.transactions.model.network_ranker import NetworkRanker
from nightaudit.transactions.model.ranker_data import RankerData, RankerInputs
from nightaudit.transactions.model.sampling import VALIDATION_FOLD
from nightaudit.transactions.model.tree_ranker import TreeMember, TreeRanker, TreeState

LINEAR, NETWORK = "linear", "network"
_STATE_FILE, _NETWORK_FILE = "ensemble.json", "network.keras"


class EnsembleState(Record):
    """All of an ensemble but its network's weights."""

    shares: dict[str, float]
    labelled_until: int
    """The time of the last row that the rankers learned from, in microseconds."""
    log_sampling_rate: float
    outlier_logit: float
    """The observed log odds that a row above `outlier_score` is a fraud."""
    linear: LinearRanker
    encoder: NetworkEncoder
    trees: dict[str, list[TreeState]]


@dataclass(frozen=True)
class RankerEnsemble:
    state: EnsembleState
    network: NetworkRanker
    parameters: Hyperparameters

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        inputs: RankerInputs,
        settings: DetectorSettings,
        parameters: Hyperparameters,
    ) -> tuple[Self, LossHistory]:
        data = RankerData.from_frame(frame, inputs, parameters)

        def fit_trees() -> dict[str, list[TreeState]]:
            folds = range(parameters.fold_count)
            return {
                name: [
                    TreeMember.fit(data.exclude_fold(n), name, parameters, settings.seed + n).state
                    for n in folds
                ]
                for name in parameters.tree_parameters
            }

        with ThreadPoolExecutor(1) as executor:
            trees = executor.submit(fit_trees)
            network, history = NetworkRanker.fit(data, settings, parameters)
        outliers = frame[
            (inputs.anomaly_scores > parameters.outlier_score) & (frame["fold"] != VALIDATION_FOLD)
        ]
        weights, is_fraud = outliers["weight"] * has_known_outcome(outliers), outliers["is_fraud"]
        state = EnsembleState(
            shares=_compute_shares(frame, parameters),
            labelled_until=int(to_microseconds(frame["timestamp"][frame["ranker_weight"] > 0]).max()),
            log_sampling_rate=data.log_sampling_rate,
            outlier_logit=np.log((weights[is_fraud].sum() + 1) / (weights[~is_fraud].sum() + 1)),
            linear=LinearRanker.fit(data, parameters),
            encoder=network.encoder,
            trees=trees.result(),
        )
        return cls(state, network, parameters), history

    def predict_members(self, inputs: RankerInputs, is_needed: Flags) -> Floats:
        """Return log odds (rows, rankers, folds), which are valid where `is_needed` (rows, folds)."""
        logits = {name: ranker.predict_logits(inputs, is_needed) for name, ranker in self.trees.items()}
        logits[NETWORK] = self.network.predict_logits(inputs)
        logits[LINEAR] = self.state.linear.predict_logits(inputs.anomaly_terms)
        return np.stack([logits[name] for name in self.state.shares], axis=1) + self.state.log_sampling_rate

    def combine(self, logits: Floats, anomaly_scores: Floats) -> Floats:
        """Return the score for `logits` (rows, rankers).

        An extreme anomaly stays high, since it may be a kind of fraud that has no labels yet.
        """
        return np.logaddexp(
            logits @ list(self.state.shares.values()), self.compute_novel_logits(anomaly_scores)
        )

    def compute_novel_logits(self, anomaly_scores: Floats) -> Floats:
        logits = anomaly_scores + self.parameters.novel_fraud_offset
        excess = np.maximum(logits - min(self.state.outlier_logit, 0), 0)
        return logits - (1 - self.parameters.novel_fraud_slope) * excess

    def save(self, directory: Path) -> None:
        (directory / _STATE_FILE).write_text(self.state.model_dump_json(), encoding="utf-8")
        networks.save_model(self.network.model, directory / _NETWORK_FILE)

    @classmethod
    def load(cls, directory: Path, settings: DetectorSettings, parameters: Hyperparameters) -> Self:
        state = EnsembleState.model_validate_json((directory / _STATE_FILE).read_bytes())
        model = networks.load_model(directory / _NETWORK_FILE, settings.ranker_network)
        return cls(state, NetworkRanker(model, state.encoder), parameters)

    @cached_property
    def trees(self) -> dict[str, TreeRanker]:
        return {
            name: TreeRanker(list(map(TreeMember, members))) for name, members in self.state.trees.items()
        }


def _compute_shares(frame: pd.DataFrame, parameters: Hyperparameters) -> dict[str, float]:
    """The shares depend only on the numbers of labels, so no validation score selects them."""
    cleared_count = count_cases(frame[is_priority(frame) & ~frame["is_fraud"]])
    case_count = count_cases(frame[frame["is_fraud"]]) + parameters.cleared_case_weight * cleared_count
    linear_share = parameters.linear_cases / (parameters.linear_cases + case_count + parameters.prior_frauds)
    scale = (1 - linear_share) / sum(parameters.ranker_shares.values())
    return {name: share * scale for name, share in parameters.ranker_shares.items()} | {LINEAR: linear_share}
