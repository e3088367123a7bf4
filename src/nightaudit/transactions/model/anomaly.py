"""The score without labels: a weighted sum of the surprises of some features."""

import re
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.tails import Tail, measure_separation

_MIN_VALUES = 50


class AnomalyTerm(Record):
    """The highest surprise among some columns, of which most terms have one."""

    tails: dict[str, Tail]
    weight: float

    def compute_surprises(self, inputs: pd.DataFrame) -> Floats:
        """Return an array of the shape (columns, rows)."""
        return np.array([tail.compute_surprise(inputs[name].to_numpy()) for name, tail in self.tails.items()])


class AnomalyScorer(Record):
    terms: dict[str, AnomalyTerm]
    median: float = 0
    scale: float = 1
    """With these, the median row scores 0, and in the bulk each further point is e times as rare."""

    @classmethod
    def fit(cls, reference: pd.DataFrame, parameters: Hyperparameters) -> Self:
        """Columns that the data lacks drop out. One whose tail stands apart gets more weight."""
        terms = {}
        for name, prior_weight in parameters.anomaly_weights.items():
            pattern = re.escape(name).replace("identifier/", "identifier:.*/")
            columns = {
                str(column): values.dropna().to_numpy()
                for column, values in reference.items()
                if re.fullmatch(pattern, str(column), re.DOTALL)
                and values.count() >= min(_MIN_VALUES, len(values))
            }
            if columns:
                separation = min(measure_separation(values, parameters) for values in columns.values())
                terms[name] = AnomalyTerm(
                    tails={column: Tail.fit(values, parameters) for column, values in columns.items()},
                    weight=prior_weight * np.clip(separation, *parameters.separation_limits),
                )
        totals = cls(terms=terms).compute_terms(reference, parameters).sum(axis=1)
        return cls(
            terms=terms, median=float(np.median(totals)), scale=min(Tail.fit(totals, parameters).slope, 1)
        )

    def compute_terms(self, inputs: pd.DataFrame, parameters: Hyperparameters) -> Floats:
        """Return the addends of the score, with the shape (rows, terms)."""
        surprises = np.column_stack(
            [term.compute_surprises(inputs).max(axis=0) for term in self.terms.values()]
        )
        excess = np.maximum(surprises - parameters.max_surprise, 0)
        weights = [self.scale * term.weight for term in self.terms.values()]
        return (surprises - excess + np.log1p(excess)) ** parameters.surprise_power * weights

    def sum_terms(self, terms: Floats) -> Floats:
        return terms.sum(axis=1) - self.scale * self.median

    def find_term_columns(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the name of the column behind each term, with the shape (rows, terms)."""
        return np.column_stack(
            [
                np.array(list(term.tails), object)[term.compute_surprises(inputs).argmax(axis=0)]
                for term in self.terms.values()
            ]
        )
