"""Find the input files that are new or changed, and record each file's outcome in the ledger."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from os import stat_result
from pathlib import Path

from nightaudit.errors import FileAccessError, FileRejectedError, is_unavailable
from nightaudit.sources.listing import list_files
from nightaudit.storage.checksums import compute_checksum
from nightaudit.storage.inputs import (
    clear_rejection,
    find_first_file_name,
    get_file_states,
    insert_batch,
    save_file_state,
    update_file_signature,
)
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.summary import FileOutcome
from nightaudit.workspace import Inbox

RELEASE = version("nightaudit")


@dataclass(frozen=True)
class InputFile:
    """A file that is new, has changed, or was rejected and may now be readable."""

    path: Path
    name: str
    """The path relative to the workspace root, or a name starting with sources/ if it was fetched."""
    inbox: Inbox
    signature: str
    sha256: str
    modified_at: float
    error: FileRejectedError | None = None
    """Why the file is inaccessible. If set, `name` may be a directory or a source, and `sha256` is empty."""
    is_current: bool = False
    """Whether the rows are known to be up to date, as a query's are. An export's may be stale."""
    on_ingested: Callable[[str], None] | None = None
    """Called with `name` when the outcome is recorded, unless the file is rejected."""


@dataclass(frozen=True)
class ListingEntry:
    """A file in the listing of a directory or an object store."""

    name: str
    signature: str
    """Changes whenever the file does. Empty if the listing cannot detect changes."""
    modified_at: float
    fetch: Callable[[], Path]


def find_input_files(
    ledger: Ledger, inbox: Inbox, reader_fingerprint: str, excluded_names: Collection[str] = ()
) -> list[InputFile]:
    """Return the files in `inbox` that must be read, sorted by name. An unchanged file costs one `stat`."""
    workspace = ledger.workspace
    files = sorted(list_files(workspace.get_inbox_directory(inbox)), key=lambda entry: entry[0])
    listing = (_make_listing_entry(path, stat, workspace.root) for path, stat in files)
    return select_new_files(ledger, inbox, f"inbox/{inbox}", listing, reader_fingerprint, excluded_names)


def _make_listing_entry(path: Path, stat: stat_result | OSError, root: Path) -> ListingEntry:
    name = path.relative_to(root).as_posix().encode(errors="backslashreplace").decode()
    if isinstance(stat, OSError):
        return ListingEntry(name, "", 0, partial(_raise_error, stat))
    # Unlike mtime, ctime cannot be copied from another file.
    return ListingEntry(
        name, f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}", stat.st_mtime, lambda: path
    )


def _raise_error(error: OSError) -> Path:
    raise error


def select_new_files(
    ledger: Ledger,
    inbox: Inbox,
    name_prefix: str,
    listing: Iterable[ListingEntry],
    reader_fingerprint: str,
    excluded_names: Collection[str] = (),
) -> list[InputFile]:
    """Fetch and return the files in `listing` that must be read.

    `reader_fingerprint` identifies the settings that reading depends on. Rejected files are retried when it
    or the release changes. Rejections of files under `name_prefix` that no longer exist are cleared.
    """
    file_states = get_file_states(ledger, name_prefix, f"{reader_fingerprint} {RELEASE}")
    input_files = []
    for file in listing:
        signature, sha256, should_retry = file_states.pop(file.name, (None, None, False))
        if file.name in excluded_names or (
            file.signature and file.signature == signature and not should_retry
        ):
            continue
        try:
            digest = compute_checksum(path := file.fetch())
        except (OSError, FileRejectedError) as error:
            # The whole store is unavailable, and every remaining file would time out too.
            if is_unavailable(error):
                raise
            rejection = FileAccessError(error) if isinstance(error, OSError) else error
            input_files.append(InputFile(Path(file.name), file.name, inbox, file.signature, "", 0, rejection))
            continue
        if digest == sha256 and not should_retry:
            update_file_signature(ledger, file.name, file.signature)
        elif digest:
            input_files.append(InputFile(path, file.name, inbox, file.signature, digest, file.modified_at))
    for name in file_states:
        clear_rejection(ledger, name)
    return input_files


def record_outcome(
    ledger: Ledger, input_file: InputFile, outcome: FileOutcome, reader_fingerprint: str
) -> None:
    """Record `outcome` in the ledger, so that the file is not read again while it is unchanged."""
    save_file_state(
        ledger,
        outcome,
        name=input_file.name,
        inbox=input_file.inbox,
        signature=input_file.signature,
        sha256=input_file.sha256,
        reader_fingerprint=f"{reader_fingerprint} {RELEASE}",
    )
    if input_file.on_ingested and outcome.state != "refused":
        input_file.on_ingested(input_file.name)


def add_batch(run: Run, input_file: InputFile, source: str | None = None) -> int:
    """Register the content of `input_file` as a batch. Return its number, which increases with each batch."""
    return insert_batch(
        run.ledger,
        run_name=run.name,
        inbox=input_file.inbox,
        name=input_file.name,
        sha256=input_file.sha256,
        source=source,
    )


def get_original_name(ledger: Ledger, input_file: InputFile) -> str:
    """Return the name under which this content first arrived. All results of one query share one name."""
    if input_file.is_current:
        return input_file.name.rpartition("/")[0]
    return find_first_file_name(ledger, input_file.inbox, input_file.sha256) or input_file.name
