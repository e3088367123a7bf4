"""What trained detectors score, and why."""

import numpy as np
import pandas as pd
import pytest
from detector_examples import (
    DAY,
    MINUTE,
    append_rows,
    create_dataset,
    create_labels,
    create_payments,
    get_day,
    score_selected,
    select_added,
    train_until,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nightaudit.transactions.batch_scoring import score_rows
from nightaudit.transactions.evaluation.metrics import compute_average_precision
from nightaudit.transactions.features.reasons import REASON_SEPARATOR
from nightaudit.workers import Workers


def measure_precision(detector, rows, labels=None):
    is_later = rows["timestamp"] >= get_day(60)
    scores = score_selected(detector, rows, is_later, labels, "none")["score"]
    return compute_average_precision(rows["is_fraud"][is_later], scores)


def score_added(detector, rows, *added):
    rows = append_rows(rows, *added)
    return score_selected(detector, rows, select_added(rows))


@pytest.fixture
def busy_account(rows):
    return rows["account_id"][~rows["account_id"].isin(rows["account_id"][rows["is_fraud"]])].mode()[0]


def test_frauds_rank_high_without_labels_and_higher_with_them(
    unlabelled_candidate, labelled_candidate, rows, labels
):
    without_labels = measure_precision(unlabelled_candidate.detector, rows)
    assert 0.45 < without_labels < measure_precision(labelled_candidate.detector, rows, labels) - 0.05


@settings(
    derandomize=True, database=None, deadline=None, max_examples=4, suppress_health_check=list(HealthCheck)
)
@given(hours=st.integers(30 * 24, 68 * 24), dates_only=st.booleans(), seed=st.integers(0, 99))
def test_a_score_ignores_row_order_later_rows_later_labels_and_rows_past_the_lookback(
    detector, rows, hours, dates_only, seed
):
    rows = rows[pd.factorize(rows["account_id"])[0] % 2 == 0]
    rows = rows.assign(timestamp=rows["timestamp"].dt.floor("D" if dates_only else "s"))
    labels, end = (
        create_labels(rows, np.random.default_rng(seed).integers(-1, 15, len(rows)) * DAY),
        get_day(hours / 24),
    )
    expected = score_selected(detector, rows, rows["timestamp"] > get_day(20), labels, "none")["score"]
    subset = rows[rows["timestamp"].between(end - 21 * DAY, end)].sample(frac=1, random_state=seed)
    actual = score_selected(
        detector, subset, subset["timestamp"] >= end - DAY, labels[labels["known_at"] <= end]
    )
    assert len(actual) > 200
    np.testing.assert_allclose(actual["score"], expected[actual.index], atol=1e-4)


def test_the_engine_gives_the_in_memory_scores_and_reasons_in_any_partitioning(
    detector, rows, labels, monkeypatch
):
    rows = rows.assign(
        account_id=rows["account_id"].mask(rows.index % 9 == 0),
        device=rows["device"].mask(rows.index % 7 == 0),
    )
    dataset, plan = create_dataset(rows, labels), detector.manifest_.create_feature_set()
    monkeypatch.setattr(Workers, "choose_partition_bytes", lambda *_: 4e6)
    selection = dataset.select_since(get_day(67))
    actual = score_rows(
        dataset, selection, plan, lambda features: detector.score_features(features, "alerts")
    ).to_frame()
    expected = score_selected(detector, rows, rows["timestamp"] >= get_day(67), labels)
    expected = expected.loc[dataset.source.rows.index[-len(expected) :]]
    assert expected["alert"].any()
    np.testing.assert_allclose(actual["score"], expected["score"], atol=1e-4)
    has_no_cell = ~actual["reasons"].str.contains("\x1f").to_numpy()
    assert actual["reasons"][has_no_cell].tolist() == expected["reasons"][has_no_cell].tolist()


@pytest.mark.parametrize("has_labels", [False, True])
def test_nights_without_fraud_raise_about_the_intended_share_of_alerts(
    unlabelled_candidate, labelled_candidate, rows, labels, has_labels
):
    detector = (labelled_candidate if has_labels else unlabelled_candidate).detector
    clean = rows[~rows["is_fraud"] | (rows["timestamp"] < get_day(60))]
    results = score_selected(
        detector, clean, clean["timestamp"] >= get_day(60), labels if has_labels else None
    )
    assert 0.002 < results["alert"].mean() < 0.01


def test_a_night_with_a_fifth_of_fraud_raises_many_alerts(detector, rows):
    victims = rows["account_id"].drop_duplicates()[:50].repeat(4).to_numpy()
    attack = create_payments(victims, get_day(65) + np.arange(200) % 4 * 50 * MINUTE, 600.0)
    assert score_added(detector, rows, attack)["alert"].mean() > 0.9


def test_card_testing_is_an_alert_with_its_reason(unlabelled_candidate, rows, busy_account):
    attack = create_payments(busy_account, get_day(65.2) + np.arange(6) * 3 * MINUTE, 1.5)
    results = score_added(unlabelled_candidate.detector, rows, attack)
    assert results["alert"][4:].all()
    assert "6 payments to this counterparty in 24 hours" in results["reasons"].iloc[-1]


def test_a_flood_of_tiny_payments_from_unseen_cards_at_one_shop_leads_the_ranking(detector, rows):
    times, cents = get_day(65) + np.arange(1000) * MINUTE, np.random.default_rng(0).integers(50, 150, 1000)
    rows = append_rows(rows, create_payments([f"new{n}" for n in range(1000)], times, cents / 100))
    results = score_selected(detector, rows, rows["timestamp"].between(get_day(65), get_day(66)))
    is_flood = select_added(rows)[results.index]
    assert results["alert"][is_flood].mean() > 0.8
    assert is_flood[results["score"].nlargest(100).index].mean() > 0.8
    assert "This counterparty" in results["reasons"][is_flood].iloc[-1]


def test_ordinary_payments_through_one_device_are_alerted_and_the_reason_names_it(detector, rows):
    cards = rows["account_id"].drop_duplicates()[:8].to_numpy()
    ring = create_payments(cards, get_day(65.6) + np.arange(8) * MINUTE, np.arange(8) + 30.0).assign(
        device="X1"
    )
    last = score_added(detector, rows, ring).iloc[-1]
    assert last["alert"]
    assert 'device "X1" was used by at least 8 accounts in 24 hours' in last["reasons"]


def test_a_renamed_category_value_raises_no_flood(detector, rows):
    is_later = rows["timestamp"] >= get_day(69)
    renamed = rows.assign(entry=rows["entry"].mask(is_later & (rows["entry"] == "contactless"), "tap"))
    before, after = (score_selected(detector, each, is_later)["alert"].sum() for each in (rows, renamed))
    assert after <= before + 5


def test_a_new_account_with_30000_ordinary_payments_raises_few_alerts(detector, rows):
    bulk = rows[~rows["is_fraud"]].sample(30_000, random_state=0)
    times = get_day(65) + (bulk["timestamp"] - bulk["timestamp"].dt.floor("D"))
    bulk = bulk.assign(account_id="new", timestamp=times, transaction_id="added " + bulk["transaction_id"])
    assert score_added(detector, rows, bulk)["alert"].mean() < 0.02


def test_anomalies_that_labels_call_legitimate_rank_below_frauds_of_the_known_kinds(rows):
    players, turns = np.divmod(np.arange(22 * 80), 80)
    times, names = get_day(3.5) + pd.to_timedelta(players * 3 * 1440 + turns, "min"), players.astype(str)
    games = create_payments(
        np.strings.add("player", names), times, 0.99, np.strings.add("Arcade ", names), "game", False
    )
    rows = append_rows(rows, games)
    labels, is_later = create_labels(rows), rows["timestamp"] >= get_day(60)
    scores = score_selected(train_until(rows, get_day(60), labels).detector, rows, is_later, labels, "none")[
        "score"
    ]
    assert scores[rows["type"] == "game"].max() < scores[rows["is_fraud"]].median()


def test_a_very_large_payment_is_explained_in_the_units_of_the_data(detector, rows, busy_account):
    [reasons] = score_added(
        detector, rows, create_payments(busy_account, [get_day(65.6)], 9124.0, type="cafe")
    )["reasons"]
    assert any(reason.startswith("9,124.00 is ") for reason in reasons.split(REASON_SEPARATOR))


def test_alerts_and_only_alerts_have_up_to_three_reasons_that_name_no_card(detector, rows, labels):
    results = score_selected(detector, rows, rows["timestamp"] >= get_day(60), labels)
    assert (results["reasons"] != "").equals(results["alert"])
    assert results["reasons"].str.count(r"\|").max() == 2
    assert not results["reasons"].str.contains(r"\d{6}|nan|inf\b").any()
    assert results["reasons"][results["alert"]].str.contains(r"\d").mean() > 0.95


def test_new_labels_raise_a_shops_scores_without_retraining_until_they_are_reversed(detector, rows):
    frauds = create_payments(
        [f"a{n}" for n in range(6)], get_day(58) + np.arange(6) * DAY / 2, 30.0, "New Shop"
    )
    rows = append_rows(rows, frauds, create_payments("b", [get_day(66)], 30.0, "New Shop"))
    labels = create_labels(frauds, DAY)
    reversals = labels.assign(is_fraud=False, known_at=get_day(65))
    before, known, cleared = (
        score_selected(detector, rows, rows["account_id"] == "b", each, "all").iloc[0]
        for each in (None, labels, pd.concat([labels, reversals]))
    )
    assert known["score"] > before["score"] + 1
    assert "This counterparty had 6 known frauds in the last 20 days" in known["reasons"]
    assert cleared["score"] == before["score"]


@pytest.mark.parametrize("amount", [25.0, 0.0, -40.0, 1e300])
def test_a_first_payment_of_an_unseen_type_is_scored(detector, amount):
    first = create_payments("new", [get_day(65.5)], amount, counterparty=None, type="never seen")
    [result] = score_selected(detector, first, [True], explained="all").itertuples()
    assert np.isfinite(result.score)
    assert result.alert == (amount > 1000) or amount == 0
    assert result.reasons


def test_extra_columns_may_be_absent_or_change_their_spelling(detector, rows):
    is_later = rows["timestamp"] >= get_day(69)
    expected = score_selected(detector, rows, is_later)
    assert score_selected(detector, rows.rename(columns={"km_from_home": "KM from home"}), is_later).equals(
        expected
    )
    without_columns = score_selected(
        detector, rows.drop(columns=["device", "entry", "km_from_home"]), is_later
    )
    assert np.isfinite(without_columns["score"]).all()
    assert without_columns["alert"].sum() <= expected["alert"].sum() * 1.5


@pytest.mark.parametrize("has_labels", [False, True])
def test_twenty_columns_of_noise_cost_under_five_percent(
    unlabelled_candidate, labelled_candidate, rows, labels, has_labels
):
    random, labels = np.random.default_rng(0), labels if has_labels else None
    noisy = rows.assign(
        **{f"number{n}": random.normal(size=len(rows)).round(3) for n in range(12)},
        **{
            f"word{n}": np.strings.add("w", random.integers(3**n, size=len(rows)).astype(str))
            for n in range(1, 9)
        },
    )
    baseline = measure_precision(
        (labelled_candidate if has_labels else unlabelled_candidate).detector, rows, labels
    )
    assert (
        measure_precision(train_until(noisy, get_day(60), labels).detector, noisy, labels) > 0.95 * baseline
    )
