import pandas as pd
from ingestion import run_ingestion

from nightaudit.storage.ledger import open_ledger
from nightaudit.transactions.extra_columns import ExtraColumn
from nightaudit.transactions.features.profile import Entity
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.review.cases import assign_cases


def test_shared_case_requires_enough_accounts_within_a_week_and_an_elevated_alert_rate(workspace):
    def make_merchant_payments(merchant, account_count, alert_count, days_apart=0, device="n/a"):
        timestamps = pd.Timestamp("2026-01-13") + pd.to_timedelta(
            [n * days_apart for n in range(account_count)], "D"
        )
        rows = pd.DataFrame(
            {"timestamp": timestamps, "account_id": range(account_count), "counterparty_id": merchant}
        )
        return rows.assign(amount=[99] * alert_count + [1] * (account_count - alert_count), device=device)

    rows = [
        make_merchant_payments("Mule", 6, 5),
        make_merchant_payments("Few", 4, 4),
        make_merchant_payments("Large", 900, 8),
        make_merchant_payments("Slow", 6, 6, 2),
    ]
    rows += [
        make_merchant_payments("Ring A", 5, 5, device="D7"),
        make_merchant_payments("Ring B", 6, 6, device="D7"),
    ]
    rows = [table.assign(unit="Parks") for table in rows]
    rows += [
        make_merchant_payments(f"Shop {n}", 3, 3).assign(
            unit="Renamed", account_id=[3 * n, 3 * n + 1, 3 * n + 2]
        )
        for n in (0, 1)
    ]
    entities = [
        Entity(kind="identifier", column=ExtraColumn(name="device", role="identifier", why="")),
        Entity(
            kind="category", column=ExtraColumn(name="unit", role="category", why=""), shares={"Parks": 1}
        ),
    ]
    run_ingestion(workspace, {"all.csv": pd.concat(rows)})
    with open_ledger(workspace) as ledger:
        history = History(ledger)
        keys = history.read(history.list_parts(), ["key", "amount"]).query("amount == 99")["key"].to_numpy()
        cases = assign_cases(
            history, history.list_parts(), history.read_full_rows(history.list_parts(), keys), entities
        )
    assert cases.value_counts(["shared_column", "shared_value"]).to_dict() == {
        ("device", "D7"): 11,
        ("counterparty", "Mule"): 5,
        ("unit", "Renamed"): 6,
    }
