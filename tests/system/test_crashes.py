"""A run that is killed at any point and repeated gives the same result as an uninterrupted run."""

import errno
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pandas as pd
import pytest
from pipeline_runs import (
    HISTORY_DAYS,
    copy_workspace,
    read_published_table,
    read_stored_labels,
    read_stored_transactions,
    run_flow,
    select_days,
    write_input_file,
)

from nightaudit.storage.bundles import list_bundles, verify_bundle
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.run import edit_ledger
from nightaudit.workspace import Workspace

WRITE_HOOKS = []
KILL_ON_EVENT_SCRIPT = """
import fnmatch, os, signal, sys
from nightaudit.cli.app import main

event, path = sys.argv.pop(), sys.argv.pop()

def kill(name, arguments):
    if name == event and fnmatch.fnmatch(str(arguments[0]), path):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


def _on_audit_event(event, arguments):
    if WRITE_HOOKS and event in ("open", "os.rename", "shutil.rmtree"):
        is_write = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
        path = str(arguments[0])
        # The lock is opened but never written, and filelock allows no new process meanwhile.
        if is_write and path.startswith(WRITE_HOOKS[0][0]) and not path.endswith("/lock"):
            WRITE_HOOKS[0][1]()


sys.addaudithook(_on_audit_event)


@contextmanager
def call_before_each_write(workspace, action):
    WRITE_HOOKS.append((str(workspace.root), action))
    try:
        yield
    finally:
        WRITE_HOOKS.clear()


def read_final_state(workspace):
    with open_ledger(workspace) as ledger:
        models = [verify_bundle(ledger, bundle).name for bundle in list_bundles(ledger, "transactions")]
        reports = [run.report_dir for run in ledger.list_runs() if run.report_dir]
    tables = ["alerts.csv", "report.html", "scores.parquet", "summary.json"]
    assert len(reports) == len(list(workspace.reports.glob("*/*")))
    assert all((workspace.root / report / table).is_file() for report in reports for table in tables)
    return {
        "rows": read_stored_transactions(workspace).to_csv(),
        "labels": read_stored_labels(workspace).to_csv(),
        "scores": read_published_table(workspace, "scores.parquet").round({"score": 4}).to_csv(),
        "alerts": read_published_table(workspace, "alerts.csv").alert_key.tolist(),
        "models": models,
        "quarantine": [path.read_bytes() for path in workspace.quarantine.rglob("*.csv")],
        "state": sorted(
            str(path.relative_to(workspace.state)) for path in workspace.state.glob("[hlms]*/*/*")
        ),
    }


def read_state_after_recovery(workspace):
    """Run crash recovery, and return the ledger's rows and all files that the next run would start from."""
    with edit_ledger(workspace) as ledger:
        rows = tuple(ledger.connection.iterdump())
    paths = [path for path in sorted(workspace.root.rglob("*")) if path != workspace.ledger_file]
    return rows, *((path.relative_to(workspace.root), path.is_file() and path.read_bytes()) for path in paths)


@pytest.fixture(scope="module")
def pending_workspace(initial_run, tmp_path_factory):
    """A trained workspace whose inbox holds new rows, a correction, an invalid row and labels."""
    workspace = copy_workspace(initial_run[0], tmp_path_factory.mktemp("pending") / "workspace")
    rows = pd.concat([select_days(HISTORY_DAYS), select_days(20).head(1).assign(amount=9000.0)])
    write_input_file(
        workspace, "today.csv", rows.to_csv(index=False) + "bad,2026-01-31 10:00:00,1,shop,cafe,abc\n"
    )
    write_input_file(
        workspace, "verdicts.csv", select_days(22, labelled=True)[["transaction_id", "is_fraud"]], "labels"
    )
    return workspace


@pytest.fixture(scope="module")
def expected_state(pending_workspace, tmp_path_factory):
    workspace = copy_workspace(pending_workspace, tmp_path_factory.mktemp("uninterrupted") / "workspace")
    run_flow(workspace)
    return read_final_state(workspace)


def test_kill_before_any_write_of_a_retraining_run_does_not_change_the_result(pending_workspace, tmp_path):
    workspace, snapshots = copy_workspace(pending_workspace, tmp_path / "workspace"), []
    test_thread_id = threading.get_ident()

    def take_snapshot():
        # Other threads write only scratch files, concurrently, so a copy of them would be inconsistent.
        if threading.get_ident() != test_thread_id:
            return
        snapshots.append(tmp_path / f"killed-{len(snapshots)}")
        # In another process, because closing a file here would release SQLite's locks on it.
        subprocess.run(["cp", "-a", workspace.root, snapshots[-1]], check=True)

    with call_before_each_write(workspace, take_snapshot):
        run_flow(workspace, retrain=True)
    expected = read_final_state(workspace)

    # Recovery reduces most snapshots to identical bytes, so one run per distinct state is enough.
    distinct = {read_state_after_recovery(Workspace(root)): root for root in snapshots}
    assert len(snapshots) > 15
    for root in distinct.values():
        run_flow(Workspace(root), retrain=True)
        assert read_final_state(Workspace(root)) == expected, root.name


@pytest.mark.parametrize("write_count", [1, 3, 6])
def test_full_disk_fails_the_run_and_the_next_run_recovers(
    pending_workspace, expected_state, tmp_path, write_count
):
    workspace, remaining_writes = (
        copy_workspace(pending_workspace, tmp_path / "workspace"),
        iter(range(write_count)),
    )

    def simulate_full_disk():
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with call_before_each_write(workspace, simulate_full_disk), pytest.raises(OSError, match="No space"):
        run_flow(workspace)
    run_flow(workspace)
    assert read_final_state(workspace) == expected_state


@pytest.mark.parametrize(
    ("path", "event"),
    [("*/staging/*/quarantine/*", "open"), ("*/staging/*/report", "os.rename")],
    ids=["before the commit", "after it"],
)
def test_sigkill_does_not_change_the_result(pending_workspace, expected_state, tmp_path, path, event):
    workspace = copy_workspace(pending_workspace, tmp_path / "workspace")
    command = [sys.executable, "-c", KILL_ON_EVENT_SCRIPT, "run", "transactions", "--no-retrain", path, event]
    assert subprocess.run(command, cwd=workspace.root).returncode == -signal.SIGKILL
    run_flow(workspace)
    assert read_final_state(workspace) == expected_state
