"""Repository of inputs: the state of each input file, the batches read from them, and database cursors.

A file's `name` is its path relative to the workspace, or starts with `sources/` if it was fetched.
"""

from typing import NamedTuple

from nightaudit.storage.ledger import Ledger
from nightaudit.summary import FileOutcome, Notice, Record
from nightaudit.workspace import Inbox


class FileState(NamedTuple):
    """What the ledger recorded when a file was last read."""

    signature: str
    sha256: str
    needs_retry: bool
    """Whether it was rejected under other settings or by another release."""


class StoredCursor(NamedTuple):
    kind: str
    position: str
    row_hashes: bytes


class RejectedFile(Record):
    name: str
    inbox: Inbox
    message: str


class HeldBatch(Record):
    batch: int
    name: str
    standing: str
    reason: str

    def to_notice(self, prefix: str = "") -> Notice:
        """Return `prefix` and the reason as a problem if the batch is not scored, or else as a warning."""
        return Notice(
            level="problem" if self.standing == "unusable" else "warning", text=prefix + self.reason
        )


def get_file_states(ledger: Ledger, directory: str, reader_fingerprint: str) -> dict[str, FileState]:
    """Return the state of each recorded file under `directory`, by name.

    `reader_fingerprint` identifies the current settings and release, as in `save_file_state`.
    """
    query = (
        "SELECT name, signature, sha256, state = 'refused' AND read_with != ? FROM files WHERE name GLOB ?"
    )
    rows = ledger.execute(query, reader_fingerprint, f"{directory}/*")
    return {name: FileState(signature, sha256, bool(retry)) for name, signature, sha256, retry in rows}


def save_file_state(
    ledger: Ledger,
    outcome: FileOutcome,
    *,
    name: str,
    inbox: Inbox,
    signature: str,
    sha256: str,
    reader_fingerprint: str,
) -> None:
    """Record the `outcome` of reading the file `name`, so that it is not read again while unchanged."""
    ledger.insert(
        "files",
        name=name,
        inbox=inbox,
        signature=signature,
        sha256=sha256,
        state=outcome.state,
        message=outcome.message,
        read_with=reader_fingerprint,
    )


def update_file_signature(ledger: Ledger, name: str, signature: str) -> None:
    ledger.execute("UPDATE files SET signature = ? WHERE name = ?", signature, name)


def invalidate_file_state(ledger: Ledger, name: str) -> None:
    """Clear the signature and the checksum of the file `name`, so that it is read again."""
    ledger.execute("UPDATE files SET signature = '', sha256 = '' WHERE name = ?", name)


def list_rejected_files(ledger: Ledger) -> list[RejectedFile]:
    """Return the rejected files that still exist, ordered by name."""
    return ledger.fetch_records(RejectedFile, "FROM files WHERE state = 'refused' ORDER BY name")


def clear_rejection(ledger: Ledger, name: str) -> None:
    """Delete the state of the file `name` if it was rejected."""
    ledger.execute("DELETE FROM files WHERE name = ? AND state = 'refused'", name)


def clear_rejections(ledger: Ledger, directory: str) -> None:
    """Delete the state of every rejected file under `directory`."""
    ledger.execute("DELETE FROM files WHERE name GLOB ? AND state = 'refused'", f"{directory}/*")


def insert_batch(
    ledger: Ledger, *, run_name: str, inbox: Inbox, name: str, sha256: str, source: str | None
) -> int:
    """Register one content of the file `name` and return its batch number. Numbers increase."""
    return ledger.insert("batches", run=run_name, inbox=inbox, name=name, sha256=sha256, source=source)


def find_first_file_name(ledger: Ledger, inbox: Inbox, sha256: str) -> str | None:
    """Return the name under which the content with checksum `sha256` was first ingested into `inbox`."""
    query = "SELECT name FROM batches WHERE inbox = ? AND sha256 = ? ORDER BY batch LIMIT 1"
    return next(iter(ledger.fetch_column(query, inbox, sha256)), None)


def list_held_batches(ledger: Ledger) -> list[HeldBatch]:
    """Return the batches that failed a check and have been neither accepted nor dismissed."""
    from_clause = "FROM batches WHERE standing IN ('broken', 'unusable') ORDER BY batch"
    return ledger.fetch_records(HeldBatch, from_clause)


def find_stored_cursor(ledger: Ledger, source: str, query_key: str) -> StoredCursor | None:
    """Return the cursor of `source`, or None if it has none or saved it under another `query_key`."""
    query = "SELECT kind, position, seen FROM bookmarks WHERE source = ? AND query = ?"
    row = ledger.execute(query, source, query_key).fetchone()
    return StoredCursor(*row) if row else None


def store_cursor(ledger: Ledger, source: str, query_key: str, cursor: StoredCursor) -> None:
    """Replace the cursor of `source`. `query_key` identifies its database, query and cursor column."""
    ledger.insert(
        "bookmarks",
        source=source,
        query=query_key,
        kind=cursor.kind,
        position=cursor.position,
        seen=cursor.row_hashes,
    )


def get_newest_transaction_time(ledger: Ledger) -> float | None:
    """Return the newest stored transaction's time in seconds since the Unix epoch, in any batch, or None."""
    return ledger.fetch_column("SELECT max(newest) / 1e6 FROM history_parts")[0]
