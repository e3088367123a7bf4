from ingestion import run_ingestion
from pipeline_runs import read_stored_transactions

from nightaudit.storage.run import begin_run, edit_ledger
from nightaudit.transactions.history.alerts import QUEUE_COLUMNS, add_alerts
from nightaudit.transactions.history.outcomes import update_outcomes
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.review.suppression import add_weekly_totals, is_similar_to_cleared

PAYMENTS = """transaction_id,timestamp,account_id,merchant,amount,status
paid,2026-03-01 10:00,a,Inn,500,completed
unalerted,2026-03-10 10:00,a,Inn,30,completed
paid again,2026-03-20 10:00,a,Inn,600,completed
tried,2026-03-01 10:00,b,Inn,5000,declined
tried again,2026-03-10 10:00,b,Inn,5000,declined
got through,2026-03-20 10:00,b,Inn,5000,completed
"""


def test_cleared_attempt_does_not_cover_payments_and_fraud_label_ends_suppression(workspace):
    def find_suppressed_ids():
        with edit_ledger(workspace) as ledger:
            update_outcomes(ledger)
            later_rows = add_weekly_totals(History(ledger), rows[~is_alerted])
            return set(later_rows["transaction_id"][is_similar_to_cleared(ledger, later_rows)])

    run_ingestion(workspace, {"march.csv": PAYMENTS})
    rows = with_attempted_amounts(read_stored_transactions(workspace))
    is_alerted = rows["transaction_id"].isin(["paid", "tried"])
    with begin_run(workspace.root, "transactions") as run:
        alert_columns = dict.fromkeys(QUEUE_COLUMNS, "") | {
            "score": 9.0,
            "outcome": "open",
            "left_out": False,
            "others": 0,
        }
        add_alerts(
            run,
            add_weekly_totals(History(run.ledger), rows[is_alerted]).assign(**alert_columns),
            "transactions-1",
        )

    run_ingestion(workspace, labels={"verdicts.csv": "transaction_id,is_fraud\npaid,0\ntried,0"})
    assert find_suppressed_ids() == {"unalerted", "paid again", "tried again"}
    run_ingestion(workspace, labels={"chargebacks.csv": "transaction_id,is_fraud\nunalerted,1"})
    assert find_suppressed_ids() == {"tried again"}
