"""Read a zip archive of tables with identical columns as one table."""

import io
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.file_checks import (
    EmptyFileError,
    check_cell_count,
    check_unpacked_size,
    make_truncation_error,
)
from nightaudit.parsing.table import Table

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_IGNORED_PREFIXES = (".", "__macosx", "readme", "licen")
_IGNORED_SUFFIXES = (".pdf", ".md", ".html", ".png", ".jpg", ".docx", ".zip")
_EXTRACT_REMEDY = "Extract it, and put its tables in the inbox."


def open_zip(content: bytes) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise make_truncation_error("the end of the workbook or archive is missing") from None
    check_unpacked_size(sum(member.file_size for member in archive.infolist()), len(content))
    return archive


def is_archive(content: bytes) -> bool:
    """Return whether `content` is a zip file other than a workbook."""
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not _WORKBOOK_PARTS & set(
        open_zip(content).namelist()
    )


def read_archive(content: bytes, read_member: Callable[[bytes], Table]) -> Table:
    """Read each member with `read_member` and concatenate them. Line numbers continue across members."""
    archive, tables, line_offset = open_zip(content), [], 0
    for name in sorted(filter(_is_table, archive.namelist())):
        try:
            with suppress(EmptyFileError):
                table = read_member(archive.read(name))
                # A text note parses as a table with one column.
                if table.cells.shape[1] > 1 or not name.lower().endswith(".txt"):
                    tables.append(replace(table, cells=table.cells.set_axis(table.cells.index + line_offset)))
                    line_offset = tables[-1].line_numbers[-1]
        except zipfile.BadZipFile, zlib.error, RuntimeError:
            raise FileRejectedError(f"it is a corrupt or encrypted archive.\n{_EXTRACT_REMEDY}") from None
        except FileRejectedError as error:
            raise FileRejectedError(f"it contains {format_for_message(name)}, and {error}") from None
        check_cell_count(sum(member_table.cells.size for member_table in tables))
    if not tables:
        raise FileRejectedError("it is an archive without a table.\nExport the table as CSV or xlsx.")
    if len({frozenset(table.cells.columns) for table in tables}) > 1:
        raise FileRejectedError(f"it is an archive of tables with different columns.\n{_EXTRACT_REMEDY}")
    # Deduplication can tell overlapping exports from repeated payments only in separate files.
    if (
        len(tables) > 1
        and pd.concat(member_table.cells.drop_duplicates() for member_table in tables).duplicated().any()
    ):
        raise FileRejectedError(f"it is an archive of tables that overlap.\n{_EXTRACT_REMEDY}")
    return replace(
        tables[0],
        cells=pd.concat(table.cells for table in tables),
        is_ragged=np.concatenate([table.is_ragged for table in tables]),
        empty_row_count=sum(table.empty_row_count for table in tables),
        format_description=f"zip of {tables[0].format_description}",
    )


def _is_table(name: str) -> bool:
    path = PurePosixPath(name.lower())
    is_ignored = any(part.startswith(_IGNORED_PREFIXES) for part in path.parts)
    return not (name.endswith("/") or is_ignored or path.suffix in _IGNORED_SUFFIXES)
