"""Suppress model alerts on payments that are similar to ones that a reviewer has cleared.

Payments are compared within a pair, which is an account and a counterparty. A payment without a counterparty
is never suppressed, because nothing shows that it has the same purpose as a cleared one.
"""

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from nightaudit.reports.formatting import format_money
from nightaudit.storage.ledger import Ledger
from nightaudit.transactions.history.alerts import read_cleared_and_fraud_alerts, read_max_cleared_amounts
from nightaudit.transactions.history.days import to_day_numbers
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import History, select_surrounding_parts

SUPPRESSION_DAYS = 400
"""How long a cleared alert suppresses similar ones. It is long enough to cover an annual payment."""
MAX_SIMILAR_RATIOS = {"abs_amount": 2, "week_count": 2, "week_amount": 3}
"""For each column, the largest multiple of the cleared maximum that still counts as similar."""
MIN_BURST_COUNT = 3
"""The `week_count` from which the weekly totals are compared, in addition to the amount."""
FORCED_ALERT_RATIO = 10
_WEEK_RADIUS_DAYS = 3
_PAIR_COLUMNS = ["account", "counterparty"]


def find_forced_alerts(history: History, parts: pd.DataFrame) -> dict[int, str]:
    """Return a reason, by key, for each payment above `FORCED_ALERT_RATIO` times its pair's cleared maximum.

    Such a payment in `parts` is an alert regardless of its score: false alarms teach the model that similar
    payments are legitimate, but the reviewer checked only the cleared amount.
    """
    if parts.empty:
        return {}
    since = int(parts["newest"].max()) - SUPPRESSION_DAYS * MICROSECONDS_PER_DAY
    if (cleared := read_max_cleared_amounts(history.ledger, since)).empty:
        return {}
    rows = _read_pair_payments(history, parts, cleared, ["key", "amount"])
    rows = rows.loc[rows["amount"] > FORCED_ALERT_RATIO * rows["max_amount"], ["key", "amount", "max_amount"]]
    return {
        key: f"{format_money(amount)} is {amount / max_amount:,.0f} times the {format_money(max_amount)} "
        "cleared for this counterparty"
        for key, amount, max_amount in rows.itertuples(index=False)
    }


def add_weekly_totals(history: History, alerts: pd.DataFrame) -> pd.DataFrame:
    """Add `week_count` and `week_amount`: the pair's totals over the seven days centred on each alert."""
    alert_days = to_day_numbers(alerts["timestamp"])
    parts = select_surrounding_parts(history.list_parts(), alert_days, _WEEK_RADIUS_DAYS)
    pairs = alerts[_PAIR_COLUMNS].drop_duplicates().assign(pair=lambda pairs: np.arange(len(pairs)))
    rows = _read_pair_payments(history, parts, pairs, ["timestamp", "amount", "attempted"])
    rows = with_attempted_amounts(rows).sort_values(["pair", "timestamp"])
    row_keys = _compute_sort_keys(rows)
    alert_keys = _compute_sort_keys(alerts.merge(pairs, "left", _PAIR_COLUMNS))
    starts = np.searchsorted(row_keys, alert_keys - _WEEK_RADIUS_DAYS)
    ends = np.searchsorted(row_keys, alert_keys + _WEEK_RADIUS_DAYS, "right")
    prefix_sums = np.append(0, rows["amount"].abs().cumsum())
    return alerts.assign(
        week_count=ends - starts, week_amount=(prefix_sums[ends] - prefix_sums[starts]).round(4)
    )


def is_similar_to_cleared(ledger: Ledger, alerts: pd.DataFrame) -> np.ndarray:
    """Mark the `alerts` that are within `MAX_SIMILAR_RATIOS` of the cleared alerts of their pair and kind.

    `alerts` must have the columns that `add_weekly_totals` adds.
    """
    cleared = _add_comparison_columns(_read_cleared_alerts(ledger, alerts))
    # A cleared payment also covers refunds and failed attempts, but neither of those covers a payment.
    payments = cleared[cleared["kind"] == "payment"]
    cleared = pd.concat([cleared, payments.assign(kind="refund"), payments.assign(kind="attempt")])
    group_columns = [*_PAIR_COLUMNS, "kind"]
    maxima = cleared.groupby(group_columns, as_index=False)[list(MAX_SIMILAR_RATIOS)].max()
    rows = _add_comparison_columns(alerts).reset_index(drop=True)
    maxima = rows[group_columns].merge(maxima, "left")
    is_within = {name: rows[name] <= ratio * maxima[name] for name, ratio in MAX_SIMILAR_RATIOS.items()}
    is_similar_week = (rows["week_count"] < MIN_BURST_COUNT) | (
        is_within["week_count"] & is_within["week_amount"]
    )
    return (is_within["abs_amount"] & is_similar_week).to_numpy()


def _read_cleared_alerts(ledger: Ledger, alerts: pd.DataFrame) -> pd.DataFrame:
    """Return the other cleared alerts of the accounts in `alerts`, except pairs with a confirmed fraud."""
    newest_timestamp = int(to_microseconds(alerts["timestamp"]).max(initial=0))
    since = newest_timestamp - SUPPRESSION_DAYS * MICROSECONDS_PER_DAY
    reviewed = read_cleared_and_fraud_alerts(ledger, alerts["account"], since)
    reviewed = reviewed[(reviewed["outcome"] == "fraud") | ~reviewed["key"].isin(alerts["key"])]
    is_fraud = reviewed["outcome"] == "fraud"
    return reviewed[~is_fraud.groupby([reviewed[name] for name in _PAIR_COLUMNS]).transform("any")]


def _read_pair_payments(
    history: History, parts: pd.DataFrame, pairs: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Read `columns` of the payments in `parts`, inner-joined with `pairs`."""
    account_filter, counterparty_filter = (
        ds.field(name).isin(pairs[name].to_numpy()) for name in _PAIR_COLUMNS
    )
    files = history.get_files(parts)
    tables = (
        chunk.read([*_PAIR_COLUMNS, *columns], account_filter & counterparty_filter)
        for chunk in files.split_into_chunks() or [files]
    )
    return pd.concat([table.merge(pairs, on=_PAIR_COLUMNS) for table in tables], ignore_index=True)


def _compute_sort_keys(rows: pd.DataFrame) -> np.ndarray:
    """Pack the pair index and the day number into one integer, so that one binary search covers all pairs."""
    return (rows["pair"].to_numpy() << 32) + to_day_numbers(rows["timestamp"])


def _add_comparison_columns(alerts: pd.DataFrame) -> pd.DataFrame:
    kinds = np.select([alerts["attempted"].notna(), alerts["amount"] < 0], ["attempt", "refund"], "payment")
    return alerts.assign(abs_amount=alerts["amount"].abs(), kind=pd.array(kinds, "str"))
