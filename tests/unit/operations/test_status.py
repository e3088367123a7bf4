import json
from datetime import UTC, datetime, timedelta

import pytest
from operations_helpers import interrupt_run, record_run
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import NightauditError, UsageError
from nightaudit.storage.bundles import TrainingData, get_current_version
from nightaudit.storage.run import begin_run, edit_ledger
from nightaudit.summary import Decision


@pytest.fixture
def invoke_cli(workspace):
    return lambda *arguments: CliRunner().invoke(
        app, [*arguments, "-w", str(workspace.root)], catch_exceptions=False
    )


def test_a_new_workspace_is_healthy(invoke_cli):
    result = invoke_cli("status")
    assert result.exit_code == 0
    assert "never" in result.output
    assert "no model yet" in invoke_cli("models").output


def test_status_shows_the_last_run_the_data_and_the_model(workspace, invoke_cli):
    summary = record_run(workspace, model="first")
    newest = (datetime.now(UTC) - timedelta(days=3)).replace(microsecond=0)
    with edit_ledger(workspace) as ledger:
        ledger.insert("history_parts", day=1, batch=1, rows=1, newest=int(newest.timestamp() * 1e6))
    health = json.loads(invoke_cli("status", "--json").output)
    transactions = health["pipelines"][0]
    assert transactions["last_run"]["run"] == summary.run
    assert (transactions["last_run"]["verdict"], transactions["rollback_holds"]) == (
        "The run was ok.",
        False,
    )
    assert (transactions["model_version"], transactions["threshold"]) == ("transactions-1", 4.25)
    assert datetime.fromisoformat(transactions["next_run"]) > datetime.now(UTC)
    assert datetime.fromisoformat(health["newest_transaction"]) == newest
    assert "3 days old" in invoke_cli("status").output


@pytest.mark.parametrize(
    ("status", "exit_code"),
    [("no_data", 0), ("waiting", 0), ("refused", 1), ("retrain_failed", 1), ("failed", 1)],
)
def test_an_unsuccessful_run_needs_attention_until_a_successful_one(workspace, invoke_cli, status, exit_code):
    record_run(workspace, status)
    result = invoke_cli("status")
    assert result.exit_code == exit_code
    assert f"transactions: The run was {status}." in result.output
    record_run(workspace)
    assert "Nothing needs attention" in invoke_cli("status").output


def test_a_missed_run_fails_the_status(workspace, invoke_cli):
    record_run(workspace, started_at=datetime.now(UTC) - timedelta(days=2))
    result = invoke_cli("status")
    assert result.exit_code == 1
    assert "was missed" in result.output


def test_a_run_in_progress_is_distinguished_from_a_killed_one(workspace, invoke_cli):
    with begin_run(workspace.root, "prices"):
        result = invoke_cli("status")
        assert (result.exit_code, ": running" in result.output) == (0, True)
    interrupt_run(workspace, "prices")
    result = invoke_cli("status")
    assert (result.exit_code, "interrupted" in result.output) == (1, True)


def test_a_damaged_model_is_reported_before_the_next_run_and_cannot_be_rolled_back_to(workspace, invoke_cli):
    record_run(workspace, model="first")
    (workspace.state / "models/transactions-1/weights").write_text("changed")
    result = invoke_cli("status")
    assert (result.exit_code, "damaged" in result.output) == (1, True)
    with pytest.raises(NightauditError, match="damaged"):
        invoke_cli("rollback", "transactions-1")
    invoke_cli("retire", "transactions")
    assert invoke_cli("status").exit_code == 0


def test_control_characters_in_a_file_name_are_not_printed(workspace, invoke_cli):
    with edit_ledger(workspace) as ledger:
        message = "[red]x\x1b[2J.csv was refused"
        ledger.insert(
            "files",
            name="x",
            inbox="labels",
            signature="",
            sha256="",
            state="refused",
            message=message,
            read_with="",
        )
    assert "[red]x [2J.csv was refused" in invoke_cli("status").output


def test_models_lists_versions_and_shows_one_in_full(workspace, invoke_cli):
    for outcome in ("first", "promoted", "kept"):
        record_run(workspace, model=outcome)
    versions = json.loads(invoke_cli("models", "--json").output)
    assert not any(version["rollback_holds"] for version in versions)
    assert [(version["version"][-1], version["current"]) for version in versions] == [
        ("3", False),
        ("2", True),
        ("1", False),
    ]
    assert "Current model kept" in invoke_cli("models").output
    output = invoke_cli("models", "transactions-2").output
    assert all(text in output for text in ("1,200 rows from March", "It was compared.", "0.75", "Settings"))
    with pytest.raises(UsageError, match="no model transactions-9"):
        invoke_cli("models", "transactions-9")


def test_a_rollback_lasts_through_the_next_run_until_it_is_released(workspace, invoke_cli):
    from nightaudit.operations.retraining import retrain_if_due

    def simulate_next_run():
        with begin_run(workspace.root, "transactions") as run:
            trained = Decision(outcome="promoted", reason="")
            data = TrainingData(fingerprint=run.name, rows=1, description="")
            decision = retrain_if_due(run, True, data, run.settings.detector, lambda: trained)
            return decision.outcome, get_current_version(run.ledger, "transactions")

    record_run(workspace, model="first")
    with pytest.raises(UsageError, match="no earlier model"):
        invoke_cli("rollback", "transactions")
    record_run(workspace, model="promoted")
    invoke_cli("rollback", "transactions")
    assert "A rollback pins transactions-1" in invoke_cli("status").output
    assert simulate_next_run() == ("skipped", "transactions-1")
    invoke_cli("rollback", "prices", "--release")
    assert simulate_next_run() == ("skipped", "transactions-1")
    invoke_cli("rollback", "--release")
    assert simulate_next_run()[0] == "promoted"
