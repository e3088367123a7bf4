"""Repository of transactions. Each is stored once. A correction adds a version and keeps the old one.

A part is the Parquet file with one batch's rows of one day. The ledger lists the parts, and indexes every
version of every transaction by key, with its batch, content hash and day.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.transactions.extra_columns import list_extra_columns
from nightaudit.transactions.fields import CONTENT_FIELD_NAMES
from nightaudit.transactions.history.batches import (
    BatchStatus,
    find_batches_by_checksum,
    get_batch_file_names,
    list_flipped_batches,
)
from nightaudit.transactions.history.days import (
    encode_days,
    get_day_files,
    read_days,
    to_day_numbers,
    write_days,
)
from nightaudit.transactions.history.files import FILE_SCHEMA, SCHEMA, HistoryFiles, argsort_by_time
from nightaudit.transactions.history.keys import Keys, add_key_columns
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.signs import flip_amounts

TRAINABLE: tuple[BatchStatus, ...] = ("sound",)
SCORABLE: tuple[BatchStatus, ...] = ("sound", "broken")
STORED: tuple[BatchStatus, ...] = ("sound", "broken", "unusable")
ALL_STATUSES: tuple[BatchStatus, ...] = (*STORED, "dismissed")

_PART_COLUMNS = "day, batch, rows, newest, source, scored_by IS NULL AS unscored, in_sample"
_VERSION_CHUNK_ROWS = 50_000


@dataclass(frozen=True)
class History:
    """The newest version of each transaction in the batches that have one of `statuses`."""

    ledger: Ledger
    statuses: tuple[BatchStatus, ...] = SCORABLE

    def list_parts(self) -> pd.DataFrame:
        """Return one row per part: `day`, `batch`, `rows`, `newest`, `source`, `unscored` and `in_sample`."""
        query = f"SELECT {_PART_COLUMNS} FROM {self._parts_clause} ORDER BY day, batch"
        return pd.read_sql(query, self.ledger.connection)

    def list_recent_parts(self, source: str, last_day: int, max_days: int, max_rows: int) -> pd.DataFrame:
        """Return the parts of `source` for its last `max_days` days with data up to `last_day`.

        No more days are added once `max_rows` rows are reached. If there are too few days, as before a
        backfill, the days after `last_day` are used too.
        """
        source_parts = f"{self._parts_clause} AND source = :source"
        order = "ORDER BY day > :last_day, abs(day - :last_day)"
        nearest_days = f"SELECT DISTINCT day FROM {source_parts} {order} LIMIT :max_days"
        query = f"SELECT {_PART_COLUMNS} FROM {source_parts} AND day IN ({nearest_days}) {order}"
        parameters = {"source": source, "last_day": last_day, "max_days": max_days}
        parts = pd.read_sql(query, self.ledger.connection, params=parameters)
        is_needed = parts["rows"].cumsum() - parts["rows"] < max_rows
        return parts[parts["day"].isin(parts.loc[is_needed, "day"])].sort_values(["day", "batch"])

    def list_parts_near(self, source: str, days: Keys, max_distance: int, sha256: str) -> pd.DataFrame:
        """Return the parts of `source` within `max_distance` days of `days`, or from the file `sha256`."""
        nearby_days = np.unique(days[:, None] + np.arange(-max_distance, max_distance + 1))
        source_query = f"SELECT {_PART_COLUMNS} FROM {self._parts_clause} AND source = :source"
        query = f"{source_query} AND day IN (SELECT value FROM json_each(:days))"
        if find_batches_by_checksum(self.ledger, sha256):
            query += f" UNION {source_query} AND sha256 = :sha256"
        parameters = {"source": source, "days": json.dumps(nearby_days.tolist()), "sha256": sha256}
        return pd.read_sql(f"{query} ORDER BY day, batch", self.ledger.connection, params=parameters)

    def count_batch_rows(self, batches: list[int]) -> pd.Series:
        """Return the number of stored rows of each of `batches`, indexed by batch."""
        query = "SELECT batch, sum(rows) FROM json_each(?) JOIN history_parts ON batch = value GROUP BY batch"
        return pd.Series(dict(self.ledger.execute(query, json.dumps(batches)).fetchall()))

    def get_watermarks(self, run_name: str) -> tuple[int, int]:
        """Return the newest stored timestamp without the rows of the run `run_name`, and with them.

        For a first run, the former is the newest timestamp of its oldest part.
        """
        previous = "coalesce(max(newest) FILTER (WHERE run != ?), min(newest))"
        query = f"SELECT {previous}, max(newest) FROM {self._parts_clause}"
        return self.ledger.execute(query, run_name).fetchone()

    def read(
        self,
        parts: pd.DataFrame,
        columns: list[str],
        keys: Keys | None = None,
        extra_columns: Collection[str] | None = (),
    ) -> pd.DataFrame:
        """Return the rows of `parts`, sorted by timestamp and key. `extra_columns=None` reads them all."""
        return self.get_files(parts).read(columns, None, extra_columns, keys)

    def get_files(self, parts: pd.DataFrame) -> HistoryFiles:
        """Return the files of `parts`, with the corrections and sign flips that apply to them."""
        query = (
            "SELECT day, key, old_batch AS batch FROM corrections"
            f" WHERE day IN (SELECT value FROM json_each(?)) AND new_batch IN ({self._batches_query})"
        )
        days_json = json.dumps(parts["day"].unique().tolist())
        replaced = pd.read_sql(query, self.ledger.connection, params=[days_json], dtype="int64")
        files = get_day_files(self.ledger, "history", parts[["day", "batch"]].itertuples(index=False))
        parts = parts.assign(file=pd.Series(files, parts.index, object))
        return HistoryFiles(parts, list_flipped_batches(self.ledger), replaced)

    def find(
        self, keys: Keys, columns: list[str], extra_columns: Collection[str] | None = ()
    ) -> pd.DataFrame:
        """Return the transactions with `keys`, from whichever parts contain them."""
        return self.read(self.find_parts(keys), columns, keys, extra_columns)

    def find_parts(self, keys: Keys) -> pd.DataFrame:
        """Return the `day` and `batch` of the parts that contain a version of one of `keys`."""
        parts = self._query_versions(keys, ["day", "batch"])
        return parts.drop_duplicates().sort_values(["batch", "day"], ignore_index=True)

    def read_full_rows(
        self, parts: pd.DataFrame, keys: Keys, extra_columns: Collection[str] | None = None
    ) -> pd.DataFrame:
        """Return the transactions with `keys` in `parts`, with all fields and their `file` and `line`."""
        rows = self.read(parts, [*SCHEMA.names, "line"], keys, extra_columns)
        file_names = get_batch_file_names(self.ledger, rows["batch"].unique().tolist())
        return rows.assign(
            file=rows["batch"].map(file_names).astype("str"), line=rows["line"].astype("Int64")
        )

    def find_versions(self, keys: Keys) -> pd.DataFrame:
        """Return `key`, `batch`, `content` and `day` of every version of `keys`, oldest batch first."""
        versions = self._query_versions(keys, ["key", "batch", "content", "day"])
        return versions.sort_values("batch", kind="stable", ignore_index=True)

    def list_batches(self) -> list[int]:
        return self.ledger.fetch_column(self._batches_query)

    def _query_versions(self, keys: Keys, columns: list[str]) -> pd.DataFrame:
        selected = ", ".join(f"versions.{name}" for name in columns)
        # Without the unary plus, SQLite would search the index once per combination of key and batch.
        query = (
            f"SELECT {'' if 'key' in columns else 'DISTINCT'} {selected} FROM json_each(?) AS requested"
            f" CROSS JOIN versions ON versions.key = requested.value WHERE +batch IN ({self._batches_query})"
        )
        results: list[Keys] = [np.empty((0, len(columns)), np.int64)]
        if len(keys) and self.ledger.fetch_column("SELECT 1 FROM versions LIMIT 1"):
            keys = np.sort(keys)
            for chunk in _iter_chunks(keys[np.append(True, keys[1:] != keys[:-1])]):
                values = chain.from_iterable(self.ledger.execute(query, _to_json_array(chunk)))
                results.append(np.fromiter(values, np.int64).reshape(-1, len(columns)))
        return pd.DataFrame(np.concatenate(results), columns=columns)

    @property
    def _parts_clause(self) -> str:
        return f"history_parts JOIN batches USING (batch) WHERE batch IN ({self._batches_query})"

    @property
    def _batches_query(self) -> str:
        return f"SELECT batch FROM batches WHERE standing IN ({', '.join(map(repr, self.statuses))})"


def list_source_names(ledger: Ledger) -> list[str]:
    """Return the sources from which transactions have been ingested."""
    return ledger.fetch_column("SELECT DISTINCT source FROM batches WHERE inbox = 'transactions'")


def store_transactions(run: Run, batch: int, rows: pd.DataFrame, replaced: pd.DataFrame) -> None:
    """Store `rows` as `batch`.

    `replaced` has the `day`, `key` and `batch` of the versions that `rows` correct, and whether each
    correction is `material`.
    """
    ledger, days = run.ledger, to_day_numbers(rows["timestamp"])
    schema = pa.schema(
        [*FILE_SCHEMA, *((name, pa.large_string()) for name in list_extra_columns(rows.columns))]
    )
    table = pa.Table.from_pandas(rows.assign(batch=batch)[schema.names], preserve_index=False).cast(schema)
    table = table.replace_schema_metadata()
    # Encoding and indexing take about equally long, and both release the GIL.
    with ThreadPoolExecutor(1) as executor:
        encoding = executor.submit(lambda: encode_days(table, days, argsort_by_time(rows)))
        _add_versions(ledger, batch, rows["key"].to_numpy(), rows["content"].to_numpy(), days)
    write_days(run, "history", batch, encoding.result())
    parts = pd.Series(to_microseconds(rows["timestamp"])).groupby(days).agg(["size", "max"])
    for day, row_count, newest in parts.itertuples():
        ledger.insert("history_parts", day=day, batch=batch, rows=row_count, newest=newest)
    ledger.insert_columns(
        "corrections",
        day=replaced["day"].tolist(),
        key=replaced["key"].tolist(),
        old_batch=replaced["batch"].tolist(),
        new_batch=[batch] * len(replaced),
        material=replaced["material"].tolist(),
    )


def read_corrections(run: Run) -> pd.DataFrame:
    """Return one row per correction that `run` stored.

    It has the new fields, the old ones with the prefix `old_`, and the names of the `changed` fields.
    """
    query = (
        "SELECT key, max(old_batch) AS old, new_batch AS new FROM corrections"
        " WHERE new_batch IN (SELECT batch FROM batches WHERE run = ? AND standing != 'dismissed')"
        " AND old_batch IN (SELECT batch FROM batches WHERE standing IN ('sound', 'broken'))"
        " GROUP BY key, new_batch"
    )
    pairs = pd.read_sql(query, run.ledger.connection, params=[run.name], dtype="int64")
    keys = pairs["key"].to_numpy()
    parts = History(run.ledger, STORED).find_parts(keys)
    columns = ["key", "batch", "source", "transaction_id", "account_id", "timestamp", "amount"]
    columns += [name for name in CONTENT_FIELD_NAMES if name not in columns]
    rows = _read_all_versions(run.ledger, parts.itertuples(index=False), columns, keys)
    rows["timestamp"] = rows["timestamp"].dt.tz_convert(run.settings.timezone)
    rows = rows.set_index(["key", "batch"])
    new, old = (pairs.join(rows, on=["key", side]).drop(columns=pairs.columns) for side in ("new", "old"))
    differs = (new[CONTENT_FIELD_NAMES] != old[CONTENT_FIELD_NAMES]) & (
        new[CONTENT_FIELD_NAMES].notna() | old[CONTENT_FIELD_NAMES].notna()
    )
    changed = pd.Series("", pairs.index, "str")
    for name in CONTENT_FIELD_NAMES:
        changed = changed.mask(differs[name], changed + f" {name}")
    return new.join(old[CONTENT_FIELD_NAMES].add_prefix("old_")).assign(changed=changed.str.strip())


def list_rescored_keys(ledger: Ledger, batches: list[int]) -> list[int]:
    """Return the keys of the corrections in `batches` whose replaced version has been scored."""
    query = (
        "SELECT key FROM corrections JOIN batches AS old ON old.batch = old_batch"
        " WHERE new_batch IN (SELECT value FROM json_each(?)) AND old.scored_by IS NOT NULL"
    )
    return ledger.fetch_column(query, json.dumps(batches))


def set_source_sign(ledger: Ledger, source: str, sign: int) -> None:
    """Flip batches as needed, so that all signed amounts of `source` are read as multiplied by `sign`."""
    query = "SELECT batch FROM batches WHERE source = ? AND sign != 0 AND flipped = (sign = ?)"
    for batch in ledger.fetch_column(query, source, sign):
        flip_batch(ledger, batch)


def flip_batch(ledger: Ledger, batch: int) -> None:
    """Toggle whether the amounts of `batch` are negated on reading.

    Its content hashes are recomputed, so that the same export is still detected as a duplicate.
    """
    ledger.execute("UPDATE batches SET flipped = NOT flipped WHERE batch = ?", batch)
    for day in ledger.fetch_column("SELECT day FROM history_parts WHERE batch = ?", batch):
        rows = _read_all_versions(ledger, [(day, batch)], SCHEMA.names)
        keys, contents = rows["key"].to_numpy(), add_key_columns(rows)["content"].to_numpy()
        _add_versions(ledger, batch, keys, contents, np.full(len(rows), day))


def select_newest_days(parts: pd.DataFrame, max_days: int, max_rows: float = np.inf) -> pd.DataFrame:
    """Return the `parts` of the newest `max_days` days with data, or of fewer once they reach `max_rows`."""
    row_counts = parts.groupby("day")["rows"].sum().iloc[::-1].head(max_days)
    return parts[parts["day"].isin(row_counts.index[row_counts.cumsum() - row_counts < max_rows])]


def select_lookback_parts(parts: pd.DataFrame, days: Iterable[int], lookback_days: float) -> pd.DataFrame:
    """Return the `parts` of `days`, and of the `lookback_days` days before each of them."""
    window_ends = np.append(np.unique(list(days)), np.inf)
    part_days = parts["day"].to_numpy()
    days_to_window_end = window_ends[np.searchsorted(window_ends, part_days)] - part_days
    return parts[days_to_window_end <= np.ceil(lookback_days)]


def select_surrounding_parts(parts: pd.DataFrame, days: Iterable[int], max_distance: int) -> pd.DataFrame:
    """Return the `parts` within `max_distance` days before or after one of `days`."""
    return select_lookback_parts(parts, np.unique(list(days)) + max_distance, 2 * max_distance)


def _read_all_versions(
    ledger: Ledger, parts: Iterable[tuple[int, int]], columns: list[str], keys: Keys | None = None
) -> pd.DataFrame:
    """Read each (day, batch) in `parts` with sign flips applied, including rows that were replaced."""
    rows = read_days(ledger, "history", parts, SCHEMA, columns, keys)
    return flip_amounts(rows, list_flipped_batches(ledger))


def _add_versions(ledger: Ledger, batch: int, keys: Keys, contents: Keys, days: Keys) -> None:
    # Inserting in key order makes SQLite touch each page of the index once.
    for indices in _iter_chunks(np.argsort(keys)):
        batches = np.full(len(indices), batch)
        values = np.column_stack([keys[indices], batches, contents[indices], days[indices]])
        ledger.insert_rows("versions", ["key", "batch", "content", "day"], values.ravel().tolist())


def _iter_chunks(values: Keys) -> Iterator[Keys]:
    for start in range(0, len(values), _VERSION_CHUNK_ROWS):
        yield values[start : start + _VERSION_CHUNK_ROWS]


def _to_json_array(keys: Keys) -> str:
    """Serialize `keys` with Arrow, which is five times as fast as `json.dumps`."""
    texts = pa.array(keys).cast(pa.string())
    return f"[{pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ',')[0].as_py()}]"
