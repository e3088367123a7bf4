"""Fetches a sample for `check` from a database or object store that the settings name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nightaudit.errors import FileAccessError, FileRejectedError, NightauditError, UsageError
from nightaudit.settings.sources import FileSettings
from nightaudit.sources.remote import fetch_sample, list_sources
from nightaudit.transactions.intake.query_columns import titles
from nightaudit.workspace import Inbox, Workspace

from .check_file import Overrides, load_settings_or_defaults


@contextmanager
def fetch_source_sample(
    kind: Inbox, name: str, workspace: Workspace, overrides: Overrides
) -> Iterator[tuple[str, Path]]:
    """Yield the name of one of the source's tables, and the path of a temporary local copy."""
    settings = load_settings_or_defaults(workspace)
    sources = {source.name: source for source in list_sources(settings, workspace.root.resolve(), kind)}
    if not (source := sources.get(name)):
        hint = f" The settings' sources of {kind} are: {', '.join(sources)}." if sources else ""
        raise UsageError(f"{name} does not exist as a file, and is not a database or object store.{hint}")
    if isinstance(source.settings, FileSettings):
        source = replace(source, settings=overrides.apply_to(source.settings), column_namer=titles)
    with TemporaryDirectory() as directory:
        try:
            table = fetch_sample(source, Path(directory))
        except FileRejectedError as error:
            remedy = f"\n{error.remedy}" if isinstance(error, FileAccessError) else ""
            raise NightauditError(error.format_message(source.name_prefix) + remedy) from None
        yield table
