import numpy as np
import pandas as pd
import pytest

from nightaudit.transactions.model.anomaly import AnomalyScorer
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.tails import Tail, measure_separation

PARAMETERS = Hyperparameters()
AMOUNT, VELOCITY = "amount/size/log_amount", "account/velocity/count_1h"


@pytest.fixture
def values():
    return np.random.default_rng(0).exponential(size=50_000)


def test_the_surprise_is_minus_the_log_of_the_tail_share_even_beyond_the_sample(values):
    surprises = Tail.fit(values, PARAMETERS).compute_surprise(np.array([1, 3, 8, 20, np.nan]))
    assert surprises == pytest.approx([1, 3, 8, 20, 0], rel=0.05)


def test_a_separate_population_in_the_tail_is_detected_and_a_discrete_column_is_neutral(values):
    assert measure_separation(values, PARAMETERS) == pytest.approx(1, abs=0.15)
    assert measure_separation(np.append(values, np.full(100, 20)), PARAMETERS) > 3
    assert measure_separation(np.append(values > 1, np.full(100, 20)), PARAMETERS) == 1


def test_an_absent_feature_drops_out_and_a_separated_one_counts_for_more(values):
    contaminated = np.where(np.arange(len(values)) < 100, 20, values[::-1])
    terms = AnomalyScorer.fit(pd.DataFrame({AMOUNT: values, VELOCITY: contaminated}), PARAMETERS).terms
    assert terms[VELOCITY].weight > 1.5 * terms[AMOUNT].weight
    assert list(AnomalyScorer.fit(pd.DataFrame({AMOUNT: values, VELOCITY: np.nan}), PARAMETERS).terms) == [
        AMOUNT
    ]
