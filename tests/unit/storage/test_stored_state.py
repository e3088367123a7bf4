"""Stored state is never overwritten, read while corrupt, or mistaken for an empty workspace."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from operations_helpers import record_run
from pipeline_runs import read_stored_labels, read_stored_transactions
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.deployments.manual import run_pipeline
from nightaudit.errors import NightauditError
from nightaudit.prices.ingestion.stored_cars import list_stored_files, read_cells, remove_replaced_files
from nightaudit.storage import checksums
from nightaudit.storage.ledger import open_ledger, read_ledger_if_exists
from nightaudit.storage.run import begin_run, edit_ledger
from nightaudit.transactions.history.transactions import History


def invoke_cli(workspace, command):
    return CliRunner().invoke(app, [command, "-w", str(workspace.root)], catch_exceptions=False)


def read_all_files(workspace):
    return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def read_stored_cars(workspace):
    with open_ledger(workspace) as ledger:
        return [read_cells(ledger, file) for file in list_stored_files(ledger)]


@pytest.fixture
def used_workspace(unpack):
    """A format 1 workspace after one run of each pipeline. Its checksums come from the migration."""
    workspace = unpack()
    record_run(workspace)
    record_run(workspace, pipeline="prices")
    return workspace


@pytest.mark.parametrize(
    "remove_ledger",
    [
        lambda workspace: workspace.ledger_file.unlink(),
        lambda workspace: workspace.ledger_file.write_bytes(b""),
        lambda workspace: shutil.rmtree(workspace.state),
    ],
    ids=["missing", "empty", "unmounted"],
)
def test_workspace_without_its_ledger_is_rejected_unchanged(used_workspace, remove_ledger):
    remove_ledger(used_workspace)
    before = read_all_files(used_workspace)
    for operation in (
        lambda: invoke_cli(used_workspace, "status"),
        lambda: invoke_cli(used_workspace, "verify"),
        lambda: run_pipeline(used_workspace, "transactions"),
        lambda: read_ledger_if_exists(used_workspace, list_stored_files),
    ):
        with pytest.raises(NightauditError, match=r"(?s)ledger.sqlite is missing or empty.*backup"):
            operation()
    assert read_all_files(used_workspace) == before


def test_moving_state_and_reports_away_gives_a_new_workspace(used_workspace, tmp_path):
    for directory in (used_workspace.state, used_workspace.reports):
        shutil.move(directory, tmp_path)
    record_run(used_workspace)
    assert invoke_cli(used_workspace, "verify").exit_code == 0


def test_ledger_without_runs_is_rejected_if_history_files_exist(unpack, workspace):
    old_workspace = unpack()
    invoke_cli(workspace, "status")
    shutil.copy(workspace.ledger_file, old_workspace.ledger_file)
    with pytest.raises(NightauditError, match="older than the files"):
        record_run(old_workspace)


def test_older_ledger_is_rejected_but_a_complete_older_state_is_accepted(used_workspace, tmp_path):
    backup = shutil.copytree(used_workspace.state, tmp_path / "backup")
    record_run(used_workspace, model="promoted")
    shutil.copy(backup / "ledger.sqlite", used_workspace.ledger_file)
    with pytest.raises(NightauditError, match="older than the files"):
        record_run(used_workspace)
    shutil.rmtree(used_workspace.state)
    shutil.copytree(backup, used_workspace.state)
    assert invoke_cli(used_workspace, "verify").exit_code == 0


def test_unlisted_file_is_neither_overwritten_nor_removed(used_workspace, tmp_path):
    backup = shutil.copytree(used_workspace.state, tmp_path / "backup")
    weights_path = (
        used_workspace.state
        / "models"
        / record_run(used_workspace, model="promoted").model_version
        / "weights"
    )
    shutil.copytree(backup, used_workspace.state, dirs_exist_ok=True)
    weights, cars = weights_path.read_bytes(), used_workspace.state / "cars/99.parquet"
    cars.touch()
    with pytest.raises(NightauditError, match="would overwrite"):
        record_run(used_workspace, model="promoted")
    with edit_ledger(used_workspace) as ledger:
        remove_replaced_files(ledger)
    assert (weights_path.read_bytes(), cars.exists()) == (weights, True)
    result = invoke_cli(used_workspace, "verify")
    assert result.exit_code == 1
    assert all(f"{path} is not in the ledger" in result.output for path in (weights_path.parent, cars))


def test_failed_write_removes_its_partial_output(workspace):
    with begin_run(workspace.root, "prices") as run:
        with pytest.raises(ZeroDivisionError), run.create_state_path("models/prices-1") as directory:
            directory.mkdir()
            raise ZeroDivisionError
        assert not directory.exists()


@pytest.mark.parametrize("corrupt", [flip_bit, Path.unlink])
@pytest.mark.parametrize(
    ("directory", "read"),
    [("history", read_stored_transactions), ("labels", read_stored_labels), ("cars", read_stored_cars)],
)
def test_corrupt_or_missing_file_is_reported_until_it_is_restored(used_workspace, directory, read, corrupt):
    path = max((used_workspace.state / directory).rglob("*.parquet"))
    content = path.read_bytes()
    corrupt(path)
    with pytest.raises(NightauditError, match=rf"(?s){path} is (damaged|missing).*backup"):
        read(used_workspace)
    for command in ("verify", "status") if corrupt is Path.unlink else ("verify",):
        result = invoke_cli(used_workspace, command)
        assert (result.exit_code, str(path) in result.output) == (1, True)
    path.write_bytes(content)
    assert len(read(used_workspace))
    assert (
        invoke_cli(used_workspace, "verify").exit_code == invoke_cli(used_workspace, "status").exit_code == 0
    )


def test_new_file_is_checksummed_when_it_is_written(workspace):
    with begin_run(workspace.root, "prices") as run:
        with run.create_state_path("cars/1.parquet") as path:
            path.write_text("cars")
        flip_bit(path)
        with pytest.raises(NightauditError, match="has changed"):
            run.ledger.get_verified_path("cars/1.parquet")


def test_only_files_that_are_read_are_verified_and_each_once(used_workspace, monkeypatch):
    calls, original_verify = [], checksums.verify_checksum
    monkeypatch.setattr(
        checksums, "verify_checksum", lambda path, sha256: calls.append(original_verify(path, sha256))
    )
    with open_ledger(used_workspace) as ledger:
        for _ in range(2):
            History(ledger).read(History(ledger).list_parts().tail(3), ["key"])
    assert len(calls) == 3


def test_file_missing_during_the_migration_is_reported_until_it_is_restored(unpack, tmp_path):
    old_workspace = unpack()
    path = min(old_workspace.state.glob("history/*/*"))
    shutil.move(path, tmp_path / "moved")
    assert f"{path} is missing" in invoke_cli(old_workspace, "verify").output
    shutil.move(tmp_path / "moved", path)
    assert invoke_cli(old_workspace, "verify").exit_code == 0


@pytest.mark.parametrize(
    ("directory", "read"), [("history", read_stored_transactions), ("cars", read_stored_cars)]
)
def test_file_truncated_before_the_migration_is_reported(unpack, directory, read):
    old_workspace = unpack()
    path = max((old_workspace.state / directory).rglob("*.parquet"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(NightauditError, match="damaged Parquet"):
        read(old_workspace)
    assert f"{path} holds damaged" in invoke_cli(old_workspace, "verify").output


def test_verify_reports_all_errors_at_once(used_workspace):
    corrupt_paths = [
        *sorted(used_workspace.state.glob("history/*/*"))[:2],
        next(used_workspace.state.glob("models/prices-1/*.csv")),
    ]
    for path in corrupt_paths:
        flip_bit(path)
    shutil.rmtree(report := min(used_workspace.reports.glob("transactions/*")))
    result = invoke_cli(used_workspace, "verify")
    assert result.exit_code == 1
    assert all(str(path) in result.output for path in corrupt_paths)
    assert f"{report.name} is missing" in result.output


def test_verify_detects_corruption_in_the_ledger(used_workspace):
    content = used_workspace.ledger_file.read_bytes()
    name = min(used_workspace.reports.glob("transactions/*")).name.encode()
    used_workspace.ledger_file.write_bytes(
        content.replace(name + b"transactions", b"1" + name[1:] + b"transactions")
    )
    result = invoke_cli(used_workspace, "verify")
    assert (result.exit_code, "ledger.sqlite is damaged" in result.output) == (1, True)


@pytest.mark.parametrize("error_number", [errno.EROFS, errno.EACCES])
def test_status_fails_until_an_unpublished_report_is_published(workspace, monkeypatch, error_number):
    def fail_rename(source, target):
        raise OSError(error_number, "Read-only")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", fail_rename)
        with pytest.raises(NightauditError, match=r"is committed, but reports/.*Read-only"):
            record_run(workspace)
        result = invoke_cli(workspace, "status")
        assert (result.exit_code, "is not there" in result.output) == (1, True)
    record_run(workspace, pipeline="prices")
    assert invoke_cli(workspace, "status").exit_code == 0


def test_staged_report_is_kept_if_stat_fails(workspace, monkeypatch):
    def fail_stat(path, original_stat=os.stat, **options):
        if str(path).endswith("/report") and (workspace.state / "last_run").is_file():
            raise OSError(errno.EIO, "The disk failed")
        return original_stat(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", fail_stat)
        with pytest.raises(NightauditError, match=r"is committed, but .*The disk failed"):
            record_run(workspace)
    record_run(workspace, pipeline="prices")
    assert len(list(workspace.reports.glob("transactions/*/report.html"))) == 1


def test_report_is_complete_on_another_drive_if_the_run_is_killed_during_cleanup(workspace, monkeypatch):
    def fail_rename(source, target, original_rename=Path.rename):
        if source.is_relative_to(workspace.state):
            raise OSError(errno.EXDEV, "Another drive")
        return original_rename(source, target)

    def interrupt_rmtree(directory):
        next(Path(directory).rglob("report.html")).unlink()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", fail_rename)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", interrupt_rmtree)
        record_run(workspace)
    record_run(workspace)
    assert len(list(workspace.reports.glob("transactions/*/report.html"))) == 2
