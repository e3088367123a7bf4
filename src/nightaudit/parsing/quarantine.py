"""Write rejected rows to a file that the user can correct and resubmit, and read such a file back."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.table import SURPLUS_SEPARATOR, Table, deduplicate_names
from nightaudit.spreadsheet import unescape_cells, write_csv

QUARANTINE_COLUMNS = ["file", "line", "reason", "read_as"]
RAGGED_ROW_REASON = "its fields do not line up with the header"


@dataclass(frozen=True)
class Origin:
    """The file that rows first arrived in, which determines their source, and that file's formats."""

    file: str
    formats: dict[str, str] = field(default_factory=dict)
    is_resubmitted: bool = False
    """Whether the rows were read from a quarantine file."""


def build_quarantine_rows(table: Table, reasons: pd.Series, origin: Origin | None = None) -> pd.DataFrame:
    """Return the raw rows at the line numbers that index `reasons`, prefixed by `QUARANTINE_COLUMNS`."""
    origin = origin or Origin(table.name)
    read_as = " ".join(f"{name}={value}" for name, value in origin.formats.items())
    metadata = pd.DataFrame(
        {"file": origin.file, "line": reasons.index, "reason": reasons, "read_as": read_as}
    )
    cells = table.cells[table.cells.index.isin(reasons.index)]
    rows = pd.concat([metadata, cells.loc[reasons.index]], axis=1, ignore_index=True)
    return rows.set_axis(deduplicate_names([*QUARANTINE_COLUMNS, *table.cells.columns]), axis=1).reset_index(
        drop=True
    )


def write_quarantine(frame: pd.DataFrame, path: Path) -> None:
    write_csv(frame, path, keep_digits=True)


def restore_quarantined_table(table: Table) -> tuple[Table, Origin]:
    """Convert a quarantine file back to its original columns, and return it with its origin.

    Any other `table` is returned unchanged, as its own origin.
    """
    if list(table.cells)[: len(QUARANTINE_COLUMNS)] != QUARANTINE_COLUMNS:
        return table, Origin(table.name)
    cells = table.cells.apply(unescape_cells)
    origins = cells.loc[cells["file"] != "", ["file", "read_as"]].drop_duplicates("file")
    if len(origins) > 1:
        raise FileRejectedError(
            "it holds quarantined rows of several files.\nSubmit one quarantine file for each."
        )
    file, read_as = origins.iloc[0] if len(origins) else (table.name, "")
    original_cells = cells.drop(columns=QUARANTINE_COLUMNS)
    names = unescape_cells(pd.Series(original_cells.columns)).str.replace(
        rf"^({'|'.join(QUARANTINE_COLUMNS)}) \(2\)$", r"\1", regex=True
    )
    origin = Origin(file, dict(re.findall(r"(\w+)=(\S+)", read_as)), is_resubmitted=True)
    is_still_ragged = (cells["reason"] == RAGGED_ROW_REASON) & cells.iloc[:, -1].str.contains(
        SURPLUS_SEPARATOR, regex=False
    )
    original_cells = original_cells.set_axis(deduplicate_names(list(names)), axis=1)
    return replace(
        table, cells=original_cells, is_ragged=table.is_ragged | is_still_ragged.to_numpy()
    ), origin
