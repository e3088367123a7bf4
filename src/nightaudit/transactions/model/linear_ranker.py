"""A logistic model that reweights the terms of the anomaly score. It is the steadiest with few labels."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nightaudit.arrays import Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.ranker_data import RankerData

_PRIOR_COEFFICIENT = 0.5


class LinearRanker(Record):
    coefficients: list[list[float]]
    """(folds, terms). They are not negative, and are shrunk towards a common value."""
    intercepts: list[float]

    @classmethod
    def fit(cls, data: RankerData, parameters: Hyperparameters) -> Self:
        solutions = [
            _fit_member(data.exclude_fold(fold), parameters) for fold in range(parameters.fold_count)
        ]
        return cls(
            coefficients=[each[:-1].tolist() for each in solutions],
            intercepts=[each[-1] for each in solutions],
        )

    def predict_logits(self, anomaly_terms: Floats) -> Floats:
        """Return the logit of each fold's member, with the shape (rows, folds)."""
        return anomaly_terms @ np.transpose(self.coefficients) + self.intercepts


def _fit_member(data: RankerData, parameters: Hyperparameters) -> Floats:
    """Return the coefficients, followed by the intercept."""
    terms, means = data.inputs.anomaly_terms, data.inputs.anomaly_terms.mean(axis=0)
    design = np.column_stack([terms - means, np.ones(len(terms))])
    prior = np.append(np.full(len(means), _PRIOR_COEFFICIENT), data.base_logit)
    penalties = np.append(np.full(len(means), parameters.linear_penalty), 0.1)

    def compute_loss(solution: Floats) -> tuple[float, Floats]:
        logits, deviations = design @ solution, solution - prior
        loss = data.weights @ (np.logaddexp(0, logits) - data.targets * logits) + penalties @ deviations**2
        return float(loss), (
            data.weights * (expit(logits) - data.targets)
        ) @ design + 2 * penalties * deviations

    solution = minimize(compute_loss, prior, jac=True, bounds=[(0, None)] * len(means) + [(None, None)]).x
    return np.append(solution[:-1], solution[-1] - means @ solution[:-1])
