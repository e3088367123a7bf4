import numpy as np
import pandas as pd
import pytest
from detector_examples import get_day
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from nightaudit.transactions.evaluation.metrics import compute_average_precision, compute_card_precision


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5))))
def test_average_precision_equals_that_of_scikit_learn_with_ties(pairs):
    is_fraud, scores = map(np.array, zip((True, 3), *pairs, strict=True))
    assert compute_average_precision(is_fraud, scores) == pytest.approx(
        average_precision_score(is_fraud, scores)
    )


def test_card_precision_counts_a_defrauded_account_once():
    rows = pd.DataFrame(
        {"timestamp": [get_day(0)] * 3 + [get_day(1)] * 3, "account": [1, 1, 2, 1, 2, 3], "key": range(6)}
    )
    is_fraud, scores = np.array([0, 1, 0, 1, 0, 1], bool), np.array([9.0, 1, 5, 9, 5, 4])
    assert compute_card_precision(rows, is_fraud, scores, capacity=1) == 0.5
