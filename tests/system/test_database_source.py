"""The `run` command as a subprocess, with a PostgreSQL source."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from pipeline_runs import (
    HISTORY_DAYS,
    read_stored_transactions,
    run_flow,
)
from servers import PASSWORD
from source_examples import CORE_SETTINGS, PAYMENT_COLUMNS, build_payments

from nightaudit.storage.run import Run


@pytest.fixture
def core(postgres, monkeypatch):
    monkeypatch.setenv("CORE_URL", postgres.url)
    postgres.load_table("payments", PAYMENT_COLUMNS, build_payments(HISTORY_DAYS))
    return postgres


@pytest.mark.usefixtures("prefect")
def test_killed_or_failed_run_does_not_advance_the_cursor(workspace, core, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left")

    # The second source's query sleeps on each row, and starts only after the first source has been read.
    slow = CORE_SETTINGS.replace("core", "slow").replace(
        "FROM payments", "FROM payments WHERE pg_sleep(0.2) IS NULL"
    )
    workspace.settings_file.write_text(CORE_SETTINGS + slow)
    command = [sys.executable, "-m", "nightaudit.cli", "run", "transactions"]
    with subprocess.Popen(command, cwd=workspace.root, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "sources/transactions/slow" in line)
        time.sleep(0.5)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    core.kill(), core.start()
    workspace.settings_file.write_text(CORE_SETTINGS)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Run, "commit", raise_disk_full)
        run_flow(workspace)
    (file,) = run_flow(workspace).files
    assert (
        file.read
        == file.accepted
        == len(read_stored_transactions(workspace))
        == len(build_payments(HISTORY_DAYS))
    )


def test_password_is_neither_printed_nor_stored(workspace, core, monkeypatch):
    # The server's error quotes the unknown database name, which here is the password.
    monkeypatch.setenv("OTHER_URL", core.url.removesuffix("postgres") + PASSWORD)
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.delenv("PREFECT_HOME", raising=False)
    workspace.settings_file.write_text(
        CORE_SETTINGS + CORE_SETTINGS.replace("core", "other").replace("CORE", "OTHER")
    )
    command = [sys.executable, "-m", "nightaudit.cli", "run", "transactions", "--no-retrain"]
    process_result = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    assert (
        process_result.returncode == 1
        and '"***" does not exist' in process_result.stderr
        and "Traceback" not in process_result.stderr
    )
    assert PASSWORD not in process_result.stdout + process_result.stderr
    with closing(sqlite3.connect(workspace.prefect_home / "prefect.db")) as prefect:
        assert '"***" does not exist' in "".join(prefect.iterdump())
    files = [path for path in workspace.root.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []
