"""The training frame: a bounded, weighted sample of the history, split into folds."""

from typing import Self

import numpy as np
import pandas as pd
import pandera.pandas as pa

from nightaudit.arrays import Floats, Ints
from nightaudit.errors import InsufficientDataError
from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import compute_label_status, is_priority

VALIDATION_FOLD = 0
"""It has the newest rows. Nothing that scores its rows has been fitted to them."""

TRAINING_SCHEMA = pa.DataFrameSchema(
    {
        "key": pa.Column("int64", unique=True),
        "account": pa.Column("int64", description="0 for a row without an account"),
        "timestamp": pa.Column(checks=pa.Check(lambda times: times.is_monotonic_increasing)),
        "amount": pa.Column(float, pa.Check(np.isfinite)),
        "weight": pa.Column(float, pa.Check.ge(1), description="The number of rows that this one represents"),
        "ranker_weight": pa.Column(float, pa.Check.ge(0), description="Likewise, among the rankers' rows"),
        "is_random": pa.Column(bool, description="In the uniform sample, and not only there for its label"),
        **{name: pa.Column(bool) for name in ("is_fraud", "is_labelled", "is_mature", "is_observed")},
        "fold": pa.Column("int64", pa.Check.ge(0)),
    },
    strict=True,
    name="TrainingFrame",
)


class FoldSplitter(Record):
    """Assigns blocks of consecutive rows to the folds in turn, starting from the newest block."""

    boundaries: list[int]
    fold_count: int

    @classmethod
    def fit(cls, rows: pd.DataFrame, parameters: Hyperparameters) -> Self:
        block_count = parameters.fold_count * parameters.blocks_per_fold
        positions = np.sort(_compute_positions(rows))
        boundaries = np.unique(positions[np.arange(1, block_count) * len(rows) // block_count])
        return cls(
            boundaries=boundaries[boundaries > positions[0]].tolist(), fold_count=parameters.fold_count
        )

    def assign_folds(self, rows: pd.DataFrame) -> Ints:
        blocks = np.searchsorted(np.array(self.boundaries, np.int64), _compute_positions(rows), "right")
        return (len(self.boundaries) - blocks) % self.fold_count


def _compute_positions(rows: pd.DataFrame) -> Ints:
    """The timestamp, plus under a millisecond from the amount, so that a single date can be split too."""
    offsets = pd.util.hash_array(rows["amount"].to_numpy() + 0.0) % np.uint64(1000)
    return to_microseconds(rows["timestamp"]) + offsets.astype(np.int64)


def sample_training_frame(
    rows: pd.DataFrame, labels: pd.DataFrame, settings: DetectorSettings, parameters: Hyperparameters
) -> tuple[pd.DataFrame, FoldSplitter]:
    """Draw a frame of TRAINING_SCHEMA from `rows`, which have key, account, timestamp, amount and weight."""
    frame = rows.join(compute_label_status(rows, labels, settings.label_maturity_days))
    frame = frame.iloc[_find_period_start(rows, settings, parameters) :]
    weights, priority = frame["weight"].to_numpy(), is_priority(frame).to_numpy()
    is_negative = frame["is_observed"].to_numpy() & ~priority

    def compute_rate(row_count: int, selected: np.ndarray) -> Floats:
        return selected * np.minimum(row_count / max(weights[selected].sum(), 1), 1 / weights)

    random_rate = min(parameters.sample_rows / weights.sum(), 1 / weights.max())
    ranker_rates = compute_rate(parameters.priority_rows, priority) + compute_rate(
        parameters.negative_rows, is_negative
    )
    rates = np.maximum(ranker_rates, random_rate)
    # Divide by `weights`, since an earlier subsampling kept each row with probability 1 / weight.
    draws = np.random.default_rng(settings.seed).random(len(frame)) / weights
    frame = frame.assign(
        weight=1 / rates,
        ranker_weight=np.divide(1, ranker_rates, out=np.zeros(len(frame)), where=draws < ranker_rates),
        is_random=draws < random_rate,
    )[draws < rates].reset_index(drop=True)
    splitter = FoldSplitter.fit(frame[frame["is_random"]], parameters)
    return TRAINING_SCHEMA.validate(frame.assign(fold=splitter.assign_folds(frame))), splitter


def _find_period_start(rows: pd.DataFrame, settings: DetectorSettings, parameters: Hyperparameters) -> int:
    times = to_microseconds(rows["timestamp"])
    row_count = int(np.count_nonzero(times > times[-1:] - settings.training_days * MICROSECONDS_PER_DAY))
    if row_count < parameters.min_rows:
        raise InsufficientDataError(
            f"Training needs {parameters.min_rows} transactions within {settings.training_days} days, "
            f"and there are {row_count}: {parameters.min_rows - row_count} more are needed."
        )
    # At a high volume, `training_rows` alone would cover only some hours of one day.
    min_count = int(np.count_nonzero(times > times[-1] - parameters.min_days * MICROSECONDS_PER_DAY))
    max_count = int(
        np.searchsorted(np.cumsum(rows["weight"].to_numpy()[::-1]), settings.training_rows, "right")
    )
    return len(times) - min(row_count, max(max_count, min_count))
