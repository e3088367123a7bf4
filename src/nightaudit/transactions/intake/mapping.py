"""The columns of one file, read as fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import (
    as_text,
    factorize_cells,
    filter_rows,
    format_for_message,
    has_byte_in_range,
    is_blank,
    mask_blank_cells,
    match_pattern,
    normalize_unicode,
    repeat_text,
    strip_cells,
)
from nightaudit.parsing.dates import AmbiguousDatesError
from nightaudit.parsing.numbers import AmbiguousNumbersError, ParsedNumbers, parse_numbers
from nightaudit.parsing.quarantine import Origin
from nightaudit.parsing.table import Table
from nightaudit.parsing.timestamps import convert_1904_serials, convert_day_fractions, parse_timestamps
from nightaudit.settings.sources import FileSettings, SourceSettings
from nightaudit.transactions.fields import FRAUD_PATTERN, LEGITIMATE_PATTERN, UNDECIDED_PATTERN
from nightaudit.transactions.intake.columns import Columns, stated_date_format
from nightaudit.transactions.intake.sample import Sample

_TIMES = ("timestamp", "known_at")
_ROUNDED_ID = r"^\s*-?\d(?:[.,]\d+)?[eE]\+\d\d\s*$"


@dataclass(frozen=True)
class Meaning:
    """What was concluded about a transaction file's amounts."""

    sign: int = 0
    """What its signs were multiplied by; 0 where the file itself tells debits from credits."""
    conclusion: str = ""
    pending: str = ""
    """A sentence that lists the rows that were skipped as pending."""


@dataclass(frozen=True)
class Parsed:
    """A file's records as typed fields, not yet validated."""

    table: Table
    origin: Origin
    """With every format that the file was read in, whether it proved it or not."""
    columns: Columns
    settings: FileSettings
    settings_table: str
    """Where `settings` stand in nightaudit.toml."""
    fields: pd.DataFrame
    """Indexed by line. A value that could not be read is missing."""
    faults: pd.DataFrame
    """For each kind of fault that the typed fields cannot show, the rows that have it."""
    skipped: int
    source: str
    timezone: str
    formats: dict[str, str]
    """The formats that this file proved."""
    meaning: Meaning = Meaning()

    @property
    def used_columns(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.columns.values() for name in names))


@dataclass(frozen=True)
class FieldReader:
    table: Table
    origin: Origin
    columns: Columns
    settings: FileSettings
    settings_table: str
    timezone: str
    remembered: dict[str, str]
    proven: dict[str, str] = field(default_factory=dict)
    _written: dict[str, pd.Series] = field(default_factory=dict, init=False)

    @property
    def formats(self) -> dict[str, str]:
        return self.remembered | self.origin.formats | self.proven

    @property
    def own_words(self) -> Mapping[str, str]:
        return self.settings.words if isinstance(self.settings, SourceSettings) else {}

    def written(self, name: str) -> pd.Series:
        """The field's cells without padding, joined if it has several columns; "" if it has none."""
        key = name if name in self.columns else ""
        if key not in self._written:
            self._written[key] = self._joined(name)
        return self._written[key]

    def _joined(self, name: str) -> pd.Series:
        parts = [strip_cells(self.table.cells[column]) for column in self.columns.get(name, ())]
        if parts and self.table.uses_1904_epoch and name in _TIMES:
            parts[0] = convert_1904_serials(parts[0])
        if len(parts) < 2:
            return parts[0] if parts else repeat_text("", self.table.cells.index)
        if name in _TIMES:
            return strip_cells(
                reduce(
                    lambda left, right: left + " " + right, [*parts[:-1], convert_day_fractions(parts[-1])]
                )
            )
        # The escape keeps ("a+b", "c") apart from ("a", "b+c").
        escaped = (part.str.replace("+", "++") for part in parts)
        joined = reduce(lambda left, right: left + "+" + right, escaped)
        return joined.mask(np.all([is_blank(part) for part in parts], axis=0), "")

    def only(self, name: str, rows: np.ndarray) -> pd.Series:
        """As written in these rows, and blank in the others."""
        return self.written(name) if rows.all() else self.written(name).where(rows, "")

    def words(self, name: str) -> pd.Series:
        """As written; but in a column such as "Declined", yes is that word and no is blank."""
        cells = self.written(name)
        if name not in self.columns or not (flag := self.column(name).flag):
            return cells
        return repeat_text(flag[1], cells.index).where(match_pattern(cells, flag[0]), "")

    def column(self, name: str) -> Sample:
        return Sample(self.columns[name][0], self.table.cells, self.own_words)

    def title(self, name: str) -> str:
        return format_for_message("+".join(self.columns.get(name, ())))

    def amount_columns(self) -> list[pd.Series]:
        return [self.written(name) for name in ("amount", "debit", "credit") if name in self.columns]

    def text(self, name: str) -> pd.Series:
        """Missing where blank. A column of nothing but 1001.0, 1002.0 was written as numbers by a script."""
        if name not in self.columns:
            return as_text(pa.nulls(len(self.table.cells)), self.table.cells.index)
        cells = normalize_unicode(self.words(name) if name == "status" else self.written(name))
        if all(match_pattern(part, r"^(?:-?\d+\.0)?$").all() for part in (cells.head(100), cells)):
            cells = cells.str.removesuffix(".0")
        return mask_blank_cells(cells)

    def rounded(self, *names: str) -> np.ndarray:
        """Rows in which a spreadsheet has turned one of these ids into the likes of 2.29E+15."""
        found = np.zeros(len(self.table.cells), dtype=bool)
        for column in (column for name in names for column in self.columns.get(name, ())):
            if has_byte_in_range(cells := self.table.cells[column], "+"):
                found |= match_pattern(cells, _ROUNDED_ID)
        return found

    def times(self, name: str, zones: pd.Series | None = None) -> pd.Series:
        if not (names := self.columns.get(name, ())):
            return pd.Series(pd.NaT, self.table.cells.index, "datetime64[us, UTC]")
        stated, fixed = stated_date_format(names), self.settings.date_format
        if len(names) > 2:
            fixed = stated or fixed
        try:
            times = parse_timestamps(
                self.written(name), self.timezone, fixed, self.formats.get("date_format", stated), zones
            )
        except AmbiguousDatesError as doubt:
            raise self._unsettled(str(doubt)) from None
        self.proven.update({"date_format": times.date_format} if times.date_format else {})
        return times.values

    def numbers(self, cells: pd.Series, decimal: str) -> ParsedNumbers:
        try:
            numbers = parse_numbers(
                cells, self.origin.formats.get("decimal", decimal or self.formats.get("decimal", ""))
            )
        except AmbiguousNumbersError as doubt:
            raise self._unsettled(f'{doubt}\nSet decimal = "." or ","') from None
        self.proven.update({"decimal": numbers.decimal} if numbers.decimal else {})
        return numbers

    def verdicts(self) -> tuple[pd.Series, np.ndarray]:
        """is_fraud, missing where undecided, and the rows in which it is no verdict at all."""
        words, places = factorize_cells(self.written("is_fraud"))
        fraud, legitimate, undecided = (
            match_pattern(words, kind)[places]
            for kind in (FRAUD_PATTERN, LEGITIMATE_PATTERN, UNDECIDED_PATTERN)
        )
        is_fraud = pd.Series(pd.arrays.BooleanArray(fraud, ~(fraud | legitimate)), self.table.cells.index)
        return is_fraud, ~(fraud | legitimate | undecided)

    def repeats_header(self) -> np.ndarray:
        """Rows that are the header again, as on every page of a printed report."""
        found = np.ones(len(self.table.cells), dtype=bool)
        for column in (column for columns in self.columns.values() for column in columns):
            found &= self.table.cells[column].str.contains(column.split()[0], regex=False).to_numpy()
            found[found] = (
                strip_cells(self.table.cells[column][found]).str.replace(r"\s+", " ", regex=True) == column
            )
        return found

    def parsed(
        self, fields: dict[str, Any], faults: dict[str, np.ndarray], records: np.ndarray, source: str
    ) -> Parsed:
        return Parsed(
            table=self.table,
            origin=replace(self.origin, formats=self.formats),
            columns=self.columns,
            settings=self.settings,
            settings_table=self.settings_table,
            fields=filter_rows(pd.DataFrame(fields, copy=False), records),
            faults=pd.DataFrame({"ragged": self.table.is_ragged} | faults, self.table.cells.index)[records],
            skipped=int((~records).sum()),
            source=source,
            timezone=self.timezone,
            formats=self.proven,
        )

    def _unsettled(self, message: str) -> FileRejectedError:
        return FileRejectedError(f"{message} under [{self.settings_table}] in nightaudit.toml.")
