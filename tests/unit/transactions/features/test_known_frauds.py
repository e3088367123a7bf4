import numpy as np
import pandas as pd
import pytest
from detector_examples import DAY, compute_all_features, create_labels, create_payments, get_day


@pytest.fixture
def shop():
    """One payment a day at one shop, each from another account."""
    return create_payments([f"a{n}" for n in range(40)], [get_day(n) for n in range(40)], 10)


@pytest.mark.parametrize(
    ("events", "expected_days"),
    [
        pytest.param([(True, 9)], range(9, 22), id="late, and expiring with the lookback"),
        pytest.param([(True, 0)], range(3, 22), id="before its transaction"),
        pytest.param([(True, 5), (False, 8)], range(5, 8), id="reversed"),
        pytest.param([(False, 5), (True, 8)], range(8, 22), id="corrected to fraud"),
        pytest.param([(True, 5), (True, 6)], range(5, 22), id="repeated"),
        pytest.param([(True, 5), (False, 5)], [], id="reversed at once"),
    ],
)
def test_a_fraud_counts_against_its_counterparty_only_while_it_is_known(shop, events, expected_days):
    labels = pd.DataFrame(
        [(shop["transaction_id"][2], is_fraud, get_day(day)) for is_fraud, day in events],
        columns=["transaction_id", "is_fraud", "known_at"],
    )
    counts = compute_all_features(shop, labels)[0]["counterparty/known_frauds/count"]
    assert np.expm1(counts).round().tolist() == [float(day in expected_days) for day in range(40)]


def test_a_streak_of_frauds_is_counted_until_a_legitimate_payment_ends_it(shop):
    labels = create_labels(shop.assign(is_fraud=shop.index.isin([10, 11, 12])), 2 * DAY)
    features = np.expm1(compute_all_features(shop, labels)[0].filter(like="fraud_streak/")[11:17]).round()
    assert features["counterparty/fraud_streak/length"].tolist() == [0, 1, 2, 3, 3, 3]
    assert features["counterparty/fraud_streak/cleared_since"].tolist() == [0, 0, 0, 0, 1, 2]
