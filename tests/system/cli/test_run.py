import signal

import pytest
from operations_helpers import NIGHTAUDIT_EXECUTABLE, start_process

from nightaudit.storage.run import edit_ledger

pytestmark = pytest.mark.usefixtures("prefect")


def test_a_run_reports_that_it_waits_for_the_lock_and_exits_silently_on_ctrl_c(workspace):
    command = [NIGHTAUDIT_EXECUTABLE, "run", "transactions", "-w", workspace.root]
    with edit_ledger(workspace), start_process(command) as process:
        first_line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=120)
    assert "Waiting" in first_line
    assert (process.returncode, output, errors) == (130, "", "")
