"""Distinguish truncated or corrupt delimited text from the conventions of the program that wrote it."""

import re

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import match_pattern, strip_cells
from nightaudit.parsing.file_checks import MAX_FIELD_BYTES, make_truncation_error

_MIN_SHORT_ROWS = 3
"""This many short rows indicate a writer that omits trailing empty fields."""
_CELL_TYPES = (r"^$", r"^\d+[-/.]\w+[-/.]\d+", r"\pL", r"\d[.,]\d")
"""Blank, date, text and decimal number. Anything else is a fifth type."""
_CELL_SUFFIXES = (r"\d[.,]\d\d$", r":\d\d:\d\d$", r"\d$")


def find_misaligned_rows(
    cells: pd.DataFrame, field_counts: np.ndarray, is_irregular: np.ndarray, named_column_count: int
) -> np.ndarray:
    """Return a mask of the rows whose values may be in the wrong columns.

    `is_irregular` marks the rows whose entry in `field_counts` differs from that of most rows.
    """
    is_misaligned = np.zeros(len(cells), dtype=bool)
    if is_irregular.any():
        reference_rows = cells.iloc[
            np.flatnonzero(is_irregular if is_irregular.all() else ~is_irregular)[:10_000]
        ]
        is_misaligned[is_irregular] = ~_match_column_types(
            cells[is_irregular], np.minimum(field_counts[is_irregular], named_column_count), reference_rows
        )
    is_short = field_counts < named_column_count
    return is_misaligned | (is_short & (is_short.sum() < _MIN_SHORT_ROWS))


def check_quotes(cells: pd.Series, delimiter: str, column_count: int) -> None:
    """Reject an unclosed quote: a multi-line cell with a full row's delimiters, not followed by spaces."""
    contains_row = cells.str.count(re.escape(delimiter) + "[^ ]") >= max(column_count - 2, 1)
    if contains_row.any():
        raise FileRejectedError(
            f"a quote on line {contains_row.idxmax()} is not closed before the next rows.\n"
            "Close it or remove it."
        )


def check_last_line(
    content: bytes, delimiter: str, cells: pd.DataFrame, field_counts: np.ndarray, named_column_count: int
) -> None:
    """Reject a file whose last line is a truncated row. A missing final newline alone is accepted."""
    if content.endswith((b"\n", b"\r")):
        return
    last_row, previous_rows = cells.iloc[-1:, :named_column_count], cells.iloc[-1001:-1, :named_column_count]
    last_line = re.split(r"[\r\n]", content[-MAX_FIELD_BYTES:].decode(errors="ignore"))[-1]
    has_open_quote = last_line.count('"') % 2 and re.search(
        rf'(?:^|{re.escape(delimiter)})"[^"]+$', last_line
    )
    is_short = (
        field_counts[-1] < named_column_count and (field_counts == field_counts[-1]).sum() < _MIN_SHORT_ROWS
    )
    is_incomplete = is_short or (
        field_counts[-1] == named_column_count
        and _is_suffix_truncated(last_row.iloc[:, -1], previous_rows.iloc[:, -1])
    )
    if has_open_quote or (
        is_incomplete and (previous_rows.empty or _is_partial_row(last_row, field_counts[-1], previous_rows))
    ):
        raise make_truncation_error(f"its last line, {cells.index[-1]}, is incomplete and has no line end")


def check_last_character(content: bytes) -> None:
    """Reject text that ends inside a multi-byte character.

    Otherwise it would be detected as another encoding, which would corrupt every accented letter.
    """
    try:
        content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8")
    except UnicodeDecodeError as error:
        if error.end == len(content) and not content[: error.start].isascii():
            raise make_truncation_error("it ends inside a character") from None


def _classify_cells(cells: pd.Series) -> np.ndarray:
    cells = strip_cells(cells)
    return np.select([match_pattern(cells, pattern) for pattern in _CELL_TYPES], range(len(_CELL_TYPES)), -1)


def _match_column_types(
    rows: pd.DataFrame, field_counts: np.ndarray, reference_rows: pd.DataFrame
) -> np.ndarray:
    """Return whether each row's first `field_counts` cells are blank or have a type from `reference_rows`."""
    column_matches = [
        np.isin(_classify_cells(rows[name]), [0, *np.unique(_classify_cells(reference_rows[name]))])
        | (field_counts <= index)
        for index, name in enumerate(rows)
    ]
    return np.all(column_matches, axis=0)


def _is_partial_row(last_row: pd.DataFrame, field_count: int, previous_rows: pd.DataFrame) -> bool:
    """Return whether `last_row` is the start of a data row, as opposed to a total or a footer."""
    first_cell, first_column = strip_cells(last_row.iloc[:, 0]), strip_cells(previous_rows.iloc[:, 0])
    if field_count > 1:
        return (
            _classify_cells(first_cell)[0] in _classify_cells(first_column)
            and _match_column_types(last_row, np.array([field_count - 1]), previous_rows)[0]
        )
    shape = re.sub(r"\d", "0", first_cell.iloc[0])
    return bool(shape) and bool(first_column.str.replace(r"\d", "0", regex=True).str.startswith(shape).any())


def _is_suffix_truncated(last_cell: pd.Series, previous_cells: pd.Series) -> bool:
    """Return whether `last_cell` lacks a suffix, such as two decimals, that all `previous_cells` have."""
    if len(previous_cells) < 20 or match_pattern(last_cell, "[a-z]")[0]:
        return False
    return any(
        match_pattern(previous_cells, suffix).all() and not match_pattern(last_cell, suffix)[0]
        for suffix in _CELL_SUFFIXES
    )
