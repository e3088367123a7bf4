"""The table of text that every reader returns, and the detection of its header row."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import mode

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.file_checks import MAX_COLUMNS, make_limit_error

MAX_HEADER_ROW = 200
"""The header must be within this many rows of the start."""
SEARCHED_ROWS = 2_000
"""Rows up to here are searched too, so that the error can name a header below `MAX_HEADER_ROW`."""

SURPLUS_SEPARATOR = " | "
"""Joins a row's surplus fields in its last cell."""
_MAX_UNNAMED_COLUMNS = 20

ColumnNamePredicate = Callable[[str], bool]

_DATA_VALUE = re.compile(r"[\W_]*\d[\d\W]*(?:T[\d\W]+Z?)?|\d\d?\W?[A-Za-z]{3}\W?\d+")


@dataclass(frozen=True)
class Table:
    name: str
    """The file's name."""
    cells: pd.DataFrame
    """Raw text, "" where blank, with unique column names. The index is each row's line number in the file."""
    is_ragged: np.ndarray
    """True for rows whose fields do not align with the header. Surplus fields are kept in the last cell."""
    empty_row_count: int
    """The number of empty rows below the header. They are not in `cells`."""
    format_description: str
    """The file format, for display."""
    uses_1904_epoch: bool = False
    """Whether serial dates count days from 1904, as in old Mac workbooks."""

    @property
    def line_numbers(self) -> np.ndarray:
        return self.cells.index.to_numpy()


@dataclass(frozen=True)
class Header:
    names: list[str]
    named_column_count: int
    """The number of columns up to and including the last one that has a name in the file."""
    rows_above_data: int


def find_header(rows: Sequence[Sequence[str]], is_known_column: ColumnNamePredicate) -> Header:
    """Find the row with the most column names and the fewest data values.

    If `rows` has no header, the columns are named column1, column2 and so on.
    """
    rows, later_rows = (
        [[cell.strip() for cell in row] for row in rows[:MAX_HEADER_ROW]],
        rows[MAX_HEADER_ROW:],
    )
    widths = Counter(get_filled_width(row) for row in rows if any(map(_DATA_VALUE.fullmatch, row)))
    modal_width = max(widths, key=lambda width: (widths[width], width), default=MAX_COLUMNS)

    def score_row(row: Sequence[str]) -> tuple[int, int, int]:
        names = {cell for cell in row if cell and not _DATA_VALUE.fullmatch(cell)}
        value_count = sum(bool(_DATA_VALUE.fullmatch(cell)) for cell in row)
        return sum(map(is_known_column, names)), min(len(names), modal_width), value_count

    scores = {index: score_row(row) for index, row in enumerate(rows) if any(row)}
    if all(known_count < 2 for known_count, _, _ in scores.values()):
        _reject_late_header(later_rows, is_known_column)
    if not scores:
        return Header([], 0, len(rows))
    index = max(scores, key=lambda index: np.dot(scores[index], (2, 1, -2)))
    known_count, name_count, value_count = scores[index]
    if value_count and known_count < 2 and (value_count >= name_count or _has_date(rows[index])):
        first_data_index = next(index for index in scores if scores[index][2])
        width = mode(len(row) for row in rows[first_data_index:] if any(row))
        return Header(deduplicate_names([""] * width), min(modal_width, width), first_data_index)
    named_column_count = get_filled_width(rows[index])
    field_count = mode([len(row) for row in rows[index + 1 :] if any(row)] or [0])
    return Header(
        deduplicate_names(
            rows[index][: np.clip(field_count, named_column_count, named_column_count + _MAX_UNNAMED_COLUMNS)]
        ),
        named_column_count,
        index + 1,
    )


def _reject_late_header(rows: Sequence[Sequence[str]], is_known_column: ColumnNamePredicate) -> None:
    is_known_column = cache(is_known_column)
    for row_number, row in enumerate(rows, MAX_HEADER_ROW + 1):
        # The delimiter was inferred from the lines above and may be wrong, so split on all of them.
        cells = set(re.split(r"[,;\t|]", ",".join(row)))
        if not any(map(_DATA_VALUE.fullmatch, cells)) and sum(map(is_known_column, cells)) >= 2:
            raise FileRejectedError(
                f"its header is in row {row_number}, below the first {MAX_HEADER_ROW}, "
                "which exceeds the limit.\nRemove the lines above it."
            )


def _has_date(row: Sequence[str]) -> bool:
    return any(re.match(r"\d+[-/.]\w+[-/.]\d+", cell) for cell in row)


def get_filled_width(row: Sequence[str]) -> int:
    """Return the number of cells up to and including the last non-blank one."""
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def deduplicate_names(names: Sequence[str], key: Callable[[str], str] = str) -> list[str]:
    """Name blank columns by position (column1, column2...) and append " (2)" to names with the same `key`."""
    if len(names) > MAX_COLUMNS:
        raise make_limit_error(f"it has more than {MAX_COLUMNS:,} columns")
    names_by_key: dict[str, str] = {}
    for position, raw_name in enumerate(names, start=1):
        name = stem = " ".join(raw_name.split()) or f"column{position}"
        occurrence = 1
        while key(name) in names_by_key:
            occurrence += 1
            name = f"{stem} ({occurrence})"
        names_by_key[key(name)] = name
    return list(names_by_key.values())
