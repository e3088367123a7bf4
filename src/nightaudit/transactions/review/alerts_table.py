"""Build the table of `alerts.csv` and `alerts.xlsx`. Once filled in, either is a valid labels file."""

import pandas as pd

from nightaudit.reports.formatting import format_datetime, format_file_location, format_money
from nightaudit.settings.reports import QueueOrder
from nightaudit.transactions.extra_columns import list_extra_columns, strip_extra_prefix
from nightaudit.transactions.fields import DETAIL_FIELDS, LABEL_FIELDS
from nightaudit.transactions.history.alerts import LIST_SEPARATOR
from nightaudit.transactions.history.keys import format_keys
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.review.queue import prepare_for_display, sort_into_cases

LABEL_CHOICES = {"is_fraud": ["fraud", "false alarm"]}
"""The workbook's drop-down values, by column."""


def build_alerts_table(
    alerts: pd.DataFrame, related_payments: pd.DataFrame, masker: Masker, order: QueueOrder
) -> pd.DataFrame:
    """Return one masked row per alert, in queue order.

    `related_payments` has the full rows for the keys in `alerts["others"]`.
    """
    rows = prepare_for_display(sort_into_cases(alerts, order), masker)
    columns = {
        "place": rows["place"],
        "is_fraud": "",
        "account_id": rows["account_id"],
        # Excel reads a timestamp with a UTC offset as text, which it cannot sort or filter as a date.
        "timestamp": pd.to_datetime(rows["timestamp"]).dt.tz_localize(None).dt.floor("s"),
        "amount": rows["amount"],
        **{field.name: rows[field.name] for field in DETAIL_FIELDS},
        "score": rows["score"].round(4),
        "reasons": rows["reasons"],
        "source": rows["source"],
        "transaction_id": rows["transaction_id"],
        "alert_key": format_keys(rows["key"]),
        "status": rows["status"],
        "paid_in": rows["currency"],
        "risk": rows["risk"],
        "by_model": rows["by_model"].astype(int),
        "rules": rows["rules"],
        "grouped_with": _describe_payments(rows["others"], prepare_for_display(related_payments, masker)),
        "in_common": rows["shared_column"] + " " + rows["shared_value"],
        "file": rows["file"],
        "line": rows["line"],
    }
    extra_cells = rows[list_extra_columns(rows.columns)]
    # These follow the extra columns, whose positions existing spreadsheets and scripts may rely on.
    estimates = rows[["probability", "expected_loss"]].round({"probability": 8, "expected_loss": 4})
    return strip_extra_prefix(pd.DataFrame(columns).join(extra_cells).join(estimates), _is_label_field)


def _describe_payments(key_lists: pd.Series, payments: pd.DataFrame) -> pd.Series:
    """For each list in `key_lists`, join the descriptions of the `payments` with those keys."""
    rows = payments[["key", "timestamp", "amount", "file", "line"]].astype({"line": object})
    descriptions = {
        key: f"{format_money(amount)} on {format_datetime(timestamp)} ({format_file_location(file, line)})"
        for key, timestamp, amount, file, line in rows.itertuples(index=False)
    }
    texts = [
        LIST_SEPARATOR.join(descriptions[key] for key in keys if key in descriptions) for keys in key_lists
    ]
    return pd.Series(texts, key_lists.index, "str")


def _is_label_field(name: str) -> bool:
    return any(field.matches_column(name) for field in LABEL_FIELDS.values())
