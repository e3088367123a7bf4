import re
import shutil
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from operations_helpers import record_run
from repository import DOCS

from nightaudit.operations.health import check_health
from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.lock import lock_workspace
from nightaudit.storage.metadata import MODEL_IS_PINNED
from nightaudit.storage.run import edit_ledger
from nightaudit.workspace import Workspace

OPERATIONS_PAGE = DOCS / "operations.md"


@pytest.mark.skipif(not shutil.which("flock"), reason="flock is not installed")
def test_the_documented_backup_command_waits_for_a_run_and_restores_elsewhere(workspace, tmp_path):
    workspace.state.symlink_to(workspace.state.rename(tmp_path / "local disk"))
    record_run(workspace, model="first")
    (command_line,) = re.findall(r"^flock .*", OPERATIONS_PAGE.read_text(), re.MULTILINE)
    with edit_ledger(workspace) as ledger:
        backup = subprocess.Popen(
            [word.replace("/backups", str(tmp_path)) for word in command_line.split()], cwd=workspace.root
        )
        with pytest.raises(subprocess.TimeoutExpired):
            backup.wait(timeout=0.5)
        ledger.set_metadata(MODEL_IS_PINNED["transactions"], True)
    assert backup.wait(timeout=60) == 0

    shutil.rmtree(workspace.state.resolve())
    shutil.rmtree(workspace.root)
    shutil.unpack_archive(tmp_path / "nightaudit.tar.gz", tmp_path / "restored")
    with open_ledger(Workspace.find(tmp_path / "restored")) as ledger:
        health = check_health(ledger, Settings(), datetime.now(UTC))
    assert health.healthy
    assert (health.pipelines[0].model_version, health.pipelines[0].pinned) == ("transactions-1", True)


def test_the_ledger_is_closed_when_a_waiting_backup_acquires_the_lock(workspace, monkeypatch):
    ledger_files = []

    @contextmanager
    def lock_and_record_files(workspace):
        with lock_workspace(workspace):
            yield
            ledger_files.extend(path.name for path in workspace.state.glob("ledger*"))

    monkeypatch.setattr("nightaudit.storage.run.lock_workspace", lock_and_record_files)
    record_run(workspace)
    assert set(ledger_files) == {"ledger.sqlite"}
