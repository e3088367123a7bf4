from types import SimpleNamespace

import numpy as np
import pandas as pd

from nightaudit.transactions.model.calibration import Calibration
from nightaudit.transactions.review.risk import format_risks


def make_detector(calibration):
    """Return a stub whose validation scores are 0 to 5,999, of which the first 5,000 are inliers."""
    scores = np.arange(6000.0)
    return SimpleNamespace(
        manifest_=SimpleNamespace(calibration=calibration),
        validation_=pd.DataFrame({"score": scores, "is_inlier": scores < 5000}),
    )


def test_calibrated_risk_is_a_probability_between_one_and_99_percent():
    detector = make_detector(Calibration(slope=1, intercept=-5))
    assert format_risks(detector, [-3, 5, 30]) == ["<1%", "50%", ">99%"]


def test_uncalibrated_risk_is_a_frequency_among_inliers():
    assert format_risks(make_detector(None), [4990, 4997, 5500]) == ["1 in 500", "1 in 1,600", "1 in 5,000+"]
