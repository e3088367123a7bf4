"""The tasks that read the inbox retry a transient I/O error."""

import errno
import os
from pathlib import Path

import pytest
from pipeline_runs import write_input_file

from nightaudit.sources.file_results import select_valid_results
from nightaudit.storage.run import begin_run
from nightaudit.workers import Workers


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("method_name", ["open", "read_bytes"])
@pytest.mark.parametrize(("failure_count", "expected_names"), [(2, ["a.csv", "b.csv"]), (3, ["b.csv"])])
def test_file_with_a_transient_error_is_attempted_three_times(
    workspace, monkeypatch, method_name, failure_count, expected_names
):
    from nightaudit.tasks import transactions as tasks

    original_method, failed_paths = getattr(Path, method_name), []

    def fail_for_first_file(path, *args, **kwargs):
        if path.name == "a.csv" and len(failed_paths) < failure_count:
            failed_paths.append(path)
            raise OSError(errno.EHOSTDOWN, os.strerror(errno.EHOSTDOWN), str(path))
        return original_method(path, *args, **kwargs)

    for name in "a.csv", "b.csv":
        write_input_file(workspace, name, "timestamp,amount\n2026-01-13,5.00\n")
    monkeypatch.setattr(Path, method_name, fail_for_first_file)
    ingest = tasks.find_new_files.with_options(retry_delay_seconds=0.01)
    validate = tasks.validate_files.with_options(retry_delay_seconds=0.01)
    with begin_run(workspace.root, "transactions") as run:
        results = validate(run, Workers(), ingest(run, [], []), [])
    assert [file.path.name for file, _ in select_valid_results(results.values())] == expected_names
    assert len(failed_paths) == failure_count
