"""The first run on a workspace of format 2, whose detector this release cannot run."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from pipeline_runs import (
    read_run_scores,
    read_stored_labels,
    read_stored_transactions,
    run_flow,
    write_input_file,
)
from typer.testing import CliRunner

from nightaudit.cli.app import app


def connect_without_migrating(workspace):
    return closing(sqlite3.connect(workspace.ledger_file, autocommit=True))


def read_outcomes(workspace):
    with connect_without_migrating(workspace) as connection:
        return dict(connection.execute("SELECT key, outcome FROM alerts"))


def test_verdicts_suppression_and_open_alerts_survive_the_upgrade(unpack, prefect):
    workspace = unpack("format-2")
    # The archive's cleared alert suppresses nothing, because its pair also has a fraud. So clear another.
    with connect_without_migrating(workspace) as connection:
        query = "SELECT key FROM alerts WHERE outcome = 'open' AND amount = 50000 ORDER BY key LIMIT 2"
        keys = [key for (key,) in connection.execute(query)]
        connection.execute(
            "UPDATE alerts SET outcome = 'cleared', reviewed = timestamp WHERE key = ?", keys[:1]
        )
    outcomes, labels = read_outcomes(workspace), read_stored_labels(workspace)
    next_day = pd.read_csv(workspace.root.with_name("given") / "next.csv", dtype="str")
    repeated_payments = read_stored_transactions(workspace).set_index("key").loc[keys]
    repeated_payments = repeated_payments[["account_id", "counterparty_id", "type", "amount"]].assign(
        transaction_id=["cleared pair", "open pair"], timestamp=next_day["timestamp"].max()
    )
    write_input_file(workspace, "next.csv", pd.concat([next_day, repeated_payments]))
    workspace.settings_file.write_text('[detector.threshold]\nrule = "cost"\nreview_cost = 20')

    summary = run_flow(workspace)

    assert (summary.status, summary.model_version) == ("ok", "transactions-2")
    assert outcomes.items() <= read_outcomes(workspace).items()
    pd.testing.assert_frame_equal(read_stored_labels(workspace), labels)
    alerts, suppressed = (
        pd.read_csv(workspace.root / summary.report_dir / name, index_col="transaction_id")
        for name in ("alerts.csv", "left_out.csv")
    )
    assert suppressed.index.tolist() == ["cleared pair"]
    assert "open pair" in alerts.index
    assert sum(entry.alert_count for entry in summary.unreviewed) == list(outcomes.values()).count("open")
    assert {entry.expected_loss for entry in summary.unreviewed} == {None}

    # The new detector is calibrated on the stored labels, so its cost threshold applies.
    assert (summary.threshold, summary.is_cost_threshold, summary.next_is_cost_threshold) == (20, True, True)
    scores = read_run_scores(workspace, summary).set_index("transaction_id").drop("cleared pair")
    assert scores["alert"].equals(scores["expected_loss"] > 20)
    expected_loss = scores.loc["open pair", "expected_loss"]
    assert alerts.loc["open pair", "expected_loss"] == pytest.approx(expected_loss, abs=1e-4)
    arguments = ["explain", "open pair", "-w", str(workspace.root)]
    assert f"Expected loss {expected_loss:,.2f}." in CliRunner().invoke(app, arguments).output
    unreviewed = run_flow(workspace).unreviewed
    assert unreviewed[0].expected_loss == pytest.approx(summary.queue[0].expected_loss)
