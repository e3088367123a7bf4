"""Build the review queue: order the alerts into cases, and select what the report shows of each."""

from typing import Any

import numpy as np
import pandas as pd

from nightaudit.settings.reports import QueueOrder, ReportSettings
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns
from nightaudit.transactions.history.alerts import LIST_SEPARATOR
from nightaudit.transactions.history.keys import format_keys
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.review.alert_context import CHART_DAYS, AlertContext
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.summary import Alert, ChartPayment, PastAlert, PaymentReference, QueueEntry

MAX_ADDITIONAL_ALERTS, MAX_ADDITIONAL_ALERTS_PER_CASE = 600, 100
CHART_PAYMENTS_BEFORE, CHART_PAYMENTS_AFTER = 28, 11
MAX_EXTRA_COLUMNS, MAX_CELL_LENGTH, MAX_REASONS_LENGTH = 16, 60, 500

_Row = dict[Any, Any]


def sort_into_cases(alerts: pd.DataFrame, order: QueueOrder) -> pd.DataFrame:
    """Sort `alerts` by case, and add `place`: the case's 1-based rank.

    Alerts with the same `shared_column` and `shared_value` form one case. The rest form one per account.
    Cases rank by their highest score. If `order` is "expected_loss", those that have an expected loss come
    first, by its sum. The alerts within a case are sorted likewise.
    """
    alerts = alerts.sort_values(
        ["score", "timestamp", "key"], ascending=[False, False, True], ignore_index=True
    )
    case_keys = alerts[["shared_column", "shared_value"]].assign(
        account=alerts["account"] * alerts["shared_value"].isna()
    )
    ranks = case_keys.groupby(list(case_keys), sort=False, dropna=False).ngroup() + 1
    if order == "expected_loss":
        case_losses = alerts["expected_loss"].groupby(ranks).sum(min_count=1)
        ranks = ranks.map(case_losses.rank(method="first", ascending=False, na_option="bottom")).astype(int)
        alerts = alerts.sort_values("expected_loss", ascending=False, kind="stable")
    return alerts.assign(place=ranks).sort_values("place", kind="stable", ignore_index=True)


def prepare_for_display(rows: pd.DataFrame, masker: Masker) -> pd.DataFrame:
    """Mask card numbers, restore attempted amounts, and fill a missing `account_id` from `source`."""
    account_ids = rows["account_id"].astype("str").fillna(rows["source"].astype("str"))
    # `others` holds lists of keys, which masking would convert to text.
    key_lists = rows.filter(["others"])
    rows = with_attempted_amounts(rows).assign(account_id=account_ids).drop(columns=key_lists.columns)
    return masker.mask_table(rows).join(key_lists)


def build_queue(
    alerts: pd.DataFrame, context: AlertContext, masker: Masker, settings: ReportSettings
) -> list[QueueEntry]:
    """Return one entry per listed case. The size of the result is bounded for any number of `alerts`."""
    if alerts.empty:
        return []
    queued_alerts = _select_top_cases(sort_into_cases(alerts, settings.queue_order), settings.queue_length)
    cases = queued_alerts.assign(size=queued_alerts["amount"].abs()).groupby("place")
    totals = cases.agg(amount=("size", "sum"), alerts=("key", "count"), accounts=("account", "nunique"))
    totals = totals.assign(score=cases["score"].max(), expected_loss=cases["expected_loss"].sum(min_count=1))
    totals = totals.to_dict("index")
    rule_names = cases["rules"].agg(lambda names: LIST_SEPARATOR.join(names.unique())).to_dict()
    listed_alerts = _select_listed_alerts(queued_alerts)
    alert_rows = prepare_for_display(listed_alerts, masker).assign(
        alert_key=format_keys(listed_alerts["key"])
    )
    related_payments = _index_related_payments(listed_alerts, context.related_payments, masker)
    chart_rows = _group_rows(_select_chart_payments(queued_alerts, context.activity), "place")
    past_alerts = _collect_past_alerts(queued_alerts, context)
    return [
        QueueEntry(
            place=rank,
            account=_truncate_text(rows[0]["account_id"]),
            source=rows[0]["source"],
            shared_column=_truncate_text(rows[0]["shared_column"]) or None,
            shared_value=_truncate_text(rows[0]["shared_value"]) or None,
            accounts=totals[rank]["accounts"],
            score=totals[rank]["score"],
            expected_loss=_to_optional_float(totals[rank]["expected_loss"]),
            amount=round(totals[rank]["amount"], 6),
            alert_count=totals[rank]["alerts"],
            rules=_parse_rule_names(rule_names[rank], masker),
            alerted_before=max((alert.day for alert in past_alerts[rank]), default=None),
            past=past_alerts[rank],
            alerts=[_to_alert(row, related_payments) for row in rows],
            activity=[_to_chart_payment(row) for row in chart_rows[rank]],
        )
        for rank, rows in _group_rows(alert_rows, "place").items()
    ]


def _select_top_cases(alerts: pd.DataFrame, max_cases: int) -> pd.DataFrame:
    """Keep the top `max_cases` cases, and up to `max_cases` cases with a rule hit, round-robin by rule.

    Rule hits have a separate quota because their scores may be low.
    """
    hits = alerts[["place"]].assign(rule=alerts["rules"].map(_split_list)).explode("rule")
    hits = hits.dropna().drop_duplicates()
    round_robin_ranks = hits["place"].iloc[np.argsort(hits.groupby("rule").cumcount(), kind="stable")]
    return alerts[
        (alerts["place"] <= max_cases) | alerts["place"].isin(round_robin_ranks.unique()[:max_cases])
    ]


def _select_listed_alerts(alerts: pd.DataFrame) -> pd.DataFrame:
    """Keep each case's top alert, its highest score and one hit of each rule.

    Up to `MAX_ADDITIONAL_ALERTS` others are kept in queue order.
    """
    positions = alerts.groupby("place").cumcount()
    is_required = (positions == 0) | (~alerts.duplicated(["place", "rules"]) & (alerts["rules"] != ""))
    is_required |= alerts.index.isin(alerts.groupby("place")["score"].idxmax())
    is_additional = ~is_required & (positions <= MAX_ADDITIONAL_ALERTS_PER_CASE)
    return alerts[is_required | (is_additional & (is_additional.cumsum() <= MAX_ADDITIONAL_ALERTS))]


def _index_related_payments(
    alerts: pd.DataFrame, payments: pd.DataFrame, masker: Masker
) -> dict[int, PaymentReference]:
    """Return, by key, the `payments` that `alerts["others"]` refers to."""
    is_referenced = payments["key"].isin(alerts["others"].explode().dropna().astype("int64"))
    rows_by_key = _group_rows(prepare_for_display(payments[is_referenced], masker), "key")
    return {key: _to_payment_reference(row) for key, [row] in rows_by_key.items()}


def _select_chart_payments(alerts: pd.DataFrame, activity: pd.DataFrame) -> pd.DataFrame:
    """Select the payments around each case's top alert: its account's, or a multi-account case's alerts."""
    columns = ["place", "key", "timestamp", "amount"]
    top_alerts = alerts.drop_duplicates("place")
    account_cases = top_alerts.loc[top_alerts["shared_value"].isna(), ["place", "account", "timestamp"]]
    activity = activity[activity["account"].isin(account_cases["account"])]
    activity = activity.merge(account_cases, on="account", suffixes=("", "_of_alert"))
    time_offsets = activity["timestamp"] - activity["timestamp_of_alert"]
    activity = activity[time_offsets.abs() <= pd.Timedelta(days=CHART_DAYS)]
    # `activity` covers only recent history, so it may lack an old alert.
    payments = pd.concat([alerts[columns], activity[columns]]).drop_duplicates(["place", "key"])
    payments = payments.sort_values(["timestamp", "key"], ignore_index=True)
    positions = payments.groupby("place").cumcount()
    top_keys = top_alerts["key"].to_numpy()[top_alerts["place"].searchsorted(payments["place"])]
    top_positions = positions.where(payments["key"] == top_keys).groupby(payments["place"]).transform("max")
    payments = payments[(positions - top_positions).between(-CHART_PAYMENTS_BEFORE, CHART_PAYMENTS_AFTER)]
    return payments.assign(flagged=payments["key"].isin(alerts["key"]))


def _collect_past_alerts(alerts: pd.DataFrame, context: AlertContext) -> dict[int, list[PastAlert]]:
    """Return, by case rank, the earlier alerts on the case's shared value, or else on its account."""
    by_account = _group_rows(context.earlier_alerts_by_account, "account")
    by_value = _group_rows(context.earlier_alerts_by_shared_value, "shared_value")
    top_alerts = alerts.drop_duplicates("place")[["place", "account", "shared_value"]]
    return {
        rank: [
            PastAlert(outcome=row["outcome"], day=row["timestamp"].date())
            for row in (by_account.get(account, []) if pd.isna(value) else by_value.get(value, []))
        ]
        for rank, account, value in top_alerts.itertuples(index=False)
    }


def _group_rows(rows: pd.DataFrame, column: str) -> dict[Any, list[_Row]]:
    groups: dict[Any, list[_Row]] = {}
    for row in rows.to_dict("records"):
        groups.setdefault(row[column], []).append(row)
    return groups


def _to_alert(row: _Row, related_payments: dict[int, PaymentReference]) -> Alert:
    extra_cells = [
        (name.removeprefix(EXTRA_PREFIX), row[name])
        for name in list_extra_columns(row)
        if pd.notna(row[name])
    ]
    return Alert(
        **dict(_to_payment_reference(row)),
        alert_key=row["alert_key"],
        counterparty=_truncate_text(row["counterparty_id"]) or None,
        type=_truncate_text(row["type"]) or None,
        status=_truncate_text(row["status"]) if pd.notna(row["attempted"]) else None,
        score=row["score"],
        risk=row["risk"] or None,
        probability=_to_optional_float(row["probability"]),
        expected_loss=_to_optional_float(row["expected_loss"]),
        by_model=row["by_model"],
        rules=_split_list(row["rules"]),
        reasons=_split_list(_truncate_text(row["reasons"], MAX_REASONS_LENGTH)),
        others=[related_payments[key] for key in row["others"] if key in related_payments],
        outcome=row["outcome"],
        columns={
            _truncate_text(name, MAX_CELL_LENGTH): _truncate_text(cell, MAX_CELL_LENGTH)
            for name, cell in extra_cells[:MAX_EXTRA_COLUMNS]
        },
        more_columns=len(extra_cells[MAX_EXTRA_COLUMNS:]),
    )


def _to_payment_reference(row: _Row) -> PaymentReference:
    return PaymentReference(
        transaction_id=row["transaction_id"],
        account=_truncate_text(row["account_id"]),
        timestamp=row["timestamp"],
        amount=row["amount"],
        file=row["file"],
        line=None if pd.isna(row["line"]) else row["line"],
    )


def _to_chart_payment(row: _Row) -> ChartPayment:
    return ChartPayment(timestamp=row["timestamp"], amount=row["amount"], flagged=row["flagged"])


def _to_optional_float(value: float) -> float | None:
    return None if pd.isna(value) else value


def _parse_rule_names(text: str, masker: Masker) -> list[str]:
    """Return the distinct rule names in `text`, masked."""
    return list(dict.fromkeys(_split_list(masker(pd.Series([text]))[0]))) if text else []


def _split_list(text: str) -> list[str]:
    return [item for item in text.split(LIST_SEPARATOR) if item]


def _truncate_text(text: Any, max_length: int = 100) -> str:
    """Return `text` shortened to `max_length` characters, or "" if it is null."""
    if pd.isna(text):
        return ""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
