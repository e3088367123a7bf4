"""Scoring, retraining and held batches in the transactions flow."""

import json

import pandas as pd
import pytest
from ingestion import run_ingestion
from pipeline_runs import (
    HISTORY_DAYS,
    copy_workspace,
    read_published_table,
    read_run_scores,
    read_stored_transactions,
    run_flow,
    select_days,
    with_frauds,
    write_input_file,
)
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import NightauditError
from nightaudit.settings import Settings
from nightaudit.storage.bundles import retire_model
from nightaudit.storage.inputs import list_held_batches
from nightaudit.storage.run import edit_ledger
from nightaudit.transactions.dataset import subsample_rows
from nightaudit.transactions.history.batches import set_file_status
from nightaudit.transactions.stored_datasets import open_training_dataset

pytestmark = pytest.mark.usefixtures("prefect")

TODAY = HISTORY_DAYS


def convert_to_cents(rows):
    return rows.assign(amount=(rows.amount * 100).round())


def get_scores_by_id(table):
    return table.set_index("transaction_id").score.sort_index()


def test_first_run_trains_before_scoring_and_publishes_every_table(initial_run):
    workspace, summary = initial_run
    report_directory = workspace.root / summary.report_dir
    table, alerts = read_run_scores(workspace, summary), pd.read_csv(report_directory / "alerts.csv")
    assert (summary.status, summary.decision.outcome) == ("ok", "first")
    assert any("trained first" in notice.text for notice in summary.notices)
    assert sorted(table.transaction_id) == sorted(select_days(0, TODAY - 1).transaction_id)
    assert set(alerts.transaction_id) == set(table.transaction_id[table.score > summary.threshold]) != set()
    assert json.loads((report_directory / "summary.json").read_bytes())["model_version"] == "transactions-1"
    assert summary.run in (workspace.reports / "index.html").read_text(encoding="utf-8")


def test_no_report_shows_a_card_number(initial_run):
    workspace, _ = initial_run
    text = "".join(path.read_text(encoding="utf-8") for path in workspace.reports.rglob("*.[chj]*"))
    assert not [card for card in select_days(0, TODAY).account_id.unique() if card in text]


def test_rows_are_scored_by_the_model_that_was_current_before_ingestion(trained_workspace, tmp_path):
    other_workspace = copy_workspace(trained_workspace, tmp_path / "other")
    for workspace in trained_workspace, other_workspace:
        write_input_file(workspace, "today.csv", select_days(TODAY))
    with_retraining, without_retraining = run_flow(trained_workspace, retrain=True), run_flow(other_workspace)
    assert with_retraining.model_version == "transactions-1"
    assert with_retraining.decision.candidate == "transactions-2"
    pd.testing.assert_frame_equal(
        read_run_scores(trained_workspace, with_retraining),
        read_run_scores(other_workspace, without_retraining),
    )


def test_one_run_over_three_shuffled_files_scores_as_three_daily_runs(trained_workspace, tmp_path):
    daily_workspace = copy_workspace(trained_workspace, tmp_path / "nightly")
    for day, name in zip(range(TODAY, TODAY + 3), "cab", strict=True):
        write_input_file(trained_workspace, f"{name}.csv", select_days(day).sample(frac=1, random_state=day))
        write_input_file(daily_workspace, f"{name}.csv", select_days(day))
        run_flow(daily_workspace)
    summary = run_flow(trained_workspace)
    assert [file.name[-5] for file in summary.files] == list("cab")
    actual, expected = (
        get_scores_by_id(read_published_table(workspace, "scores.parquet"))
        for workspace in (trained_workspace, daily_workspace)
    )
    pd.testing.assert_series_equal(actual, expected, atol=1e-4)


def test_run_without_new_data_retrains_only_if_the_model_settings_changed(trained_workspace):
    idle_summary = run_flow(trained_workspace, retrain=True)
    assert (idle_summary.status, idle_summary.decision.outcome) == ("no_data", "skipped")
    assert read_run_scores(trained_workspace, idle_summary).empty
    trained_workspace.settings_file.write_text('[detector]\nloss = "huber"')
    assert run_flow(trained_workspace, retrain=True).decision.candidate == "transactions-2"


def test_changed_threshold_rule_gives_a_new_version_without_retraining(
    trained_workspace, initial_run, caplog
):
    trained_workspace.settings_file.write_text("[detector.threshold]\npercentile = 95")
    summary = run_flow(trained_workspace, retrain=True)
    assert (summary.decision.outcome, summary.model_version) == ("promoted", "transactions-2")
    assert summary.next_threshold < initial_run[1].threshold
    assert "Writing the report" in caplog.text
    assert "Training" not in caplog.text
    assert run_flow(trained_workspace, retrain=True).decision.outcome == "skipped"


def test_report_names_the_rankers_and_a_column_that_leaks_the_label(workspace):
    rows = select_days(0, 19, labelled=True)
    write_input_file(workspace, "history.csv", rows.assign(dispute=rows.is_fraud.map({1: "not mine"})))
    summary = run_flow(workspace, retrain=True)
    page = (workspace.root / summary.report_dir / "report.html").read_text(encoding="utf-8")
    assert "trees" in summary.ranked_by
    assert summary.ranked_by in page
    assert any(notice.text.startswith('The column "dispute" is left out') for notice in summary.notices)


def test_failed_retraining_keeps_the_alerts_and_the_current_model(trained_workspace):
    (trained_workspace.root / "diverging.py").write_text(
        "def loss(y_true, y_pred):\n    return (y_true - y_pred) * float('nan')\n"
    )
    trained_workspace.settings_file.write_text('[detector]\nloss = "diverging:loss"')
    write_input_file(trained_workspace, "today.csv", with_frauds(select_days(TODAY)))
    summary = run_flow(trained_workspace, retrain=True)
    assert (summary.status, summary.model_version) == ("retrain_failed", "transactions-1")
    assert summary.alerts == read_run_scores(trained_workspace, summary).alert.sum() > 0


@pytest.mark.parametrize(
    ("statement", "timeout_minutes", "expected_cause"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", 120, "lack of memory"),
        ("time.sleep(3600)", 0.25, "compute.retrain_timeout_minutes = 0.25"),
    ],
    ids=["killed", "timeout"],
)
def test_alerts_are_published_if_retraining_is_killed_or_hangs(
    trained_workspace, statement, timeout_minutes, expected_cause
):
    (trained_workspace.root / "faulty.py").write_text(
        f"import os, signal, time\ndef loss(y_true, y_pred):\n    {statement}\n"
    )
    trained_workspace.settings_file.write_text(
        f'[detector]\nloss = "faulty:loss"\n[compute]\nretrain_timeout_minutes = {timeout_minutes}'
    )
    write_input_file(trained_workspace, "today.csv", with_frauds(select_days(TODAY)))
    summary = run_flow(trained_workspace, retrain=True)
    assert (summary.status, summary.model_version) == ("retrain_failed", "transactions-1")
    assert expected_cause in summary.decision.reason
    assert summary.alerts == read_run_scores(trained_workspace, summary).alert.sum() > 0


def test_rows_are_scored_once_there_is_enough_history(workspace):
    write_input_file(workspace, "few.csv", select_days(0).head(50))
    summary = run_flow(workspace, retrain=True)
    assert (summary.status, summary.scored) == ("waiting", 0)
    assert "150 more" in summary.decision.reason
    write_input_file(workspace, "more.csv", select_days(0, 4))
    assert run_flow(workspace, retrain=True).scored == len(select_days(0, 4))


def test_late_row_is_scored_and_a_correction_is_alerted_but_not_published_twice(trained_workspace):
    late = select_days(3).head(1).assign(transaction_id="late")
    unalerted_ids = (
        read_published_table(trained_workspace, "scores.parquet").query("not alert").transaction_id
    )
    corrected = (
        select_days(25)[lambda rows: rows.transaction_id.isin(unalerted_ids)].head(1).assign(amount=90_000.0)
    )
    write_input_file(trained_workspace, "late.csv", pd.concat([late, corrected]))
    summary = run_flow(trained_workspace)
    assert read_run_scores(trained_workspace, summary).transaction_id.tolist() == ["late"]
    assert summary.queue[0].alerts[0].transaction_id == corrected.transaction_id.item()


def test_flood_of_small_payments_is_scored_with_the_rest_of_its_day(trained_workspace):
    flood = select_days(TODAY).sample(1000, replace=True, random_state=0).reset_index(drop=True)
    flood = flood.assign(
        transaction_id=flood.index, counterparty_id="Mule", amount=(flood.index % 40 + 1) / 100
    )
    write_input_file(trained_workspace, "today.csv", pd.concat([select_days(TODAY), flood]))
    summary = run_flow(trained_workspace)
    assert (summary.status, summary.scored) == ("ok", len(select_days(TODAY)) + 1000)


def test_corrected_amount_and_reused_id_are_alerted_again(trained_workspace):
    rows = with_frauds(select_days(TODAY)).tail(3)
    write_input_file(trained_workspace, "today.csv", pd.concat([select_days(TODAY)[:-3], rows]))
    first = run_flow(trained_workspace)
    assert (
        read_run_scores(trained_workspace, first).set_index("transaction_id").alert[rows.transaction_id].all()
    )
    other_card = select_days(TODAY + 1)[lambda next_rows: ~next_rows.account_id.isin(rows.account_id)].tail(1)
    reused = other_card.assign(transaction_id=rows.transaction_id.iloc[2], amount=95_000.0)
    write_input_file(
        trained_workspace,
        "next.csv",
        pd.concat([rows[:1].assign(amount=90_000.0), rows[1:2].assign(type="gifts"), reused]),
    )
    summary = run_flow(trained_workspace)
    assert sorted(pd.read_csv(trained_workspace.root / summary.report_dir / "alerts.csv").amount) == [
        90_000,
        95_000,
    ]
    assert (
        read_run_scores(trained_workspace, summary).transaction_id.tolist() == reused.transaction_id.tolist()
    )


def test_batch_in_cents_is_held_and_reported_until_accepted(trained_workspace):
    def invoke_cli(*arguments):
        return CliRunner().invoke(
            app, [*arguments, "-w", str(trained_workspace.root)], catch_exceptions=False
        )

    def get_warning_state():
        index = (trained_workspace.reports / "index.html").read_text(encoding="utf-8")
        return invoke_cli("status").exit_code, "nightaudit accept cents.csv" in index

    write_input_file(trained_workspace, "cents.csv", convert_to_cents(select_days(TODAY)))
    result = invoke_cli("run", "transactions", "--json")
    summary = json.loads(result.stdout)
    assert (summary["status"], summary["alerts"], summary["decision"]["outcome"]) == ("held", 0, "skipped")
    assert (result.exit_code, summary["held"]) == (1, len(select_days(TODAY)))
    assert not run_flow(trained_workspace).failed
    assert get_warning_state() == (1, True)
    invoke_cli("accept", "cents.csv")
    assert get_warning_state() == (0, False)
    assert run_flow(trained_workspace).scored == len(select_days(TODAY))


@pytest.mark.parametrize("corrected_name", ["cents.csv", "corrected.csv"])
def test_corrected_export_replaces_a_held_one(trained_workspace, corrected_name):
    run_ingestion(trained_workspace, {"cents.csv": convert_to_cents(select_days(TODAY))})
    write_input_file(trained_workspace, corrected_name, select_days(TODAY))
    summary = run_flow(trained_workspace)
    assert (summary.status, summary.scored) == ("ok", len(select_days(TODAY)))
    assert read_stored_transactions(trained_workspace).amount.sum() == pytest.approx(
        select_days(0, TODAY).amount.sum()
    )


@pytest.mark.parametrize("grows", [True, False])
def test_batch_stays_held_when_its_file_grows_or_is_overwritten(trained_workspace, grows):
    run_ingestion(trained_workspace, {"export.csv": convert_to_cents(select_days(TODAY))})
    write_input_file(
        trained_workspace,
        "export.csv",
        pd.concat([convert_to_cents(select_days(TODAY))] * grows + [select_days(TODAY + 1)]),
    )
    assert run_flow(trained_workspace).scored == len(select_days(TODAY + 1))
    with edit_ledger(trained_workspace) as ledger:
        assert [batch.standing for batch in list_held_batches(ledger)] == ["unusable"]


def test_valid_rows_of_a_held_batch_are_scored_when_it_is_corrected(trained_workspace):
    rows = select_days(TODAY)
    write_input_file(trained_workspace, "cents.csv", pd.concat([rows[:40], convert_to_cents(rows[40:])]))
    assert run_flow(trained_workspace).status == "held"
    write_input_file(trained_workspace, "corrected.csv", rows)
    assert run_flow(trained_workspace).scored == len(rows)
    with edit_ledger(trained_workspace) as ledger:
        set_file_status(ledger, "cents.csv", "sound")
    assert run_flow(trained_workspace).status == "no_data"


def test_batch_with_the_wrong_year_is_held_and_its_correction_is_published_once(trained_workspace):
    rows = select_days(TODAY)
    write_input_file(
        trained_workspace, "today.csv", rows.assign(timestamp=rows.timestamp + pd.Timedelta(days=365))
    )
    assert run_flow(trained_workspace).status == "held"
    with edit_ledger(trained_workspace) as ledger:
        set_file_status(ledger, "today.csv", "dismissed")
    write_input_file(trained_workspace, "today.csv", rows)
    assert run_flow(trained_workspace).status == "ok"
    assert read_published_table(trained_workspace, "scores.parquet").transaction_id.is_unique


def test_training_excludes_labels_known_after_its_last_day(trained_workspace):
    labels = (
        select_days(10).head(2)[["transaction_id"]].assign(is_fraud=1, known_at=["2026-01-31", "2026-06-01"])
    )
    run_ingestion(trained_workspace, labels={"labels.csv": labels})
    with edit_ledger(trained_workspace) as ledger:
        _, training_labels = subsample_rows(open_training_dataset(ledger, Settings()), 0)
    assert training_labels.known_at.dt.month.tolist() == [1]


def test_id_that_contains_a_card_number_is_masked(trained_workspace):
    rows = with_frauds(select_days(TODAY)).assign(
        transaction_id=lambda rows: rows.account_id + "+" + rows.transaction_id
    )
    write_input_file(trained_workspace, "today.csv", rows)
    text = (trained_workspace.root / run_flow(trained_workspace).report_dir / "alerts.csv").read_text(
        encoding="utf-8"
    )
    assert rows.account_id.iloc[-1][-4:] in text
    assert rows.account_id.iloc[-1] not in text


def test_corrupt_history_file_is_named_in_the_error(trained_workspace):
    (trained_workspace.state / "history/2026-01-29/1.parquet").write_bytes(b"damaged")
    write_input_file(trained_workspace, "today.csv", select_days(TODAY))
    with pytest.raises(NightauditError, match=r"2026-01-29/1\.parquet"):
        run_flow(trained_workspace)


def test_labels_in_the_returned_alerts_file_update_the_track_record(trained_workspace):
    write_input_file(trained_workspace, "today.csv", with_frauds(select_days(TODAY)))
    queue = pd.read_csv(trained_workspace.root / run_flow(trained_workspace).report_dir / "alerts.csv")
    queue["is_fraud"] = ["yes", "yes", "no"] + [""] * (len(queue) - 3)
    write_input_file(trained_workspace, "verdicts.csv", queue.assign(transaction_id="2.29E+15"), "labels")
    record = run_flow(trained_workspace).track_record
    assert (record.alerts, record.alerts_judged, record.frauds_alerted) == (len(queue), 3, 2)
    assert record.recall is None


def test_corrupt_model_error_names_the_rollback_command_and_loses_no_rows(trained_workspace):
    (trained_workspace.state / "models/transactions-1/autoencoder.keras").write_bytes(b"damaged")
    write_input_file(trained_workspace, "today.csv", select_days(TODAY))
    with pytest.raises(NightauditError, match=r"(?s)transactions-1 is damaged.*nightaudit rollback"):
        run_flow(trained_workspace)
    assert "is damaged" in (trained_workspace.reports / "index.html").read_text(encoding="utf-8")
    with edit_ledger(trained_workspace) as ledger:
        retire_model(ledger, "transactions")
    assert run_flow(trained_workspace, retrain=True).scored == len(select_days(TODAY))


def test_declined_attempt_spends_nothing_and_is_shown_with_its_attempted_amount(trained_workspace):
    rows = with_frauds(select_days(HISTORY_DAYS)).assign(status="Approved")
    burst = pd.concat([rows.tail(1)] * 12, ignore_index=True).assign(status="Declined", amount=77.0)
    burst["transaction_id"] = [f"try-{n}" for n in burst.index]
    burst["timestamp"] += pd.to_timedelta(burst.index + 1, "s")
    write_input_file(trained_workspace, "day.csv", pd.concat([rows, burst]))
    summary = run_flow(trained_workspace)
    assert summary.scored == len(rows) + 12
    assert set(read_stored_transactions(trained_workspace).query("status == 'Declined'").amount) == {0}
    assert set(
        read_published_table(trained_workspace, "alerts.csv").query("status == 'Declined'").amount
    ) == {77}
    assert {alert.amount for entry in summary.queue for alert in entry.alerts if alert.status} == {77}
    output = CliRunner().invoke(app, ["explain", "try-11", "-w", str(trained_workspace.root)]).output
    assert "77.00" in output and "Declined: nothing was spent" in " ".join(output.split())
