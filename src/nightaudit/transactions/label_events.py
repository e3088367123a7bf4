"""Point-in-time labels: when each label of a row became known, and when it was reversed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nightaudit.transactions.history.microseconds import to_microseconds

NEVER = np.iinfo(np.int64).max
"""A time in microseconds that is later than every timestamp."""


@dataclass(frozen=True)
class LabelEvents:
    """One entry for each time that a row got a label or had it reversed, sorted by `known_at`."""

    row_indices: NDArray[np.integer]
    is_fraud: NDArray[np.bool_]
    known_at: NDArray[np.integer]
    """In microseconds."""
    reversed_at: NDArray[np.integer]
    """When the opposite label became known, or NEVER."""

    @classmethod
    def from_labels(cls, rows: pd.DataFrame, labels: pd.DataFrame) -> Self:
        """Match `labels` (key, is_fraud, known_at; oldest first) to `rows` (key, timestamp)."""
        if labels.empty:
            return cls.create_empty()
        row_indices = pd.Index(rows["key"]).get_indexer(pd.Index(labels["key"]))
        by_row = np.argsort(row_indices, kind="stable")[np.count_nonzero(row_indices < 0) :]
        row_indices, is_fraud = row_indices[by_row], labels["is_fraud"].to_numpy(bool)[by_row]
        # A label dated before its transaction must not reach that transaction's own score.
        known_at = np.maximum(
            to_microseconds(labels["known_at"])[by_row], to_microseconds(rows["timestamp"])[row_indices] + 1
        )

        is_change = (np.diff(row_indices, prepend=-1) != 0) | np.diff(is_fraud, prepend=False)
        row_indices, is_fraud, known_at = row_indices[is_change], is_fraud[is_change], known_at[is_change]
        reversed_at = np.where(np.diff(row_indices, append=-1) == 0, np.roll(known_at, -1), NEVER)
        order = np.argsort(known_at, kind="stable")
        return cls(row_indices, is_fraud, known_at, reversed_at).take(order[(reversed_at > known_at)[order]])

    @classmethod
    def create_empty(cls) -> Self:
        empty = np.zeros(0, np.int64)
        return cls(empty, np.zeros(0, bool), empty, empty)

    def take(self, indexer: NDArray[np.bool_] | NDArray[np.integer]) -> Self:
        """Return the events that `indexer`, a mask or an array of positions, selects."""
        return type(self)(
            self.row_indices[indexer],
            self.is_fraud[indexer],
            self.known_at[indexer],
            self.reversed_at[indexer],
        )
