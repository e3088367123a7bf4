import logging
from pathlib import Path

import pytest
from operations_helpers import record_run, start_webhook_server, wait_until

from nightaudit.errors import NightauditError
from nightaudit.storage.run import begin_run
from nightaudit.summary import Notice

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture
def received(monkeypatch):
    with start_webhook_server() as (address, received):
        monkeypatch.setenv("NIGHTAUDIT_NOTIFY", f"json://{address}")
        yield received


def run_stub_flow(workspace, summary=None, error=None):
    """Return the final state of a flow that finalizes `summary`, or raises `error`."""
    from prefect import flow

    from nightaudit.tasks.finalization import build_flow_options, finalize_run

    @flow(**build_flow_options("transactions"))
    def stub_flow(workspace: Path):
        with begin_run(workspace, "transactions") as run:
            logging.getLogger("nightaudit.tasks").info("Reading the inbox")
            if error:
                raise error
            return finalize_run(run, summary)

    return stub_flow(workspace.root, return_state=True)


def read_logs(state):
    from prefect import get_client
    from prefect.client.schemas.filters import LogFilter
    from prefect.logging.handlers import APILogHandler

    APILogHandler().flush()
    with get_client(sync_client=True) as client:
        log_filter = LogFilter(flow_run_id={"any_": [state.state_details.flow_run_id]})
        return [log.message for log in client.read_logs(log_filter)]


def test_each_status_has_a_distinct_state_and_one_notification_and_only_ok_completes(workspace, received):
    statuses = ["ok", "no_data", "waiting", "held", "retrain_failed", "refused", "failed"]
    states = [run_stub_flow(workspace, record_run(workspace, status)) for status in statuses]
    assert len({state.name for state in states}) == len(statuses)
    assert [state.is_completed() for state in states] == [status == "ok" for status in statuses]
    assert [state.message for state in states] == [f"The run was {status}." for status in statuses]
    assert [message["message"].splitlines()[0] for message in received] == [state.message for state in states]


def test_the_log_in_the_ui_gives_the_cause_of_a_refusal(workspace):
    cause = Notice(level="problem", text="march.csv was refused: 100% of its dates can be read two ways.")
    state = run_stub_flow(workspace, record_run(workspace, "refused").model_copy(update={"notices": [cause]}))
    assert wait_until(lambda: cause.text in read_logs(state))


def test_a_failure_after_the_commit_does_not_fail_the_run(workspace, received, caplog):
    summary = record_run(workspace)
    workspace.settings_file.write_text("[housekeeping]\nreport_days = 1\n")
    (workspace.reports / "index.html").mkdir()
    assert run_stub_flow(workspace, summary).result() == summary
    assert "'update index' failed" in caplog.text
    assert len(received) == 1


def test_a_user_error_is_sent_in_full_and_leaves_no_traceback_in_the_ui(workspace, received):
    state = run_stub_flow(workspace, error=NightauditError("The model is damaged."))
    assert "The model is damaged." in state.message
    assert [message["message"] for message in received] == ["The run failed: The model is damaged."]
    logs = wait_until(lambda: read_logs(state))
    assert "Reading the inbox" in logs
    assert "Traceback" not in "".join(logs)


def test_a_card_number_in_an_unexpected_error_is_neither_sent_nor_logged(workspace, received):
    state = run_stub_flow(workspace, error=KeyError("4111111111111111"))
    assert [message["message"] for message in received] == ["The run failed: KeyError"]
    logs = "\n".join(wait_until(lambda: read_logs(state)))
    assert "Traceback" in logs
    assert "****1111" in logs
    assert "4111111111111111" not in logs


def test_invalid_settings_are_reported_in_a_notification(workspace, received):
    workspace.settings_file.write_text("timezon = 'UTC'\n")
    assert run_stub_flow(workspace).is_failed()
    assert "timezon" in received[0]["message"]
