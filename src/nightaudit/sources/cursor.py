"""Track how far a query has been read. Each run rereads a window before that, for rows that commit late."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd

from nightaudit.sources.source import Source
from nightaudit.storage.inputs import StoredCursor, find_stored_cursor, store_cursor
from nightaudit.storage.ledger import Ledger

REREAD_HOURS, REREAD_NUMBERS = 24, 10_000

CursorValue = datetime | date | str | int | float | Decimal
"""A value of a cursor column. A string is an ISO timestamp, which is how SQLite stores them."""


@dataclass(frozen=True)
class CursorState:
    kind: str = ""
    position: str = ""
    """The highest cursor value that was read."""
    row_hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """A hash of each row in the window."""


def load_cursor_state(ledger: Ledger, source: Source) -> CursorState:
    """Return the saved state of `source`, or an empty one if its query, URL or cursor column changed."""
    stored = find_stored_cursor(ledger, source.name_prefix, _build_query_key(source))
    if not stored:
        return CursorState()
    return CursorState(stored.kind, stored.position, np.frombuffer(stored.row_hashes, "<u8"))


def save_cursor_state(ledger: Ledger, source: Source, cursor_state: CursorState) -> None:
    stored = StoredCursor(
        cursor_state.kind, cursor_state.position, cursor_state.row_hashes.astype("<u8").tobytes()
    )
    store_cursor(ledger, source.name_prefix, _build_query_key(source), stored)


def _build_query_key(source: Source) -> str:
    settings = source.settings
    return json.dumps([source.public_address, " ".join(settings.query.split()), settings.cursor])


def get_cursor_kind(value: object) -> str:
    """Return "number", "instant", "time", "date" or "text", or "" if `value` cannot be a cursor."""
    match value:
        case bool():
            return ""
        case int() | float() | Decimal():
            return "number" if math.isfinite(value) else ""
        case datetime():
            return "instant" if value.tzinfo else "time"
        case date():
            return "date"
        case str() if value[4:5] == "-":
            with suppress(ValueError):
                return datetime.fromisoformat(value) and "text"
    return ""


def get_cursor_upper_bound(kind: str) -> CursorValue | None:
    """Return the current time as a value of `kind`, or None for numeric cursors.

    A row with a future date must not advance the cursor, or all rows until then would be missed.
    """
    return (
        None
        if kind == "number"
        else _convert_to_kind(kind, datetime.now(UTC) + timedelta(days=kind == "text"))
    )


def compute_window_start(kind: str, position: str, reread: float | None) -> CursorValue:
    """Return `position` minus `reread`: hours, or a difference for a numeric cursor. None is the default."""
    if kind == "number":
        return math.floor(
            Decimal(position) - Decimal(_get_numeric_window(position) if reread is None else reread)
        )
    time = datetime.fromisoformat(position)
    time = time.astimezone(UTC) if kind == "instant" else time
    return _convert_to_kind(kind, time - timedelta(hours=REREAD_HOURS if reread is None else reread))


def _get_numeric_window(position: str) -> int:
    """Return `REREAD_HOURS` in the unit of `position` if it is a recent epoch time, or `REREAD_NUMBERS`."""
    now = datetime.now(UTC).timestamp()
    units = [unit for unit in (1, 10**3, 10**6, 10**9) if 0.9 < float(position) / unit / now < 1.01]
    return units[0] * REREAD_HOURS * 3600 if units else REREAD_NUMBERS


def _convert_to_kind(kind: str, time: datetime) -> CursorValue:
    # Text timestamps have several formats, all of which sort after their bare date.
    values_by_kind = {"instant": time, "time": time.replace(tzinfo=None), "date": time.date()}
    return values_by_kind.get(kind, time.date().isoformat())


class SeenRows:
    """A multiset of row hashes. Each matches one row, so an identical row that commits late is still new."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._unmatched_counts = pd.Series(hashes).value_counts()

    def mark_new_rows(self, hashes: np.ndarray) -> np.ndarray:
        """Return a mask of the `hashes` that have no match, and consume the matches of the others."""
        indices = self._unmatched_counts.index.get_indexer(pd.Index(hashes))
        is_known, is_new = indices >= 0, np.ones(len(hashes), bool)
        known_indices = pd.Series(indices[is_known])
        is_new[is_known] = (
            known_indices.groupby(known_indices).cumcount().to_numpy()
            >= self._unmatched_counts.to_numpy()[known_indices]
        )
        self._unmatched_counts -= np.bincount(known_indices, minlength=len(self._unmatched_counts))
        return is_new
