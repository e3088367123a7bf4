"""Which column holds which field."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.column_names import fold_name, normalize_name
from nightaudit.parsing.currencies import find_currency_in_name
from nightaudit.transactions.fields import TIME_OF_DAY_PATTERN, Field
from nightaudit.transactions.intake.billing import SUM, find_billing
from nightaudit.transactions.intake.contents import Fit, holds_times_of_day
from nightaudit.transactions.intake.sample import Sample
from nightaudit.transactions.intake.sides import find_sides

Columns = dict[str, tuple[str, ...]]
"""For each field that a file has, the column or columns that hold it."""

_DATE_PARTS = {"year": "%y", "month": "%m", "day": "%d"}
_SIDES = ("debit", "credit")
_BILLING = ("currency", "converted_amount", "converted_currency")
_BY_CONTENTS = ("timestamp", "amount", "direction", "status", "timezone")
BY_NAME = "by_name"
"""Among the formats of a source whose rows were stored before contents counted."""
USED = "column_"
"""Among a source's formats, this and a field's name lead to the columns that have held the field."""


def stated_date_format(names: Sequence[str]) -> str:
    """The order that the names of a date's columns spell out: Day+Month+Year, or "Date (DD/MM/YYYY)"."""
    if all(part in map(normalize_name, names[:3]) for part in _DATE_PARTS):
        return "/".join(_DATE_PARTS[normalize_name(name)] for name in names[:3])
    hint = re.search(r"(?i)\b(?:(dd)\W?mm|mm\W?dd)\W?yy", " ".join(names))
    return ("%d/%m/%Y" if hint[1] else "%m/%d/%Y") if hint else ""


@dataclass(frozen=True)
class ColumnFinder:
    fields: Mapping[str, Field]
    chosen: Mapping[str, list[str]]
    """The user's mapping, which beats what is recognised."""
    table: str
    """Where in the settings a mapping goes."""
    judges: Mapping[str, Callable[[Sample], Fit]] = dataclasses.field(default_factory=dict)
    """For the fields whose contents count as well as their names."""
    earlier: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The source's formats. A column that it has used before keeps its field, whatever it now holds."""

    def knows(self, name: str) -> bool:
        return fold_name(name) in self._chosen_names or bool(self._any_name.fullmatch(normalize_name(name)))

    def find(self, cells: pd.DataFrame, own_words: Mapping[str, str] = {}) -> Columns:
        names = list(cells.columns)
        found = {field: self._chosen(field, names) for field, choices in self.chosen.items() if choices}
        found = {field: columns for field, columns in found.items() if columns}
        samples = {name: Sample(name, cells, own_words) for name in names}
        billing: dict[str, str] = {}
        for field in self.fields:
            if field in found or self.chosen.get(field) == [] or _displaced(field, found):
                continue
            # A column of types may say the direction or the status too.
            shared = {"type"} if field in ("direction", "status") else set()
            left = {name: column for name, column in samples.items() if _holding(found, name) <= shared}
            if field == "amount" and (sides := self._sides(left)):
                found |= sides
                continue
            if field in _BILLING:
                billing = billing or _billing(found, left, samples)
                columns = (billing[field],) if billing[field] else ()
            else:
                columns = self._recognise(field, left)
            if columns := self._with_time(columns, left) if field == "timestamp" else columns:
                found[field] = columns
        return found

    def missing(self, field: str, names: Sequence[str]) -> FileRejectedError:
        return FileRejectedError(
            f"it has no column for {field}.\n{_listed(names)}\n{self._remedy(field, 'NAME')}"
        )

    @cached_property
    def _chosen_names(self) -> set[str]:
        return {
            fold_name(part) for name in chain(*self.chosen.values()) for part in (name, *name.split("+"))
        } - {""}

    @cached_property
    def _any_name(self) -> re.Pattern[str]:
        return re.compile(
            "|".join(pattern for field in self.fields.values() for pattern in field.name_patterns)
        )

    def _chosen(self, field: str, names: Sequence[str]) -> tuple[str, ...]:
        """None if a date or an amount has only changed from one known name to another."""
        choices = self.chosen[field]
        for parts in (*(each for wanted in choices for each in ([wanted], wanted.split("+"))), [field]):
            columns = tuple(_look_up(part, names) for part in parts)
            if all(columns):
                return columns
        known = self.fields[field].matches_column
        if field in ("timestamp", "amount") and all(map(known, choices)) and any(map(known, names)):
            return ()
        wanted = [f'"{format_for_message(name)}"' for name in choices]
        raise FileRejectedError(
            f"it has no column {' or '.join(wanted)}, which is mapped to {field}.\n{_listed(names)}\n"
            f'If the layout has changed, add the new name: columns.{field} = [{", ".join(wanted)}, "NAME"] '
            f"under [{self.table}] in nightaudit.toml."
        )

    def _used(self, field: str, free: Mapping[str, Sample]) -> tuple[str, ...]:
        used = filter(None, self.earlier.get(USED + field, "").split(","))
        return tuple(name for each in used for name in free if fold_name(name) == each)[:1]

    def _sides(self, free: Mapping[str, Sample]) -> Columns:
        used = {side: self._used(side, free) for side in _SIDES}
        return used if all(used.values()) else find_sides(free, self.table)

    def _recognise(self, field: str, free: Mapping[str, Sample]) -> tuple[str, ...]:
        if used := self._used(field, free):
            return used
        judge, patterns = self.judges.get(field, lambda _: Fit.BY_NAME), self.fields[field].name_patterns
        named = [
            [name for name in free if re.fullmatch(pattern, normalize_name(name))] for pattern in patterns
        ]
        searches = [(names, Fit.BY_NAME) for names in named]
        if field in _BY_CONTENTS and not self._has_parts(field, free):
            searches.append((list(free), Fit.BY_CONTENTS))
        for names, least in searches + [(names, Fit.LAST_RESORT) for names in named]:
            fitting = [name for name in names if judge(free[name]) >= least]
            # Beside "Amount", "Amount (EUR)" is its conversion.
            fitting = [name for name in fitting if not find_currency_in_name(name)] or fitting
            if field == "amount" and least == Fit.BY_CONTENTS:
                fitting = [name for name in fitting if free[name].says(SUM)] or fitting
            # A second Dr/Cr is the balance's, or says the same.
            if len(fitting) > 1 and field != "direction":
                choices = " or ".join(f'"{format_for_message(name)}"' for name in fitting)
                raise FileRejectedError(f"its {field} could be {choices}.\n{self._remedy(field, fitting[0])}")
            if fitting:
                return (fitting[0],)
        return ()

    def _with_time(self, date: tuple[str, ...], free: Mapping[str, Sample]) -> tuple[str, ...]:
        """A recognised timestamp, completed by the columns that hold its other parts."""
        names = list(free)
        times = tuple(name for name in names if re.fullmatch(TIME_OF_DAY_PATTERN, normalize_name(name)))
        parts = tuple(_look_up(part, names) for part in _DATE_PARTS)
        if all(parts) and date in ((), times):
            date = parts
        if date and not times and not self.earlier.get(BY_NAME) and not free[date[-1]].share(r"\d:\d"):
            times = tuple(
                name for name in names[names.index(date[-1]) + 1 :][:1] if holds_times_of_day(free[name])
            )
        return date + times if date and len(times) == 1 and "time" not in normalize_name(date[0]) else date

    def _has_parts(self, field: str, free: Mapping[str, Sample]) -> bool:
        """Whether the file has the field in several columns."""
        if field == "amount":
            return all(any(map(self.fields[side].matches_column, free)) for side in _SIDES)
        return field == "timestamp" and all(_look_up(part, list(free)) for part in _DATE_PARTS)

    def _remedy(self, field: str, name: str) -> str:
        return (
            f'Set columns.{field} = "{format_for_message(name)}" under [{self.table}] in nightaudit.toml, '
            f'or try `nightaudit check` with --column {field}="{format_for_message(name)}".'
        )


def _holding(found: Columns, name: str) -> set[str]:
    return {field for field, columns in found.items() if name in columns}


def _billing(found: Columns, free: Mapping[str, Sample], samples: Mapping[str, Sample]) -> dict[str, str]:
    amount = next((found[field][0] for field in ("amount", *_SIDES) if field in found), "")
    columns = {name: column for name, column in samples.items() if name in free or name == amount}
    return (
        find_billing(amount, columns, *found.get("currency", ())[:1])
        if amount
        else dict.fromkeys(_BILLING, "")
    )


def _displaced(field: str, found: Columns) -> bool:
    """A file has an amount, or a debit and a credit, not both."""
    return "amount" in found if field in _SIDES else field == "amount" and bool(found.keys() & _SIDES)


def _look_up(wanted: str, names: Sequence[str]) -> str:
    for simplify in (str, lambda name: " ".join(name.casefold().split()), fold_name):
        if len(fitting := [name for name in names if simplify(name) == simplify(wanted)]) == 1:
            return fitting[0]
    return ""


def _listed(names: Sequence[str]) -> str:
    return f"Its columns are {format_for_message(', '.join(names), 600)}."
