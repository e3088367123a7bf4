"""Fetch new data from a database or an object store into local files, which are read like inbox files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from nightaudit.errors import FileRejectedError, NightauditError
from nightaudit.parsing.file_checks import EmptyFileError
from nightaudit.settings import Settings
from nightaudit.sources import database
from nightaudit.sources.cursor import CursorState
from nightaudit.sources.inbox import InputFile, select_new_files
from nightaudit.sources.object_store import open_store
from nightaudit.sources.source import ColumnNamer, Source, drop_cursor_column
from nightaudit.storage.inputs import clear_rejections, list_rejected_files
from nightaudit.storage.run import Run
from nightaudit.workspace import Inbox


def list_sources(
    settings: Settings, root: Path, inbox: Inbox, column_namer: ColumnNamer = drop_cursor_column
) -> list[Source]:
    locations = getattr(settings, inbox).locations
    return [Source(inbox, name, location, root, column_namer) for name, location in locations.items()]


def clear_removed_sources(run: Run, inbox: Inbox) -> None:
    """Clear the recorded rejections of the sources of `inbox` that are no longer in the settings."""
    prefix = f"sources/{inbox}/"
    rejected_names = [file.name for file in list_rejected_files(run.ledger)]
    names = {name.split("/")[2] for name in rejected_names if name.startswith(prefix)}
    for name in names - set(getattr(run.settings, inbox).locations):
        clear_rejections(run.ledger, f"sources/{inbox}/{name}")


def fetch_source(run: Run, source: Source, reader_fingerprint: str) -> list[InputFile]:
    """Return the new files of `source`.

    A failure is returned as one `InputFile` with `error` set, so that other sources are still fetched.
    """
    directory = Path(mkdtemp(dir=run.scratch_directory))
    try:
        with _translate_driver_errors(source):
            if source.settings.database:
                return database.fetch_query_files(run, source, directory)
            listing = open_store(source).list_entries(directory)
            input_files = select_new_files(
                run.ledger, source.inbox, source.name_prefix, listing, reader_fingerprint
            )
            if not listing:
                raise _make_no_files_error(source)
            return input_files
    except FileRejectedError as error:
        return [InputFile(directory, source.name_prefix, source.inbox, "", "", 0, error)]


def fetch_sample(source: Source, directory: Path) -> tuple[str, Path]:
    """Fetch the first part of a query's result, or a store's newest file. Return its name and local path."""
    with _translate_driver_errors(source):
        if source.settings.url:
            if not (listing := open_store(source).list_entries(directory)):
                raise _make_no_files_error(source)
            newest = max(listing, key=lambda entry: (entry.modified_at, entry.name))
            return newest.name, newest.fetch()
        if part := next(
            database.IncrementalQuery(source, CursorState()).write_parts(directory, "check"), None
        ):
            return source.name_prefix, part.path
        raise EmptyFileError("its query returns no rows.")


def _make_no_files_error(source: Source) -> EmptyFileError:
    """Build the error for an empty listing. In a bucket, an empty prefix looks like a misspelled one."""
    return EmptyFileError(f"it has no files. If it should, check {source.describe_setting('url')}.")


@contextmanager
def _translate_driver_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except NightauditError:
        raise
    except Exception as error:
        # Any driver may be installed, and each has its own exception types.
        raise source.make_error(
            "reading failed", f"Check {source.describe_setting(source.key)}.", error
        ) from None
