"""The first task of both flows, which runs once for each database and object store."""

import logging

from nightaudit.sources import remote
from nightaudit.sources.inbox import InputFile
from nightaudit.sources.source import ColumnNamer, Source, drop_cursor_column
from nightaudit.storage.run import Run
from nightaudit.workspace import Inbox

from .decorators import define_task, retry_if_unavailable

log = logging.getLogger(__name__)


def fetch_sources(
    run: Run, inbox: Inbox, reader_fingerprint: str, column_namer: ColumnNamer = drop_cursor_column
) -> list[InputFile]:
    remote.clear_removed_sources(run, inbox)
    sources = remote.list_sources(run.settings, run.workspace.root, inbox, column_namer)
    return [input_file for source in sources for input_file in fetch_source(run, source, reader_fingerprint)]


@define_task("fetch", retries=2)
def fetch_source(run: Run, source: Source, reader_fingerprint: str) -> list[InputFile]:
    log.info("Fetching from %s", source.name_prefix)
    input_files = remote.fetch_source(run, source, reader_fingerprint)
    retry_if_unavailable(input_file.error for input_file in input_files)
    return input_files
