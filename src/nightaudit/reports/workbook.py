"""Write a table as an xlsx workbook, which opens the same in every locale. Text never becomes a formula."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

MAX_CELLS = 500_000
"""Bounds the write time of a run with very many alerts. The CSV file is not truncated."""
_MAX_COLUMN_WIDTH = 60
_NUMBER_FORMATS = {"M": "yyyy-mm-dd hh:mm:ss", "f": "#,##0.00", "i": "0"}
"""Excel formats by NumPy dtype kind. Columns of any other kind are written as text."""


def write_workbook(table: pd.DataFrame, path: Path, choices: Mapping[str, list[str]]) -> None:
    """Write the first `MAX_CELLS` cells of `table`. `choices` maps column names to drop-down values."""
    table = table.head(MAX_CELLS // len(table.columns))
    with Workbook(path, {"in_memory": True}) as workbook:
        sheet, header_format = workbook.add_worksheet(path.stem), workbook.add_format({"bold": True})
        for column_index, (name, cells) in enumerate(table.items()):
            cell_format = workbook.add_format({"num_format": _NUMBER_FORMATS.get(cells.dtype.kind, "@")})
            _write_column(sheet, column_index, cells, cell_format)
            if name in choices and len(table):
                validation = {"validate": "list", "source": choices[str(name)], "show_error": False}
                sheet.data_validation(1, column_index, len(table), column_index, validation)
        sheet.set_row(0, None, header_format)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), len(table.columns) - 1)


def _write_column(sheet: Worksheet, column_index: int, cells: pd.Series, cell_format: Format) -> None:
    heading, kind = str(cells.name), cells.dtype.kind
    width = max([len(heading) + 4, *cells.head(200).dropna().astype("str").str.len() + 2])
    sheet.set_column(column_index, column_index, min(width, _MAX_COLUMN_WIDTH), cell_format)
    _write_text(sheet, 0, column_index, heading)
    row_indices = (np.flatnonzero(cells.notna()) + 1).tolist()
    for row_index, value in zip(row_indices, cells.dropna(), strict=True):
        if kind == "M":
            sheet.write_datetime(row_index, column_index, value, cell_format)
        elif kind in _NUMBER_FORMATS:
            sheet.write_number(row_index, column_index, value)
        elif value:
            _write_text(sheet, row_index, column_index, value)


def _write_text(sheet: Worksheet, row_index: int, column_index: int, text: str) -> None:
    if text.startswith("<r>"):
        # XlsxWriter treats such a string as rich-text XML and writes it unescaped, unless it is split.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:32_000])
    else:
        sheet.write_string(row_index, column_index, text)
