"""Verifies that `state/` contains exactly the files that the ledger lists, with their original contents."""

from collections.abc import Iterator
from typing import get_args

from nightaudit.errors import NightauditError
from nightaudit.paths import path_exists
from nightaudit.storage.bundles import list_bundles, list_model_versions, verify_bundle
from nightaudit.storage.checksums import CorruptStateError, translate_parquet_errors
from nightaudit.storage.ledger import STATE_FILE_PATTERNS, Ledger
from nightaudit.summary import Notice
from nightaudit.summary.outcome import format_count
from nightaudit.workspace import Pipeline


def verify_workspace(ledger: Ledger) -> list[Notice]:
    """Read all stored files, and return a notice for each problem. The caller must hold the lock."""
    if integrity_errors := ledger.find_integrity_errors():
        text = f"{ledger.workspace.ledger_file} is damaged: {' '.join(integrity_errors)}."
        return [Notice(level="problem", text=text)]
    problems = [*_verify_tables(ledger), *_verify_models(ledger), *_find_unlisted_files(ledger)]
    reports = [run.report_dir for run in ledger.list_runs() if run.report_dir]
    missing_reports = [
        report_dir
        for report_dir in reports
        if not path_exists(ledger.workspace.root / report_dir / "report.html")
    ]
    return [Notice(level="problem", text=text) for text in problems] + [
        Notice(level="warning", text=f"The report {report_dir} is missing. No run needs it.")
        for report_dir in missing_reports
    ]


def find_missing_tables(ledger: Ledger) -> Iterator[Notice]:
    """Yield one notice if any stored table is missing. This costs one `stat` per table."""
    paths = (ledger.workspace.state / name for name in ledger.list_stored_file_names())
    if missing := [path for path in paths if not path_exists(path)]:
        others = f", and {format_count(len(missing) - 1, 'other stored file')} too" if missing[1:] else ""
        yield Notice(level="problem", text=str(CorruptStateError(missing[0], f"is missing{others}")))


def _verify_tables(ledger: Ledger) -> Iterator[str]:
    import pyarrow.parquet as pq

    for name in ledger.list_stored_file_names():
        try:
            with (
                translate_parquet_errors(path := ledger.get_verified_path(name)),
                pq.ParquetFile(path) as file,
            ):
                file.scan_contents()
        except CorruptStateError as error:
            yield str(error).partition("\n")[0]
        except OSError as error:
            yield f"{ledger.workspace.state / name} cannot be read: {error.strerror}."


def _verify_models(ledger: Ledger) -> Iterator[str]:
    for bundle in (bundle for pipeline in get_args(Pipeline) for bundle in list_bundles(ledger, pipeline)):
        try:
            verify_bundle(ledger, bundle)
        except (NightauditError, OSError) as error:
            yield str(error).partition("\n")[0]


def _find_unlisted_files(ledger: Ledger) -> Iterator[str]:
    state = ledger.workspace.state
    models = [f"models/{version}" for version in list_model_versions(ledger, include_pruned=True)]
    listed_names = ledger.list_stored_file_names() + models
    stored_paths = {path for pattern in STATE_FILE_PATTERNS for path in state.glob(pattern)}
    for path in sorted(stored_paths - {state / name for name in listed_names}):
        yield f"{path} is not in the ledger, which may be older. If nothing needs it, move it out of state/."
