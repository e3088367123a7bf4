import numpy as np
import pytest

from nightaudit.prices.model.promotion import decide_promotion


@pytest.mark.parametrize(("error_scale", "outcome"), [(0.5, "promoted"), (1.03, "promoted"), (2, "kept")])
def test_only_a_significantly_worse_candidate_is_rejected(error_scale, outcome):
    errors = np.random.default_rng(0).normal(0, 100, 200)
    assert (
        decide_promotion(np.zeros(200), error_scale * errors, errors, np.zeros(200, bool)).outcome == outcome
    )


def test_one_large_error_does_not_reject_a_candidate():
    errors = np.random.default_rng(0).normal(0, 100, 200)
    assert (
        decide_promotion(np.zeros(200), np.r_[5000, errors[1:]], errors, np.zeros(200, bool)).outcome
        == "promoted"
    )


@pytest.mark.parametrize(
    ("new_count", "outcome", "expected_reason"), [(40, "promoted", "neither"), (10, "kept", "both held out")]
)
def test_only_new_cars_are_compared_if_there_are_enough(new_count, outcome, expected_reason):
    is_new = np.arange(200) < new_count
    decision = decide_promotion(np.zeros(200), np.full(200, 200.0), np.where(is_new, 300.0, 100.0), is_new)
    assert decision.outcome == outcome
    assert expected_reason in decision.reason
