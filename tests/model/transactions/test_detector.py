"""FraudDetector's own interface, its training and its threshold."""

import gc
from copy import copy

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from detector_examples import (
    SETTINGS,
    append_rows,
    create_labels,
    create_payments,
    get_day,
    score_selected,
    select_added,
    train_until,
)
from pydantic import ValidationError

from nightaudit import FraudDetector
from nightaudit.errors import TrainingFailedError, UsageError
from nightaudit.settings.detector import DetectorSettings, ThresholdSettings
from nightaudit.transactions.evaluation.metrics import compute_average_precision
from nightaudit.transactions.features import feature_set
from nightaudit.transactions.features.definition import FeatureValues, define_feature


def apply_rule(candidate, **rule):
    return copy(candidate.detector).set_threshold(ThresholdSettings(**rule))


def score_later_rows(detector, rows, labels=None):
    return score_selected(detector, rows, rows["timestamp"] >= get_day(60), labels, "none")


def test_frames_are_fitted_and_scored_in_their_own_order(rows):
    history, later = (
        rows[rows["timestamp"] < get_day(15)],
        rows[rows["timestamp"].between(get_day(15), get_day(18))],
    )
    detector = FraudDetector().fit(history)
    shuffled = later.drop(columns="is_fraud").sample(frac=1, random_state=0)
    results = detector.explain(shuffled, history)
    assert results.index.equals(shuffled.index)
    np.testing.assert_allclose(
        detector.decision_function(later, history), results["score"][later.index], atol=1e-4
    )
    assert detector.predict(shuffled, history).tolist() == (results["score"] > detector.threshold_).tolist()
    np.testing.assert_allclose(
        detector.predict_proba(shuffled, history)[:, 1], results["probability"], atol=1e-5
    )
    features = detector.transform(shuffled, history)
    assert features["amount/size/is_refund"].equals((shuffled["amount"] < 0).astype("float32"))
    assert (
        compute_average_precision(later["is_fraud"], results["score"][later.index])
        > 10 * later["is_fraud"].mean()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="amount"), "no column 'amount'"),
        (lambda rows: rows.assign(amount=[1, None, 2]), r"missing in the rows at positions \[1\]"),
        (lambda rows: rows.assign(transaction_id="x"), r"repeated in the rows at positions \[1, 2\]"),
        (lambda rows: rows.assign(is_fraud="yes"), "is_fraud must hold"),
    ],
)
def test_an_invalid_frame_is_rejected_with_the_cause(rows, change, message):
    with pytest.raises(UsageError, match=message):
        FraudDetector().fit(change(rows[:3]))


def test_an_empty_frame_has_no_scores(detector, rows):
    assert len(detector.decision_function(rows[:0], history=rows[:100])) == 0


def test_a_loaded_detector_scores_the_same_even_after_a_feature_was_added(
    labelled_candidate, rows, labels, tmp_path, monkeypatch
):
    expected = score_selected(labelled_candidate.detector, rows, rows["timestamp"] >= get_day(68), labels)
    labelled_candidate.detector.save(tmp_path)
    cents = define_feature("cents", "amount", scope="row")(
        lambda context, _: FeatureValues({"x": context.rows["amount"] % 1})
    )
    monkeypatch.setattr(feature_set, "DEFINITIONS", [cents, *feature_set.DEFINITIONS])
    loaded = FraudDetector.load(tmp_path, DetectorSettings(window=3))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".keras", ".parquet"}
    assert score_selected(loaded, rows, rows["timestamp"] >= get_day(68), labels).equals(expected)


def test_a_minimal_table_trains_reproducibly_with_another_loss(rows):
    minimal = rows[:: len(rows) // 220][["timestamp"]].assign(amount=9.99)
    minimal["timestamp"] = minimal["timestamp"].dt.floor("D")
    settings = DetectorSettings(loss="huber", network={"widths": [4]}, window=2)
    scored = minimal.assign(amount=np.append(minimal["amount"][1:], 5000))
    first, second = (FraudDetector(settings).fit(minimal).explain(scored) for _ in range(2))
    assert first.equals(second)
    assert np.flatnonzero(first["alert"]).tolist() == [len(scored) - 1]


def test_training_leaves_no_graph_behind(rows):
    def count_live_objects():
        train_until(rows[:400], get_day(60))
        # A collected model releases its graph, which the next pass collects.
        for _ in range(3):
            gc.collect()
        objects = gc.get_objects()
        return len(objects), sum(issubclass(type(each), tf.Graph) for each in objects)

    (first_objects, first_graphs), (second_objects, second_graphs) = (
        count_live_objects(),
        count_live_objects(),
    )
    assert second_graphs <= first_graphs
    assert second_objects - first_objects < 2000


@pytest.mark.parametrize("loss", ["dice", "amount_weighted"])
def test_the_network_learns_with_another_loss(rows, loss):
    detector = FraudDetector(DetectorSettings(ranker_loss=loss)).fit(rows[:6000])
    curve = detector.loss_curves_["ranker training"]
    assert curve[-1] < curve[0]


def test_a_loss_that_becomes_nan_fails_the_training(rows, tmp_path):
    (tmp_path / "broken_loss.py").write_text("def loss(y, p):\n    return (y - p) * float('nan')\n")
    settings = DetectorSettings.model_validate(
        {"loss": "broken_loss:loss", "window": 2}, context={"root": tmp_path}
    )
    with pytest.raises(TrainingFailedError, match="nan"):
        FraudDetector(settings).fit(rows[:300])


def test_the_autoencoder_must_be_an_lstm():
    with pytest.raises(ValidationError, match="reads sequences"):
        DetectorSettings(network="relu")


def test_labels_of_pure_noise_do_not_rise_in_the_scores_of_the_training_rows(rows):
    noise = rows[:12_000].assign(is_fraud=np.random.default_rng(0).random(12_000) < 0.02)
    scores = FraudDetector().fit(noise).decision_function(noise.drop(columns="is_fraud"))
    assert noise["is_fraud"].to_numpy()[np.argsort(-scores)[:100]].mean() < 0.08


def test_an_attack_on_other_cards_every_night_for_a_month_is_still_flagged(rows):
    days = np.repeat(np.arange(35, 66), 12)
    victims = rows["account_id"].unique()[: 3 * 31].repeat(4)
    times = get_day(0.1) + pd.to_timedelta(days + np.arange(len(days)) % 4 / 50, "D")
    rows = append_rows(rows, create_payments(victims, times, 700.0))
    is_last_attack = select_added(rows) & (rows["timestamp"] > get_day(65))
    assert score_selected(train_until(rows, get_day(65)).detector, rows, is_last_attack)["alert"].mean() > 0.9


def test_probabilities_sum_to_about_the_number_of_frauds(
    labelled_candidate, rows, labels, is_at_skimmed_shop
):
    results = score_later_rows(labelled_candidate.detector, rows, labels)
    results = results[~is_at_skimmed_shop[results.index]]
    assert results["probability"].sum() == pytest.approx(rows["is_fraud"][results.index].sum(), rel=0.35)
    np.testing.assert_allclose(
        results["expected_loss"], results["probability"] * rows["amount"][results.index].abs()
    )


def test_without_labels_there_is_no_probability(unlabelled_candidate, rows):
    assert (
        score_later_rows(unlabelled_candidate.detector, rows)[["probability", "expected_loss"]]
        .isna()
        .all(axis=None)
    )


def test_the_percentile_rule_alerts_that_share_of_the_validation_inliers(unlabelled_candidate):
    detector = apply_rule(unlabelled_candidate, percentile=95)
    is_alert = detector.validation_.query("is_inlier")["score"] > detector.threshold_
    assert is_alert.mean() == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize("history_days", [1, 3, 14])
def test_the_alerts_per_day_rule_gives_that_many_alerts_on_any_length_of_history(rows, history_days):
    settings = SETTINGS.model_copy(
        update={"threshold": ThresholdSettings(rule="alerts_per_day", alerts_per_day=50)}
    )
    history = rows[rows["timestamp"] < get_day(history_days)].drop(columns="is_fraud")
    assert FraudDetector(settings).fit(history).predict(history).sum() / history_days == pytest.approx(
        50, rel=0.4
    )


def test_the_precision_rule_holds_on_later_days(labelled_candidate, rows, labels, is_at_skimmed_shop):
    results = score_later_rows(apply_rule(labelled_candidate, rule="precision", precision=0.6), rows, labels)
    is_alert = results["alert"][~is_at_skimmed_shop[results.index]]
    assert rows["is_fraud"][is_alert.index][is_alert].mean() >= 0.5
    assert is_alert[rows["is_fraud"]].mean() > 0.5


def test_the_cost_rule_alerts_where_the_expected_loss_exceeds_the_review_cost(
    labelled_candidate, rows, labels
):
    results = score_later_rows(apply_rule(labelled_candidate, rule="cost", review_cost=7), rows, labels)
    assert results["alert"].any()
    assert results["alert"].equals(results["expected_loss"] > 7)


@pytest.mark.parametrize("rule", ["precision", "cost"])
def test_a_rule_that_needs_labels_falls_back_to_the_percentile_and_says_so(unlabelled_candidate, rule):
    detector = apply_rule(unlabelled_candidate, rule=rule)
    assert detector.threshold_ == unlabelled_candidate.detector.threshold_
    assert "percentile 99.5" in detector.manifest_.threshold_note


def test_a_validation_rows_score_does_not_follow_its_own_label(rows):
    rows = rows[:8000]
    first = train_until(rows, get_day(60), create_labels(rows).assign(known_at=get_day(60)))
    validation = first.data.frame[first.data.is_validation]
    keys = first.dataset.source.rows["key"].sort_index()
    is_flipped = keys.isin(validation["key"][::40]).to_numpy()
    flipped = create_labels(rows.assign(is_fraud=rows["is_fraud"] ^ is_flipped)).assign(known_at=get_day(60))
    second = train_until(rows, get_day(60), flipped)
    changes = (second.detector.validation_["score"] - first.detector.validation_["score"]).to_numpy()
    assert changes[::40].mean() == pytest.approx(changes.mean(), abs=0.2)
