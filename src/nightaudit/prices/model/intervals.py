"""Normalized conformal prediction intervals for prices.

Small boosted trees predict each car's absolute out-of-fold log error, its spread. In each band of predicted
price, the spread is then multiplied by the conformal quantile that gives the requested coverage.
"""

import math
from pathlib import Path
from typing import Self

import numpy as np

from nightaudit.prices.model.regressors import TreeEnsemble
from nightaudit.summary import Record

MIN_MISCOVERED_PER_BAND = 25
"""A band has enough cars for this many prices to be expected outside their intervals."""
MAX_BAND_COUNT = 16
_INTERVALS_FILE = "intervals.json"


class PriceBands(Record):
    """An interval's half-width, in spreads, as a piecewise linear function of the predicted log price."""

    prices: list[float]
    """The log of each band's median predicted price."""
    widths: list[float]
    """The half-width at each of `prices`."""

    @classmethod
    def fit(cls, predicted: np.ndarray, scores: np.ndarray, level: float) -> Self:
        """Compute the conformal quantile of the nonconformity `scores` in each band of `predicted`."""
        miscovered_count = round(len(scores) * (1 - level))
        band_count = min(max(miscovered_count // MIN_MISCOVERED_PER_BAND, 1), MAX_BAND_COUNT)
        bands = np.array_split(np.argsort(predicted, kind="stable"), band_count)
        return cls(
            prices=[np.log(np.median(predicted[band])) for band in bands],
            widths=[compute_conformal_quantile(scores[band], level) for band in bands],
        )

    def interpolate_widths(self, predicted: np.ndarray) -> np.ndarray:
        return np.interp(np.log(predicted), self.prices, self.widths)


class Intervals(Record):
    spread: TreeEnsemble | None
    """Predicts the absolute log error. If None, the spread is 1."""
    bands: PriceBands

    @classmethod
    def fit(
        cls, x: np.ndarray, actual: np.ndarray, predicted: np.ndarray, holdout_mask: np.ndarray, level: float
    ) -> Self:
        """Fit intervals with coverage `level` to the out-of-fold prices `predicted`."""
        errors, inputs = _compute_log_errors(actual, predicted), _build_spread_inputs(x, predicted)
        median_error = np.median(errors) + 1e-6
        # The gamma objective rejects 0, and a mistyped price must not dominate the spread of similar cars.
        clipped_errors = errors.clip(median_error / 10, 20 * median_error)
        spread = TreeEnsemble.fit(
            inputs,
            clipped_errors[:, None],
            None,
            holdout_mask,
            objective="gamma",
            num_iterations=60,
            num_leaves=16,
            min_data_in_leaf=40,
            feature_fraction=0.7,
        )
        scores = errors / spread.predict(inputs, holdout_mask)
        return cls(spread=spread, bands=PriceBands.fit(predicted, scores, level))

    @classmethod
    def from_constant_factor(cls, factor: float) -> Self:
        return cls(spread=None, bands=PriceBands(prices=[0], widths=[math.log(factor)]))

    def predict_factors(self, x: np.ndarray, predicted: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        """Return each row's factor. Its interval is from `predicted / factor` to `predicted * factor`."""
        spread = self.spread.predict(_build_spread_inputs(x, predicted), member_weights) if self.spread else 1
        return np.exp(spread * self.bands.interpolate_widths(predicted))

    def estimate_coverage(
        self, actual: np.ndarray, predicted: np.ndarray, factors: np.ndarray, level: float
    ) -> float:
        """Return the share of `actual` inside its interval, by 10-fold cross-validation of the bands."""
        widths = self.bands.interpolate_widths(predicted)
        scores = _compute_log_errors(actual, predicted) * widths / np.log(factors).clip(min=1e-12)
        folds = np.arange(len(actual)) * 10 // len(actual)
        is_covered = np.zeros(len(actual), bool)
        for fold in np.unique(folds):
            is_test = folds == fold
            bands = PriceBands.fit(predicted[~is_test], scores[~is_test], level)
            is_covered[is_test] = scores[is_test] <= bands.interpolate_widths(predicted[is_test])
        return float(is_covered.mean())

    def save(self, directory: Path) -> None:
        (directory / _INTERVALS_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / _INTERVALS_FILE).read_bytes())


def compute_conformal_quantile(scores: np.ndarray, level: float) -> float:
    """Return the value that a new score does not exceed with probability `level`."""
    rank = min(math.ceil((len(scores) + 1) * level), len(scores))
    return float(np.sort(scores)[rank - 1])


def _compute_log_errors(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(np.log(actual / predicted))


def _build_spread_inputs(x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.column_stack([x, np.log(predicted).astype(np.float32)])
