"""Track each input file from reading to its recorded outcome. An error in one file does not affect others."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nightaudit.errors import FileAccessError, FileRejectedError, translate_read_errors
from nightaudit.parsing.quarantine import write_quarantine
from nightaudit.readers.table import EmptyFileError
from nightaudit.sources.inbox import InputFile, record_outcome
from nightaudit.storage.run import Run
from nightaudit.summary import FileOutcome

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileResult[T]:
    """An input file with its latest processing result, or the error that rejected it."""

    input_file: InputFile
    content: T | FileRejectedError

    def map[U](self, step: Callable[[T], U]) -> FileResult[U]:
        """Apply `step` to the content, unless the file is already rejected."""
        content = self.content
        return FileResult(
            self.input_file, content if isinstance(content, FileRejectedError) else try_step(step, content)
        )


def try_step[T, U](step: Callable[[T], U], content: T) -> U | FileRejectedError:
    """Return `step(content)`, or the `FileRejectedError` for its failure.

    `step` must not store anything, because a failure is attributed to the file and the run continues.
    """
    try:
        with translate_read_errors():
            return step(content)
    except FileRejectedError as error:
        error.__context__ = None  # Its traceback references the whole file's content.
        return error.with_traceback(None)


type FileResults[T] = dict[str, FileResult[T]]
"""Keyed by file name."""


def select_valid_results[T](results: Iterable[FileResult[T]]) -> list[tuple[InputFile, T]]:
    return [
        (result.input_file, result.content)
        for result in results
        if not isinstance(result.content, FileRejectedError)
    ]


def select_inbox_contents[T](results: Iterable[FileResult[T]]) -> list[T | FileRejectedError]:
    """Return the contents of the results that came from the inbox, not from a remote source."""
    return [result.content for result in results if result.input_file.name.startswith("inbox/")]


def read_input_file[T](input_file: InputFile, reader: Callable[[Path], T]) -> FileResult[T]:
    log.info("Reading %s", input_file.name)
    return FileResult[Path](input_file, input_file.error or input_file.path).map(reader)


def finalize_file[T](
    run: Run,
    result: FileResult[T],
    ingest: Callable[[Run, InputFile, T], FileOutcome],
    reader_fingerprint: str,
) -> FileOutcome:
    """Call `ingest` on a readable file and record the outcome. A `FileAccessError` is not recorded."""
    input_file, content = result.input_file, result.content
    try:
        outcome = content if isinstance(content, FileRejectedError) else ingest(run, input_file, content)
    except FileRejectedError as error:
        outcome = error
    if isinstance(outcome, FileAccessError):
        message = f"{outcome.format_message(input_file.name)}\n{outcome.remedy} Every run retries it."
        return FileOutcome(name=input_file.name, inbox=input_file.inbox, state="refused", message=message)
    if isinstance(outcome, FileRejectedError):
        state, message = (
            "empty" if isinstance(outcome, EmptyFileError) else "refused",
            outcome.format_message(input_file.name),
        )
        outcome = FileOutcome(name=input_file.name, inbox=input_file.inbox, state=state, message=message)
    record_outcome(run.ledger, input_file, outcome, reader_fingerprint)
    return outcome


def quarantine_rows(run: Run, input_file: InputFile, rows: pd.DataFrame) -> str | None:
    """Write `rows` to the quarantine, and return the path to show to users, or None if there are no rows."""
    if rows.empty:
        return None
    path, display_path = run.prepare_quarantine_file(input_file.name)
    write_quarantine(rows, path)
    return display_path
