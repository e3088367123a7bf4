"""How far a value lies in the upper tail of a feature, and whether that tail stands apart from the bulk."""

from typing import Self

import numpy as np

from nightaudit.arrays import Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters

_KNOT_COUNT = 16
_MIN_SEPARATION_ROWS = 1000


class Tail(Record):
    """Maps a value to its surprise: minus the log of the share of reference rows that reach it.

    Beyond the last knot the surprise is extrapolated from the bulk. An empirical share would stop growing at
    the largest value seen, and would treat the unlabelled frauds among the reference rows as normal.
    """

    knots: list[float]
    surprises: list[float]
    slope: float

    @classmethod
    def fit(cls, values: Floats, parameters: Hyperparameters) -> Self:
        """`values` must not be empty or NaN."""
        ordered, (low, high) = np.sort(values.astype(float)), parameters.tail_quantiles
        knots = np.unique(np.quantile(ordered, 1 - np.geomspace(1, 1 - high, _KNOT_COUNT), method="lower"))
        width = max(knots[-1] - np.quantile(ordered, low), parameters.min_tail_width)
        surprises = -np.log(1 - np.searchsorted(ordered, knots) / len(ordered))
        return cls(
            knots=knots.tolist(), surprises=surprises.tolist(), slope=np.log((1 - low) / (1 - high)) / width
        )

    def compute_surprise(self, values: Floats) -> Floats:
        """Return 0 for NaN."""
        extrapolated = self.slope * np.maximum(values - self.knots[-1], 0)
        return np.nan_to_num(np.interp(values, self.knots, self.surprises) + extrapolated)


def measure_separation(values: Floats, parameters: Hyperparameters) -> float:
    """Return how far the top 0.1% of `values` lies beyond the top 1%, relative to an exponential tail.

    It is about 0.6 for a normal distribution, and well above 1 where the largest values form a population
    of their own. It is 1 where it cannot be measured: for few rows, few distinct values, or a constant bulk.
    """
    ordered = np.sort(values[~np.isnan(values)].astype(float))
    if len(ordered) < _MIN_SEPARATION_ROWS:
        return 1
    top_count = max(len(ordered) // 1000, 10)
    outer_count, inner_count = 10 * top_count, min(100 * top_count, len(ordered) // 2)
    shoulder = ordered[-inner_count:-outer_count]
    if len(np.unique(shoulder)) < max(0.02 * len(shoulder), 50) or ordered[0] == ordered[len(ordered) // 2]:
        return 1
    scale = max(np.ptp(shoulder), parameters.min_tail_width) / np.log(inner_count / outer_count)
    return float((ordered[-top_count:].mean() - shoulder[-1]) / (scale * (1 + np.log(10))))
