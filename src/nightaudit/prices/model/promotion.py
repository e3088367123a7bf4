"""Decide whether a candidate price model replaces the current model."""

import numpy as np
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from nightaudit.summary import Comparison, Decision

MIN_COMPARISON_ROWS = 30
MAX_RMSE_RATIO = 1.05


def decide_promotion(
    actual: np.ndarray, candidate: np.ndarray, current: np.ndarray, is_new: np.ndarray
) -> Decision:
    """Promote the candidate unless it is significantly worse than the current model.

    Args:
        actual: The listed price of each car.
        candidate: The candidate's out-of-fold predictions.
        current: The current model's predictions: computed now where `is_new`, and otherwise the out-of-fold
            predictions from its training. NaN where there is neither.
        is_new: Marks the cars that were added after the current model was trained. If there are at least
            `MIN_COMPARISON_ROWS`, only they are compared.
    """
    has_enough_new_cars = is_new.sum() >= MIN_COMPARISON_ROWS
    is_compared = is_new if has_enough_new_cars else np.isfinite(current)
    if is_compared.sum() < MIN_COMPARISON_ROWS:
        return Decision(outcome="promoted", reason="Too few cars are held out from both to compare them.")
    actual, candidate, current = actual[is_compared], candidate[is_compared], current[is_compared]
    comparisons = [
        Comparison(name=name, candidate=metric(actual, candidate), current=metric(actual, current))
        for name, metric in (("RMSE", root_mean_squared_error), ("MAE", mean_absolute_error))
    ]
    test_set = "neither trained on" if has_enough_new_cars else "both held out"
    baseline = f"the current model on {len(actual):,} cars that {test_set}"
    if _is_significantly_worse(np.abs(actual - candidate), np.abs(actual - current)):
        reason = f"The candidate is clearly worse than {baseline}."
        return Decision(outcome="kept", reason=reason, figures=comparisons)
    reason = f"The candidate is not clearly worse than {baseline}."
    return Decision(outcome="promoted", reason=reason, figures=comparisons)


def _is_significantly_worse(candidate_errors: np.ndarray, current_errors: np.ndarray) -> bool:
    """Return whether the candidate fails both tests on the paired absolute errors.

    The ratio of the RMSEs must exceed `MAX_RMSE_RATIO`, and the mean difference two standard errors.
    """
    exceeds_ratio = np.linalg.norm(candidate_errors) > MAX_RMSE_RATIO * np.linalg.norm(current_errors)
    differences = candidate_errors - current_errors
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    return bool(exceeds_ratio and differences.mean() > 2 * standard_error)
