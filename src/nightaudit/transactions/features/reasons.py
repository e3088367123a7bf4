"""Phrases that the features' reasons share.

Reasons are formatted where features are computed, and no text cell travels there. So a reason holds a
placeholder for a cell, which `fill_reasons` replaces.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from nightaudit.parsing.cells import format_for_message
from nightaudit.reports.formatting import format_money
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns, normalize_column_name
from nightaudit.transactions.features.profile import Entity, Profile

REASON_SEPARATOR = " | "
NO_REASON = "No single signal stands out"
_PLACEHOLDER_MARK = "\x1f"
_PLACEHOLDER = re.compile(f"{_PLACEHOLDER_MARK}(.*?){_PLACEHOLDER_MARK}", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ReasonContext:
    """One feature of one row. Indexing it gives the feature's facts by name."""

    entity: Entity
    profile: Profile
    amount: float
    hour: float
    history_days: float
    get_fact: Callable[[str], float]

    def __getitem__(self, name: str) -> float:
        return self.get_fact(name)

    @property
    def has_time_of_day(self) -> bool:
        return bool(self.hour or not self.profile.has_dates_only)

    @property
    def cell(self) -> str:
        return f"{_PLACEHOLDER_MARK}{self.entity.column_name}{_PLACEHOLDER_MARK}"

    @property
    def subject(self) -> str:
        """Such as "this counterparty", or 'device "D17"'."""
        column_name = format_for_message(self.entity.column_name)
        if self.entity.kind == "holder":
            return f"this account with this {column_name}"
        if self.entity.kind == "amount":
            return f"the amount {format_money(self.amount)}"
        return f'{column_name} "{self.cell}"' if self.entity.column else f"this {self.entity.kind}"

    @property
    def history_period(self) -> str:
        days = round(self.history_days)
        return f"in the last {days} days" if days > 1 else "so far"

    def describe_window(self, length: str = "24 hours") -> str:
        return f"in {length}" if self.has_time_of_day else "on one date"

    def describe_baseline(self, daily_value: str) -> str:
        """Needs the facts of `get_baseline_facts`."""
        if self["daily_count"]:
            return f"usually {daily_value} a day"
        return "with no older payments to compare" if self["count_before_today"] else "none before"


def format_rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.5 else f"{value:.2g}"


def fill_reasons(templates: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Replace the placeholders in `templates` with the cells of `rows`, which are in the same order."""
    cells = {normalize_column_name(name): rows[name].array for name in list_extra_columns(rows.columns)}

    def fill_template(index: int, template: str) -> str:
        def format_cell(match: re.Match[str]) -> str:
            cell = cells[normalize_column_name(EXTRA_PREFIX + match[1])][index]
            return format_for_message(str(cell), 40).replace(REASON_SEPARATOR, " / ")

        return _PLACEHOLDER.sub(format_cell, template)

    return pd.Series([fill_template(*pair) for pair in enumerate(templates)], templates.index, "str")
