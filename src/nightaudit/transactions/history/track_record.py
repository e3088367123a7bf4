"""The precision and recall of recent alerts."""

from dataclasses import dataclass

import pandas as pd

from nightaudit.storage.ledger import Ledger
from nightaudit.transactions.history.alerts import get_published_alert_keys, read_latest_reviews
from nightaudit.transactions.history.files import HistoryFiles
from nightaudit.transactions.history.labels import get_label_files, read_label_files
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.transactions import History, select_newest_days
from nightaudit.transactions.summary import TrackRecord

WINDOW_DAYS = 30


@dataclass(frozen=True)
class _ChunkCounts:
    """The alerts and labels of one chunk of the history."""

    row_count: int
    start: int
    end: int
    alert_keys: pd.Index
    alert_labels: pd.Series
    """`is_fraud` by key, for the alerts that have a label."""
    other_label_count: int
    """The number of labelled rows without an alert."""
    missed_fraud_count: int


def compute_track_record(ledger: Ledger, timezone: str) -> TrackRecord | None:
    """Evaluate the alerts on the out-of-sample rows of the last `WINDOW_DAYS` days with data.

    If only alerts have labels, the reviews of the last `WINDOW_DAYS` days count however old their alerts
    are. That includes the in-sample alerts of a first report, since the model had not seen their labels.
    Returns None if there are no labels to evaluate.
    """
    history = History(ledger)
    scored_parts = history.list_parts().query("unscored == 0")
    if scored_parts.empty:
        return None
    parts = select_newest_days(scored_parts.query("in_sample == 0"), WINDOW_DAYS)
    label_files = get_label_files(ledger, parts["day"].unique())
    file_chunks = history.get_files(parts if len(label_files) else parts.head(0)).split_into_chunks()
    chunks = [counts for files in file_chunks if (counts := _count_chunk(ledger, files, label_files))]
    alert_keys = pd.Index([key for chunk in chunks for key in chunk.alert_keys], dtype="int64")
    labels = pd.concat([pd.Series(dtype=bool), *(chunk.alert_labels for chunk in chunks)])
    transaction_count = sum(chunk.row_count for chunk in chunks)
    other_label_count = sum(chunk.other_label_count for chunk in chunks)
    start = min((chunk.start for chunk in chunks), default=0)
    end = max((chunk.end for chunk in chunks), default=0)
    if not other_label_count and len(reviews := read_latest_reviews(ledger, WINDOW_DAYS)):
        oldest_reviewed = int(reviews["timestamp"].min())
        start = min(start, oldest_reviewed) if len(labels) else oldest_reviewed
        end = int(scored_parts["newest"].max())
        labels = pd.concat([labels[~labels.index.isin(reviews.index)], reviews["outcome"] == "fraud"])
        alert_keys = get_published_alert_keys(ledger, start, end)
        transaction_count = scored_parts.loc[scored_parts["newest"] >= start, "rows"].sum()
    if labels.empty and not other_label_count:
        return None
    alert_labels = labels[labels.index.isin(alert_keys)]
    fraud_count = int(labels.sum()) + sum(chunk.missed_fraud_count for chunk in chunks)
    true_positive_count = int(alert_labels.sum())
    return TrackRecord(
        start=pd.Timestamp(start, unit="us", tz=timezone).date(),
        end=pd.Timestamp(end, unit="us", tz=timezone).date(),
        transactions=int(transaction_count),
        labelled=len(labels) + other_label_count,
        frauds=fraud_count,
        alerts=len(alert_keys),
        alerts_judged=len(alert_labels),
        frauds_alerted=true_positive_count,
        precision=true_positive_count / len(alert_labels) if len(alert_labels) else None,
        # Labels on alerts alone give no estimate of the false negatives.
        recall=true_positive_count / fraud_count if fraud_count and other_label_count else None,
    )


def _count_chunk(ledger: Ledger, files: HistoryFiles, label_files: pd.Series) -> _ChunkCounts | None:
    rows = files.read(["key", "timestamp"])
    if rows.empty:
        return None
    labels = read_label_files(label_files[label_files.index.isin(files.parts["day"])], rows["key"].to_numpy())
    is_fraud = labels.drop_duplicates("key", keep="last").set_index("key")["is_fraud"]
    start, end = to_microseconds(rows["timestamp"])[[0, -1]].tolist()
    alert_keys = get_published_alert_keys(ledger, start, end)
    alert_keys = alert_keys[alert_keys.isin(rows["key"])]
    is_alerted = is_fraud.index.isin(alert_keys)
    other_labels = is_fraud[~is_alerted]
    return _ChunkCounts(
        row_count=len(rows),
        start=start,
        end=end,
        alert_keys=alert_keys,
        alert_labels=is_fraud[is_alerted],
        other_label_count=len(other_labels),
        missed_fraud_count=int(other_labels.sum()),
    )
