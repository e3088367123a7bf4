import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from operations_helpers import NIGHTAUDIT_EXECUTABLE, start_process
from stored_workspace_helpers import dump_ledger, execute_sql, read_salt

from nightaudit.storage.lock import lock_workspace
from nightaudit.storage.migrations import FORMAT_VERSION

KILLED_MIGRATION_SCRIPT = """
import os, pathlib, signal, sqlite3, sys
from nightaudit.storage.migrations import migrate_ledger
from nightaudit.workspace import Workspace

workspace = Workspace(pathlib.Path(sys.argv[1]))
connection = sqlite3.connect(workspace.ledger_file)
connection.set_trace_callback(lambda sql: sys.argv[2] in sql and os.kill(os.getpid(), signal.SIGKILL))
migrate_ledger(connection, workspace)
"""


@pytest.mark.parametrize("statement", ["PRAGMA user_version =", "COMMIT"])
def test_killed_migration_changes_nothing_and_the_next_one_succeeds(unpack, statement):
    old_workspace = unpack()
    execute_sql(old_workspace, "DELETE FROM memory WHERE name = 'salt'")
    before = dump_ledger(old_workspace)
    assert (
        subprocess.run(
            [sys.executable, "-c", KILLED_MIGRATION_SCRIPT, old_workspace.root, statement]
        ).returncode
        == -signal.SIGKILL
    )
    assert dump_ledger(old_workspace) == before
    assert read_salt(old_workspace)
    assert dump_ledger(old_workspace)[0] == FORMAT_VERSION


def test_migration_waits_for_the_lock_and_rechecks_the_format(unpack):
    old_workspace = unpack()
    with ExitStack() as stack:
        with lock_workspace(old_workspace):
            process = stack.enter_context(
                start_process([NIGHTAUDIT_EXECUTABLE, "models", "-w", old_workspace.root])
            )
            assert "Waiting" in process.stderr.readline()
            assert dump_ledger(old_workspace)[0] == 1
            execute_sql(old_workspace, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
        assert "newer release" in process.communicate()[1]
