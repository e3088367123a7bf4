"""Checks that compare a batch with recent history and decide whether it is held."""

import numpy as np
import pandas as pd
import pytest
from ingestion import run_ingestion
from pipeline_runs import read_stored_labels, read_stored_transactions

from nightaudit.transactions.intake.batch_checks import check_batch

START = pd.Timestamp("2018-08-01", tz="UTC")


def generate_payments(first_day, day_count, rows_per_day=200):
    rng, row_count = np.random.default_rng(first_day + 100), day_count * rows_per_day
    return pd.DataFrame(
        {
            "timestamp": START + pd.to_timedelta(first_day + rng.uniform(0, day_count, row_count), unit="D"),
            "amount": rng.lognormal(3.5, 1, row_count).round(2),
            "account_id": rng.integers(50, size=row_count).astype(str),
            "counterparty_id": rng.integers(500, size=row_count).astype(str),
            "type": rng.choice(["pos", "online", "atm"], row_count),
        }
    )


RECENT, NEXT_DAY = generate_payments(0, 28), generate_payments(28, 1)


def get_failed_checks(batch, recent=RECENT):
    return {check.name: check.outcome for check in check_batch(batch, recent) if check.outcome != "ok"}


@pytest.mark.parametrize(
    "batch", [NEXT_DAY, generate_payments(28, 30), generate_payments(-40, 1, 5)], ids=["day", "month", "late"]
)
def test_normal_batches_pass_all_checks(batch):
    assert check_batch(batch, RECENT)
    assert get_failed_checks(batch) == {}


@pytest.mark.parametrize(
    ("factor", "name"),
    [(100, "amount scale"), (0.01, "amount scale"), (0, "amount scale"), (-1, "amount signs")],
)
def test_rescaling_or_negating_all_amounts_is_unusable(factor, name):
    assert get_failed_checks(NEXT_DAY.assign(amount=NEXT_DAY["amount"] * factor))[name] == "unusable"


@pytest.mark.parametrize(
    ("batch", "name"),
    [
        (NEXT_DAY.assign(account_id=None), "missing account"),
        (generate_payments(28, 1, 6000), "volume"),
        (generate_payments(400, 1, 2), "gaps in the dates"),
    ],
)
def test_broken_export_is_detected(batch, name):
    assert get_failed_checks(batch)[name] == "broken"


@pytest.mark.parametrize(
    ("batch", "name"),
    [
        (NEXT_DAY.assign(amount=NEXT_DAY["amount"] * 5), "amount scale"),
        (NEXT_DAY.assign(type="wire"), "unseen types"),
        (NEXT_DAY.assign(timestamp=NEXT_DAY["timestamp"].dt.floor("D")), "hour drift"),
        (generate_payments(31, 1), "gaps in the dates"),
        (generate_payments(28, 1, 30), "volume"),
    ],
)
def test_other_changes_are_reported_as_drift(batch, name):
    assert name in get_failed_checks(batch)
    assert set(get_failed_checks(batch).values()) == {"drift"}


def test_batch_with_a_fifth_of_very_large_frauds_is_not_held():
    batch = NEXT_DAY.assign(amount=NEXT_DAY["amount"] * np.where(NEXT_DAY.index < 40, 1000, 1))
    assert set(get_failed_checks(batch).values()) <= {"drift"}


def test_account_that_always_pays_large_amounts_is_not_held():
    treasury = {"account_id": "treasury", "amount": lambda rows: rows["amount"] * 1000}
    recent = pd.concat([RECENT, generate_payments(0, 28, 2).assign(**treasury)], ignore_index=True)
    assert get_failed_checks(NEXT_DAY.assign(**treasury), recent).get("amount scale") is None


@pytest.mark.parametrize("row_count", [0, 5])
def test_no_check_runs_without_enough_history(row_count):
    assert check_batch(NEXT_DAY, RECENT.head(row_count)) == []


def generate_flood(row_count, amount_range, **columns):
    rows = generate_payments(28, 1, row_count)
    return rows.assign(amount=np.random.default_rng(0).uniform(*amount_range, row_count).round(2), **columns)


@pytest.mark.parametrize("amount_range", [(0.5, 1.5), (0.01, 0.2), (9000, 20_000), (-90, -10)])
@pytest.mark.parametrize("columns", [{}, {"counterparty_id": "mule"}, {"account_id": "7"}])
@pytest.mark.parametrize("row_count", [600, 3000])
def test_flood_of_added_rows_is_only_drift(row_count, amount_range, columns):
    batch = pd.concat([NEXT_DAY, generate_flood(row_count, amount_range, **columns)], ignore_index=True)
    assert set(get_failed_checks(batch).values()) == {"drift"}


def test_flood_on_a_low_volume_day_is_broken_but_not_unusable():
    batch = pd.concat(
        [NEXT_DAY[:15], generate_flood(200, (0.01, 0.2), counterparty_id="mule")], ignore_index=True
    )
    assert get_failed_checks(batch)["amount scale"] == "broken"


def test_few_future_rows_are_broken_but_a_long_gap_is_drift():
    assert get_failed_checks(generate_payments(280, 1, 15))["gaps in the dates"] == "broken"
    assert (
        get_failed_checks(pd.concat([NEXT_DAY, generate_payments(280, 1, 60)]))["gaps in the dates"]
        == "broken"
    )
    assert get_failed_checks(generate_payments(280, 1))["gaps in the dates"] == "drift"


@pytest.mark.parametrize(("factor", "state"), [(100, "held"), (1, "accepted")])
def test_backfill_is_checked_against_the_days_that_follow_it(workspace, factor, state):
    run_ingestion(workspace, {"history.csv": RECENT})
    older = generate_payments(-90, 30)
    (file,) = run_ingestion(workspace, {"older.csv": older.assign(amount=older.amount * factor)})
    assert (file.state, len(file.checks) > 0) == (state, True)


@pytest.mark.parametrize(
    "rows", [generate_payments(28, 1, 1056), generate_payments(-100, 120, 9)], ids=["day", "months"]
)
def test_outlying_dates_are_quarantined_and_do_not_advance_event_time(workspace, rows):
    (file,) = run_ingestion(workspace, {"day.csv": pd.concat([rows, generate_payments(308, 1, 15)])})
    assert (file.state, file.quarantined) == ("accepted", 15)
    assert read_stored_transactions(workspace).timestamp.max() == rows.timestamp.max().round("us")


def test_held_batch_does_not_advance_the_known_at_of_labels(workspace):
    run_ingestion(workspace, {"history.csv": RECENT.assign(transaction_id=RECENT.index)})
    assert run_ingestion(workspace, {"strays.csv": generate_payments(308, 1, 15)})[0].state == "held"
    run_ingestion(
        workspace, labels={"labels.csv": f"transaction_id,is_fraud\n{RECENT.timestamp.idxmax()},1\n"}
    )
    assert read_stored_labels(workspace).known_at.item() < START + pd.Timedelta(days=29)
