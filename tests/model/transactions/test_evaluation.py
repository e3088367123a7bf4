"""Learning from verdicts, promotion and backtests."""

import numpy as np
import pandas as pd
import pytest
from detector_examples import (
    DAY,
    SETTINGS,
    append_rows,
    create_dataset,
    create_frame_data,
    create_labels,
    create_payments,
    generate_rows,
    get_day,
    score_selected,
    select_added,
    train_until,
)

from nightaudit.errors import InsufficientDataError, UsageError
from nightaudit.transactions.evaluation.backtest import EvaluationPeriod, run_backtest
from nightaudit.transactions.evaluation.metrics import compute_average_precision
from nightaudit.transactions.evaluation.promotion import (
    AVERAGE_PRECISION,
    apply_promotion_rule,
    decide_promotion,
)


def create_verdicts(rows):
    return create_labels(rows).assign(known_at=get_day(60), alerted=True)


@pytest.fixture(scope="module")
def first_alerts(unlabelled_candidate, rows):
    results = score_selected(
        unlabelled_candidate.detector, rows, rows["timestamp"] < get_day(60), explained="none"
    )
    return rows.loc[results.index[results["alert"]]]


def test_twenty_confirmed_frauds_raise_other_accounts_payments_of_that_kind(unlabelled_candidate, rows):
    cards, shops = (
        rows["account_id"].drop_duplicates()[:30].to_numpy(),
        [f"Elm Fuel {n % 5 + 1}" for n in range(30)],
    )
    times = get_day(50.5) + pd.to_timedelta(np.r_[np.arange(20) / 2.2, 11 + np.arange(10) / 2], "D")
    rows = append_rows(
        rows,
        create_payments(cards, times, 150.0 + np.arange(30), shops, "fuel").assign(entry="keyed"),
    )
    is_added, is_later = select_added(rows), rows["timestamp"] >= get_day(60)
    verdicts = create_verdicts(rows[is_added & ~is_later])
    candidate = train_until(rows, get_day(60), verdicts)

    def compute_median_rank(detector, labels):
        return (
            score_selected(detector, rows, is_later, labels, "none")["score"]
            .rank(ascending=False)[is_added]
            .median()
        )

    before, after = (
        compute_median_rank(unlabelled_candidate.detector, None),
        compute_median_rank(candidate.detector, verdicts),
    )
    assert len(verdicts) == 20
    assert after < before / 1.5
    assert decide_promotion(candidate, unlabelled_candidate.detector).outcome == "promoted"


@pytest.mark.parametrize("kind", ["four mistaken", "false alarms only"])
def test_twenty_verdicts_never_make_the_ranking_much_worse(unlabelled_candidate, rows, first_alerts, kind):
    has_mistakes, is_later = kind == "four mistaken", rows["timestamp"] >= get_day(60)
    verdicts = create_verdicts(
        first_alerts[~first_alerts["is_fraud"] | has_mistakes].sample(20, random_state=0)
    )
    verdicts["is_fraud"] ^= (np.arange(20) % 5 == 0) & has_mistakes
    before, after = (
        compute_average_precision(
            rows["is_fraud"][is_later], score_selected(detector, rows, is_later)["score"]
        )
        for detector in (unlabelled_candidate.detector, train_until(rows, get_day(60), verdicts).detector)
    )
    assert after > 0.95 * before


def test_a_model_that_learned_from_wrongly_cleared_alerts_is_not_promoted(
    unlabelled_candidate, rows, first_alerts
):
    candidate = train_until(rows, get_day(60), create_verdicts(first_alerts).assign(is_fraud=False))
    decision = decide_promotion(candidate, unlabelled_candidate.detector)
    assert decision.outcome == "kept"
    assert "only inflated amounts could be tested" in decision.reason


def test_a_model_that_learned_from_correct_verdicts_is_promoted(unlabelled_candidate, rows, first_alerts):
    decision = decide_promotion(
        train_until(rows, get_day(60), create_verdicts(first_alerts)), unlabelled_candidate.detector
    )
    assert decision.outcome == "promoted"
    assert decision.figures[0].name == "recall of confirmed frauds"


def test_a_model_with_labels_beats_one_without_and_is_promoted_with_its_figures(
    unlabelled_candidate, labelled_candidate
):
    decision = decide_promotion(labelled_candidate, unlabelled_candidate.detector)
    figures = {figure.name: figure for figure in decision.figures}
    assert decision.outcome == "promoted"
    assert figures["average precision"].candidate > figures["average precision"].current
    assert 0.3 < figures["share of them labelled"].candidate < 1
    assert set(decision.curves) == {"autoencoder training", "autoencoder validation", "ranker training"}


def test_a_model_ties_with_itself(detector, unlabelled_candidate, labelled_candidate):
    candidate = labelled_candidate if detector is labelled_candidate.detector else unlabelled_candidate
    metric, *_ = decide_promotion(candidate, detector).figures
    assert metric.candidate == pytest.approx(metric.current)


@pytest.mark.parametrize(
    ("loss", "case_count", "expected"), [(0.01, 10_000, True), (0.1, 10_000, False), (0.1, 10, True)]
)
def test_a_loss_within_the_tolerance_or_the_noise_does_not_prevent_promotion(loss, case_count, expected):
    old = np.full(100, 0.6)
    is_promoted, reason = apply_promotion_rule(
        AVERAGE_PRECISION, old - loss + np.tile([0.3, -0.3], 50), old, case_count
    )
    assert is_promoted == expected
    assert "as good or better" not in reason


def test_a_model_that_reads_a_column_which_is_now_excluded_is_replaced(labelled_candidate, rows):
    settings = SETTINGS.model_copy(update={"roles": {"Device": "ignore"}})
    decision = decide_promotion(
        train_until(rows[:2000], get_day(60), settings=settings), labelled_candidate.detector
    )
    assert (decision.outcome, decision.warnings) == ("promoted", [])
    assert "now left out" in decision.reason


def test_a_backtest_retrains_promotes_beats_both_baselines_and_measures_each_component():
    rows = generate_rows(account_count=200, day_count=50, seed=8, fraud_share=0.01)
    result = run_backtest(
        create_dataset(rows, create_labels(rows, 3 * DAY)), SETTINGS, get_day(36), retrain_days=7
    )
    product, *baselines = result.rankings
    assert (result.days, result.retrains, result.promotions) == (14, 1, 1)
    assert result.judged == result.transactions == (rows["timestamp"] >= get_day(36)).sum()
    assert [baseline.name for baseline in baselines] == ["largest amount", "isolation forest"]
    assert all(baseline.alerts == product.alerts for baseline in baselines)
    assert all(baseline.average_precision < product.average_precision for baseline in baselines)
    assert 0 < product.fraud_amount_caught <= result.fraud_amount
    components = {component.name: component for component in result.components}
    assert {"anomaly score", "network", "trees", "linear"} <= set(components)
    assert 0.1 < components["network"].lowest < components["network"].highest


def test_without_labels_only_the_volume_is_given(rows):
    period = EvaluationPeriod(
        create_frame_data(rows).rows.assign(is_mature=False, is_fraud=False), capacity=5
    )
    ranking = period.measure_ranking("rule", rows["amount"].to_numpy(), np.arange(len(rows)) < 140)
    assert (ranking.alerts_per_day, ranking.average_precision) == (2, None)
    assert "only the alert volume" in period.list_notes()[0]


@pytest.mark.parametrize(("start_day", "error"), [(0, InsufficientDataError), (99, UsageError)])
def test_a_start_outside_the_history_says_which_way_to_move_it(rows, start_day, error):
    with pytest.raises(error, match="later start" if start_day == 0 else "earlier start"):
        run_backtest(create_dataset(rows), SETTINGS, get_day(start_day))
