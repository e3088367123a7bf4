"""Read JSON Lines. Nested keys are joined with a dot, and numbers keep their source text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.file_checks import MAX_SHEET_CELLS, check_cell_count, make_truncation_error
from nightaudit.parsing.table import Table, deduplicate_names

JSON_LINES_START = re.compile(rb'\s*\{\s*"')
_WRAPPED_LIST = re.compile(rb"[^[]{0,60}\[\s*\{.*\][^]]{0,60}")

# A fourth decimal prevents 1.234 from being parsed as one thousand.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_constant=str, parse_float=lambda text: text + "0" * (text[-4:-3] == ".")
)


def read_json_lines(name: str, content: bytes) -> Table:
    lines = {
        line_number: line.decode() for line_number, line in enumerate(content.split(b"\n"), 1) if line.strip()
    }
    rows = {line_number: _parse_line(line) for line_number, line in lines.items()}
    is_invalid = np.array([row is None for row in rows.values()])
    if is_invalid[0] or (len(rows) == 1 and _WRAPPED_LIST.fullmatch(content)):
        raise FileRejectedError("it is JSON, but not one object to a line.\nExport it as JSON Lines or CSV.")
    if is_invalid[-1] and not content.endswith(b"\n"):
        raise make_truncation_error(f"its last line, {max(lines)}, is incomplete and has no line end")
    keys = list(dict.fromkeys(key for row in rows.values() for key in row or ()))
    names = deduplicate_names(keys)
    check_cell_count(len(rows) * len(keys), MAX_SHEET_CELLS)
    records = [
        dict.fromkeys(keys, lines[line_number]) if row is None else row for line_number, row in rows.items()
    ]
    cells = pd.DataFrame(records, list(rows), keys, dtype="str").fillna("")
    return Table(name, cells.set_axis(names, axis=1), is_invalid, 0, "JSON Lines")


def _parse_line(line: str) -> dict[str, str] | None:
    try:
        value = _DECODER.decode(line)
        return dict(_flatten_record(value, "")) if isinstance(value, dict) else None
    except ValueError, RecursionError:
        return None


def _flatten_record(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            # A lone surrogate, left by a system that truncates text, cannot be encoded as UTF-8.
            yield prefix + key, "" if value is None else str(value).encode(errors="replace").decode()
