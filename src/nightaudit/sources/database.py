"""Write a query's new rows to Parquet files of text, which are then read like any other input file."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nightaudit.parsing.cells import format_cell
from nightaudit.parsing.table import deduplicate_names
from nightaudit.sources.cursor import CursorState, SeenRows, load_cursor_state, save_cursor_state
from nightaudit.sources.inbox import InputFile
from nightaudit.sources.query import stream_query
from nightaudit.sources.source import Source
from nightaudit.sources.timeout import iter_with_timeout
from nightaudit.storage.hashes import hash_texts
from nightaudit.storage.inputs import clear_rejections
from nightaudit.storage.run import Run

MAX_PART_BYTES = 2**27
"""A larger result is split into several files, because a run loads each file into memory whole."""


@dataclass(frozen=True)
class ResultPart:
    path: Path
    sha256: str
    """Covers the rows and their cursor values, so that a reverted row is not mistaken for an earlier file."""


def fetch_query_files(run: Run, source: Source, directory: Path) -> list[InputFile]:
    """Write the new rows of `source` to files in `directory`.

    The cursor is saved once all files are ingested, so it advances atomically with the run's commit.
    """
    query = IncrementalQuery(source, load_cursor_state(run.ledger, source))
    parts = list(query.write_parts(directory, run.name))
    clear_rejections(run.ledger, source.name_prefix)
    pending_parts = {f"{source.name_prefix}/{part.path.name}": part for part in parts}

    def mark_ingested(name: str) -> None:
        del pending_parts[name]
        if not pending_parts:
            save_cursor_state(run.ledger, source, query.cursor_state)

    now = run.started_at.timestamp()
    return [
        InputFile(
            part.path, name, source.inbox, "", part.sha256, now, is_current=True, on_ingested=mark_ingested
        )
        for name, part in pending_parts.items()
    ]


class IncrementalQuery:
    def __init__(self, source: Source, cursor_state: CursorState) -> None:
        self.source = source
        self.cursor_state = cursor_state
        """Advances after the last part has been read."""

    def write_parts(self, directory: Path, stem: str) -> Iterator[ResultPart]:
        for part_number, (table, hashes) in enumerate(_combine_chunks(self._iter_new_rows()), 1):
            path = directory / self.source.make_local_name(
                stem if part_number == 1 else f"{stem}-{part_number}"
            )
            # Compressed, a repetitive table would exceed the limit on the compression ratio.
            pq.write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)
            yield ResultPart(path, hashlib.sha256(hashes.tobytes()).hexdigest())

    def _iter_new_rows(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield the rows that the previous run did not see, with their hashes."""
        source, seen_rows, window_hashes, end_state = (
            self.source,
            SeenRows(self.cursor_state.row_hashes),
            [],
            None,
        )
        for chunk in filter(None, iter_with_timeout(source, stream_query(source, self.cursor_state))):
            *values, in_next_window = zip(*chunk.rows, strict=True)
            columns = [_format_values(column) for column in values]
            joined = pc.binary_join_element_wise(*columns, "\x1f")
            hashes, end_state = hash_texts(joined), chunk.end_state
            window_hashes.append(hashes[np.array(in_next_window, bool)])
            if (is_new := seen_rows.mark_new_rows(hashes)).any():
                output_names = source.column_namer(source.settings, chunk.column_names, chunk.cursor_column)
                kept_columns = [column for column, name in zip(columns, output_names, strict=True) if name]
                yield (
                    pa.table(kept_columns, deduplicate_names([*filter(None, output_names)])).filter(is_new),
                    hashes[is_new],
                )
        if end_state:
            self.cursor_state = replace(end_state, row_hashes=np.concatenate(window_hashes))


def _combine_chunks(chunks: Iterator[tuple[pa.Table, np.ndarray]]) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Concatenate `chunks` into tables of about `MAX_PART_BYTES`."""
    while True:
        tables, hashes, byte_count = [], [], 0
        while byte_count < MAX_PART_BYTES and (chunk := next(chunks, None)):
            tables.append(chunk[0])
            hashes.append(chunk[1])
            byte_count += chunk[0].nbytes
        if not tables:
            return
        yield pa.concat_tables(tables), np.concatenate(hashes)


def _format_number(text: str) -> str:
    """Blank out NaN, and pad three decimals to four so that 1.234 is not parsed as one thousand."""
    return text + "0" if text[-4:-3] == "." and "e" not in text else "" if text.lower() == "nan" else text


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


_FORMATTERS: dict[type, Callable[[Any], str]] = {
    type(None): format_cell,
    bytes: format_cell,
    memoryview: lambda value: format_cell(bytes(value)),
    float: lambda value: _format_number(repr(value).removesuffix(".0")),
    Decimal: lambda value: _format_number(f"{value:f}"),
    dict: _format_json,
    list: _format_json,
}


def _format_values(values: Sequence[Any]) -> pa.Array:
    """Format each value independently, so that a row's text does not depend on the rest of its chunk."""
    value_types = set(map(type, values))
    if value_types <= {str, type(None)}:
        return pa.array(values, pa.string()).fill_null("")
    return pa.array([_FORMATTERS.get(type(value), str)(value) for value in values], pa.string())
