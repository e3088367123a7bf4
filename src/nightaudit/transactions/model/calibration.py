"""Turns a score into a probability of fraud, by a logistic curve fitted to out-of-sample scores."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from nightaudit.arrays import Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import count_cases, has_known_outcome

_MIN_SLOPE = 0.05


class Calibration(Record):
    slope: float
    intercept: float

    @classmethod
    def fit(cls, frame: pd.DataFrame, scores: Floats, parameters: Hyperparameters) -> Self | None:
        """Fit on the rows of a training `frame` whose outcome is known. Return None if those are too few."""
        is_known = has_known_outcome(frame).to_numpy()
        frame, scores = frame[is_known], scores[is_known]
        is_fraud = frame["is_fraud"].to_numpy()
        if min(count_cases(frame[is_fraud]), np.count_nonzero(~is_fraud)) < parameters.min_cases:
            return None
        # The fraud rate drifts, so newer rows count for more.
        weights = frame["weight"].to_numpy() * np.geomspace(
            parameters.oldest_calibration_weight, 1, len(frame)
        )

        def compute_loss(line: Floats) -> tuple[float, Floats]:
            logits = line[0] * scores + line[1]
            residuals = weights * (expit(logits) - is_fraud)
            loss = weights @ (np.logaddexp(0, logits) - is_fraud * logits) + (line[0] - 1) ** 2
            return loss, np.array([residuals @ scores + 2 * (line[0] - 1), residuals.sum()])

        slope, intercept = minimize(
            compute_loss, [1, 0], jac=True, bounds=[(_MIN_SLOPE, None), (None, None)]
        ).x
        return cls(slope=slope, intercept=intercept)

    def compute_probabilities(self, scores: Floats) -> Floats:
        return expit(self.slope * scores + self.intercept)
