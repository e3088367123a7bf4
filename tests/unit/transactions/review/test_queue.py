from datetime import date

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from summaries import make_alert_context, make_payments

from nightaudit.settings.reports import ReportSettings
from nightaudit.transactions.review.queue import build_queue
from nightaudit.transactions.review.scores_file import ScoresFile, compute_histogram


@pytest.fixture
def make_queue(masker):
    def make_queue(alerts, activity=None, earlier_alerts=None, **overrides):
        activity = alerts if activity is None else activity
        return build_queue(
            alerts, make_alert_context(activity, earlier_alerts), masker, ReportSettings(**overrides)
        )

    return make_queue


def test_each_account_has_one_entry_ranked_by_highest_score(make_queue):
    alerts = make_payments(4, account_id=list("abab"), score=[9, 10, 12, 11], amount=[5.0, 7, -20, 1])
    entries = make_queue(alerts)
    assert [(entry.account, entry.score, entry.alert_count, entry.amount) for entry in entries] == [
        ("a", 12, 2, 25),
        ("b", 11, 2, 8),
    ]
    assert [alert.transaction_id for alert in entries[0].alerts] == ["T0000002", "T0000000"]
    assert len(entries[0].alerts[0].reasons) == 2


def test_alerts_are_ranked_across_months(make_queue):
    times = pd.to_datetime(["2026-01-05", "2026-02-01", "2026-03-28", "2026-03-30"], utc=True)
    alerts = make_payments(4, account_id=list("abcb"), score=[99, 50, 10, 9], timestamp=times)
    assert [(entry.account, entry.score) for entry in make_queue(alerts)] == [("a", 99), ("b", 50), ("c", 10)]


def test_queue_is_independent_of_row_order(make_queue):
    alerts = make_payments(300, score=9.0)
    assert make_queue(alerts) == make_queue(alerts.sample(frac=1, random_state=0))


def test_truncated_queue_still_counts_every_alert(make_queue):
    alerts = make_payments(3000, account_id=list("abc") * 1000)
    entries = make_queue(alerts, queue_length=2)
    assert [entry.alert_count for entry in entries] == [1000, 1000]
    assert all(len(entry.alerts) < 1000 and len(entry.activity) <= 40 for entry in entries)


def test_each_rule_has_a_quota_of_cases(make_queue):
    rules = [""] * 3 + ["Busy"] * 3 + ["Rare"]
    alerts = make_payments(7, account_id=list("abcdefg"), score=range(7, 0, -1), rules=rules)
    entries = make_queue(alerts, queue_length=2)
    assert [(entry.place, entry.account) for entry in entries] == [(1, "a"), (2, "b"), (4, "d"), (7, "g")]
    assert [entry.activity[0].amount for entry in entries] == alerts["amount"][[0, 1, 3, 6]].tolist()

    [entry] = make_queue(make_payments(300, account_id="a", score=range(300), rules=["Rare"] + [""] * 299))
    assert entry.alerts[-1].rules == ["Rare"]


def test_chart_shows_account_payments_around_the_alert(make_queue):
    activity = make_payments(200, account_id=list("ab") * 100, amount=np.arange(200.0))
    [entry] = make_queue(activity.iloc[[100]], activity)
    assert [payment.amount for payment in entry.activity] == list(range(44, 124, 2))
    [flagged] = [payment for payment in entry.activity if payment.flagged]
    assert flagged.timestamp.isoformat() == entry.alerts[0].timestamp.isoformat()


def test_alert_older_than_activity_is_charted(make_queue):
    alerts = make_payments(1)
    [entry] = make_queue(alerts, alerts.iloc[:0])
    assert [payment.flagged for payment in entry.activity] == [True]


def test_alerted_before_is_date_of_earlier_alert(make_queue):
    alerts = make_payments(2, account_id=["a", "b"], score=[10, 9])
    earlier_alerts = alerts[1:].assign(timestamp=pd.Timestamp("2026-05-20 10:00Z"), outcome="fraud")
    assert [entry.alerted_before for entry in make_queue(alerts, earlier_alerts=earlier_alerts)] == [
        None,
        date(2026, 5, 20),
    ]


def test_alerts_with_shared_value_form_a_separate_case(make_queue):
    shared = {"shared_column": ["device"] * 3 + [None], "shared_value": ["D7"] * 3 + [None]}
    entries = make_queue(make_payments(4, account_id=list("abca"), score=[9, 12, 9, 10], **shared))
    assert [(entry.name, entry.alert_count) for entry in entries] == [("3 accounts, device D7", 3), ("a", 1)]
    assert {alert.account for alert in entries[0].alerts} == set("abc")


def test_source_without_accounts_is_one_entry_named_after_the_source(make_queue):
    [entry] = make_queue(make_payments(30, account_id=None, counterparty_id=None, type=None, reasons=""))
    assert (entry.account, len(entry.alerts)) == ("default", 30)
    assert (entry.alerts[0].counterparty, entry.alerts[0].type, entry.alerts[0].reasons) == (None, None, [])


def test_cards_are_masked_in_every_field_except_transaction_id(make_queue):
    card = "4111111111111234"
    texts = dict.fromkeys(["account_id", "counterparty_id", "type", "reasons"], card)
    [entry] = make_queue(make_payments(1, transaction_id="9000000000000000001", **texts))
    assert card not in entry.model_dump_json()
    assert entry.alerts[0].transaction_id == "9000000000000000001"


def test_queue_is_empty_without_alerts(make_queue):
    assert make_queue(make_payments().iloc[:0]) == []


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), max_size=30), st.floats(-1e6, 1e6))
def test_histogram_counts_each_score_on_its_side_of_the_threshold(scores, threshold):
    histogram = compute_histogram(lambda: [scores[::2], scores[1::2]], threshold)
    assert sum(histogram.counts) == len(scores)
    assert sum(histogram.counts[histogram.edges.index(threshold) :]) == sum(
        score > threshold for score in scores
    )
    assert len(histogram.counts) <= 43


def test_outlier_does_not_widen_histogram_bins():
    scores = np.append(np.random.default_rng(0).normal(5, 1, 10_000), 1e9)
    assert max(compute_histogram(lambda: [scores], 8).counts) < 2500


@pytest.mark.parametrize(
    ("queue_order", "expected_accounts", "expected_scores"),
    [("expected_loss", "bacde", [7, 8]), ("risk", "dacbe", [8, 7])],
)
def test_cases_are_sorted_by_queue_order(make_queue, queue_order, expected_accounts, expected_scores):
    alerts = make_payments(
        6,
        account_id=list("abbcde"),
        score=[10, 8, 7, 9, 11, 6],
        probability=[0.75, 0.5, 0.25, 0.625, np.nan, np.nan],
        amount=[100.0, 80, -200, 0, 999, 9999],
    )
    entries = {entry.account: entry for entry in make_queue(alerts, queue_order=queue_order)}
    assert "".join(entries) == expected_accounts
    assert [entry.place for entry in entries.values()] == [1, 2, 3, 4, 5]
    assert [entries[account].expected_loss for account in "abcde"] == [75, 90, 0, None, None]
    assert [alert.score for alert in entries["b"].alerts] == expected_scores
    assert entries["b"].score == 8


def test_highest_risk_alert_is_listed_despite_a_low_expected_loss(make_queue):
    alerts = make_payments(
        300, account_id="a", probability=0.5, amount=np.arange(300.0), score=-np.arange(300.0)
    )
    [entry] = make_queue(alerts)
    assert (entry.alerts[0].amount, entry.highest_risk_alert.score) == (299, 0)


def test_scores_file_has_null_estimates_while_uncalibrated(tmp_path, masker):
    rows = make_payments(3, source="default", alert=False)
    table = pq.read_table(ScoresFile.write(tmp_path / "scores.parquet", [rows], masker, "UTC").path)
    assert table.column_names[3:] == ["score", "alert", "probability", "expected_loss"]
    assert table["probability"].null_count == table["expected_loss"].null_count == 3


def test_histogram_of_a_cost_threshold_counts_expected_losses(tmp_path, masker):
    rows = make_payments(3, source="default", alert=False, score=0.0, probability=0.5, amount=[2.0, 12, 900])
    scores_file = ScoresFile.write(tmp_path / "scores.parquet", [rows], masker, "UTC")
    histogram = scores_file.compute_histogram(5, is_cost_threshold=True)
    assert sum(histogram.counts[histogram.edges.index(5) :]) == 2
