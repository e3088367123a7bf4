"""Repository of point-in-time labels. Each has the time `known_at`, from which it may be used.

The store is append-only: a reversal adds a label. An early label, whose transaction has not been ingested,
is kept in the ledger until it has.
"""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from nightaudit.errors import FileRejectedError
from nightaudit.storage.inputs import list_held_batches
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import LAST_LABEL_PART
from nightaudit.storage.run import Run
from nightaudit.transactions.history.batches import list_run_batches
from nightaudit.transactions.history.days import (
    TIMESTAMP_TYPE,
    chunk_by_day,
    encode_days,
    get_day_files,
    read_files,
    to_day_numbers,
    write_days,
)
from nightaudit.transactions.history.ids import find_nearest_keys
from nightaudit.transactions.history.keys import (
    CHUNK_ROWS,
    Keys,
    has_matching_row,
    hash_text,
    parse_keys,
    scope_to_source,
)
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.history.transactions import STORED, TRAINABLE, History, list_source_names

SCHEMA = pa.schema(
    [("key", pa.int64()), ("is_fraud", pa.bool_()), ("known_at", TIMESTAMP_TYPE), ("origin", pa.int64())]
)
COLUMN_ORIGIN = 0
"""The `origin` of labels from a column of a transaction file. Others have the hash of their file's name."""
MIN_LABEL_DELAY = pd.Timedelta(seconds=1)
"""A label is known strictly after its transaction, so it cannot affect a score with the same timestamp."""
# A correction may move a transaction to another day than the one under which its labels are stored.
_LABEL_PARTS_QUERY = """
WITH requested AS (SELECT value FROM json_each(?)), days AS (
    SELECT value AS requested_day, value AS stored_day FROM requested
    UNION SELECT versions.day, corrections.day FROM corrections
    CROSS JOIN versions ON versions.key = corrections.key AND versions.batch = new_batch
    WHERE new_batch IN (SELECT batch FROM history_parts WHERE day IN requested) AND versions.day IN requested
)
SELECT requested_day, day, part FROM days JOIN label_parts ON day = stored_day ORDER BY part, day
"""


def read_labels(ledger: Ledger, days: Iterable[int], keys: Keys | None = None) -> pd.DataFrame:
    """Return the labels of the transactions of `days`, sorted by `known_at` and then by ingestion order."""
    return read_label_files(get_label_files(ledger, days), keys)


def get_label_files(ledger: Ledger, days: Iterable[int]) -> pd.Series:
    """Return the label files for `days` in ingestion order, indexed by the day that needs each."""
    parts = ledger.execute(_LABEL_PARTS_QUERY, json.dumps([int(day) for day in days])).fetchall()
    files = get_day_files(ledger, "labels", ((day, part) for _, day, part in parts))
    return pd.Series(files, [requested_day for requested_day, _, _ in parts], object)


def list_label_parts(ledger: Ledger, after_part: int) -> pd.DataFrame:
    """Return the `day` and `part` of the label files whose part number is above `after_part`."""
    query = "SELECT day, part FROM label_parts WHERE part > ?"
    return pd.read_sql(query, ledger.connection, params=[after_part])


def read_label_files(files: pd.Series, keys: Keys | None = None) -> pd.DataFrame:
    """Return the labels in `files` as `read_labels` does. It needs no ledger."""
    return _drop_late_defaults(_read_unfiltered(files, keys))


def _drop_late_defaults(labels: pd.DataFrame) -> pd.DataFrame:
    """Drop each negative column label that follows a label from a label file.

    Many exports have "not fraud" as the default of every row, so that must not override a review.
    """
    is_from_label_file = labels["origin"] != COLUMN_ORIGIN
    is_default = ~is_from_label_file & ~labels["is_fraud"]
    if is_from_label_file.any() and is_default.any():
        follows_label_file = is_from_label_file.groupby(labels["key"]).cummax()
        labels = labels[~(is_default & follows_label_file)].reset_index(drop=True)
    return labels


def _read_stored_labels(ledger: Ledger, transactions: pd.DataFrame) -> pd.DataFrame:
    """Return every stored label of `transactions`, including late defaults."""
    days = np.unique(to_day_numbers(transactions["timestamp"]))
    return _read_unfiltered(get_label_files(ledger, days), transactions["key"].to_numpy())


def _read_unfiltered(files: pd.Series, keys: Keys | None = None) -> pd.DataFrame:
    labels = read_files(files.drop_duplicates(), SCHEMA, SCHEMA.names, keys=keys)
    return labels.sort_values("known_at", kind="stable", ignore_index=True)


def assign_label_keys(rows: pd.DataFrame, source_names: list[str], file: str) -> pd.DataFrame:
    """Convert the `rows` of the label file `file` to the input of `add_labels`.

    The columns are `is_fraud`, `known_at`, `key`, `origin`, `exact` (the row gave a key rather than an id)
    and `any_source` (it gave neither a key nor a source). A `source` that is not in `source_names`, such as
    "chargeback", has another meaning and is ignored.
    """
    keys = hash_text(rows["transaction_id"])
    for source in source_names:
        is_from_source = (rows["source"] == source).to_numpy(bool, na_value=False)
        keys[is_from_source] = scope_to_source(keys[is_from_source], source)
    has_key = rows["key"].notna().to_numpy()
    keys[has_key] = parse_keys(rows.loc[has_key, "key"])
    return rows[["is_fraud", "known_at"]].assign(
        key=keys,
        origin=hash_text(pd.Series([file]))[0],
        exact=has_key,
        any_source=~has_key & ~rows["source"].isin(source_names),
    )


def extract_column_labels(transactions: pd.DataFrame) -> pd.DataFrame:
    """Convert the `is_fraud` column of `transactions`, which have keys, to the input of `add_labels`."""
    labels = transactions.loc[transactions["is_fraud"].notna(), ["key", "is_fraud"]].astype(
        {"is_fraud": bool}
    )
    missing_times = pd.Series(pd.NaT, labels.index, "datetime64[us, UTC]")
    return labels.assign(known_at=missing_times, origin=COLUMN_ORIGIN, exact=True, any_source=False)


def add_labels(run: Run, labels: pd.DataFrame) -> tuple[int, int]:
    """Store `labels`, as `assign_label_keys` returns them. Returns the counts of redundant and early ones."""
    labels = labels.reset_index(drop=True)
    matched = pd.concat(_match_transactions(run, chunk) for chunk in _split_into_chunks(labels))
    if not matched.index.is_unique:
        raise FileRejectedError(
            "it labels transaction ids that occur in more than one source.\n"
            "Add a column named source that says which one each label means."
        )
    early = labels[~labels.index.isin(matched.index)] if len(matched) < len(labels) else labels.head(0)
    for chunk in _split_into_chunks(early):
        known_at = pd.Series(to_microseconds(chunk["known_at"]), chunk.index, object)
        run.ledger.insert_columns(
            "early_labels",
            **{name: chunk[name].tolist() for name in ("key", "any_source", "is_fraud", "origin")},
            known_at=known_at.where(chunk["known_at"].notna()).tolist(),
        )
    return len(matched) - _store_labels(run, matched), len(early)


def attach_early_labels(run: Run) -> None:
    """Move the early labels whose transactions have now been ingested to the label store."""
    ledger = run.ledger
    if not ledger.fetch_column("SELECT 1 FROM early_labels LIMIT 1"):
        return
    query, matched_chunks = "SELECT rowid, * FROM early_labels", []
    for early in pd.read_sql(query, ledger.connection, index_col="rowid", chunksize=CHUNK_ROWS):
        early = early.astype({"is_fraud": bool, "any_source": bool})
        early["known_at"] = pd.to_datetime(early["known_at"].astype("Int64"), unit="us", utc=True)
        matched = _match_transactions(run, early.assign(exact=False))
        matched_chunks.append(matched[~matched.index.duplicated(keep=False)])
    _store_labels(run, pd.concat(matched_chunks))
    for matched in matched_chunks:
        rowids_json = json.dumps(matched.index.tolist())
        ledger.execute(
            "DELETE FROM early_labels WHERE rowid IN (SELECT value FROM json_each(?))", rowids_json
        )


def _split_into_chunks(labels: pd.DataFrame) -> list[pd.DataFrame]:
    return [labels.iloc[start : start + CHUNK_ROWS] for start in range(0, len(labels) or 1, CHUNK_ROWS)]


def _match_transactions(run: Run, labels: pd.DataFrame) -> pd.DataFrame:
    """Return the `labels` whose transaction is stored, with its `key`, `batch` and `timestamp`.

    The index is preserved. A label that matches in several sources occurs once per source.
    """
    ledger, without_source = run.ledger, labels[labels["any_source"]]
    per_source = [
        without_source.assign(key=scope_to_source(without_source["key"].to_numpy(), source))
        for source in list_source_names(ledger)
    ]
    candidates = pd.concat([labels[~labels["any_source"]], *per_source]).rename_axis("label").reset_index()
    is_by_id = ~candidates["exact"].to_numpy(bool)
    cutoffs = _compute_cutoffs(candidates["known_at"], run.settings.timezone)
    other_keys = find_nearest_keys(ledger, candidates.loc[is_by_id, "key"], cutoffs[is_by_id])
    candidates = pd.concat([candidates, candidates.loc[other_keys.index].assign(key=other_keys)])
    transactions = History(ledger, STORED).find(candidates["key"].to_numpy(), ["key", "batch", "timestamp"])
    matched = candidates.join(transactions.set_index("key"), on="key", how="inner")
    if not matched.index.is_unique:
        matched = _resolve_reused_ids(ledger, matched, cutoffs[matched.index])
    return matched.set_index("label").sort_index(kind="stable")


def _compute_cutoffs(known_at: pd.Series, timezone: str) -> Keys:
    """Return the latest transaction time to which each label can refer. A bare date covers its whole day."""
    local_times = known_at.dt.tz_convert(timezone).dt.tz_localize(None)
    is_bare_date = local_times == local_times.dt.normalize()
    cutoffs = to_microseconds(known_at) + np.where(is_bare_date, MICROSECONDS_PER_DAY - 1, 0)
    return np.where(known_at.isna(), np.iinfo(np.int64).max, cutoffs)


def _resolve_reused_ids(ledger: Ledger, matched: pd.DataFrame, cutoffs: Keys) -> pd.DataFrame:
    """Keep one transaction per label: the newest up to its cutoff, or else the first after it.

    A cumulative file repeats its undated labels. Those stay with the transaction that they first matched.
    """
    times = to_microseconds(matched["timestamp"])
    stored = _read_stored_labels(ledger, matched)
    is_stored = has_matching_row(matched, stored, ["key", "is_fraud", "origin"]).to_numpy()
    is_repeat = matched["known_at"].isna().to_numpy() & is_stored
    matched = matched.iloc[np.lexsort((np.where(times <= cutoffs, -times, times), ~is_repeat))]
    return matched[~matched.index.duplicated()]


def _store_labels(run: Run, labels: pd.DataFrame) -> int:
    """Store the new ones of the matched `labels`. Returns how many change a label or make it known sooner."""
    if labels.empty:
        return 0
    ledger, days = run.ledger, to_day_numbers(labels["timestamp"])
    part, order = ledger.get_metadata(LAST_LABEL_PART) + 1, np.argsort(days, kind="stable")
    ingestion_times = _compute_ingestion_times(run, labels)
    change_count = 0
    for chunk in chunk_by_day(days[order]):
        chunk_labels = labels.take(order[chunk]).reset_index(drop=True)
        new_labels, confirmation_count = _select_new_labels(run, chunk_labels, ingestion_times)
        table = pa.Table.from_pandas(new_labels, SCHEMA, preserve_index=False).replace_schema_metadata()
        contents = encode_days(table, to_day_numbers(new_labels["timestamp"]), np.arange(len(new_labels)))
        write_days(run, "labels", part, contents)
        for day in contents:
            ledger.insert("label_parts", day=day, part=part)
            ledger.set_metadata(LAST_LABEL_PART, part)
        change_count += len(new_labels) - confirmation_count
    return change_count


def _select_new_labels(
    run: Run, labels: pd.DataFrame, ingestion_times: pd.Series
) -> tuple[pd.DataFrame, int]:
    """Return the `labels` that are not duplicates, with `known_at` set, and how many only confirm a label."""
    stored = _read_stored_labels(run.ledger, labels)
    previous = _drop_late_defaults(stored).drop_duplicates("key", keep="last")
    previous = previous.set_index("key").reindex(labels["key"]).set_axis(labels.index)

    # An undated label is known `delay_days` after its transaction, or at its ingestion if that is sooner.
    delayed_at = labels["timestamp"] + pd.Timedelta(days=run.settings.labels.delay_days)
    ingested_at = ingestion_times.reindex(labels["batch"]).set_axis(labels.index)
    assumed_at = delayed_at.where(delayed_at < ingested_at, ingested_at).dt.as_unit("us")
    # An undated reversal must not be known before the label that it reverses.
    assumed_at = assumed_at.mask(assumed_at < previous["known_at"], previous["known_at"])
    is_dated = labels["known_at"].notna()
    known_at = labels["known_at"].fillna(assumed_at)
    labels["known_at"] = known_at.mask(known_at <= labels["timestamp"], labels["timestamp"] + MIN_LABEL_DELAY)
    is_new = ~_is_duplicate(labels, is_dated, stored)
    confirms = (previous["is_fraud"] == labels["is_fraud"]) & (labels["known_at"] >= previous["known_at"])
    return labels[is_new], int((is_new & confirms).sum())


def _is_duplicate(labels: pd.DataFrame, is_dated: pd.Series, stored: pd.DataFrame) -> pd.Series:
    """Return whether each of `labels` repeats one in `stored`, and so must not override a newer label.

    Cumulative files and overlapping exports repeat old labels. A label file may revert to an earlier value,
    so only its last label is compared. Exports arrive in any order, so all column labels are compared.
    """
    is_last_of_origin = ~stored.duplicated(["key", "origin"], keep="last")
    comparable = stored[(stored["origin"] == COLUMN_ORIGIN) | is_last_of_origin]
    is_repeat = has_matching_row(labels, comparable, ["key", "is_fraud", "origin"])
    return is_repeat.mask(is_dated, has_matching_row(labels, stored, ["key", "is_fraud", "known_at"]))


def _compute_ingestion_times(run: Run, labels: pd.DataFrame) -> pd.Series:
    """Return, by transaction batch, the event time at which `labels` count as ingested.

    A label for an earlier run's transaction precedes the rows of `run`, so it can affect their scores.
    """
    previous_watermark, watermark = History(run.ledger, TRAINABLE).get_watermarks(run.name)
    newest = pd.Series(to_microseconds(labels["timestamp"])).groupby(labels["batch"].to_numpy()).max()
    is_from_this_run = newest.index.isin(list_run_batches(run))
    times = pd.Series(np.where(is_from_this_run, watermark or 0, previous_watermark or 0), newest.index)
    # A held batch advances the watermark only for its own rows.
    is_held = newest.index.isin([held.batch for held in list_held_batches(run.ledger)])
    times = times.mask(is_held & (newest > times), newest)
    return pd.to_datetime(times, unit="us", utc=True) + MIN_LABEL_DELAY
