"""The contract between feature code and the engine that runs it on partitions of the history."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from nightaudit.arrays import Ints
from nightaudit.transactions.label_events import LabelEvents


@dataclass(frozen=True)
class WindowPartition:
    """The input of `WindowGroup.compute`: the target rows of some keys, and the history of those keys."""

    rows: pd.DataFrame
    """Encoded rows in time order, ties in the stored order.

    They include every row in the lookback that shares a key with a target row, and may include rows of
    other keys. The columns are a tz-aware `timestamp` and the group's `key_column` and `columns`.
    """
    target_indices: Ints
    """Ascending positions in `rows`. There is at least one."""
    label_events: LabelEvents
    """The labels of `rows`."""
    all_timestamps: Ints
    """The sorted timestamps, in microseconds, of every row of the dataset in the period."""


@dataclass(frozen=True)
class WindowGroup:
    """The window features that aggregate over rows with the same value of `key_column`."""

    key_column: str
    """An int64 column of the encoded rows. 0 means missing: such a row needs no other rows."""
    columns: list[str]
    """The encoded columns that `compute` reads."""
    compute: Callable[[WindowPartition], pd.DataFrame]
    """Returns one numeric row per target row. It must be picklable."""


class FeaturePlan(Protocol):
    """Which features to compute. Text columns of `rows` have the dtype `str`."""

    @property
    def lookback_days(self) -> int: ...

    @property
    def extra_columns(self) -> list[str]:
        """The extra columns that are read for every row, for `encode_rows`, named without their prefix."""
        ...

    @property
    def row_columns(self) -> list[str]:
        """The extra columns that are read for target rows only, for `compute_row_features`."""
        ...

    @property
    def window_groups(self) -> list[WindowGroup]: ...

    def encode_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return one numeric row for each of `rows`. Only these columns and the numeric fields are shuffled.

        `rows` are a time partition and the hour before it, in time order, with key, account, counterparty,
        timestamp, amount, type and `extra_columns`.
        """
        ...

    def compute_row_features(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the features that need no other row.

        `rows` are target rows, with the columns that `encode_rows` gets and `row_columns`.
        """
        ...
