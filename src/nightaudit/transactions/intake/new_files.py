"""Reads what is new of transactions and labels. Each file is a unit of work, which any worker can do."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock

from nightaudit.errors import FileRejectedError
from nightaudit.sources.file_results import FileResult, FileResults, select_valid_results, try_step
from nightaudit.sources.inbox import InputFile, find_input_files
from nightaudit.storage.run import Run
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.fields import check_field_names
from nightaudit.transactions.history.batches import list_unsigned_sources
from nightaudit.transactions.intake.known_formats import known_formats, settled_formats
from nightaudit.transactions.intake.label_file import read_label_file
from nightaudit.transactions.intake.mapping import Parsed
from nightaudit.transactions.intake.old_batches import is_telling, read_again, was_misread
from nightaudit.transactions.intake.staging import Staged, stage
from nightaudit.transactions.intake.transaction_file import read_transactions
from nightaudit.transactions.intake.validation import Checked
from nightaudit.workers import Workers, release_memory
from nightaudit.workspace import Inbox

LARGE_BYTES = 100 * 2**20
"""However many threads a process has, it reads one file of this size at a time."""

_INBOXES: list[Inbox] = ["transactions", "labels"]
_ONE_LARGE_FILE = Lock()

log = logging.getLogger(__name__)

Check = Callable[[Parsed], Checked]


@dataclass(frozen=True)
class Unread:
    """All that a worker needs."""

    path: Path
    parse: Callable[[Path], Parsed]
    check: Check
    scratch: Path


def new_files(run: Run, fetched: Sequence[InputFile] = (), but: Collection[str] = ()) -> list[InputFile]:
    check_field_names(run.settings, run.workspace.settings_file)
    found = [
        each for inbox in _INBOXES for each in find_input_files(run.ledger, inbox, read_with(run, inbox), but)
    ]
    return found + [each for each in fetched if each.name not in but]


def read_files(
    run: Run, pool: Workers, new: list[InputFile], check: Check, besides: Collection[str] = ()
) -> FileResults[Staged]:
    """Read and check the `new` files, and any old ones that an earlier release may have misread.

    `besides` names the files that tonight has already read.
    """
    found = _read(run, pool, new, check)

    def of(source: str) -> list[Staged]:
        return [
            each
            for _, each in select_valid_results(found.values())
            if each.period and each.file.source == source
        ]

    for source in list_unsigned_sources(run.ledger):
        if not besides and not any(map(is_telling, of(source))):
            read_again(run, source, every=False)
            found |= _read(run, pool, new_files(run, but=found), check)
        if any(was_misread(run, each.file) for each in of(source)):
            read_again(run, source, every=True)
            found |= _read(run, pool, new_files(run, but={*besides, *found}), check)
    return found


def read_with(run: Run, inbox: Inbox) -> str:
    """All that reading depends on, besides the file."""
    settings = run.settings.labels if inbox == "labels" else run.settings.transactions
    return f"{settings.compute_fingerprint()} {run.settings.timezone} {settled_formats(run.ledger, inbox)}"


def _read(run: Run, pool: Workers, new: list[InputFile], check: Check) -> FileResults[Staged]:
    readable = [each for each in new if not each.error]
    if readable:
        log.info("Reading %s", format_count(len(readable), "file") if readable[1:] else readable[0].name)
    parsers = {inbox: _parser(run, inbox) for inbox in _INBOXES}
    units = [Unread(each.path, parsers[each.inbox], check, run.scratch_directory) for each in readable]
    contents = iter(pool.map_locally(_read_one, units))
    return {each.name: FileResult(each, each.error or next(contents)) for each in new}


def _parser(run: Run, inbox: Inbox) -> Callable[[Path], Parsed]:
    told = {"timezone": run.settings.timezone, "known": known_formats(run.ledger, inbox)}
    if inbox == "labels":
        return partial(read_label_file, settings=run.settings.labels.redact_addresses(), **told)
    return partial(read_transactions, settings=run.settings.transactions.redact_addresses(), **told)


def _read_one(file: Unread) -> Staged | FileRejectedError:
    is_large = try_step(lambda path: path.stat().st_size > LARGE_BYTES, file.path) is True
    with _ONE_LARGE_FILE if is_large else nullcontext():
        found = try_step(lambda path: file.check(file.parse(path)), file.path)
        found = found if isinstance(found, FileRejectedError) else stage(found, file.scratch)
        # Arrow would keep the freed memory for this thread, which may never need it again.
        release_memory()
        return found
