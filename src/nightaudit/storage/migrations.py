"""Migrates a ledger to this release's format. A new ledger starts at format 0 and runs every script."""

import shutil
import sqlite3
from importlib.resources import files

from nightaudit.errors import NightauditError
from nightaudit.storage.checksums import compute_checksum
from nightaudit.storage.lock import lock_workspace
from nightaudit.workspace import Workspace

# Each script migrates to the next format. A released script must not change.
MIGRATION_SCRIPTS = ("ledger.sql", "format_2.sql", "format_3.sql")
FORMAT_VERSION = len(MIGRATION_SCRIPTS)


def migrate_ledger(connection: sqlite3.Connection, workspace: Workspace) -> None:
    """Run the pending scripts in one transaction, so that a killed migration changes no stored data."""
    if not _list_pending_scripts(connection, workspace):
        return
    with lock_workspace(workspace):
        # Another process may have migrated while this one waited for the lock.
        names = _list_pending_scripts(connection, workspace)
        script = "\n".join(files("nightaudit.storage").joinpath(name).read_text("utf-8") for name in names)
        connection.create_function("checksum", 1, lambda name: compute_checksum(workspace.state / name))
        if "format_3.sql" in names:
            _delete_obsolete_index(workspace)
        # In WAL mode `nightaudit status` can read the last commit while a run is writing.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def _delete_obsolete_index(workspace: Workspace) -> None:
    """Delete state/index, format 2's cache of the lookback. A file that cannot be deleted is harmless."""
    index_directory = workspace.state / "index"
    if index_directory.is_symlink():
        index_directory.unlink()
    elif index_directory.is_dir():
        shutil.rmtree(index_directory, ignore_errors=True)


def _list_pending_scripts(connection: sqlite3.Connection, workspace: Workspace) -> tuple[str, ...]:
    (stored_version,) = connection.execute("PRAGMA user_version").fetchone()
    if stored_version > FORMAT_VERSION:
        raise NightauditError(
            f"{workspace.state} was written by a newer release (format {stored_version}; this one reads up "
            f"to {FORMAT_VERSION}). Nothing was changed.\nUpgrade nightaudit to use this workspace."
        )
    return MIGRATION_SCRIPTS[stored_version:]
