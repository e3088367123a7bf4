"""The transactions and labels that a model works on, read in time partitions and never all at once."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Protocol, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from numpy.typing import NDArray

from nightaudit.parsing.cells import as_text
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns, normalize_column_name
from nightaudit.transactions.history.days import TIMESTAMP_TYPE, to_day_numbers
from nightaudit.transactions.history.files import HistoryFiles
from nightaudit.transactions.history.keys import Keys, hash_text, scope_to_source
from nightaudit.transactions.history.labels import get_label_files, read_label_files
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.label_events import NEVER
from nightaudit.workers import Workers, map_in_threads

FIELDS = ["key", "account", "counterparty", "timestamp", "amount", "type"]
BYTES_PER_CELL = 48
"""The peak memory of reading one cell and working on it, copies included."""
MAX_SAMPLE_ROWS = 2_000_000
_SPARSE_LABEL_SHARE = 0.5


class TransactionSource(Protocol):
    """Where rows come from. Times are in microseconds, and frames are in the workspace's time zone."""

    def count_rows_by_day(self) -> pd.Series:
        """Return an upper bound of each UTC day's row count, indexed by ascending day number."""
        ...

    def select_days(self, days: Keys) -> TransactionSource:
        """Return a source that has at least `days`, and is small enough to send to a worker."""
        ...

    def read_extra_column_names(self) -> list[str]: ...

    def read_rows(
        self, start: int, end: int, columns: list[str], extra_columns: Collection[str], keys: Keys | None
    ) -> pd.DataFrame:
        """Return the rows with `start` <= timestamp < `end` in time order, or only those with `keys`."""
        ...

    def read_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the labels of `rows`, oldest first."""
        ...


@dataclass(frozen=True)
class HistorySource:
    """The stored history. Reading it needs the Parquet files and no ledger."""

    files: HistoryFiles
    label_files: pd.Series
    timezone: str

    def count_rows_by_day(self) -> pd.Series:
        return self.files.parts.groupby("day")["rows"].sum()

    def select_days(self, days: Keys) -> Self:
        label_files = self.label_files[self.label_files.index.isin(days)]
        return replace(self, files=self.files.select_days(days), label_files=label_files)

    def read_extra_column_names(self) -> list[str]:
        return self.files.read_extra_column_names()

    def read_rows(
        self, start: int, end: int, columns: list[str], extra_columns: Collection[str], keys: Keys | None
    ) -> pd.DataFrame:
        parts = self.files.parts
        parts = parts[(parts["newest"] >= start) & (parts["day"] * MICROSECONDS_PER_DAY < end)]
        timestamp = ds.field("timestamp")
        where = (timestamp >= pa.scalar(start, TIMESTAMP_TYPE)) & (timestamp < pa.scalar(end, TIMESTAMP_TYPE))
        read_columns = list(dict.fromkeys([*columns, "key", "batch", "timestamp"]))
        rows = replace(self.files, parts=parts).read(read_columns, where, extra_columns, keys)
        rows["timestamp"] = rows["timestamp"].dt.tz_convert(self.timezone)
        if "account" in columns:
            # A missing account_id is stored as the hash of the source's name.
            rows["account"] = rows["account"].mask(
                rows["account"].isin(hash_text(parts["source"].drop_duplicates())), 0
            )
        return _sort_as_default_source(rows, parts)[columns + list_extra_columns(rows.columns)]

    def read_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        files = self.label_files[self.label_files.index.isin(pd.unique(to_day_numbers(rows["timestamp"])))]
        labels = read_label_files(files, rows["key"].to_numpy() if len(files) else None)
        return labels.assign(known_at=labels["known_at"].dt.tz_convert(self.timezone))


def _sort_as_default_source(rows: pd.DataFrame, parts: pd.DataFrame) -> pd.DataFrame:
    """Keys break ties in time and depend on the source's name, which would otherwise act as a seed."""
    if (parts["source"] == DEFAULT_SOURCE).all():
        return rows
    source_hashes = rows["batch"].map(dict(zip(parts["batch"], hash_text(parts["source"]), strict=True)))
    keys = scope_to_source(rows["key"].to_numpy() ^ source_hashes.to_numpy(np.int64), DEFAULT_SOURCE)
    return rows.take(np.lexsort((keys, to_microseconds(rows["timestamp"])))).reset_index(drop=True)


def locate_history_files(history: History, parts: pd.DataFrame) -> HistoryFiles:
    """Return the files of `parts`, with paths at which a cluster's workers can read them."""
    files = history.get_files(parts)
    return replace(files, parts=files.parts.assign(file=_resolve_links(files.parts["file"])))


def _resolve_links(files: pd.Series) -> pd.Series:
    """A cluster's workers mount the directory that state/history links to, and not state/ itself."""
    resolved = [replace(file, path=file.path.resolve()) for file in files]
    return pd.Series(resolved, files.index, object)


@dataclass(frozen=True)
class FrameSource:
    """Frames in memory. `rows` have their key columns and are in time order."""

    rows: pd.DataFrame
    labels: pd.DataFrame

    def count_rows_by_day(self) -> pd.Series:
        return pd.Series(to_day_numbers(self.rows["timestamp"])).value_counts().sort_index()

    def select_days(self, days: Keys) -> Self:
        return self

    def read_extra_column_names(self) -> list[str]:
        return [name.removeprefix(EXTRA_PREFIX) for name in list_extra_columns(self.rows.columns)]

    def read_rows(
        self, start: int, end: int, columns: list[str], extra_columns: Collection[str], keys: Keys | None
    ) -> pd.DataFrame:
        spellings = {normalize_column_name(name): name for name in list_extra_columns(self.rows.columns)}
        requested = [EXTRA_PREFIX + name for name in extra_columns]
        stored = [spellings.get(normalize_column_name(name), name) for name in requested]
        rows = self.rows.iloc[slice(*np.searchsorted(to_microseconds(self.rows["timestamp"]), [start, end]))]
        rows = rows if keys is None else rows[rows["key"].isin(keys)]
        rows = rows.reindex(columns=[*columns, *stored]).set_axis([*columns, *requested], axis=1)
        return rows.astype(dict.fromkeys({"type", *requested} & {*rows}, "str")).reset_index(drop=True)

    def read_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.labels[self.labels["key"].isin(rows["key"])]


@dataclass(frozen=True)
class RowSelection:
    """The rows on `days`, from the time `start` on, that have one of `values` in `column`."""

    days: Keys
    column: str = "key"
    values: Keys | None = None
    """None selects every value."""
    start: int = -NEVER

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> Self:
        return cls(np.unique(to_day_numbers(rows["timestamp"])), "key", rows["key"].to_numpy())

    @property
    def keys(self) -> Keys | None:
        """The selected keys, if rows are selected by key."""
        return self.values if self.column == "key" else None

    def compute_mask(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each of `rows`, which have `timestamp` and `column`, is selected."""
        timestamps = to_microseconds(rows["timestamp"])
        mask = (timestamps >= self.start) & np.isin(timestamps // MICROSECONDS_PER_DAY, self.days)
        return mask if self.values is None else mask & rows[self.column].isin(self.values).to_numpy()

    def estimate_row_counts(self, row_counts: pd.Series) -> pd.Series:
        """Return about how many rows are selected on each day, given the days' `row_counts`."""
        counts = row_counts * row_counts.index.isin(self.days)
        return counts if self.keys is None else counts * min(len(self.keys) / max(counts.sum(), 1), 1)


@dataclass(frozen=True)
class TimePartition:
    """The rows on `days` with `start` <= timestamp < `end`. It holds no rows, and is sent to workers."""

    source: TransactionSource
    days: Keys
    start: int
    end: int
    known_until: pd.Timestamp | None
    amount_overrides: pd.Series

    def read_rows(
        self, columns: Iterable[str], extra_columns: Iterable[str] = (), keys: Keys | None = None
    ) -> pd.DataFrame:
        columns, extra_columns = list(dict.fromkeys(columns)), list(dict.fromkeys(extra_columns))
        rows = self.source.read_rows(self.start, self.end, columns, extra_columns, keys)
        if len(self.amount_overrides) and "amount" in columns:
            rows["amount"] = rows["key"].map(self.amount_overrides).fillna(rows["amount"])
        return rows

    def read_selected_rows(
        self, selection: RowSelection, columns: list[str], extra_columns: Iterable[str] = ()
    ) -> pd.DataFrame:
        filter_columns = {"key", "timestamp", selection.column} - set(columns)
        rows = self.read_rows([*columns, *filter_columns], extra_columns, selection.keys)
        mask = selection.compute_mask(rows)
        rows = rows.drop(columns=list(filter_columns))
        return rows if mask.all() else rows[mask].reset_index(drop=True)

    def read_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        labels = self.source.read_labels(rows)
        if self.known_until is None:
            return labels
        return labels[labels["known_at"].dt.tz_localize(None) <= self.known_until]

    def may_contain(self, selection: RowSelection) -> bool:
        return self.end > selection.start and bool(np.isin(self.days, selection.days).any())


@dataclass(frozen=True)
class TransactionDataset:
    """A lazy view of transactions and their labels, and the workers that compute on them."""

    source: TransactionSource
    workers: Workers = field(default_factory=Workers)
    alerted_keys: Keys = field(default_factory=lambda: np.zeros(0, np.int64))
    """A label on an alert is a reviewer's verdict, and says nothing about the rows that nobody reviewed."""
    end: int = NEVER
    """Rows from this time on, in microseconds, are excluded."""
    known_until: pd.Timestamp | None = None
    """Labels that became known after this local time are excluded."""
    amount_overrides: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    """Amounts that are read instead of the stored ones, indexed by key."""

    @classmethod
    def from_history(
        cls, history: History, parts: pd.DataFrame, timezone: str, workers: Workers | None = None
    ) -> Self:
        """Return the dataset of `parts`, which are rows of `history.list_parts()`."""
        label_files = _resolve_links(get_label_files(history.ledger, parts["day"].unique()))
        return cls(
            HistorySource(locate_history_files(history, parts), label_files, timezone), workers or Workers()
        )

    @classmethod
    def from_frames(cls, rows: pd.DataFrame, labels: pd.DataFrame) -> Self:
        """`rows` are as in `FrameSource`. `labels` have key, is_fraud, known_at and alerted."""
        return cls(FrameSource(rows, labels), alerted_keys=labels["key"].to_numpy()[labels["alerted"]])

    def count_rows_by_day(self) -> pd.Series:
        row_counts = self.source.count_rows_by_day()
        return row_counts[row_counts.index * MICROSECONDS_PER_DAY < self.end]

    def truncate_at(self, end: pd.Timestamp) -> Self:
        """Return the dataset without the rows from `end` on."""
        return replace(self, end=min(self.end, end.value // 1000))

    def select_since(self, start: pd.Timestamp) -> RowSelection:
        microseconds, days = start.value // 1000, self.count_rows_by_day().index.to_numpy()
        return RowSelection(days[days >= microseconds // MICROSECONDS_PER_DAY], start=microseconds)

    def find_newest_timestamp(self) -> pd.Timestamp | None:
        for partition in reversed(self.split_by_time(self.estimate_day_bytes(column_count=1))):
            if len(rows := partition.read_rows(["timestamp"])):
                return rows["timestamp"].iloc[-1]
        return None

    def exclude_future_labels(self) -> Self:
        """In event time, training happens when the newest row's day ends. Later labels are not known yet."""
        newest = self.find_newest_timestamp()
        return replace(
            self, known_until=newest and newest.tz_localize(None).normalize() + pd.Timedelta(days=1)
        )

    def estimate_day_bytes(self, column_count: int) -> pd.Series:
        """Return the peak memory of reading `column_count` columns of each day."""
        # Key, batch and timestamp are always read.
        return self.count_rows_by_day() * float((column_count + 3) * BYTES_PER_CELL)

    def split_by_time(self, day_bytes: pd.Series) -> list[TimePartition]:
        """Split the days in the index of `day_bytes` into partitions that fit in a worker's memory.

        A partition has several small days, or an equal part of the hours of a large one.
        """
        max_bytes, partitions = self.workers.choose_partition_bytes(day_bytes.sum()), []
        for group in _group_consecutive(day_bytes, max_bytes):
            days, count = group.index.to_numpy(), max(ceil(group.sum() / max_bytes), 1)
            start, end = int(days[0]) * MICROSECONDS_PER_DAY, int(days[-1] + 1) * MICROSECONDS_PER_DAY
            bounds = [min(start + (end - start) * index // count, self.end) for index in range(count + 1)]
            # Encoding reads the hour before a partition.
            source = self.source.select_days(np.append(days[0] - 1, days))
            partitions += [
                TimePartition(source, days, lower, upper, self.known_until, self.amount_overrides)
                for lower, upper in pairwise(bounds)
                if lower < upper
            ]
        return partitions

    def read_rows(self, selection: RowSelection, extra_columns: list[str]) -> pd.DataFrame:
        """Return the selected rows in time order, with FIELDS and `extra_columns`. Text is categorical.

        Cells may be personal data, so they are read in this process and never cross the network.
        """

        def read_table(partition: TimePartition) -> pa.Table:
            rows = partition.read_selected_rows(selection, FIELDS, extra_columns)
            return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()

        day_bytes = self.estimate_day_bytes(len(FIELDS) + len(extra_columns))
        partitions = self.split_by_time(day_bytes[day_bytes.index.isin(selection.days)])
        tables = map_in_threads(read_table, partitions or [self.create_empty_partition()])
        return _to_categorical_frame(pa.concat_tables(tables))

    def create_empty_partition(self) -> TimePartition:
        """Return a partition that reads as frames with the right columns and no rows."""
        return TimePartition(self.source, np.zeros(0, np.int64), 0, 0, None, self.amount_overrides)


def _group_consecutive(sizes: pd.Series, max_size: float) -> list[pd.Series]:
    """Split `sizes` into runs whose sum is at most `max_size`. A larger size forms a run of its own."""
    starts, total = [], np.inf
    for index, size in enumerate(sizes):
        total += size
        if total > max_size:
            starts.append(index)
            total = size
    return [sizes.iloc[start:stop] for start, stop in pairwise([*starts, len(sizes)])]


def _to_categorical_frame(table: pa.Table) -> pd.DataFrame:
    text_columns = [column.name for column in table.schema if column.type == pa.large_string()]
    rows = table.drop_columns(text_columns).to_pandas(split_blocks=True)
    categoricals = pd.DataFrame({name: _to_categorical(table[name]) for name in text_columns}, rows.index)
    return pd.concat([rows, categoricals], axis=1)


def _to_categorical(cells: pa.ChunkedArray) -> pd.Categorical:
    encoded = cells.combine_chunks().dictionary_encode()
    # pandas validates categories as Python strings and caches those. The copy drops that cache.
    dtype = deepcopy(pd.CategoricalDtype(as_text(encoded.dictionary)))
    return pd.Categorical.from_codes(encoded.indices.fill_null(-1).to_numpy(), dtype=dtype)


def hash_integers(values: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Return uniformly distributed 64-bit hashes, however regular `values` are."""
    return pd.util.hash_array(values)


@dataclass(frozen=True)
class _SamplingRates:
    """The probability with which `subsample_rows` keeps each kind of row."""

    seed: int
    keep_all_from: int
    default_rate: float
    priority_rate: float
    """For frauds, and for all labelled rows on `sparse_days`."""
    sparse_days: Keys
    """The days on which few rows have a label. Those labels are reviewers' verdicts."""


def subsample_rows(
    dataset: TransactionDataset, seed: int, keep_all_from: int = NEVER
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return about MAX_SAMPLE_ROWS random rows (key, account, timestamp, amount, weight) and their labels.

    A row is kept with probability 1 / `weight`. A dataset of up to MAX_SAMPLE_ROWS rows is returned whole, as
    are the rows from the time `keep_all_from` on. The sample does not depend on the partitioning.
    """
    partitions = dataset.split_by_time(dataset.estimate_day_bytes(column_count=4))
    row_count = int(dataset.count_rows_by_day().sum())
    rates = _SamplingRates(seed, keep_all_from, 1.0, 1.0, np.zeros(0, np.int64))
    if row_count > MAX_SAMPLE_ROWS:
        counts = pd.concat(dataset.workers.map(_count_labels_by_day, partitions)).groupby(level=0).sum()
        is_sparse = counts["labelled"] < _SPARSE_LABEL_SHARE * counts["rows"]
        # Frauds and verdicts are rare, so they get a quota of their own, as large as that of the others.
        priority_count = int(counts["labelled"].where(is_sparse, counts["frauds"]).sum())
        rates = replace(
            rates,
            default_rate=MAX_SAMPLE_ROWS / row_count,
            priority_rate=MAX_SAMPLE_ROWS / max(priority_count, MAX_SAMPLE_ROWS),
            sparse_days=counts.index[is_sparse].to_numpy(),
        )
    samples = dataset.workers.map(
        partial(_subsample_partition, rates), partitions or [dataset.create_empty_partition()]
    )
    rows, labels = (pd.concat(frames, ignore_index=True) for frames in zip(*samples, strict=True))
    return rows, labels.assign(alerted=labels["key"].isin(dataset.alerted_keys))


def _get_label_masks(rows: pd.DataFrame, labels: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return whether each row has any label, and whether it has ever been labelled as fraud."""
    return rows["key"].isin(labels["key"]), rows["key"].isin(labels["key"][labels["is_fraud"]])


def _count_labels_by_day(partition: TimePartition) -> pd.DataFrame:
    rows = partition.read_rows(["key", "timestamp"])
    is_labelled, is_fraud = _get_label_masks(rows, partition.read_labels(rows))
    counts = pd.DataFrame({"rows": 1, "labelled": is_labelled, "frauds": is_fraud})
    return counts.groupby(to_day_numbers(rows["timestamp"])).sum()


def _subsample_partition(
    rates: _SamplingRates, partition: TimePartition
) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = partition.read_rows(["key", "account", "timestamp", "amount"]).assign(weight=1.0)
    labels = partition.read_labels(rows)[["key", "is_fraud", "known_at"]]
    if rates.default_rate < 1:
        timestamps = to_microseconds(rows["timestamp"])
        is_labelled, is_fraud = _get_label_masks(rows, labels)
        has_priority = is_fraud | (
            is_labelled & np.isin(timestamps // MICROSECONDS_PER_DAY, rates.sparse_days)
        )
        probabilities = np.where(has_priority, rates.priority_rate, rates.default_rate)
        probabilities[timestamps >= rates.keep_all_from] = 1
        rows = rows.assign(weight=1 / probabilities)[_draw_uniform(timestamps, rates.seed) < probabilities]
    # Sorting the labels by row makes their order independent of the partition's bounds.
    row_indices = pd.Index(rows["key"]).get_indexer(pd.Index(labels["key"]))
    return rows, labels.take(np.argsort(row_indices, kind="stable")[np.count_nonzero(row_indices < 0) :])


def _draw_uniform(timestamps: Keys, seed: int) -> NDArray[np.float64]:
    """Return a number in [0, 1] for each row that depends only on `seed`, its timestamp and its tie rank.

    Partitions never separate rows with equal timestamps. Keys would make the source's name act as a seed.
    """
    tie_ranks = np.arange(len(timestamps)) - np.searchsorted(timestamps, timestamps)
    seeded = hash_integers(timestamps ^ np.random.default_rng(seed).integers(NEVER)).view(np.int64)
    return hash_integers(seeded + tie_ranks) / 2.0**64
