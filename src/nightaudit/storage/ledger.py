"""The SQLite ledger, the single record of what is committed. A file that it does not list is ignored.

Only the repository modules of `storage` and `transactions.history` execute SQL on it.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from nightaudit.errors import NightauditError
from nightaudit.paths import path_exists
from nightaudit.storage.checksums import NO_BACKUP_REMEDY, StoredFile
from nightaudit.storage.local_disk import require_local_disk
from nightaudit.storage.metadata import MetadataKey
from nightaudit.storage.migrations import migrate_ledger
from nightaudit.summary import Record, Status
from nightaudit.workspace import Pipeline, Workspace

STATE_FILE_PATTERNS = ("history/*/*.parquet", "labels/*/*.parquet", "cars/*.parquet", "models/[!.]*")
"""Glob patterns of everything that runs store under `state/`."""
LAST_RUN_FILE = "last_run"
"""The file under `state/` that names the last committed run. It reveals a ledger that is older."""
_MAX_ROWS_PER_INSERT = 250


class RunRecord(Record):
    run: str
    pipeline: Pipeline
    status: Status | Literal["running"]
    headline: str = Field(serialization_alias="verdict")
    started_at: datetime
    seconds: float | None
    report_dir: str | None
    model_version: str | None


class Ledger:
    """An open ledger: SQL helpers for the repositories, and access to metadata, checksums and runs."""

    def __init__(self, workspace: Workspace, connection: sqlite3.Connection) -> None:
        self.workspace = workspace
        self.connection = connection

    def execute(self, statement: str, *parameters: Any) -> sqlite3.Cursor:
        return self.connection.execute(statement, parameters)

    def fetch_column(self, query: str, *parameters: Any) -> list[Any]:
        """Return the first column of the result of `query`."""
        return [row[0] for row in self.execute(query, *parameters)]

    def fetch_records[R: Record](self, record_type: type[R], from_clause: str, *parameters: Any) -> list[R]:
        """Select one column per field of `record_type`. `from_clause` is the rest of the query."""
        fields = record_type.model_fields
        columns = [field.serialization_alias or name for name, field in fields.items()]
        rows = self.execute(f"SELECT {', '.join(columns)} {from_clause}", *parameters)
        return [record_type.model_validate(dict(zip(fields, row, strict=True))) for row in rows]

    def insert(self, table: str, **values: Any) -> int:
        """Insert one row, replacing any with the same primary key, and return its rowid."""
        placeholders = ", ".join("?" * len(values))
        statement = f"REPLACE INTO {table} ({', '.join(values)}) VALUES ({placeholders})"
        return self.execute(statement, *values.values()).lastrowid or 0

    def insert_columns(self, table: str, **columns: Sequence[Any]) -> None:
        """Insert or replace many rows, given as `columns` of equal length."""
        self.insert_rows(table, list(columns), [*chain.from_iterable(zip(*columns.values(), strict=True))])

    def insert_rows(self, table: str, column_names: list[str], values: Sequence[Any]) -> None:
        """Insert or replace many rows, given as `values` flattened in row-major order."""
        column_count = len(column_names)
        row_placeholders = f"({', '.join('?' * column_count)})"
        # A few hundred rows per statement is twice as fast as `executemany`.
        max_variables = self.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        chunk_size = min(_MAX_ROWS_PER_INSERT, max_variables // column_count) * column_count
        for start in range(0, len(values), chunk_size):
            chunk = values[start : start + chunk_size]
            placeholders = ", ".join([row_placeholders] * (len(chunk) // column_count))
            statement = f"REPLACE INTO {table} ({', '.join(column_names)}) VALUES {placeholders}"
            self.connection.execute(statement, chunk)

    def get_metadata[T](self, key: MetadataKey[T]) -> T:
        """Return the value stored under `key`, or the key's default."""
        texts = self.fetch_column("SELECT value FROM memory WHERE name = ?", key.name)
        return key.decode(texts[0] if texts else None)

    def set_metadata[T](self, key: MetadataKey[T], value: T) -> None:
        self.insert("memory", name=key.name, value=key.encode(value))

    def get_stored_file(self, name: str) -> StoredFile:
        """Return the path and the recorded checksum of the file `name`, which is relative to `state/`."""
        (sha256,) = self.fetch_column("SELECT sha256 FROM checksums WHERE name = ?", name)
        return StoredFile(self.workspace.state / name, sha256)

    def get_verified_path(self, name: str) -> Path:
        """Return the path of the stored file `name`, after verifying its checksum."""
        return self.get_stored_file(name).verify()

    def list_stored_file_names(self, pattern: str = "*") -> list[str]:
        """Return the names of the stored files that match the glob `pattern`. Models are not included."""
        return self.fetch_column("SELECT name FROM checksums WHERE name GLOB ?", pattern)

    def unregister_stored_file(self, name: str) -> None:
        """Record that the stored file `name` has been deleted, and commit."""
        with self.connection:
            self.execute("DELETE FROM checksums WHERE name = ?", name)

    def list_runs(self, pipeline: Pipeline | None = None, limit: int = -1) -> list[RunRecord]:
        """Return the runs of `pipeline`, or of all pipelines, newest first."""
        from_clause = "FROM runs WHERE pipeline = coalesce(?, pipeline) ORDER BY number DESC LIMIT ?"
        return self.fetch_records(RunRecord, from_clause, pipeline, limit)

    def unregister_report(self, run_name: str) -> None:
        """Record that the report of the run `run_name` has been deleted, and commit."""
        with self.connection:
            self.execute("UPDATE runs SET report_dir = NULL WHERE run = ?", run_name)

    def find_integrity_errors(self) -> list[str]:
        """Return the first three errors of SQLite's integrity check, or an empty list."""
        messages = self.fetch_column("PRAGMA integrity_check(3)")
        return [] if messages == ["ok"] else messages


@contextmanager
def open_ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Open the ledger as last committed. To write, use `storage.run.edit_ledger`, which takes the lock."""
    require_local_disk(workspace.state)
    path, last_run = workspace.ledger_file, None
    # Inspect the files before the ledger: a concurrent run is in the ledger before it writes any file.
    has_run_output = _has_run_output(workspace)
    with suppress(FileNotFoundError):
        last_run = (workspace.state / LAST_RUN_FILE).read_text(encoding="utf-8", errors="replace")
    if has_run_output and not (path_exists(path) and path.stat().st_size):
        raise _make_lost_ledger_error(workspace, "is missing or empty")
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as connection:
            migrate_ledger(connection, workspace)
            connection.execute("PRAGMA cache_size = -131072")
            ledger = Ledger(workspace, connection)
            query = "SELECT 1 FROM runs WHERE ?1 IS NULL OR run = ?1 AND status != 'running' LIMIT 1"
            if has_run_output and not ledger.fetch_column(query, last_run):
                raise _make_lost_ledger_error(workspace, "is older than the files beside it")
            yield ledger
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
            raise
        raise NightauditError(
            f"{path} cannot be used: {error}. Nothing was changed.\n"
            "Free some disk space if it is full; if the file is damaged, restore state/ from a backup."
        ) from error


def read_ledger_if_exists[T](workspace: Workspace, read: Callable[[Ledger], T]) -> T | None:
    """Return `read(ledger)`, or None if `workspace` has never had a ledger. No ledger is created."""
    if not (path_exists(workspace.ledger_file) or _has_run_output(workspace)):
        return None
    with open_ledger(workspace) as ledger:
        return read(ledger)


def _has_run_output(workspace: Workspace) -> bool:
    matches = [workspace.state.glob(pattern) for pattern in STATE_FILE_PATTERNS]
    # Reports are the only evidence of earlier runs when the drive of `state/` is not mounted.
    matches += [workspace.reports.glob(f"{pipeline}/*/summary.json") for pipeline in get_args(Pipeline)]
    return any(chain(*matches))


def _make_lost_ledger_error(workspace: Workspace, problem: str) -> NightauditError:
    return NightauditError(
        f"{workspace.ledger_file} {problem}, and this workspace has had runs. Nothing was changed.\n"
        "Mount its drive, or restore all of state/ from one backup and check with `nightaudit verify`. "
        f"{NO_BACKUP_REMEDY}"
    )
