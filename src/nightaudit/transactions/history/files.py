"""A selection of transaction files that can be read without a ledger, as in a worker process."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nightaudit.transactions.extra_columns import list_extra_columns
from nightaudit.transactions.fields import ROW_HASH_COLUMN, STORED_FIELDS
from nightaudit.transactions.history.days import TIMESTAMP_TYPE, Filter, read_extra_column_names, read_files
from nightaudit.transactions.history.keys import Keys
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.signs import flip_amounts

_ARROW_TYPES = {
    "time": TIMESTAMP_TYPE,
    "number": pa.float64(),
    "text": pa.large_string(),
    "id": pa.large_string(),
}
SCHEMA = pa.schema(
    [(name, pa.int64()) for name in ("key", "batch", "account", "counterparty")]
    + [("source", pa.large_string())]
    + [(field.name, _ARROW_TYPES[field.type]) for field in STORED_FIELDS]
    + [("attempted", pa.float64())]
)
FILE_SCHEMA = pa.schema([*SCHEMA, (ROW_HASH_COLUMN, pa.float64()), ("line", pa.int64())])
MAX_CHUNK_ROWS = 500_000


@dataclass(frozen=True)
class HistoryFiles:
    parts: pd.DataFrame
    """Rows of `History.list_parts`, with each one's `StoredFile` in the column `file`."""
    flipped: list[int]
    """The batches whose amounts are negated on reading."""
    replaced: pd.DataFrame
    """The `day`, `key` and `batch` of the rows that a later correction has replaced."""

    def select_days(self, days: Iterable[int]) -> Self:
        return self._select_parts(self.parts[self.parts["day"].isin(days)])

    def split_into_chunks(self) -> list[Self]:
        """Split the files into consecutive groups of about `MAX_CHUNK_ROWS` rows."""
        groups = self.parts.groupby(self.parts["rows"].cumsum() // MAX_CHUNK_ROWS)
        return [self._select_parts(parts) for _, parts in groups]

    def read_extra_column_names(self) -> list[str]:
        return read_extra_column_names(self.parts["file"])

    def read(
        self,
        columns: list[str],
        where: Filter = None,
        extra_columns: Collection[str] | None = (),
        keys: Keys | None = None,
    ) -> pd.DataFrame:
        """Return the current rows that match `where` and `keys`, sorted by timestamp and key.

        `extra_columns=None` reads all extra columns.
        """
        scanned_columns = list(dict.fromkeys([*columns, "key", "batch", "timestamp"]))
        if extra_columns is None:
            extra_columns = self.read_extra_column_names()
        rows = read_files(self.parts["file"], FILE_SCHEMA, scanned_columns, where, extra_columns, keys)
        rows = flip_amounts(rows, self.flipped)
        if len(self.replaced):
            candidates = rows.loc[rows["key"].isin(self.replaced["key"]), ["key", "batch"]]
            replaced = pd.MultiIndex.from_frame(self.replaced[["key", "batch"]])
            rows = rows.drop(candidates.index[pd.MultiIndex.from_frame(candidates).isin(replaced)])
        days = self.parts["day"]
        if not (days.is_unique and days.is_monotonic_increasing):
            rows = rows.take(argsort_by_time(rows))
        return rows[columns + list_extra_columns(rows.columns)].reset_index(drop=True)

    def _select_parts(self, parts: pd.DataFrame) -> Self:
        return replace(self, parts=parts, replaced=self.replaced[self.replaced["day"].isin(parts["day"])])


def argsort_by_time(rows: pd.DataFrame) -> Keys:
    """Return the indices that sort `rows` by timestamp and key."""
    # Unlike NumPy's sort, Arrow's is faster on nearly sorted input.
    table = pa.table({"time": to_microseconds(rows["timestamp"]), "key": rows["key"].to_numpy()})
    return pc.sort_indices(table, [("time", "ascending"), ("key", "ascending")]).to_numpy().view(np.int64)
