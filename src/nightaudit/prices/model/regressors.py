"""The ridge regressions and boosted trees that are blended with the network, and the sample weights.

Each ensemble has one model per member. Two arguments have shape (rows, members): `holdout_mask` is true where
a member must not train on a row, and `member_weights` is each member's weight in a row's prediction.
"""

from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np
from scipy.optimize import nnls
from sklearn.linear_model import Ridge

from nightaudit.summary import Record

OUTLIER_PRICE_RATIO = 5
"""A price that differs from a linear fit by this factor is treated as a typing error, and gets weight 0."""
MAX_BLEND_WEIGHT = 0.75
"""The maximum total weight of the ridge regression and the trees. The network has the remainder."""
TREND_INPUT_SCALE = 0.22

# One thread, because OpenMP stalls while TensorFlow occupies the other cores.
_LIGHTGBM_PARAMETERS = {"learning_rate": 0.08, "num_threads": 1, "force_row_wise": True, "verbose": -1}


def compute_sample_weights(x: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Return sample weights with mean 1.

    Expensive cars get more weight, because errors are measured in currency. Outliers from a linear fit of
    the log price get less.
    """
    log_prices, robust_weights = np.log(prices), np.ones(len(prices))
    # Two iterations, because the outliers bias the first fit.
    for _ in range(2):
        residuals = np.abs(log_prices - Ridge(alpha=3).fit(x, log_prices, robust_weights).predict(x)) + 1e-6
        threshold = 3 * np.median(residuals)
        robust_weights = np.minimum(1, threshold / residuals)
        robust_weights *= residuals < max(np.log(OUTLIER_PRICE_RATIO), threshold)
    weights = np.sqrt(prices) * robust_weights
    return weights / weights.mean()


class RidgeEnsemble(Record):
    kernels: list[list[float]]
    """The coefficients, with shape (members, inputs)."""
    biases: list[float]

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray,
        holdout_mask: np.ndarray,
        input_scale: np.ndarray | float,
    ) -> Self:
        """Fit one ridge regression per member. An input with a smaller `input_scale` is shrunk more."""
        scaled_x = x * np.asarray(input_scale, np.float32)
        models = [
            Ridge().fit(scaled_x[is_training], y[is_training], sample_weight[is_training] + 1e-9)
            for is_training in ~holdout_mask.T
        ]
        kernels = [(model.coef_ * input_scale).tolist() for model in models]
        return cls(kernels=kernels, biases=[model.intercept_ for model in models])

    def predict_members(self, x: np.ndarray) -> np.ndarray:
        """Return every member's prediction, with shape (rows, members)."""
        return x @ np.array(self.kernels, np.float32).T + self.biases

    def predict(self, x: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        return (self.predict_members(x) * member_weights).sum(axis=1)


class TreeEnsemble(Record):
    members: list[str]
    """One booster per member, in LightGBM's text format."""

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        holdout_mask: np.ndarray,
        **parameters: Any,
    ) -> Self:
        """Fit one booster per member with the LightGBM `parameters`.

        `y` has shape (rows, 1), or (rows, members) if each member has its own target.
        """
        parameters |= _LIGHTGBM_PARAMETERS
        dataset = lightgbm.Dataset(x, y[:, 0], weight=sample_weight, params=parameters)
        members = []
        for is_training, target in zip(
            ~holdout_mask.T, np.broadcast_to(y, holdout_mask.shape).T, strict=True
        ):
            subset = dataset.subset(np.flatnonzero(is_training).tolist()).construct()
            subset.set_label(target[is_training])
            members.append(lightgbm.train(parameters, subset, keep_training_booster=True).model_to_string())
        return cls(members=members)

    def predict(self, x: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        predictions = np.zeros(len(x))
        for booster, weights in zip(self._boosters, member_weights.T, strict=True):
            if (is_used := weights > 0).any():
                predictions[is_used] += weights[is_used] * np.asarray(
                    booster.predict(x[is_used], num_threads=1)
                )
        return predictions

    @cached_property
    def _boosters(self) -> list[lightgbm.Booster]:
        return [lightgbm.Booster(model_str=member) for member in self.members]


class ResidualTreeEnsemble(Record):
    """Boosted trees on the residuals of a strongly regularized linear trend.

    Trees alone do not extrapolate, and predict rare, expensive cars like common ones.
    """

    trend: RidgeEnsemble
    trees: TreeEnsemble

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray, holdout_mask: np.ndarray) -> Self:
        trend = RidgeEnsemble.fit(x, y, sample_weight, holdout_mask, TREND_INPUT_SCALE)
        trees = TreeEnsemble.fit(
            x,
            y[:, None] - trend.predict_members(x),
            sample_weight,
            holdout_mask,
            num_iterations=min(100 + len(x) // 10, 250),
            num_leaves=min(max(len(x) // 30, 6), 31),
            extra_trees=len(x) < 1000,
            min_data_in_leaf=4,
            feature_fraction=0.5,
            max_bin=127,
        )
        return cls(trend=trend, trees=trees)

    def predict(self, x: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        return self.trend.predict(x, member_weights) + self.trees.predict(x, member_weights)


class Blend(Record):
    """The regressors whose predictions are averaged with the network's."""

    ridges: RidgeEnsemble
    trees: ResidualTreeEnsemble
    shares: tuple[float, float]
    """The weights of `ridges` and `trees`."""


def fit_blend_weights(
    differences: np.ndarray, residuals: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Fit each regressor's weight by non-negative least squares, and cap the sum at `MAX_BLEND_WEIGHT`.

    Args:
        differences: Shape (rows, regressors): each regressor's out-of-fold prediction minus the network's.
        residuals: The target minus the network's out-of-fold prediction.
    """
    sqrt_weight = np.sqrt(sample_weight)
    weights = nnls(sqrt_weight[:, None] * differences, sqrt_weight * residuals)[0]
    return weights / max(weights.sum() / MAX_BLEND_WEIGHT, 1)
