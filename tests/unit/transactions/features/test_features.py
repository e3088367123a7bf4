"""Features and their reasons, without a trained model."""

import re

import numpy as np
import pandas as pd
import pytest
from detector_examples import (
    DAY,
    MINUTE,
    append_rows,
    compute_all_features,
    create_frame_data,
    create_labels,
    create_payments,
    generate_rows,
    get_day,
    list_reasons,
)

from nightaudit.transactions.features.definition import is_input_column


@pytest.fixture(scope="module")
def week():
    return generate_rows(account_count=60, day_count=7, seed=1, fraud_share=0.05)


def collect_reasons(rows):
    features, feature_set = compute_all_features(rows, create_labels(rows, DAY))
    return {
        reason for name in feature_set.specs for reason in list_reasons(rows, features, feature_set, name)
    }


def inspect_last_row(column, rows, *more):
    """Return the last row's value of the input `column`, and the reason of its feature."""
    rows = append_rows(rows, *more)
    features, feature_set = compute_all_features(rows)
    return features[column].iloc[-1], list_reasons(rows, features, feature_set, column.rpartition("/")[0])[-1]


def select_inputs(features):
    return features[list(filter(is_input_column, features))]


def test_no_reason_cites_more_history_than_is_stored(week):
    assert max(map(int, re.findall(r"last (\d+) days", " ".join(collect_reasons(week))))) == 7


def test_no_reason_mentions_hours_where_there_are_only_dates(week):
    reasons = collect_reasons(week.assign(timestamp=week["timestamp"].dt.floor("D")))
    assert any("on one date" in reason for reason in reasons)
    assert [reason for reason in reasons if re.search("hour|time of day|unusual time", reason)] == []


@pytest.mark.parametrize("rate", [25_431.0, 1 / 61_873])
def test_inputs_do_not_depend_on_the_currency_unit(week, rate):
    original, converted = (
        select_inputs(compute_all_features(rows, create_labels(rows, DAY))[0])
        for rows in (week, week.assign(amount=week["amount"] * rate))
    )
    columns = original.columns.drop("amount/size/significant_digits")
    pd.testing.assert_frame_equal(converted[columns], original[columns], atol=2e-3)


def test_rows_without_an_account_have_no_account_features(week):
    features, _ = compute_all_features(week.assign(account_id=week["account_id"].where(week.index % 2 == 0)))
    has_features = select_inputs(features).filter(regex="^account/|/account_use/").notna().any(axis=1)
    assert has_features.tolist() == (week.index % 2 == 0).tolist()


def test_repeated_attempts_show_on_an_account_without_history(week):
    once, often = (create_payments("new", get_day(8) + np.arange(n) * MINUTE, 20.0) for n in (1, 4))
    assert inspect_last_row("account/retries/surge", week, once) == (0, "")
    assert inspect_last_row("account/retries/surge", week, often) == (
        pytest.approx(np.log(4)),
        "4 payments to this counterparty in 24 hours, after none before",
    )


def test_charges_booked_at_one_moment_are_no_retries(week):
    assert (
        inspect_last_row("account/retries/surge", week, create_payments("new", [get_day(8)] * 4, 20.0))[0]
        == 0
    )


def test_a_shared_device_is_named_with_the_number_of_its_accounts(week):
    ring = create_payments([*"abcdef", "a"], get_day(8.1) + np.arange(7) * MINUTE, 20.0).assign(device="X1")
    assert inspect_last_row("identifier:device/accounts/excess", week, ring) == (
        pytest.approx(np.log2(5)),
        'device "X1" was used by at least 6 accounts in 24 hours',
    )


def test_a_few_stray_early_rows_are_no_baseline_for_a_first_day():
    strays = create_payments(["a", "b"], [get_day(0), get_day(5)], 20.0).assign(code="C0")
    first_day = create_payments([f"a{n}" for n in range(800)], [get_day(20)] * 800, 20.0)
    first_day["code"] = [f"C{n % 80}" for n in range(800)]
    assert inspect_last_row("identifier:code/accounts/excess", strays, first_day)[0] < 0.01


def test_payments_of_the_day_before_are_not_reported_as_none(week):
    twice = create_payments("new", get_day(8.1) + np.r_[0:3, 1800:1804] * MINUTE, 77.77)
    assert inspect_last_row("account/retries/surge", week, twice)[1].endswith("after 3 before")
    reason = inspect_last_row("account/daily_amount/to_usual", week, twice)[1]
    assert reason == "311.08 spent in 24 hours, with no older payments to compare"


@pytest.mark.parametrize("blank", [None, "N/A", "-"])
def test_a_blank_identifier_links_no_rows(week, blank):
    rows = create_payments([*"abcdef"], [get_day(8.1)] * 6, 20.0).assign(device=blank)
    value, reason = inspect_last_row("identifier:device/accounts/excess", week, rows)
    assert np.isnan(value)
    assert not reason


def test_a_number_is_named_with_its_value_and_its_usual_range(week):
    distant = create_payments("a", [get_day(8)], 20.0).assign(km_from_home=812.5)
    _, reason = inspect_last_row("number:km_from_home/value/deviation", week, distant)
    assert re.fullmatch(r"km_from_home is 812.5, where it is mostly [\d.]+ to [\d.]+", reason)


def test_an_age_in_days_distinguishes_the_holders_of_one_account(rows):
    start_days = pd.factorize(rows["account_id"])[0] % 97 * 3
    ages = (rows["timestamp"] - get_day(0)).dt.days + start_days
    pooled = rows.assign(account_id=rows["account_id"].str[-1], days_open=ages)
    entities = {entity.name: entity for entity in compute_all_features(pooled)[1].profile.entities}
    assert "holder:km_from_home" not in entities
    keys = entities["holder:days_open"].compute_keys(create_frame_data(pooled).rows)
    assert len(set(keys)) == len({*zip(pooled["account_id"], start_days, strict=True)})


@pytest.mark.parametrize(
    ("name", "kind"),
    [("merchantCountry", "category"), ("currency_code", "category"), ("count_per_country", "number")],
)
def test_a_numeric_country_or_currency_code_is_a_category(week, name, kind):
    profile = compute_all_features(week.assign(**{name: 800 + week.index * 7 % 82}))[1].profile
    assert [entity.kind for entity in profile.entities if entity.column_name == name] == [kind]
