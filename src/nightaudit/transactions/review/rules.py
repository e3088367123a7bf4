"""Evaluate an audit rule on a table of payments."""

from collections.abc import Callable
from typing import get_args

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Ints
from nightaudit.parsing.cells import factorize_cells, match_pattern
from nightaudit.reports.formatting import format_money
from nightaudit.settings.rules import Rule, Weekday
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.history.keys import Keys, has_matching_row
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds

MAX_RELATED_PAYMENTS = 10
_FIXED_POINT_SCALE = 10_000


def filter_payments(rule: Rule, payments: pd.DataFrame, texts: pd.DataFrame) -> pd.DataFrame:
    """Return the `payments` with a positive amount that pass the filters of `rule`.

    `texts` has the payments' cells for each column named in `rule.matches` or `rule.unless`.
    """
    amounts = payments["amount"].to_numpy()
    is_selected = (amounts > 0) & (amounts >= (rule.min_amount or 0))
    if rule.max_amount is not None:
        is_selected &= amounts <= rule.max_amount
    if rule.weekdays:
        weekday_numbers = [get_args(Weekday).index(weekday) for weekday in rule.weekdays]
        is_selected &= np.isin(payments["timestamp"].dt.day_of_week, weekday_numbers)
    for column, pattern in rule.matches.items():
        is_selected &= _search_cells(texts[column], pattern)
    for column, pattern in rule.unless.items():
        is_selected &= ~_search_cells(texts[column], pattern)
    # 0 marks a missing counterparty. Every test groups by counterparty, and such payments form no group.
    return payments[is_selected & (payments["counterparty"] != 0) if rule.test else is_selected]


def find_rule_hits(
    rule: Rule, payments: pd.DataFrame, has_known_counterparty: Callable[[pd.DataFrame], Flags]
) -> pd.DataFrame:
    """Return a row for each payment with `new` set that `rule` matches.

    The columns are `key`, `rule`, `finding` (a description) and `others` (other keys of its group).
    `payments` is the result of `filter_payments`, with local timestamps. `has_known_counterparty` marks the
    payments whose counterparty had been paid earlier.
    """
    if rule.test == "duplicate":
        return _find_duplicates(rule, payments)
    if rule.test == "split":
        return _find_splits(rule, payments)
    new_payments = payments[payments["new"]]
    keys = new_payments["key"].to_numpy()
    if rule.test == "new_counterparty":
        first_payment_keys = keys[~has_known_counterparty(new_payments)]
        return _build_hits(rule, first_payment_keys, "nobody had paid this counterparty before")
    return _build_hits(rule, keys, "")


def _search_cells(cells: pd.Series, pattern: str) -> Flags:
    unique_cells, codes = factorize_cells(cells)
    return match_pattern(unique_cells.astype("str").fillna(""), pattern)[codes]


def _find_duplicates(rule: Rule, payments: pd.DataFrame) -> pd.DataFrame:
    rows, starts, ends = _find_windows(rule, payments)
    amounts = rows["amount"].to_numpy()
    is_hit = ends - starts > 1

    def describe_window(start: int, end: int) -> str:
        amount = format_money(amounts[start])
        return f"{end - start:,} payments of {amount} to this counterparty {_describe_period(rule)}"

    return _build_window_hits(rule, rows, starts[is_hit], ends[is_hit], describe_window)


def _find_splits(rule: Rule, payments: pd.DataFrame) -> pd.DataFrame:
    assert rule.limit
    rows, starts, ends = _find_windows(rule, payments[payments["amount"] <= rule.limit])
    prefix_sums = np.append(0, rows["fixed_amount"].cumsum())
    is_hit = prefix_sums[ends] - prefix_sums[starts] > round(rule.limit * _FIXED_POINT_SCALE)

    def describe_window(start: int, end: int) -> str:
        total = format_money((prefix_sums[end] - prefix_sums[start]) / _FIXED_POINT_SCALE)
        return f"{end - start:,} payments to this counterparty {_describe_period(rule)} come to {total}"

    return _build_window_hits(rule, rows, starts[is_hit], ends[is_hit], describe_window)


def _get_group_columns(rule: Rule) -> list[str]:
    if rule.test == "split":
        return ["counterparty", "account"]
    return ["counterparty", "fixed_amount"] + ([] if rule.across_accounts else ["account"])


def _add_fixed_amounts(payments: pd.DataFrame) -> pd.DataFrame:
    """Add the amounts in fixed point, whose sums are exact: 0.1 + 0.2 must not exceed a limit of 0.3."""
    fixed_amounts = (payments["amount"].clip(upper=1e14) * _FIXED_POINT_SCALE).round()
    return payments.assign(fixed_amount=fixed_amounts.astype(np.int64))


def _find_windows(rule: Rule, payments: pd.DataFrame) -> tuple[pd.DataFrame, Ints, Ints]:
    """Return the groups that have a new payment, sorted by time, and the start and end indices of windows.

    A window starts on each date of a group, and extends `rule.within_days` days beyond that date.
    """
    group_columns = _get_group_columns(rule)
    rows = _add_fixed_amounts(payments)
    rows = rows[has_matching_row(rows, rows[rows["new"]], group_columns)]
    rows = rows.sort_values([*group_columns, "timestamp", "key"], ignore_index=True)
    dates = to_microseconds(rows["timestamp"].dt.tz_localize(None)) // MICROSECONDS_PER_DAY
    # With the group in the high bits, one binary search covers all groups and no window spans two.
    sort_keys = (rows.groupby(group_columns, sort=False).ngroup().to_numpy() << 32) + dates
    start_keys = np.unique(sort_keys)
    starts = np.searchsorted(sort_keys, start_keys)
    return rows, starts, np.searchsorted(sort_keys, start_keys + rule.within_days, "right")


def _build_window_hits(
    rule: Rule, rows: pd.DataFrame, starts: Ints, ends: Ints, describe_window: Callable[[int, int], str]
) -> pd.DataFrame:
    """Return a hit for each new row inside a window, described by the first window that contains it."""
    keys, row_indices = rows["key"].to_numpy(), np.flatnonzero(rows["new"])
    window_indices = np.searchsorted(ends, row_indices, "right")
    is_in_window = np.append(starts, len(rows))[window_indices] <= row_indices
    row_indices, window_indices = row_indices[is_in_window], window_indices[is_in_window]
    findings, related_keys = [], []
    for index, start, end in zip(row_indices, starts[window_indices], ends[window_indices], strict=True):
        findings.append(describe_window(start, end))
        related_start = max(start, min(index - MAX_RELATED_PAYMENTS // 2, end - MAX_RELATED_PAYMENTS - 1))
        related_end = min(end, related_start + MAX_RELATED_PAYMENTS + 1)
        related_keys.append([*keys[related_start:index].tolist(), *keys[index + 1 : related_end].tolist()])
    return _build_hits(rule, keys[row_indices], findings).assign(others=pd.Series(related_keys, dtype=object))


def _build_hits(rule: Rule, keys: Keys, findings: str | list[str]) -> pd.DataFrame:
    hits = pd.DataFrame({"key": keys, "rule": rule.name, "finding": findings})
    hits = hits.astype({"rule": "str", "finding": "str"})
    return hits.assign(others=pd.Series([[]] * len(keys), dtype=object))


def _describe_period(rule: Rule) -> str:
    return f"within {format_count(rule.within_days, 'day')}" if rule.within_days else "on one date"
