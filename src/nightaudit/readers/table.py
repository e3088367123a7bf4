"""Detect a file's format and read it as a table of text."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nightaudit.errors import translate_read_errors
from nightaudit.parsing.cells import (
    filter_rows,
    get_max_byte_length,
    has_byte_in_range,
    is_blank,
    match_pattern,
)
from nightaudit.parsing.file_checks import MAX_FIELD_BYTES, EmptyFileError, make_limit_error
from nightaudit.parsing.table import ColumnNamePredicate, Table
from nightaudit.readers.archive import is_archive, read_archive
from nightaudit.readers.delimited import read_delimited
from nightaudit.readers.encoding import to_utf8
from nightaudit.readers.files import read_bytes
from nightaudit.readers.json_lines import JSON_LINES_START, read_json_lines
from nightaudit.readers.unsupported_formats import reject_unsupported_formats
from nightaudit.readers.workbook import read_workbook

__all__ = ["EmptyFileError", "Table", "read_table"]


@translate_read_errors()
def read_table(
    path: Path, is_known_column: ColumnNamePredicate = lambda _: False, encoding: str = "", sheet: str = ""
) -> Table:
    """Read delimited text, JSON Lines, a workbook or Parquet, optionally compressed.

    The format is detected from the content. `is_known_column` returns whether a cell is a column name that
    the caller expects, which helps to find the header. Raises `FileRejectedError`, or its subclass
    `EmptyFileError` if there are no rows.
    """
    if is_archive(content := read_bytes(path)):
        return read_archive(
            content, lambda member: _read_content(path.name, member, is_known_column, encoding, sheet)
        )
    return _read_content(path.name, content, is_known_column, encoding, sheet)


def _read_content(
    name: str, content: bytes, is_known_column: ColumnNamePredicate, encoding: str, sheet: str
) -> Table:
    if not content:
        raise EmptyFileError("it is empty.")
    if content.startswith(b"PAR1"):
        from nightaudit.readers.parquet import read_parquet

        table = read_parquet(name, content)
    elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        table = read_workbook(name, content, is_known_column, sheet)
    else:
        reject_unsupported_formats(content)
        content, encoding = to_utf8(content, encoding)
        is_json = JSON_LINES_START.match(content)
        table = (
            read_json_lines(name, content)
            if is_json
            else read_delimited(name, content, is_known_column, encoding)
        )
    if any(get_max_byte_length(column) > MAX_FIELD_BYTES for _, column in table.cells.items()):
        raise make_limit_error(f"it has a field of more than {MAX_FIELD_BYTES:,} bytes")
    return _drop_empty_rows(_drop_trailing_columns(table))


def _drop_trailing_columns(table: Table) -> Table:
    """Drop the unnamed, empty columns that trailing delimiters produce."""
    cells = table.cells
    while (
        cells.shape[1]
        and cells.columns[-1] == f"column{cells.shape[1]}"
        and is_blank(cells.iloc[:, -1]).all()
    ):
        cells = cells.iloc[:, :-1]
    return replace(table, cells=cells)


def _drop_empty_rows(table: Table) -> Table:
    is_empty = np.ones(len(table.cells), dtype=bool)
    for _, column in table.cells.items():
        if is_empty.any():
            # Without spaces, control characters or non-ASCII bytes, only a zero-length cell is empty.
            may_have_spaces = has_byte_in_range(column, "\0", " ") or has_byte_in_range(
                column, "\x80", "\xff"
            )
            is_empty &= ~match_pattern(column, r"[^\s\x{a0}]") if may_have_spaces else is_blank(column)
    if is_empty.all():
        raise EmptyFileError("it has no rows.")
    if not is_empty.any():
        return table
    return replace(
        table,
        cells=filter_rows(table.cells, ~is_empty),
        is_ragged=table.is_ragged[~is_empty],
        empty_row_count=int(is_empty.sum()),
    )
