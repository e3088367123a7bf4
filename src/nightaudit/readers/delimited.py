"""Read delimited text. Arrow parses the rows of the modal width, and Python only the irregular rows."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import as_text, has_byte_in_range, match_pattern
from nightaudit.parsing.file_checks import MAX_FIELD_BYTES, EmptyFileError, check_cell_count, make_limit_error
from nightaudit.parsing.table import (
    SEARCHED_ROWS,
    SURPLUS_SEPARATOR,
    ColumnNamePredicate,
    Header,
    Table,
    find_header,
    get_filled_width,
)
from nightaudit.readers.integrity import check_last_line, check_quotes, find_misaligned_rows

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
_SAMPLE_BYTES = 2**18
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: Header
    data_offset: int
    """The byte offset of the first data row."""
    first_line: int
    field_count: int
    """The modal number of fields per row."""


def read_delimited(name: str, content: bytes, is_known_column: ColumnNamePredicate, encoding: str) -> Table:
    """Read `content`, which is UTF-8. `encoding` is the file's original encoding, for display."""
    layout = _find_layout(content[:_SAMPLE_BYTES].decode(errors="ignore"), is_known_column)
    if layout.data_offset >= len(content) or not layout.field_count:
        raise EmptyFileError("it has no rows.")
    check_cell_count(layout.field_count * (content.count(b"\n") or content.count(b"\r")))
    cells, field_counts, has_surplus = _read_rows(content, layout)
    cells = _index_by_line(cells, layout)
    check_last_line(content, layout.delimiter, cells, field_counts, layout.header.named_column_count)
    is_misaligned = find_misaligned_rows(
        cells, field_counts, field_counts != layout.field_count, layout.header.named_column_count
    )
    return Table(
        name, cells, has_surplus | is_misaligned, 0, f"text with {_DELIMITERS[layout.delimiter]}, {encoding}"
    )


def _find_layout(sample: str, is_known_column: ColumnNamePredicate) -> _Layout:
    lines = list(io.StringIO(sample, newline=""))
    head = "".join(lines[:60]).replace("\x00", "")
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in head] or [","]
    delimiter = _detect_delimiter(head, candidates) if len(candidates) > 1 else candidates[0]
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows, last_lines = [], [0]
        for row in islice(reader, SEARCHED_ROWS):
            rows.append(row)
            last_lines.append(reader.line_num)
    except csv.Error:
        raise _make_long_field_error() from None
    header = find_header(rows, is_known_column)
    preamble_line_count, width = last_lines[header.rows_above_data], len(header.names)
    field_count = mode([len(row) for row in rows[header.rows_above_data :] if len(row) >= width] or [width])
    return _Layout(
        delimiter,
        header,
        len("".join(lines[:preamble_line_count]).encode()),
        preamble_line_count + 1,
        field_count,
    )


def _detect_delimiter(head: str, delimiters: list[str]) -> str:
    # Imported lazily, because the import takes longer than reading a small file.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect
    from clevercsv.exceptions import Error as DialectError

    dialects = {delimiter: SimpleDialect(delimiter, '"', "") for delimiter in delimiters}
    try:
        scores = ConsistencyDetector(skip=False).compute_consistency_scores(head, list(dialects.values()))
    except DialectError:
        raise _make_long_field_error() from None
    return max(dialects, key=lambda delimiter: scores[dialects[delimiter]].Q or 0)


def _make_long_field_error() -> FileRejectedError:
    return make_limit_error(
        f"it has a field of more than {MAX_FIELD_BYTES:,} bytes, or a quote that never closes"
    )


def _read_rows(content: bytes, layout: _Layout) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the rows aligned to the header, their field counts, and a mask of rows with surplus values."""
    irregular_lines: dict[int, str] = {}

    def collect_irregular_row(row: arrow_csv.InvalidRow) -> str:
        irregular_lines[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(layout.field_count)]
    try:
        regular_rows = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[layout.data_offset :]),
            # Arrow reports the numbers of invalid rows only when single-threaded.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=content.find(b'"', layout.data_offset) >= 0,
                ignore_empty_lines=False,
                invalid_row_handler=collect_irregular_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
        irregular_rows = [
            next(csv.reader([text], delimiter=layout.delimiter, skipinitialspace=True))
            for text in irregular_lines.values()
        ]
    except pa.ArrowInvalid, csv.Error:
        raise _make_long_field_error() from None
    cells, has_surplus = _align_regular_rows(regular_rows, layout.header.names)
    field_counts = np.full(len(cells) + len(irregular_lines), layout.field_count, dtype=np.int32)
    if not irregular_lines:
        return cells, field_counts, has_surplus
    field_counts[list(irregular_lines)] = [len(row) for row in irregular_rows]
    irregular_cells, irregular_has_surplus = _align_irregular_rows(irregular_rows, layout.header.names)
    order = np.argsort(
        np.append(np.delete(np.arange(len(field_counts)), list(irregular_lines)), list(irregular_lines)),
        kind="stable",
    )
    del regular_rows
    # Merge column by column, so that the table is never in memory twice.
    merged = {
        name: pd.concat([cells.pop(name), irregular_cells[name]]).array.take(order)
        for name in layout.header.names
    }
    return (
        pd.DataFrame(merged, copy=False),
        field_counts,
        np.append(has_surplus, irregular_has_surplus)[order],
    )


def _align_regular_rows(rows: pa.Table, names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    columns = [as_text(column) for column in rows.columns]
    cells = pd.DataFrame(dict(zip(names, columns, strict=False)), copy=False)
    has_surplus = np.zeros(len(cells), dtype=bool)
    if surplus := [column for column in columns[len(names) :] if match_pattern(column, r"\S").any()]:
        has_surplus = np.any([match_pattern(column, r"\S") for column in surplus], axis=0)
        last_column = cells[names[-1]]
        cells[names[-1]] = last_column.mask(
            has_surplus,
            last_column.str.cat(pd.concat(surplus, axis=1, ignore_index=True), sep=SURPLUS_SEPARATOR),
        )
    return cells, has_surplus


def _align_irregular_rows(rows: list[list[str]], names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    last_index = len(names) - 1
    rows = [row[: get_filled_width(row)] for row in rows]
    aligned = [
        [*(row + [""] * last_index)[:last_index], SURPLUS_SEPARATOR.join(row[last_index:])] for row in rows
    ]
    return pd.DataFrame(aligned, columns=names, dtype="str"), np.array(
        [len(row) > len(names) for row in rows]
    )


def _index_by_line(cells: pd.DataFrame, layout: _Layout) -> pd.DataFrame:
    """Index `cells` by line number, which differs from the row number after a quoted line break."""
    cells = cells.set_axis(pd.RangeIndex(layout.first_line, layout.first_line + len(cells)))
    names = [name for name in cells.columns if has_byte_in_range(cells[name], "\n", "\r")]
    multiline_masks = {
        name: is_multiline for name in names if (is_multiline := match_pattern(cells[name], r"[\r\n]")).any()
    }
    if not multiline_masks:
        return cells
    break_counts = np.zeros(len(cells), dtype=int)
    for name, is_multiline in multiline_masks.items():
        break_counts[is_multiline] += cells.loc[is_multiline, name].str.count(r"\r\n?|\n").to_numpy(int)
    cells = cells.set_axis(cells.index + (break_counts.cumsum() - break_counts))
    for name, is_multiline in multiline_masks.items():
        check_quotes(cells.loc[is_multiline, name], layout.delimiter, layout.header.named_column_count)
    return cells
