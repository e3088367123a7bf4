"""Express a score as a fraud probability or, where the model is not calibrated, as a frequency."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from nightaudit.transactions.model.detector import FraudDetector


def format_risks(detector: FraudDetector, scores: ArrayLike) -> list[str]:
    """Format each of `scores` as a fraud probability ("37%") if `detector` is calibrated.

    Otherwise give the share of its validation inliers that score at least as high ("1 in 800").
    """
    values, validation = np.asarray(scores, float), detector.validation_
    if calibration := detector.manifest_.calibration:
        return [_format_probability(probability) for probability in calibration.compute_probabilities(values)]
    inlier_scores = np.sort(validation.loc[validation["is_inlier"], "score"].to_numpy())
    tail_counts = len(inlier_scores) - np.searchsorted(inlier_scores, values)
    return [_format_frequency(count, len(inlier_scores)) for count in tail_counts]


def _format_probability(probability: float) -> str:
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def _format_frequency(count: int, total: int) -> str:
    """Return "1 in N" with N rounded down to two significant digits, followed by "+" if `count` is 0."""
    ratio = int(total / max(count, 1))
    step = 10 ** max(len(str(ratio)) - 2, 0)
    return f"1 in {ratio // step * step:,}{'' if count else '+'}"
