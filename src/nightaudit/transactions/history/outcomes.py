"""Derives each alert's outcome from labels. It is stored with the alert, so no run rereads old labels."""

import numpy as np
import pandas as pd

from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import LAST_APPLIED_LABEL_PART
from nightaudit.transactions.history.alerts import (
    has_reviewed_alerts,
    has_stored_alert,
    read_alerts_for_days,
    reset_cleared_alerts,
    set_alert_outcomes,
    set_alert_payments,
)
from nightaudit.transactions.history.days import read_days, to_day_numbers
from nightaudit.transactions.history.labels import COLUMN_ORIGIN, SCHEMA, list_label_parts, read_labels
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import STORED, History

MIN_REVIEW_SHARE = 0.5
"""A label file is a review, and not a bulk export, if this share of its new labels is on alerts."""


def compute_initial_outcomes(ledger: Ledger, alerts: pd.DataFrame) -> pd.Series:
    """Return the outcome of each of the new `alerts` according to the labels already stored.

    A transaction that is alerted again has been corrected, so its "legitimate" label no longer applies.
    """
    outcomes = _compute_outcomes(ledger, alerts)
    return outcomes.mask(has_stored_alert(ledger, alerts["key"]) & (outcomes == "legitimate"), "open")


def update_outcomes(ledger: Ledger) -> None:
    """Apply the labels stored since the last call to the alerts. After format 1, that is all labels."""
    parts = list_label_parts(ledger, ledger.get_metadata(LAST_APPLIED_LABEL_PART))
    if parts.empty:
        return
    ledger.set_metadata(LAST_APPLIED_LABEL_PART, int(parts["part"].max()))
    alert_labels = pd.concat(_read_alert_labels(ledger, files) for _, files in parts.groupby("part"))
    if len(alert_labels):
        _apply_alert_labels(ledger, alert_labels)
    _reset_pairs_with_missed_fraud(ledger, parts, alert_labels["key"])


def _apply_alert_labels(ledger: Ledger, alert_labels: pd.DataFrame) -> None:
    alerts = alert_labels.drop_duplicates("key").reset_index(drop=True)
    reviews = alert_labels[alert_labels["is_review"]].drop_duplicates("key", keep="last")
    updates = alerts[["key"]].assign(
        outcome=_compute_outcomes(ledger, alerts),
        is_cleared=alerts["key"].isin(reviews.loc[~reviews["is_fraud"], "key"]),
        is_reviewed=alerts["key"].isin(reviews["key"]),
    )
    history = History(ledger, STORED)
    set_alert_outcomes(ledger, updates, review_time=int(history.list_parts()["newest"].max()))
    # Format 1 did not store the amount and the counterparty with an alert.
    incomplete_keys = alerts.loc[alerts["counterparty"].isna(), "key"].to_numpy()
    payments = history.find(incomplete_keys, ["key", "counterparty", "amount", "attempted"])
    set_alert_payments(ledger, with_attempted_amounts(payments))


def _reset_pairs_with_missed_fraud(ledger: Ledger, parts: pd.DataFrame, alerted_keys: pd.Series) -> None:
    """Reset the cleared alerts of each account and counterparty with a fraud in `parts` that had no alert.

    Such a fraud has no outcome of its own that could stop the suppression of similar payments.
    """
    if not has_reviewed_alerts(ledger):
        return
    labels = read_days(
        ledger, "labels", parts.itertuples(index=False), SCHEMA, ["key", "is_fraud", "known_at"]
    )
    latest = labels.sort_values("known_at", kind="stable").drop_duplicates("key", keep="last")
    keys = latest.loc[latest["is_fraud"] & ~latest["key"].isin(alerted_keys), "key"].to_numpy()
    reset_cleared_alerts(ledger, History(ledger, STORED).find(keys, ["key", "account", "counterparty"]))


def _read_alert_labels(ledger: Ledger, files: pd.DataFrame) -> pd.DataFrame:
    """Return the labels on alerts in `files`, which share one part number, with the column `is_review`."""
    alerts = read_alerts_for_days(ledger, files["day"])
    parts = files.itertuples(index=False) if len(alerts) else ()
    labels = read_days(ledger, "labels", parts, SCHEMA, ["key", "is_fraud", "origin"])
    alert_labels = labels[_is_informative(labels)].merge(alerts, on="key")
    is_mostly_alerts = len(alert_labels) >= MIN_REVIEW_SHARE * len(labels)
    return alert_labels.assign(is_review=(alert_labels["origin"] != COLUMN_ORIGIN) & is_mostly_alerts)


def _compute_outcomes(ledger: Ledger, alerts: pd.DataFrame) -> pd.Series:
    labels = read_labels(ledger, np.unique(to_day_numbers(alerts["timestamp"])), alerts["key"].to_numpy())
    latest = labels.drop_duplicates("key", keep="last")
    latest = latest[_is_informative(latest)]
    is_fraud = alerts["key"].isin(latest.loc[latest["is_fraud"], "key"])
    outcomes = np.select([is_fraud, alerts["key"].isin(latest["key"])], ["fraud", "legitimate"], "open")
    return pd.Series(outcomes, alerts.index, "str")


def _is_informative(labels: pd.DataFrame) -> pd.Series:
    """Return False for negative column labels, since many exports default to "not fraud" in every row."""
    return labels["is_fraud"] | (labels["origin"] != COLUMN_ORIGIN)
