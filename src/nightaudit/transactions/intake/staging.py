"""A valid file waits for its turn on disk, so that a night holds the rows of one file at a time."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pyarrow as pa

from nightaudit.transactions.fields import WALL_CLOCK_COLUMN
from nightaudit.transactions.history.keys import add_key_columns
from nightaudit.transactions.intake.validation import Checked


@dataclass(frozen=True)
class Staged:
    """What is small of a checked file, and where the rest is."""

    folder: Path
    file: Checked
    """With empty tables."""
    size: int
    period: tuple[pd.Timestamp, pd.Timestamp] | None
    """That of a transaction file's rows."""

    def column(self, name: str) -> pd.Series:
        return read_frame(self.folder / "rows", [name])[name]

    def take(self) -> Checked:
        """The whole file, once. Transactions are identified, and their `amount` is what was spent."""
        rows, quarantined = read_frame(self.folder / "rows"), read_frame(self.folder / "quarantined")
        shutil.rmtree(self.folder)
        return replace(self.file, rows=rows, quarantined=quarantined)


def stage(checked: Checked, scratch: Path) -> Staged:
    rows, period = checked.rows, None
    if checked.traces is not None:
        rows = rows.assign(amount=rows["spent"]).drop(columns=["spent", WALL_CLOCK_COLUMN], errors="ignore")
        rows = pd.concat([add_key_columns(rows, checked.source), checked.traces], axis=1)
        period = rows["timestamp"].min(), rows["timestamp"].max()
    # A folder of its own, since a worker that was given up for dead may still be writing.
    folder = Path(mkdtemp(dir=scratch))
    write_frame(rows, folder / "rows")
    write_frame(checked.quarantined, folder / "quarantined")
    rest = replace(checked, rows=pd.DataFrame(), quarantined=pd.DataFrame(), traces=None)
    return Staged(folder, rest, len(rows), period)


def write_frame(rows: pd.DataFrame, path: Path) -> None:
    table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


def read_frame(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Text is mapped from the file, and so is read only when it is used."""
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    return (table.select(columns) if columns else table).to_pandas(use_threads=False)
