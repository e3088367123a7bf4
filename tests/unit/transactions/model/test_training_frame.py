"""Label status, sampling and column selection."""

import numpy as np
import pandas as pd
import pytest
from detector_examples import SETTINGS, create_frame_data, create_labels, create_payments, get_day

from nightaudit.errors import InsufficientDataError
from nightaudit.transactions.model.column_selection import select_columns
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import compute_label_status, count_cases
from nightaudit.transactions.model.sampling import VALIDATION_FOLD, sample_training_frame
from nightaudit.transactions.model.threshold import compute_daily_row_count


@pytest.fixture
def daily_rows():
    return create_payments([f"a{n}" for n in range(40)], [get_day(n) for n in range(40)], 10)


def compute_status(rows, labels):
    data = create_frame_data(rows, labels)
    return compute_label_status(data.rows, data.labels, maturity_days=30).sort_index()


def sample_frame(rows, labels=None, **parameters):
    return sample_training_frame(
        *create_frame_data(rows, labels).list_rows(0), SETTINGS, Hyperparameters(**parameters)
    )[0]


def choose_column_names(rows, labels, **roles):
    frame = sample_frame(rows, labels)
    columns, excluded = select_columns(create_frame_data(rows).read_rows(frame), frame, roles)
    return {column.name for column in columns}, excluded


def test_the_newest_label_wins_and_labels_of_unknown_rows_are_ignored(daily_rows):
    ids = [*daily_rows["transaction_id"][[2, 2]], "unknown"]
    known_at = [get_day(day) for day in (5, 8, 9)]
    status = compute_status(
        daily_rows, pd.DataFrame({"transaction_id": ids, "is_fraud": [1, 0, 1], "known_at": known_at})
    )
    assert not status["is_fraud"].any()
    assert np.flatnonzero(status["is_labelled"]).tolist() == [2]


@pytest.mark.parametrize(("last_day", "expected"), [(6, [2, 3, 4, 5, 6]), (20, [*range(2, 10), 20])])
def test_unlabelled_rows_are_legitimate_only_when_old_and_within_the_labelled_period(
    daily_rows, last_day, expected
):
    status = compute_status(daily_rows, create_labels(daily_rows.loc[[2, last_day]]))
    assert np.flatnonzero(status["is_mature"]).tolist() == expected


def test_labels_on_a_few_of_a_days_rows_do_not_make_it_mature(rows):
    status = compute_status(rows, create_labels(rows[rows["amount"] > 300]))[rows["timestamp"] > get_day(41)]
    assert status["is_labelled"].any()
    assert not status["is_mature"].any()


@pytest.mark.parametrize("only_frauds", [False, True])
def test_verdicts_on_alerts_never_make_the_other_rows_legitimate(rows, only_frauds):
    verdicts = create_labels(rows[(rows["amount"] > 300) & (rows["is_fraud"] | (not only_frauds))])
    assert not compute_status(rows, verdicts.assign(alerted=True))["is_mature"].any()
    assert compute_status(rows, verdicts)["is_mature"].any() == only_frauds


def test_rows_without_an_account_are_cases_of_their_own():
    rows = pd.DataFrame({"timestamp": [get_day(0)] * 5, "account": [7, 7, 0, 0, 0]})
    assert count_cases(rows) == 4


def test_too_little_history_says_how_many_more_rows_are_needed(rows):
    with pytest.raises(InsufficientDataError, match="there are 150: 50 more are needed"):
        sample_frame(rows[:150])


def test_the_sample_is_bounded_keeps_the_frauds_and_is_weighted(rows, labels):
    frame = sample_frame(rows, labels, sample_rows=8000, negative_rows=3000)
    assert frame["is_random"].sum() == pytest.approx(8000, rel=0.05)
    assert frame["is_fraud"].sum() == rows["is_fraud"].sum()
    assert frame["weight"].sum() == pytest.approx(len(rows), rel=0.03)
    assert frame["ranker_weight"].sum() == pytest.approx(len(rows), rel=0.06)


@pytest.mark.parametrize("single_date", [False, True])
def test_the_folds_have_about_equal_sizes_and_validation_has_the_newest_rows(rows, single_date):
    frame = sample_frame(rows[:3000].assign(timestamp=get_day(0)) if single_date else rows)
    assert frame["fold"].value_counts(normalize=True).between(0.3, 0.37).all()
    assert single_date or frame["fold"].iloc[-1] == VALIDATION_FOLD


@pytest.mark.parametrize("day_count", [1, 3, 14, 30])
@pytest.mark.parametrize("resolution", ["s", "D"])
def test_the_daily_row_count_is_right_on_any_length_of_history(rows, day_count, resolution):
    history = rows[rows["timestamp"] < get_day(day_count)]
    frame = sample_frame(history.assign(timestamp=history["timestamp"].dt.floor(resolution)))
    assert compute_daily_row_count(frame, Hyperparameters()) == pytest.approx(
        len(history) / day_count, rel=0.03
    )


@pytest.mark.parametrize("only_verdicts", [False, True])
def test_columns_filled_in_after_the_fact_are_excluded_and_named(rows, labels, only_verdicts):
    is_fraud, draws = rows["is_fraud"], np.random.default_rng(0).random(len(rows))
    leaking = rows.assign(
        reason=np.where(is_fraud & (draws < 0.6), "not me", None),
        outcome=np.where(is_fraud, "charged back", np.where(draws < 0.1, "refunded", "settled")),
        lost=rows["amount"] * is_fraud,
    )
    verdicts = labels[rows["amount"] > 200].assign(alerted=True)
    selected, excluded = choose_column_names(leaking, verdicts if only_verdicts else labels)
    assert selected == {"device", "entry", "km_from_home"}
    assert 'The column "reason" is left out: it gives the frauds away' in excluded["reason"]
    assert "reason" in choose_column_names(leaking, labels, reason="category")[0]


def test_a_column_that_the_newest_rows_still_lack_is_excluded_though_it_marks_legitimate_rows_too(
    rows, labels
):
    is_disputed = rows["is_fraud"] | (np.random.default_rng(0).random(len(rows)) < 0.03)
    prompt, late = (
        np.where(is_disputed & (rows["timestamp"] < get_day(end)), "yes", None) for end in (99, 63)
    )
    selected, excluded = choose_column_names(rows.assign(flagged=prompt, disputed=late), labels)
    assert "flagged" in selected
    assert list(excluded) == ["disputed"]


def test_a_few_reported_frauds_do_not_make_a_sound_column_look_like_a_leak(rows, labels):
    districts = rows.assign(district="r" + (rows.index % 28).astype("str"))
    assert choose_column_names(districts, labels[labels["is_fraud"]].tail(6))[1] == {}


def test_a_persons_sex_and_age_are_read_only_if_the_settings_give_them_a_role(rows, labels):
    accounts = pd.factorize(rows["account_id"])[0]
    people = rows.assign(
        gender=np.where(accounts % 2, "F", "M"), age=accounts % 60 + 18, account_age=accounts * 7 % 900
    )
    assert choose_column_names(people, labels)[0] & {"gender", "age", "account_age"} == {"account_age"}
    assert "age" in choose_column_names(people, labels, age="number")[0]
