"""Read a workbook's sheet, converting typed values to unambiguous text."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_cell, format_for_message
from nightaudit.parsing.file_checks import MAX_SHEET_CELLS, EmptyFileError, check_cell_count
from nightaudit.parsing.table import SEARCHED_ROWS, ColumnNamePredicate, Header, Table, find_header
from nightaudit.readers.archive import open_zip

_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)><[^/]')
_EPOCH_1904 = re.compile(rb'date1904="(?:1|true)"')
_PRECISION_LIMIT = 1e15


def read_workbook(name: str, content: bytes, is_known_column: ColumnNamePredicate, sheet: str) -> Table:
    try:
        uses_1904_epoch = False
        if content.startswith(b"PK"):
            archive = open_zip(content)
            _check_sheet_sizes(archive)
            uses_1904_epoch = _uses_1904_epoch(archive)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet, header = _choose_sheet(workbook, is_known_column, sheet)
        rows = _read_sheet_rows(workbook, sheet)
    except CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError:
        raise FileRejectedError(
            "it is not a workbook, or is corrupt or encrypted.\nSave its table as xlsx or CSV."
        ) from None
    columns = zip(*rows[header.rows_above_data :], strict=True)
    cells = pd.DataFrame(dict(zip(header.names, map(_format_column, columns), strict=False)), dtype="str")
    cells.index = pd.RangeIndex(header.rows_above_data + 1, header.rows_above_data + 1 + len(cells))
    format_description = f'workbook, sheet "{format_for_message(sheet)}"'
    return Table(name, cells, np.zeros(len(cells), dtype=bool), 0, format_description, uses_1904_epoch)


def _check_sheet_sizes(archive: zipfile.ZipFile) -> None:
    """Reject a sheet whose bounding rectangle exceeds `MAX_SHEET_CELLS`, as one stray value can cause."""
    for member in archive.namelist():
        # The declared dimension includes cells that are only formatted, which are not loaded.
        if (
            "worksheets/" in member
            and _count_bounding_cells(_DIMENSION, archive.open(member).read(4096)) > MAX_SHEET_CELLS
        ):
            check_cell_count(_count_bounding_cells(_FILLED_CELL, archive.read(member)), MAX_SHEET_CELLS)


def _uses_1904_epoch(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist() and bool(
        _EPOCH_1904.search(archive.read("xl/workbook.xml"))
    )


def _count_bounding_cells(cell_pattern: re.Pattern[bytes], sheet_xml: bytes) -> int:
    column_count = row_count = 0
    for match in cell_pattern.finditer(sheet_xml):
        column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, match[1], 0)
        column_count, row_count = max(column_count, column), max(row_count, int(match[2]))
    return column_count * row_count


def _read_sheet_rows(
    workbook: CalamineWorkbook, sheet: str, max_rows: int | None = None
) -> Sequence[Sequence[object]]:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=max_rows, preserve_errors=True
    )


def _choose_sheet(
    workbook: CalamineWorkbook, is_known_column: ColumnNamePredicate, requested_sheet: str
) -> tuple[str, Header]:
    """Return `requested_sheet` or else the visible sheet with the most known column names, and its header.

    A cover or summary sheet has fewer known names than the data sheet.
    """
    if requested_sheet and requested_sheet not in workbook.sheet_names:
        raise FileRejectedError(
            f'it has no sheet "{requested_sheet}", '
            f"only {format_for_message(', '.join(workbook.sheet_names), 200)}."
        )
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    headers = {}
    for name in [requested_sheet] if requested_sheet else visible:
        head = _read_sheet_rows(workbook, name, SEARCHED_ROWS)
        header = find_header([[_format_sheet_cell(cell) for cell in row] for row in head], is_known_column)
        if header.rows_above_data < len(head):
            headers[name] = header
    if not headers:
        raise EmptyFileError("it has no rows.")
    scores = {
        name: (sum(map(is_known_column, header.names)), len(header.names)) for name, header in headers.items()
    }
    best = max(scores, key=scores.__getitem__)
    tied_sheets = [
        name for name in scores if scores[name] == scores[best] or scores[name][0] == scores[best][0] > 0
    ]
    if len(tied_sheets) > 1:
        raise FileRejectedError(
            f"its sheets {format_for_message(', '.join(tied_sheets), 200)} could each be the table.\n"
            f'Save each as a file, or set sheet = "{format_for_message(best)}" in nightaudit.toml.'
        )
    return best, headers[best]


def _format_column(values: tuple[object, ...]) -> list[str]:
    """Convert `values` to text.

    A spreadsheet keeps 15 digits. Longer numbers that it has rounded are formatted in scientific notation, as
    it displays them.
    """
    large_values = {value for value in values if isinstance(value, float) and abs(value) >= _PRECISION_LIMIT}
    rounded = (
        large_values
        if all(value % 10 == 0 for value in large_values)
        else {value for value in large_values if abs(value) >= 2**53}
    )
    return [
        f"{value:.14E}" if isinstance(value, float) and value in rounded else _format_sheet_cell(value)
        for value in values
    ]


def _format_sheet_cell(value: object) -> str:
    return value.value if isinstance(value, CellError) else format_cell(value)
