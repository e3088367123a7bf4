"""Repository of alerts and of the statistics of past runs.

An alert's `outcome` is "open", "fraud", "legitimate", or "cleared" if a reviewer labelled it legitimate.
A suppressed alert (`left_out`) is stored but kept out of the queue. Integer times are in microseconds.
"""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.transactions.history.keys import Keys
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.summary import OpenRun, RunStatistics

LIST_SEPARATOR = " | "
"""Separates an alert's reasons, and the names of its rules."""
TREND_RUN_COUNT = 90
MAX_OPEN_RUNS = 90

SCORE_COLUMNS = ["score", "probability", "expected_loss"]
"""The last two are null unless the model is calibrated."""
QUEUE_COLUMNS = [
    *SCORE_COLUMNS,
    "risk",
    "reasons",
    "by_model",
    "rules",
    "shared_column",
    "shared_value",
    "outcome",
]
"""The columns that the queue shows, besides the transaction and the `others` of the alert's rule groups."""
_SUPPRESSION_COLUMNS = ["account", "counterparty", "amount", "attempted", "week_count", "week_amount"]
_IS_OPEN_CONDITION = (
    "outcome = 'open' AND NOT left_out AND run != ?"
    # Usually no batch is excluded, and the first test then avoids one lookup per alert.
    " AND (NOT EXISTS (SELECT 1 FROM batches WHERE standing IN ('unusable', 'dismissed'))"
    " OR EXISTS (SELECT 1 FROM versions JOIN batches USING (batch)"
    " WHERE versions.key = alerts.key AND standing IN ('sound', 'broken')))"
)


class StoredAlert(NamedTuple):
    model_version: str
    score: float
    risk: str
    expected_loss: float | None
    reasons: list[str]
    by_model: bool
    left_out: bool


def add_alerts(run: Run, alerts: pd.DataFrame, model_version: str) -> None:
    """Store `alerts`, replacing any earlier alert with the same `key`."""
    run.ledger.insert_columns(
        "alerts",
        # SQLite stores NaN as NULL.
        **{
            name: alerts[name].tolist() for name in ("key", "left_out", *QUEUE_COLUMNS, *_SUPPRESSION_COLUMNS)
        },
        others=[json.dumps(keys) for keys in alerts["others"]],
        timestamp=to_microseconds(alerts["timestamp"]).tolist(),
        run=[run.name] * len(alerts),
        model_version=[model_version] * len(alerts),
    )


def find_alert(ledger: Ledger, key: int) -> StoredAlert | None:
    """Return the alert on the transaction `key`, even if it was suppressed, or None."""
    query = f"SELECT {', '.join(StoredAlert._fields)} FROM alerts WHERE key = ?"
    row = ledger.execute(query, key).fetchone()
    if not row:
        return None
    version, score, risk, expected_loss, reasons, by_model, left_out = row
    return StoredAlert(
        version, score, risk, expected_loss, reasons.split(LIST_SEPARATOR), bool(by_model), bool(left_out)
    )


def has_stored_alert(ledger: Ledger, keys: pd.Series) -> pd.Series:
    """Return whether each of `keys` has an alert, even a suppressed one."""
    query = "SELECT key FROM alerts WHERE key IN (SELECT value FROM json_each(?))"
    return keys.isin(ledger.fetch_column(query, json.dumps(keys.tolist())))


def is_already_alerted(ledger: Ledger, keys: pd.Series) -> pd.Series:
    """Return whether each of `keys` has a published alert that still applies.

    An alert no longer applies once a correction that awaits scoring changes the amount or the counterparty.
    """
    query = (
        "SELECT key FROM alerts WHERE key IN (SELECT value FROM json_each(?)) AND NOT left_out AND key NOT IN"
        " (SELECT key FROM corrections WHERE material AND new_batch IN"
        " (SELECT batch FROM batches WHERE scored_by IS NULL AND standing IN ('sound', 'broken')))"
    )
    return keys.isin(ledger.fetch_column(query, json.dumps(keys.tolist())))


def get_alert_keys_for_days(ledger: Ledger, days: pd.Series) -> Keys:
    """Return the keys of the alerts from the first to the last of `days`.

    Suppressed alerts are included, so that suppression has no effect on training.
    """
    rows = ledger.execute("SELECT key FROM alerts WHERE timestamp BETWEEN ? AND ?", *_get_time_range(days))
    return np.fromiter((key for (key,) in rows), np.int64)


def read_alerts_for_days(ledger: Ledger, days: pd.Series) -> pd.DataFrame:
    """Return `key`, `timestamp` and `counterparty` of the alerts from the first to the last of `days`."""
    query = "SELECT key, timestamp, counterparty FROM alerts WHERE timestamp BETWEEN ? AND ?"
    dtypes = {"key": "int64", "timestamp": "int64"}
    alerts = pd.read_sql(query, ledger.connection, params=_get_time_range(days), dtype=dtypes)
    return alerts.assign(timestamp=pd.to_datetime(alerts["timestamp"], unit="us", utc=True))


def _get_time_range(days: pd.Series) -> tuple[int, int]:
    first_day, last_day = int(min(days, default=0)), int(max(days, default=0))
    return first_day * MICROSECONDS_PER_DAY, (last_day + 1) * MICROSECONDS_PER_DAY


def get_published_alert_keys(ledger: Ledger, start: int, end: int) -> pd.Index:
    """Return the keys of the alerts from `start` to `end` inclusive that were not suppressed."""
    query = "SELECT key FROM alerts WHERE timestamp BETWEEN ? AND ? AND NOT left_out"
    return pd.Index(ledger.fetch_column(query, start, end), dtype="int64")


def read_earlier_alerts(run: Run, column: str, values: pd.Series) -> pd.DataFrame:
    """Return the newest `timestamp` per `column` and `outcome` among the alerts of earlier runs.

    Only alerts whose `column` is one of `values` count, and suppressed ones only if they were fraud.
    """
    query = (
        f"SELECT {column}, outcome, max(timestamp) AS timestamp FROM alerts"
        f" WHERE {column} IN (SELECT value FROM json_each(?)) AND run != ?"
        f" AND (NOT left_out OR outcome = 'fraud') GROUP BY {column}, outcome"
    )
    values_json = json.dumps(values.dropna().unique().tolist())
    alerts = pd.read_sql(query, run.ledger.connection, params=[values_json, run.name])
    timestamps = pd.to_datetime(alerts["timestamp"].astype("int64"), unit="us", utc=True)
    return alerts.assign(timestamp=timestamps.dt.tz_convert(run.settings.timezone))


def read_open_alerts(run: Run, max_rows: int) -> pd.DataFrame:
    """Return up to `max_rows` open alerts of earlier runs, newest run first, then in queue order."""
    is_by_risk = run.settings.reports.queue_order == "risk"
    sort_order = "score DESC" if is_by_risk else "expected_loss DESC, score DESC"
    query = (
        f"SELECT key, timestamp, others, {', '.join(QUEUE_COLUMNS)} FROM alerts INDEXED BY open_alerts"
        f" WHERE {_IS_OPEN_CONDITION} ORDER BY run DESC, {sort_order} LIMIT ?"
    )
    dtypes = dict.fromkeys(QUEUE_COLUMNS, "str") | dict.fromkeys(SCORE_COLUMNS, float)
    dtypes |= {"key": "int64", "timestamp": "int64", "by_model": bool}
    alerts = pd.read_sql(query, run.ledger.connection, params=[run.name, max_rows]).astype(dtypes)
    return alerts.assign(others=alerts["others"].astype(object).map(json.loads))


def list_open_runs(run: Run) -> list[OpenRun]:
    """Return the earlier runs that have open alerts, newest first."""
    counts_query = (
        f"SELECT run, count(*) AS alerts FROM alerts WHERE {_IS_OPEN_CONDITION}"
        " GROUP BY run ORDER BY run DESC LIMIT ?"
    )
    from_clause = f"FROM ({counts_query}) JOIN runs USING (run) ORDER BY number DESC"
    return run.ledger.fetch_records(OpenRun, from_clause, run.name, MAX_OPEN_RUNS)


def has_reviewed_alerts(ledger: Ledger) -> bool:
    return bool(ledger.fetch_column("SELECT 1 FROM alerts WHERE reviewed IS NOT NULL LIMIT 1"))


def read_latest_reviews(ledger: Ledger, day_count: int) -> pd.DataFrame:
    """Return `timestamp` and `outcome`, by key, of the published alerts that were reviewed most recently.

    The window is the `day_count` days up to the latest review.
    """
    query = (
        "SELECT key, timestamp, outcome FROM alerts WHERE NOT left_out"
        " AND reviewed >= (SELECT max(reviewed) FROM alerts WHERE reviewed IS NOT NULL) - ?"
    )
    return pd.read_sql(query, ledger.connection, params=[day_count * MICROSECONDS_PER_DAY], index_col="key")


def read_max_cleared_amounts(ledger: Ledger, since: int) -> pd.DataFrame:
    """Return the largest absolute amount cleared from `since` on, per `account` and `counterparty`.

    The column is `max_amount`, and is positive.
    """
    query = (
        "SELECT account, counterparty, max(abs(amount)) AS max_amount FROM alerts INDEXED BY reviewed_alerts"
        " WHERE reviewed >= ?1 AND timestamp >= ?1 AND outcome = 'cleared' AND counterparty != 0"
        " GROUP BY account, counterparty HAVING max_amount > 0"
    )
    return pd.read_sql(query, ledger.connection, params=[since])


def read_cleared_and_fraud_alerts(ledger: Ledger, accounts: pd.Series, since: int) -> pd.DataFrame:
    """Return the "cleared" and "fraud" alerts of `accounts` from `since` on that have a counterparty."""
    dtypes = dict.fromkeys(["key", "account", "counterparty", "week_count"], "int64")
    dtypes |= dict.fromkeys(["amount", "attempted", "week_amount"], "float64")
    query = (
        f"SELECT outcome, {', '.join(dtypes)} FROM alerts WHERE account IN (SELECT value FROM json_each(?))"
        " AND timestamp >= ? AND outcome IN ('cleared', 'fraud') AND counterparty != 0"
    )
    accounts_json = json.dumps(accounts.unique().tolist())
    return pd.read_sql(query, ledger.connection, params=[accounts_json, since]).astype(dtypes)


def set_alert_outcomes(ledger: Ledger, updates: pd.DataFrame, review_time: int) -> None:
    """Apply `updates`, which has the columns `key`, `outcome`, `is_cleared` and `is_reviewed`.

    "legitimate" is stored as "cleared" if `is_cleared` is set or the alert was already cleared. Alerts with
    `is_reviewed` get `review_time`.
    """
    rows = updates[["key", "outcome", "is_cleared", "is_reviewed"]].itertuples(index=False)
    ledger.connection.executemany(
        "UPDATE alerts SET reviewed = CASE WHEN ?4 THEN ?5 ELSE reviewed END, outcome ="
        " CASE WHEN ?2 = 'legitimate' AND (?3 OR outcome = 'cleared') THEN 'cleared' ELSE ?2 END"
        " WHERE key = ?1",
        ((*row, review_time) for row in rows),
    )


def reset_cleared_alerts(ledger: Ledger, pairs: pd.DataFrame) -> None:
    """Change "cleared" to "legitimate" for each `account` and `counterparty` in `pairs`."""
    ledger.connection.executemany(
        "UPDATE alerts SET outcome = 'legitimate'"
        " WHERE account = ? AND counterparty = ? AND outcome = 'cleared'",
        zip(pairs["account"], pairs["counterparty"], strict=True),
    )


def set_alert_payments(ledger: Ledger, payments: pd.DataFrame) -> None:
    """Copy `counterparty`, `amount` and `attempted` from `payments` to the alerts with the same `key`."""
    ledger.connection.executemany(
        "UPDATE alerts SET counterparty = ?2, amount = ?3, week_amount = abs(?3), attempted = ?4"
        " WHERE key = ?1",
        payments[["key", "counterparty", "amount", "attempted"]].itertuples(index=False),
    )


def add_run_statistics(ledger: Ledger, statistics: RunStatistics) -> None:
    ledger.insert("nights", **statistics.model_dump(mode="json"))


def list_recent_run_statistics(ledger: Ledger) -> list[RunStatistics]:
    """Return the statistics of the last `TREND_RUN_COUNT` runs that scored rows, oldest first."""
    return ledger.fetch_records(RunStatistics, "FROM nights ORDER BY rowid DESC LIMIT ?", TREND_RUN_COUNT)[
        ::-1
    ]
