"""Reads and writes tables that are partitioned into Parquet files by UTC day.

A day is a number of days since the Unix epoch. A file is `state/<directory>/<date>/<part>.parquet`.
"""

from collections.abc import Collection, Iterable, Iterator
from datetime import date, timedelta
from itertools import pairwise, starmap

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from nightaudit.storage.checksums import StoredFile, translate_parquet_errors, verify_files
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns, normalize_column_name
from nightaudit.transactions.history.keys import CHUNK_ROWS, Keys
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds

TIMESTAMP_TYPE = pa.timestamp("us", "UTC")
_TEXT_TYPE = pa.large_string()
Filter = ds.Expression | None
_ROW_GROUP_SIZE = 2**15
"""Files are sorted by time, so small row groups let a reader skip most of a large day."""


def to_day_numbers(timestamps: pd.Series) -> Keys:
    return (to_microseconds(timestamps) // MICROSECONDS_PER_DAY).astype(np.int64, copy=False)


def to_day_number(timestamp: pd.Timestamp) -> int:
    return int(to_day_numbers(pd.Series([timestamp]))[0])


def encode_days(table: pa.Table, days: Keys, order: Keys) -> dict[int, pa.Buffer]:
    """Return the content of each day's Parquet file.

    `days` is the day of each row of `table`, and `order` holds the row indices sorted by day.
    """
    sorted_days, contents = days[order], {}
    # Ids are unique, so a dictionary would not compress them. Only times and numbers are filtered by range.
    dictionary_columns = [
        field.name for field in table.schema if field.type == _TEXT_TYPE and field.name != "transaction_id"
    ]
    statistics_columns = [field.name for field in table.schema if field.type != _TEXT_TYPE]
    for chunk in chunk_by_day(sorted_days):
        # `take` concatenates all chunks of its table first, so slice the table to the rows needed.
        min_index, max_index = order[chunk].min(), order[chunk].max()
        rows = table.slice(min_index, max_index - min_index + 1).take(order[chunk] - min_index)
        day_ranges = np.unique(sorted_days[chunk], return_index=True, return_counts=True)
        for day, start, row_count in zip(*day_ranges, strict=True):
            stream = pa.BufferOutputStream()
            pq.write_table(
                rows.slice(start, row_count),
                stream,
                _ROW_GROUP_SIZE,
                use_dictionary=dictionary_columns,
                write_statistics=statistics_columns,
            )
            contents[int(day)] = stream.getvalue()
    return contents


def write_days(run: Run, directory: str, part: object, contents: dict[int, pa.Buffer]) -> None:
    """Store the `contents` that `encode_days` returned, each as file number `part` of its day."""
    for day, content in contents.items():
        with run.create_state_path(_format_file_name(directory, day, part)) as path:
            path.write_bytes(content)


def chunk_by_day(sorted_days: Keys) -> Iterator[slice]:
    """Split `sorted_days` into slices of about `CHUNK_ROWS` rows, without splitting a day."""
    starts = np.unique(np.searchsorted(sorted_days, sorted_days[::CHUNK_ROWS])).tolist()
    return starmap(slice, pairwise([*starts, len(sorted_days)]))


def get_day_files(ledger: Ledger, directory: str, parts: Iterable[tuple[int, object]]) -> list[StoredFile]:
    """Return the stored file of each (day, part) in `parts`."""
    return [ledger.get_stored_file(_format_file_name(directory, day, part)) for day, part in parts]


def read_days(
    ledger: Ledger,
    directory: str,
    parts: Iterable[tuple[int, object]],
    schema: pa.Schema,
    columns: list[str],
    keys: Keys | None = None,
) -> pd.DataFrame:
    """Read the file of each (day, part) in `parts`, in that order. `keys` selects rows by key."""
    return read_files(get_day_files(ledger, directory, parts), schema, columns, keys=keys)


def read_files(
    files: Iterable[StoredFile],
    schema: pa.Schema,
    columns: list[str],
    where: Filter = None,
    extra_columns: Collection[str] = (),
    keys: Keys | None = None,
) -> pd.DataFrame:
    """Verify `files` and read their `columns` and `extra_columns`.

    `where` and `keys` are applied during the scan, so only the selected rows take memory.
    """
    key_index = None if keys is None else pd.Index(keys).unique()
    tables = []
    for path in verify_files(files):
        with translate_parquet_errors(path):
            fragment, row_filter = ds.ParquetFileFormat().make_fragment(str(path), LocalFileSystem()), where
            if key_index is not None:
                fragment, row_filter = _restrict_to_keys(fragment, key_index, where)
            tables.append(_read_fragment(fragment, schema, columns, row_filter, extra_columns))
    result_schema = pa.schema(
        [*map(schema.field, columns), *((EXTRA_PREFIX + name, _TEXT_TYPE) for name in extra_columns)]
    )
    return pa.concat_tables([result_schema.empty_table(), *tables]).to_pandas()


def read_extra_column_names(files: Iterable[StoredFile]) -> list[str]:
    """Return the extra columns of all `files`, each spelled as in the last file that has it."""
    names = {}
    for path in verify_files(files):
        with translate_parquet_errors(path):
            names |= _index_extra_columns(pq.read_schema(path))
    return [name.removeprefix(EXTRA_PREFIX) for name in names.values()]


def build_isin_filter(column: str, values: np.ndarray | pd.Series | None) -> Filter:
    """Return a filter for the rows whose integer `column` is in `values`, or None if `values` is None."""
    return None if values is None else ds.field(column).isin(pa.array(values, pa.int64()))


def _restrict_to_keys(
    fragment: ds.ParquetFileFragment, keys: pd.Index, where: Filter
) -> tuple[ds.ParquetFileFragment, Filter]:
    """Return the row groups of `fragment` that contain any of `keys`, and `where` restricted to `keys`."""
    file_keys = fragment.to_table(columns=["key"])["key"].to_numpy()
    row_indices = np.flatnonzero(keys.get_indexer(pd.Index(file_keys)) >= 0)
    if len(row_indices) == len(file_keys):
        return fragment, where
    group_ends = np.cumsum([group.num_rows for group in fragment.row_groups])
    group_ids = np.unique(np.searchsorted(group_ends, row_indices, "right")).tolist()
    # Arrow builds a hash table of a filter's values, so pass only the keys that this file has.
    key_filter = build_isin_filter("key", file_keys[row_indices])
    return fragment.subset(row_group_ids=group_ids), key_filter if where is None else key_filter & where


def _read_fragment(
    fragment: ds.ParquetFileFragment,
    schema: pa.Schema,
    columns: list[str],
    where: Filter,
    extra_columns: Collection[str],
) -> pa.Table:
    """Read one file. It may spell one of `extra_columns` differently, or lack it, which gives nulls."""
    spellings = _index_extra_columns(fragment.physical_schema) if extra_columns else {}
    stored_names = {
        EXTRA_PREFIX + name: spellings.get(normalize_column_name(EXTRA_PREFIX + name), EXTRA_PREFIX + name)
        for name in extra_columns
    }
    schema = pa.schema([*schema, *((name, _TEXT_TYPE) for name in dict.fromkeys(stored_names.values()))])
    projection = {name: ds.field(name) for name in columns}
    projection |= {name: ds.field(stored_name) for name, stored_name in stored_names.items()}
    return fragment.to_table(schema, projection, where, batch_readahead=2)


def _index_extra_columns(schema: pa.Schema) -> dict[str, str]:
    """Map the normalized name of each extra column of `schema` to its stored name."""
    return {normalize_column_name(name): name for name in list_extra_columns(schema.names)}


def _format_file_name(directory: str, day: int, part: object) -> str:
    return f"{directory}/{date(1970, 1, 1) + timedelta(days=day)}/{part}.parquet"
