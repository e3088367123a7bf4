"""Rules, suppression of cleared payments and cases in the transactions flow."""

import shutil

import pandas as pd
import pytest
from ingestion import run_ingestion
from pipeline_runs import (
    HISTORY_DAYS,
    copy_workspace,
    read_run_scores,
    run_flow,
    select_days,
    write_input_file,
)

pytestmark = pytest.mark.usefixtures("prefect")

TODAY = HISTORY_DAYS
CARDS = select_days(0, TODAY - 1).account_id.unique()
PAIR_COLUMNS = ["account_id", "counterparty_id"]


def build_day(day, *payments):
    """Return the transactions of `day`, plus `payments` given as (id, card index, counterparty, amount)."""
    extra_rows = pd.DataFrame(payments, columns=["transaction_id", *PAIR_COLUMNS, "amount"])
    extra_rows["account_id"] = CARDS[extra_rows.account_id]
    return pd.concat(
        [select_days(day), extra_rows.assign(timestamp=select_days(day).timestamp.max(), type="travel")]
    )


def read_alerts(workspace, summary, name="alerts.csv"):
    return pd.read_csv(workspace.root / summary.report_dir / name).set_index("transaction_id")


def test_payment_similar_to_a_cleared_one_is_suppressed_unless_an_exception_applies(
    trained_workspace, tmp_path
):
    names = ["like", "larger", "run", "ruled", "fraud", "bulk", "elsewhere", "reversed"]
    first = build_day(TODAY, *((name, card, name, 9000.0) for card, name in enumerate(names)))
    write_input_file(trained_workspace, "first.csv", first)
    queue = read_alerts(trained_workspace, run_flow(trained_workspace)).loc[names].drop("bulk")
    queue["is_fraud"] = ["fraud" if name == "fraud" else "false alarm" for name in queue.index]
    bulk = first[["transaction_id"]].assign(is_fraud=0).query("transaction_id != 'fraud'")
    run_ingestion(trained_workspace, labels={"verdicts.csv": queue, "bulk.csv": bulk})
    write_input_file(trained_workspace, "chargeback.csv", "transaction_id,is_fraud\nreversed,1", "labels")

    amounts = {"larger": 180_000.0, "like": 9500.0}
    repeated_payments = [
        (f"{name} 2", card, name.replace("elsewhere", "other"), amounts.get(name, 9000.0))
        for card, name in enumerate(names)
    ]
    write_input_file(
        trained_workspace,
        "second.csv",
        build_day(TODAY + 5, *repeated_payments, ("run 3", 2, "run", 8000.0), ("run 4", 2, "run", 7000.0)),
    )
    workspace_without_rules = copy_workspace(trained_workspace, tmp_path / "unruled")
    trained_workspace.settings_file.write_text(
        '[[rules]]\nname = "Watched"\nmatches = { counterparty_id = "ruled" }'
    )
    summary = run_flow(trained_workspace)
    alerts, scores = (
        read_alerts(trained_workspace, summary),
        read_run_scores(trained_workspace, summary).set_index("transaction_id"),
    )

    assert (summary.left_out, read_alerts(trained_workspace, summary, "left_out.csv").index.tolist()) == (
        1,
        ["like 2"],
    )
    assert {f"{name} 2" for name in names} - set(alerts.index) == {"like 2"}
    assert alerts.loc["ruled 2", ["rules", "by_model"]].tolist() == ["Watched", 0]
    assert scores.score["like 2"] > summary.threshold
    assert set(scores.index[scores.alert]) == set(alerts.index[alerts.by_model == 1])
    pd.testing.assert_frame_equal(
        read_run_scores(trained_workspace, summary),
        read_run_scores(workspace_without_rules, run_flow(workspace_without_rules)),
    )


def test_payment_over_ten_times_a_cleared_one_is_alerted_regardless_of_score(trained_workspace):
    trained_workspace.settings_file.write_text(
        '[[rules]]\nname = "Watched"\nmatches = { transaction_id = "^small" }'
    )
    typical = select_days(TODAY + 1).query("amount > 10").drop_duplicates("account_id").head(20)
    is_much_larger = typical.index.isin(typical.index[:10])
    small = typical.assign(
        transaction_id="small " + typical.transaction_id,
        timestamp=typical.timestamp - pd.Timedelta(days=1),
        amount=typical.amount / (9 + 11 * is_much_larger),
    )
    write_input_file(
        trained_workspace, "first.csv", pd.concat([select_days(TODAY), small.round({"amount": 4})])
    )
    queue = read_alerts(trained_workspace, run_flow(trained_workspace)).loc[small.transaction_id]
    write_input_file(trained_workspace, "verdicts.csv", queue.assign(is_fraud=0), "labels")
    write_input_file(trained_workspace, "second.csv", select_days(TODAY + 1))
    summary = run_flow(trained_workspace)
    scores = (
        read_run_scores(trained_workspace, summary).set_index("transaction_id").loc[typical.transaction_id]
    )
    is_below_threshold = (scores.score < summary.threshold).to_numpy()
    assert set(zip(is_much_larger[is_below_threshold], scores.alert[is_below_threshold], strict=True)) == {
        (True, True),
        (False, False),
    }
    reasons = read_alerts(trained_workspace, summary).reasons[typical.transaction_id[is_much_larger]]
    assert reasons.str.contains(r"is 20 times the [\d.]+ cleared for this counterparty").all()


def test_rule_hit_names_its_group_across_runs_and_accepts_a_label(trained_workspace):
    trained_workspace.settings_file.write_text(
        '[[rules]]\nname = "Twice"\ntest = "duplicate"\nwithin_days = 3'
    )
    shop = select_days(0, TODAY - 1).query("account_id == @CARDS[0]").counterparty_id.mode()[0]
    first = build_day(TODAY, ("a", 0, shop, 31.07))
    write_input_file(trained_workspace, "first.csv", first)
    run_flow(trained_workspace)
    write_input_file(trained_workspace, "second.csv", build_day(TODAY + 1, ("b", 0, shop, 31.07)))
    summary = run_flow(trained_workspace)
    hit = read_alerts(trained_workspace, summary).loc[["b"]]
    assert hit.rules.item() == "Twice"
    assert hit.grouped_with.item().endswith(f"(inbox/transactions/first.csv, line {len(first) + 1})")

    def get_unreviewed_alerts(summary):
        return {alert.transaction_id: alert for entry in summary.unreviewed for alert in entry.alerts}

    assert [
        other.transaction_id for other in get_unreviewed_alerts(run_flow(trained_workspace))["b"].others
    ] == ["a"]
    write_input_file(trained_workspace, "verdict.csv", hit.assign(is_fraud=1), "labels")
    assert "b" not in get_unreviewed_alerts(run_flow(trained_workspace))


def test_labels_for_the_first_report_count_regardless_of_payment_age(trained_workspace, initial_run):
    queue = read_alerts(trained_workspace, initial_run[1]).sort_values("timestamp")
    write_input_file(trained_workspace, "verdicts.csv", queue.head(3).assign(is_fraud=[1, 0, 0]), "labels")
    summary = run_flow(trained_workspace)
    assert (summary.track_record.alerts_judged, summary.track_record.frauds_alerted) == (3, 1)
    assert [(run.run, run.alerts) for run in summary.open_runs] == [(initial_run[1].run, len(queue) - 3)]


def test_accounts_that_share_a_counterparty_or_device_form_one_case(trained_workspace):
    mule = [(f"m{card}", card, "Mule", 9000.0 + card) for card in range(40)]
    ring = [(f"r{card}", card, f"Shop {card}", 8000.0 + card) for card in range(40, 50)]
    rows = build_day(TODAY, *mule, *ring)
    write_input_file(
        trained_workspace,
        "today.csv",
        rows.assign(device=rows.device.mask(rows.transaction_id.str[0] == "r", "D7")),
    )
    summary = run_flow(trained_workspace)
    shared_case_names = {entry.name for entry in summary.queue if entry.accounts > 1}
    assert shared_case_names == {"40 accounts, counterparty Mule", "10 accounts, device D7"}
    assert (
        read_alerts(trained_workspace, summary).query("in_common == 'counterparty Mule'").place.nunique() == 1
    )
    assert shared_case_names <= {entry.name for entry in run_flow(trained_workspace).unreviewed}


def test_later_council_months_rarely_alert_on_cleared_payments(workspace, public_data):
    def run_months(*months, retrain=False):
        for month in months:
            shutil.copy(
                public_data / f"council/birmingham_2017{month:02}.csv.gz",
                workspace.get_inbox_directory("transactions"),
            )
        return read_alerts(workspace, run_flow(workspace, retrain))

    reviewed = run_months(*range(1, 8), retrain=True)
    write_input_file(workspace, "verdicts.csv", reviewed.assign(is_fraud="false alarm"), "labels")
    cleared = reviewed.groupby(PAIR_COLUMNS).amount.max().rename("cleared")
    later = pd.concat([run_months(8), run_months(9)]).join(cleared, on=PAIR_COLUMNS)
    assert (later.amount <= later.cleared).mean() <= 0.1

    (card, merchant), amount = next(cleared[cleared > 1000].items())
    header = "TRANS DATE;BILLING GROSS AMT;MERCHANT NAME;CARD NUMBER"
    write_input_file(workspace, "october.csv", f"{header}\n13/10/17;{20 * amount:.2f};{merchant};{card}\n")
    assert run_months().amount.tolist() == [pytest.approx(20 * amount)]
