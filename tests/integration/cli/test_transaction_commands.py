import json
import re

import pytest
from ingestion import run_ingestion
from pipeline_runs import (
    HISTORY_DAYS,
    read_published_table,
    run_flow,
    select_days,
    with_frauds,
    write_input_file,
)
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import UsageError


def invoke_cli(workspace, *arguments):
    arguments = ["--workspace", str(workspace.root), *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_explain_gives_an_alerts_reasons_by_its_id_or_its_key_and_masks_the_card(initial_run):
    workspace, _ = initial_run
    alert = read_published_table(workspace, "alerts.csv").iloc[0]
    output = invoke_cli(workspace, "explain", alert.transaction_id)
    assert output == invoke_cli(workspace, "explain", alert.alert_key)
    assert all(text in output for text in ["transactions-1", alert.account_id, *alert.reasons.split(" | ")])
    assert f"From {alert.file}, line {alert.line}\n" in output
    assert alert.transaction_id in (workspace.root / alert.file).read_text().splitlines()[alert.line - 1]
    assert (
        select_days(0, HISTORY_DAYS).set_index("transaction_id").account_id[alert.transaction_id]
        not in output
    )


def test_explain_recomputes_the_published_score_of_an_unalerted_transaction(initial_run):
    workspace, _ = initial_run
    unalerted = read_published_table(workspace, "scores.parquet").query("not alert and score > 1").iloc[-1]
    assert f"Score {unalerted.score:.2f}, not alerted" in invoke_cli(
        workspace, "explain", unalerted.transaction_id
    )
    with pytest.raises(UsageError, match="No stored transaction"):
        invoke_cli(workspace, "explain", "unknown")


def test_a_workspace_in_another_time_zone_shows_the_times_as_written(workspace, prefect):
    workspace.settings_file.write_text(
        'timezone = "America/New_York"\n[[rules]]\nname = "Huge"\nmin_amount = 50000'
    )
    rows = with_frauds(select_days(0, 14, labelled=True))
    write_input_file(
        workspace, "history.csv", rows.assign(is_fraud=rows.is_fraud.mask(rows.amount == 50_000, 1))
    )
    assert run_flow(workspace, retrain=True).status == "ok"
    last, alerts = rows.iloc[-1], read_published_table(workspace, "alerts.csv").set_index("transaction_id")
    assert alerts.timestamp[last.transaction_id] == str(last.timestamp)
    assert f"{last.timestamp:%H:%M}" in invoke_cli(workspace, "explain", last.transaction_id)
    backtest = invoke_cli(workspace, "backtest", "--days", 2)
    assert "average precision" in backtest
    assert "nightaudit.toml ranked by " in backtest
    assert re.search(r"Huge +\d", backtest)


def test_a_dismissed_batch_is_never_scored_and_no_longer_causes_a_notice(trained_workspace):
    write_input_file(
        trained_workspace,
        "cents.csv",
        select_days(HISTORY_DAYS).assign(amount=lambda rows: (rows.amount * 100).round()),
    )
    run_flow(trained_workspace)
    with pytest.raises(UsageError, match=r"Held now: inbox/transactions/cents\.csv"):
        invoke_cli(trained_workspace, "accept", "other.csv")
    invoke_cli(trained_workspace, "dismiss", "cents.csv")
    summary = run_flow(trained_workspace)
    assert (summary.scored, summary.notices) == (0, [])


def test_backtest_compares_two_settings_with_the_baselines_and_changes_nothing(trained_workspace):
    write_input_file(
        trained_workspace,
        "all.csv",
        select_days(0, HISTORY_DAYS, labelled=True)[["transaction_id", "is_fraud"]],
        "labels",
    )
    run_flow(trained_workspace)
    other_settings = trained_workspace.root / "other.toml"
    other_settings.write_text(
        '[detector.threshold]\npercentile = 95\n[[rules]]\nname = "Large"\nmin_amount = 300'
    )
    before = {path: path.read_bytes() for path in trained_workspace.root.rglob("*") if path.is_file()}

    base_result, other_result = json.loads(
        invoke_cli(trained_workspace, "backtest", "--against", other_settings, "--json")
    ).values()
    assert [ranking["name"] for ranking in base_result["rankings"]] == [
        "nightaudit",
        "largest amount",
        "isolation forest",
    ]
    assert (
        base_result["frauds"] == select_days(HISTORY_DAYS - 7, HISTORY_DAYS - 1, labelled=True).is_fraud.sum()
    )
    assert base_result["rankings"][0]["roc_auc"] > 0.7
    assert other_result["rankings"][0]["alerts"] > base_result["rankings"][0]["alerts"]
    assert [note.split()[0] for note in other_result["notes"] if "and was in use" in note] == [
        "detector.threshold.percentile",
        "rules",
    ]
    large = select_days(HISTORY_DAYS - 7, HISTORY_DAYS - 1, labelled=True).query("amount >= 300")
    [rule] = other_result["rules"]
    assert (rule["hits"], rule["precision"]) == (len(large), pytest.approx(large.is_fraud.mean()))
    assert {path: path.read_bytes() for path in trained_workspace.root.rglob("*") if path.is_file()} == before


def test_alerts_include_the_extra_columns_of_the_input_file(trained_workspace):
    rows = with_frauds(select_days(HISTORY_DAYS))
    write_input_file(
        trained_workspace,
        "day.csv",
        rows.assign(**{"Till `#` (no.)": "t-" + rows.transaction_id, "score": "high"}),
    )
    run_flow(trained_workspace)
    alerts = read_published_table(trained_workspace, "alerts.csv").set_index("transaction_id")
    last = rows.transaction_id.iloc[-1]
    assert alerts.loc[last, ["Till `#` (no.)", "row score"]].tolist() == [f"t-{last}", "high"]


def test_explain_shows_another_payment_with_the_same_timestamp(workspace):
    run_ingestion(
        workspace, {"a.csv": "transaction_id,date,amount\ntwin-a,2026-01-13,5.00\ntwin-b,2026-01-13,5.00\n"}
    )
    for transaction_id in "twin-a", "twin-b":
        output = invoke_cli(workspace, "explain", transaction_id)
        assert "twin-a" in output and "twin-b" in output
