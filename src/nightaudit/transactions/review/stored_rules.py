"""Applies the rules of the settings to the stored history. Each rule reads only the days that it needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nightaudit.parsing.cells import as_text, format_for_message
from nightaudit.parsing.column_names import fold_name, normalize_name
from nightaudit.settings import Settings
from nightaudit.settings.rules import Rule
from nightaudit.transactions.dataset import locate_history_files
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns, normalize_column_name
from nightaudit.transactions.fields import FIELDS, STORED_FIELDS, TIME_OF_DAY_PATTERN
from nightaudit.transactions.history.files import SCHEMA, HistoryFiles
from nightaudit.transactions.history.keys import has_matching_row
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.transactions import History, list_source_names, select_surrounding_parts
from nightaudit.transactions.intake.columns import USED
from nightaudit.transactions.intake.known_formats import settled_formats
from nightaudit.transactions.label_events import NEVER
from nightaudit.transactions.review.rules import filter_payments, find_rule_hits
from nightaudit.workers import Workers

KNOWN_COUNTERPARTY_DAYS, KNOWN_COUNTERPARTY_ROWS = 730, 10_000_000
"""A counterparty counts as new again once its last payment is older than both limits."""
_GROUPING_TESTS = ("duplicate", "split")
_ChunkRole = Literal["target", "context", "counterparties"]
"""Whether rows are tested, may share a group with a tested row, or show which counterparties were paid."""
_FIRST_PAYMENT = -1
"""The `rule_index` of a row that only shows when its counterparty was first paid."""
_COLUMNS = ["key", "batch", "account", "counterparty", "timestamp", "amount"]


@dataclass(frozen=True)
class RuleEvaluation:
    table: pd.DataFrame
    """One row for each payment and rule that raised it, as `find_rule_hits` returns them."""
    warnings: list[str]

    @classmethod
    def create_empty(cls) -> Self:
        dtypes = {"key": "int64", "rule": "str", "finding": "str", "others": "object"}
        return cls(pd.DataFrame(columns=list(dtypes)).astype(dtypes), [])


@dataclass(frozen=True)
class _RulePlan:
    """The part of the settings that is sent to workers."""

    rules: list[Rule]
    fields_by_column: dict[str, str | None]
    """For each column that a rule names, the field that stores it, if any."""
    timezone: str
    start: int


def apply_rules(
    history: History, settings: Settings, target_parts: pd.DataFrame, workers: Workers, start: int = -NEVER
) -> RuleEvaluation:
    """Test the payments in `target_parts` from the time `start` on, which is in microseconds.

    A rule's groups never span counterparties, so the rows that pass its filters are shuffled by counterparty.
    """
    if not (rules := list(settings.rules)) or target_parts.empty:
        return RuleEvaluation.create_empty()
    fields = {column: _find_field(column, history, settings) for rule in rules for column in rule.columns}
    plan = _RulePlan(rules, fields, settings.timezone, start)
    chunks = [
        (role, files)
        for role, parts in _select_parts(history, rules, target_parts)
        for files in locate_history_files(history, parts).split_into_chunks()
    ]
    schema = _label_candidates(plan, SCHEMA.empty_table().to_pandas()[_COLUMNS], False, 0)
    candidates = dd.from_map(partial(_read_candidates, plan), chunks, meta=schema, label="read-candidates")
    hits = candidates.shuffle("shuffle_key", shuffle_method=workers.shuffle_method).map_partitions(
        partial(_evaluate_rules, plan), meta=RuleEvaluation.create_empty().table, enforce_metadata=False
    )
    tables: dict[int, pd.DataFrame] = {}
    workers.compute_partitions(hits, tables.__setitem__)
    table = pd.concat(tables.values()).sort_values(["rule_index", "key"], ignore_index=True)

    target_chunks = [files for role, files in chunks if role == "target"]
    filled_columns = set().union(*workers.map(partial(_find_filled_columns, plan), target_chunks))
    return RuleEvaluation(table.drop(columns="rule_index"), _warn_about_blank_columns(rules, filled_columns))


def _select_parts(
    history: History, rules: list[Rule], target_parts: pd.DataFrame
) -> Iterator[tuple[_ChunkRole, pd.DataFrame]]:
    yield "target", target_parts
    parts, target_days = history.list_parts(), target_parts["day"]
    if window_days := [rule.within_days for rule in rules if rule.test in _GROUPING_TESTS]:
        # Parts are by UTC day, and a rule's dates are local.
        nearby = select_surrounding_parts(parts, target_days, max(window_days) + 2)
        yield "context", nearby[~has_matching_row(nearby, target_parts, ["day", "batch"])]
    if any(rule.test == "new_counterparty" for rule in rules):
        parts = parts[parts["day"] <= target_days.max()]
        is_recent = parts["day"] >= target_days.min() - KNOWN_COUNTERPARTY_DAYS
        yield "counterparties", parts[is_recent | (parts["rows"][::-1].cumsum() <= KNOWN_COUNTERPARTY_ROWS)]


def _read_candidates(plan: _RulePlan, chunk: tuple[_ChunkRole, HistoryFiles]) -> pd.DataFrame:
    """Return the rows that pass each rule's filters. They have no text, which must not enter a shuffle."""
    role, files = chunk
    rows, texts = _read_payments(plan, files, {} if role == "counterparties" else plan.fields_by_column)
    if role == "counterparties":
        first_payments = rows[rows["amount"] > 0].drop_duplicates("counterparty")
        return _label_candidates(plan, first_payments, False, _FIRST_PAYMENT)
    return pd.concat(
        _label_candidates(plan, filter_payments(rule, rows, texts), role == "target", index)
        for index, rule in enumerate(plan.rules)
        if role == "target" or rule.test in _GROUPING_TESTS
    )


def _label_candidates(plan: _RulePlan, rows: pd.DataFrame, is_target: bool, rule_index: int) -> pd.DataFrame:
    return rows.assign(
        timestamp=rows["timestamp"].dt.tz_convert(plan.timezone),
        new=(to_microseconds(rows["timestamp"]) >= plan.start) & is_target,
        rule_index=rule_index,
        shuffle_key=rows["counterparty"].where(rows["counterparty"] != 0, rows["key"]),
    )


def _evaluate_rules(plan: _RulePlan, candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the hits among the `candidates` of some counterparties."""
    candidates = candidates.reset_index(drop=True)
    rule_indices = candidates["rule_index"]
    first_paid_at = candidates[rule_indices == _FIRST_PAYMENT].groupby("counterparty")["timestamp"].min()

    def has_earlier_payment(payments: pd.DataFrame) -> NDArray[np.bool_]:
        first_timestamps = first_paid_at.reindex(payments["counterparty"]).set_axis(payments.index)
        return (first_timestamps < payments["timestamp"]).to_numpy()

    return pd.concat(
        find_rule_hits(rule, candidates[rule_indices == index], has_earlier_payment).assign(rule_index=index)
        for index, rule in enumerate(plan.rules)
    )


def _find_filled_columns(plan: _RulePlan, files: HistoryFiles) -> set[str]:
    """Return the columns that the rules need in which at least one payment has a value."""
    rows, texts = _read_payments(plan, files, plan.fields_by_column)
    filled_columns = {EXTRA_PREFIX + name for name in texts.columns if texts[name].notna().any()}
    return filled_columns | ({"counterparty"} if rows["counterparty"].any() else set())


def _warn_about_blank_columns(rules: list[Rule], filled_columns: set[str]) -> list[str]:
    column_warnings = [
        f'The rule "{rule.name}" searches the column "{format_for_message(column)}", which is missing or '
        "blank for all of these payments. Check its name in nightaudit.toml."
        for rule in rules
        for column in rule.columns
        if EXTRA_PREFIX + column not in filled_columns
    ]
    return column_warnings + [
        f'The rule "{rule.name}" needs counterparties, and these payments have none. '
        "Set columns.counterparty_id under [transactions] in nightaudit.toml."
        for rule in rules
        if rule.test and "counterparty" not in filled_columns
    ]


def _read_payments(
    plan: _RulePlan, files: HistoryFiles, fields_by_column: dict[str, str | None]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the payments in local time, and their cells in the columns that the rules name."""
    columns = list(dict.fromkeys([*_COLUMNS, *filter(None, fields_by_column.values())]))
    extra_columns = list({normalize_column_name(name): name for name in fields_by_column}.values())
    rows = files.read(columns, extra_columns=extra_columns)
    rows["timestamp"] = rows["timestamp"].dt.tz_convert(plan.timezone)
    texts = {column: _get_column_text(rows, column, field) for column, field in fields_by_column.items()}
    return rows[_COLUMNS], pd.DataFrame(texts)


def _find_field(column: str, history: History, settings: Settings) -> str | None:
    """Return the field under whose name `column` is stored, if any. A rule may use either name."""
    field_names = [field.name for field in STORED_FIELDS]
    if column in field_names:
        return column
    formats = settled_formats(history.ledger, "transactions")
    for source in list_source_names(history.ledger):
        mapping = settings.transactions.get_source_settings(source).mapping
        for name in field_names:
            used_columns = formats.get(source, {}).get(USED + name, "").split(",")
            if fold_name(column) in filter(None, [*used_columns, *map(fold_name, mapping.get(name, []))]):
                return name
    # No source records which column these fields came from.
    unrecorded_fields = "timestamp", "amount", "currency"
    return next((name for name in unrecorded_fields if FIELDS[name].matches_column(column)), None)


def _get_column_text(rows: pd.DataFrame, column: str, field: str | None) -> pd.Series:
    """Return the extra column named `column`, or `field` as text for the batches without that column."""
    spellings = {normalize_column_name(name): name for name in list_extra_columns(rows.columns)}
    cells = rows[spellings[normalize_column_name(EXTRA_PREFIX + column)]]
    if not field:
        return cells
    values = rows[field]
    if field == "timestamp":
        values = as_text(pa.array(values.dt.tz_localize(None).dt.as_unit("s")), rows.index)
        values = values.str[-8:] if re.fullmatch(TIME_OF_DAY_PATTERN, normalize_name(column)) else values
    elif field == "amount":
        values = values.map("{:.2f}".format)
    has_column = cells.notna().groupby(rows["batch"]).transform("any") & (column != field)
    return cells.astype("str").where(has_column, values.astype("str"))
