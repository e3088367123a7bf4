"""Computes features and scores for any number of rows, in bounded memory, with Dask DataFrame.

1. Read each time partition, encode its rows as numbers, and drop those that share no key with a target row.
2. Shuffle the rows by the key of each window group, and compute that group's features.
3. Shuffle the features back to their time partitions, join them, and score.

The rows of the Dask DataFrame are blocks: Arrow record batches, each with its destination partition. That
lets window groups with different columns share two shuffles. With two shuffles for each group, Dask's
threaded scheduler would load all of one group's features into memory while it waits for the next group's.
"""

import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from uuid import uuid4

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import delayed
from numpy.typing import NDArray

from nightaudit.arrays import Ints
from nightaudit.transactions.dataset import (
    BYTES_PER_CELL,
    FIELDS,
    RowSelection,
    TimePartition,
    TransactionDataset,
    hash_integers,
)
from nightaudit.transactions.feature_plan import FeaturePlan, WindowGroup, WindowPartition
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.transactions import select_lookback_parts
from nightaudit.transactions.label_events import NEVER, LabelEvents

ScoreFunction = Callable[[pd.DataFrame], pd.DataFrame]
"""Maps a partition's features, with key, timestamp and amount, to any columns for the same rows."""

_Columns = dict[str, np.ndarray]

_ENCODING_CONTEXT_MICROSECONDS = 3_600_000_000
_WINDOW_BYTES_PER_TARGET = 900
_SCORING_BYTES_PER_TARGET = 500
"""Both are the peak memory that a target row takes for each window group's features."""
_BUCKETS_PER_KEY, _MAX_BUCKETS = 16, 2**24
_POSITION_BITS = 32
"""A row id has the index of the row's time partition above these bits, so row ids ascend in time order."""
_ROW_ID, _IS_TARGET = "__row_id", "__is_target"
_IS_FRAUD, _KNOWN_AT, _REVERSED_AT = "__is_fraud", "__known_at", "__reversed_at"
_BLOCKS = pd.DataFrame(
    {"destination": np.zeros(0, np.int64), "group": np.zeros(0, np.int64), "batch": np.zeros(0, object)}
)


@dataclass(frozen=True)
class _Job:
    """What every task needs. It is one node of the graph, so each worker receives it once."""

    plan: FeaturePlan
    selection: RowSelection
    target_partition_indices: list[int]
    """The time partitions that may have target rows."""
    window_partition_ranges: list[range]
    """For each window group, its destinations in the first shuffle."""
    key_filters: list[NDArray[np.bool_]] | None
    """For each window group, the hash buckets of the target rows' keys. None passes every row."""
    all_timestamps: Ints
    timezone: Any


# These are no dataclasses, because Prefect searches a dataclass argument of a task field by field.
class PartitionedDataset:
    """The time partitions that the features of some target rows depend on."""

    def __init__(self, dataset: TransactionDataset, job: _Job, time_partitions: list[TimePartition]) -> None:
        self.dataset, self.job, self.time_partitions = dataset, job, time_partitions
        self.target_partitions = [time_partitions[index] for index in job.target_partition_indices]


class FeatureGraph:
    """A lazy Dask DataFrame with one partition of features for each of `partitions.target_partitions`."""

    def __init__(self, partitions: PartitionedDataset, frame: dd.DataFrame | None) -> None:
        self.partitions, self.frame = partitions, frame


class ScoredPartitions:
    """The results of a score function. They stay on local disk until this object is garbage collected."""

    def __init__(self, partitions: PartitionedDataset | None = None) -> None:
        """Without `partitions`, there are no results."""
        self._row_counts: dict[int, int] = {}
        if partitions:
            self._partitions, self._selection = partitions.target_partitions, partitions.job.selection
            self._directory = Path(
                mkdtemp(prefix="scores-", dir=partitions.dataset.workers.scratch_directory)
            )
            weakref.finalize(self, shutil.rmtree, self._directory, ignore_errors=True)

    @property
    def row_count(self) -> int:
        return sum(self._row_counts.values())

    def write_partition(self, index: int, scores: pd.DataFrame) -> None:
        if len(scores):
            scores.to_pickle(self._directory / str(index))
            self._row_counts[index] = len(scores)

    def iter_frames(self, stored_columns: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Yield each partition's results in time order, with `key` and these columns of the history."""
        for index in sorted(self._row_counts):
            scores = pd.read_pickle(self._directory / str(index))
            if missing := [name for name in stored_columns if name not in scores]:
                stored = self._partitions[index].read_selected_rows(self._selection, missing)
                scores = pd.concat([scores, stored], axis=1)
            yield scores

    def to_frame(self) -> pd.DataFrame:
        """Return all results. Without any rows, the only column is `key`."""
        return _concat_results(list(self.iter_frames()))


def compute_features(dataset: TransactionDataset, selection: RowSelection, plan: FeaturePlan) -> pd.DataFrame:
    """Return `key` and the features of the selected rows, in time order. They must fit in memory."""
    graph = build_feature_graph(partition_dataset(dataset, selection, plan), fields=["key"])
    frames: dict[int, pd.DataFrame] = {}
    if graph.frame is not None:
        dataset.workers.compute_partitions(graph.frame, frames.__setitem__)
    return _concat_results([frames[index] for index in sorted(frames) if len(frames[index])])


def score_rows(
    dataset: TransactionDataset, selection: RowSelection, plan: FeaturePlan, score: ScoreFunction
) -> ScoredPartitions:
    """Score the selected rows. A flow runs the three steps of this function as separate tasks."""
    return score_partitions(build_feature_graph(partition_dataset(dataset, selection, plan)), score)


def partition_dataset(
    dataset: TransactionDataset, selection: RowSelection, plan: FeaturePlan
) -> PartitionedDataset:
    """Choose the partitions, and scan them for all timestamps and for the keys of the target rows."""
    workers, groups, row_counts = dataset.workers, plan.window_groups, dataset.count_rows_by_day()
    days = select_lookback_parts(pd.DataFrame({"day": row_counts.index}), selection.days, plan.lookback_days)
    row_counts = row_counts[row_counts.index.isin(days["day"])]
    target_counts = selection.estimate_row_counts(row_counts)
    row_count, target_count = int(row_counts.sum()), ceil(target_counts.sum())

    row_bytes = BYTES_PER_CELL * (len(FIELDS) + len(plan.extra_columns) + len(groups))
    target_bytes = _SCORING_BYTES_PER_TARGET * len(groups) + BYTES_PER_CELL * len(plan.row_columns)
    time_partitions = dataset.split_by_time(row_counts * float(row_bytes) + target_counts * target_bytes)

    ranges, start = [], 0
    for group in groups:
        group_bytes = row_count * BYTES_PER_CELL * (len(group.columns) + 2.0) / 2
        group_bytes += target_count * _WINDOW_BYTES_PER_TARGET
        count = max(ceil(group_bytes / workers.choose_partition_bytes(group_bytes * len(groups))), 1)
        ranges.append(range(start, start + count))
        start += count

    # Where most rows are targets, a filter would cost an extra read and drop next to nothing.
    bucket_count = min(_BUCKETS_PER_KEY * target_count, _MAX_BUCKETS) if 2 * target_count < row_count else 0
    scans = workers.map(partial(_scan_partition, plan, selection, bucket_count), time_partitions)
    key_filters = [np.zeros(bucket_count, bool) for _ in groups]
    for scan in scans:
        for key_filter, buckets in zip(key_filters, scan.key_buckets, strict=False):
            key_filter[buckets] = True
    job = _Job(
        plan,
        selection,
        target_partition_indices=[index for index, scan in enumerate(scans) if scan.has_targets],
        window_partition_ranges=ranges,
        key_filters=key_filters if bucket_count else None,
        all_timestamps=np.concatenate([np.zeros(0, np.int64), *(scan.timestamps for scan in scans)]),
        timezone=scans[0].timezone if scans else None,
    )
    return PartitionedDataset(dataset, job, time_partitions)


def build_feature_graph(
    partitions: PartitionedDataset, fields: Sequence[str] = ("key", "timestamp", "amount")
) -> FeatureGraph:
    """Return the lazy computation of the target rows' features, each row with these `fields`."""
    if not partitions.target_partitions:
        return FeatureGraph(partitions, None)
    job, method = _wrap_constant(partitions.job, "job"), partitions.dataset.workers.shuffle_method
    window_partition_count = sum(map(len, partitions.job.window_partition_ranges))
    # Dask would convert the serialized batches, which have the dtype object, to text.
    with dask.config.set({"dataframe.convert-string": False}):
        encoded = [
            delayed(_encode_partition)(job, index, _wrap_constant(partition, "time-partition"))
            for index, partition in enumerate(partitions.time_partitions)
        ]
        blocks = dd.from_delayed(encoded, meta=_BLOCKS, verify_meta=False)
        blocks = _shuffle_blocks(blocks, max(window_partition_count, 1), method)
        blocks = _map_partitions(blocks, _compute_window_features, job)
        blocks = _shuffle_blocks(blocks, len(partitions.target_partitions), method)
        targets = _wrap_constant(partitions.target_partitions, "target-partitions")
        return FeatureGraph(partitions, _map_partitions(blocks, _join_features, job, targets, tuple(fields)))


def score_partitions(graph: FeatureGraph, score: ScoreFunction) -> ScoredPartitions:
    """Run `graph`, and apply `score` to each partition. On a cluster, `score` is pickled."""
    results = ScoredPartitions(graph.partitions)
    if graph.frame is not None:
        scores = _map_partitions(graph.frame, _score_partition, _wrap_constant(score, "model"))
        graph.partitions.dataset.workers.compute_partitions(scores, results.write_partition)
    return results


@dataclass(frozen=True)
class _PartitionScan:
    timestamps: Ints
    timezone: Any
    has_targets: bool
    key_buckets: list[Ints]
    """For each window group, the hash buckets of the target rows' keys. Empty if they were not computed."""


def _scan_partition(
    plan: FeaturePlan, selection: RowSelection, bucket_count: int, partition: TimePartition
) -> _PartitionScan:
    key_buckets = []
    if bucket_count and partition.may_contain(selection):
        rows, encoded = _read_encoded_rows(plan, selection, partition)
        is_target = selection.compute_mask(rows)
        key_buckets = [
            pd.unique(_assign_buckets(encoded[group.key_column][is_target], bucket_count))
            for group in plan.window_groups
        ]
    else:
        rows = partition.read_rows(["timestamp", selection.column])
        is_target = selection.compute_mask(rows)
    timestamps = rows["timestamp"]
    return _PartitionScan(
        to_microseconds(timestamps).copy(), timestamps.dt.tz, bool(is_target.any()), key_buckets
    )


def _read_encoded_rows(
    plan: FeaturePlan, selection: RowSelection, partition: TimePartition
) -> tuple[pd.DataFrame, _Columns]:
    """Return the partition's rows, and their numeric fields and encoded columns."""
    extended = replace(partition, start=partition.start - _ENCODING_CONTEXT_MICROSECONDS)
    rows = extended.read_rows([*FIELDS, selection.column], plan.extra_columns)
    columns = {name: rows[name].to_numpy() for name in ("key", "account", "counterparty", "amount")}
    if len(rows):
        columns |= _to_numeric_columns(plan.encode_rows(rows), "encode_rows")
    else:
        columns |= {group.key_column: np.zeros(0, np.int64) for group in plan.window_groups}
    columns["timestamp"] = to_microseconds(rows["timestamp"])
    first = np.searchsorted(columns["timestamp"], partition.start)
    return rows.iloc[first:], {name: values[first:] for name, values in columns.items()}


def _encode_partition(job: _Job, partition_index: int, partition: TimePartition) -> pd.DataFrame:
    """Return, for each window group, the rows that it needs, in blocks by the hash of its key."""
    rows, encoded = _read_encoded_rows(job.plan, job.selection, partition)
    if rows.empty:
        return _BLOCKS
    is_target = job.selection.compute_mask(rows)
    encoded |= {_ROW_ID: np.arange(len(rows)) + (partition_index << _POSITION_BITS), _IS_TARGET: is_target}
    table = _join_label_events(pa.table(encoded), LabelEvents.from_labels(rows, partition.read_labels(rows)))
    del rows, encoded
    row_ids, is_target = table[_ROW_ID].to_numpy(), table[_IS_TARGET].to_numpy()
    engine_columns = [name for name in table.column_names if name.startswith("__")]

    blocks = [_BLOCKS]
    for index, group in enumerate(job.plan.window_groups):
        keys, destinations = table[group.key_column].to_numpy(), job.window_partition_ranges[index]
        is_needed = keys != 0
        if job.key_filters:
            is_needed &= job.key_filters[index][_assign_buckets(keys, len(job.key_filters[index]))]
        needed = np.flatnonzero(is_needed | is_target)
        buckets = _assign_buckets(np.where(keys, keys, row_ids)[needed], len(destinations))
        columns = list(dict.fromkeys(["timestamp", group.key_column, *group.columns, *engine_columns]))
        blocks.append(_split_into_blocks(table.select(columns), needed, destinations.start + buckets, index))
    return pd.concat(blocks, ignore_index=True)


def _join_label_events(table: pa.Table, events: LabelEvents) -> pa.Table:
    """Left-join `events` to `table`, which repeats a row whose label was reversed."""
    if not len(events.row_indices):
        return table
    events = events.take(np.argsort(events.row_indices, kind="stable"))
    event_counts = np.bincount(events.row_indices, minlength=len(table))
    row_indices = np.repeat(np.arange(len(table)), np.maximum(event_counts, 1))
    has_event = event_counts[row_indices] > 0
    table = table.take(row_indices) if len(row_indices) > len(table) else table
    for name, values, default in [
        (_IS_FRAUD, events.is_fraud, False),
        (_KNOWN_AT, events.known_at, NEVER),
        (_REVERSED_AT, events.reversed_at, NEVER),
    ]:
        column = np.full(len(table), default)
        column[has_event] = values
        table = table.append_column(name, [column])
    return table


def _split_label_events(table: pa.Table) -> tuple[pa.Table, LabelEvents]:
    """Undo `_join_label_events` on a `table` that is sorted by row id."""
    if _KNOWN_AT not in table.column_names:
        return table, LabelEvents.create_empty()
    is_first = np.diff(table[_ROW_ID].to_numpy(), prepend=-1) != 0
    # The rows of a time partition without labels have nulls.
    events = LabelEvents(
        np.cumsum(is_first) - 1,
        table[_IS_FRAUD].fill_null(False).to_numpy(),
        table[_KNOWN_AT].fill_null(NEVER).to_numpy(),
        table[_REVERSED_AT].fill_null(NEVER).to_numpy(),
    )
    events = events.take(events.known_at != NEVER)
    table = table.drop_columns([_IS_FRAUD, _KNOWN_AT, _REVERSED_AT])
    return (
        table if is_first.all() else table.filter(is_first),
        events.take(np.argsort(events.known_at, kind="stable")),
    )


def _compute_window_features(blocks: pd.DataFrame, job: _Job) -> pd.DataFrame:
    """Return the features of a window partition's target rows, in blocks by time partition."""
    if blocks.empty:
        return _BLOCKS
    group_index = int(blocks["group"].iloc[0])
    group: WindowGroup = job.plan.window_groups[group_index]
    table, events = _split_label_events(_merge_blocks(blocks))
    target_indices = np.flatnonzero(table[_IS_TARGET].to_numpy())
    if not len(target_indices):
        return _BLOCKS
    row_ids = table[_ROW_ID].to_numpy()[target_indices]
    rows = table.drop_columns([_ROW_ID, _IS_TARGET]).to_pandas(split_blocks=True)
    del table
    timestamps = pd.DatetimeIndex(rows["timestamp"].to_numpy().view("datetime64[us]"), tz="UTC")
    rows["timestamp"] = timestamps.tz_convert(job.timezone)

    features = group.compute(WindowPartition(rows, target_indices, events, job.all_timestamps))
    table = pa.table(_to_numeric_columns(features, f"window group {group.key_column!r}") | {_ROW_ID: row_ids})
    destinations = np.searchsorted(job.target_partition_indices, row_ids >> _POSITION_BITS)
    return _split_into_blocks(table, np.arange(len(table)), destinations, group_index)


def _join_features(
    blocks: pd.DataFrame,
    job: _Job,
    partitions: list[TimePartition],
    fields: Sequence[str],
    partition_info: Mapping[str, int] | None = None,
) -> pd.DataFrame:
    """Return `fields`, window features and row features for a time partition's target rows."""
    assert partition_info, "Dask passes partition_info to a function that has this parameter."
    plan, partition = job.plan, partitions[partition_info["number"]]
    rows = partition.read_selected_rows(job.selection, FIELDS, [*plan.extra_columns, *plan.row_columns])
    columns: dict[str, Any] = {name: rows[name].array for name in fields}
    # Every group has exactly one row for each target row, so sorting by row id aligns them.
    for _, group_blocks in blocks.groupby("group"):
        table = _merge_blocks(group_blocks).drop_columns(_ROW_ID)
        columns |= {name: table[name].to_numpy() for name in table.column_names}
    columns |= _to_numeric_columns(plan.compute_row_features(rows), "compute_row_features")
    return pd.DataFrame(columns, copy=False)


def _score_partition(features: pd.DataFrame, score: ScoreFunction) -> pd.DataFrame:
    keys = features["key"].to_numpy()
    scores = score(features).reset_index(drop=True)
    if len(scores) != len(keys):
        raise ValueError(f"The score function returned {len(scores)} rows for {len(keys)} target rows.")
    return scores if "key" in scores else pd.concat([pd.Series(keys, name="key"), scores], axis=1)


def _to_numeric_columns(frame: pd.DataFrame, producer: str) -> _Columns:
    """Text may hold card numbers, so it must never enter a shuffle."""
    columns = {str(name): values.to_numpy() for name, values in frame.items()}
    if invalid := [name for name, values in columns.items() if values.dtype.kind not in "biuf"]:
        raise TypeError(f"{producer} must return numeric columns, but {invalid} are not numeric.")
    return columns


def _assign_buckets(keys: Ints, bucket_count: int) -> Ints:
    hashes = hash_integers(keys.astype(np.int64, copy=False))
    return ((hashes >> np.uint64(32)) * np.uint64(bucket_count) >> np.uint64(32)).view(np.int64)


def _split_into_blocks(table: pa.Table, indices: Ints, destinations: Ints, group_index: int) -> pd.DataFrame:
    """Return the rows of `table` at `indices` as one block for each of their `destinations`."""
    if not len(indices):
        return _BLOCKS
    # NumPy sorts integers of up to 16 bits by radix, which is several times as fast.
    order = np.argsort(destinations.astype(np.min_scalar_type(destinations.max())), kind="stable")
    table, counts = table.take(indices[order]), np.bincount(destinations)
    used, stops = np.flatnonzero(counts), np.cumsum(counts)
    batches = [_serialize_table(table.slice(stops[index] - counts[index], counts[index])) for index in used]
    return pd.DataFrame(
        {"destination": used, "group": group_index, "batch": pd.Series(batches, dtype=object)}
    )


def _serialize_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _merge_blocks(blocks: pd.DataFrame) -> pa.Table:
    """Return the rows of `blocks` in time order, whatever the order in which the shuffle delivered them."""
    tables = [pa.ipc.open_stream(batch).read_all() for batch in blocks["batch"]]
    tables.sort(key=lambda table: table[_ROW_ID][0].as_py())
    table = pa.concat_tables(tables, promote_options="permissive")
    row_ids = table[_ROW_ID].to_numpy()
    if (np.diff(row_ids) < 0).any():
        return table.take(np.argsort(row_ids, kind="stable"))
    return table.combine_chunks()


def _shuffle_blocks(blocks: dd.DataFrame, partition_count: int, method: str) -> dd.DataFrame:
    """Move each block to the partition whose index is its destination."""
    return blocks.set_index("destination", divisions=list(range(partition_count + 1)), shuffle_method=method)


def _map_partitions(frame: dd.DataFrame, function: Callable[..., pd.DataFrame], *args: Any) -> dd.DataFrame:
    # The plan decides the columns of features and scores, so they are unknown until the graph runs.
    return frame.map_partitions(function, *args, meta=_BLOCKS, enforce_metadata=False, clear_divisions=True)


def _wrap_constant(value: object, name: str) -> Any:
    """Return `value` as a node of the graph, which Dask neither hashes nor copies into every task."""
    return delayed(value, name=f"{name}-{uuid4().hex}", traverse=False)


def _concat_results(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame({"key": np.zeros(0, np.int64)})
