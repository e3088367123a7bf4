"""Measure the effect of each column on the predictions, by substituting other cars' values in it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

from nightaudit.prices.model.ensemble import TrainingResult

MAX_PERMUTATION_ROWS = 1000
BACKGROUND_CAR_COUNT = 24


def compute_permutation_importance(result: TrainingResult) -> pd.Series:
    """Return the increase in out-of-fold RMSE when each column is permuted, in descending order.

    The rows of a small table are used up to three times.
    """
    rng, car_count = np.random.default_rng(0), len(result.cars)
    row_indices = np.resize(rng.permutation(car_count), min(3 * car_count, MAX_PERMUTATION_ROWS))
    actual = result.cars.price.to_numpy()[row_indices]
    permuted_rmse = {
        name: root_mean_squared_error(actual, prices)
        for name, prices in _iter_substituted_predictions(result, row_indices, rng.permutation(row_indices))
    }
    baseline_rmse = root_mean_squared_error(actual, result.predictions[row_indices])
    return (pd.Series(permuted_rmse) - baseline_rmse).sort_values(ascending=False)


def compute_effects(result: TrainingResult, row_indices: np.ndarray) -> pd.DataFrame:
    """Return the relative effect of each column on the prediction for each of `row_indices`.

    An effect of 0.1 means that the prediction is 10% above the geometric mean of the predictions in which
    that column has the values of the background cars.
    """
    # A sample stratified by price represents the table better than a random sample of this size.
    bands = np.array_split(np.argsort(result.predictions, kind="stable"), BACKGROUND_CAR_COUNT)
    background_indices = np.array([band[len(band) // 2] for band in bands])
    repeated_indices = np.repeat(row_indices, BACKGROUND_CAR_COUNT)
    donor_indices = np.tile(background_indices, len(row_indices))
    effects = {}
    for name, prices in _iter_substituted_predictions(result, repeated_indices, donor_indices):
        geometric_means = np.exp(np.log(prices).reshape(-1, BACKGROUND_CAR_COUNT).mean(axis=1))
        effects[name] = result.predictions[row_indices] / geometric_means - 1
    return pd.DataFrame(effects, row_indices)


def _iter_substituted_predictions(
    result: TrainingResult, row_indices: np.ndarray, donor_indices: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each column's name and the out-of-fold prices with that column copied from `donor_indices`."""
    for name, input_slice in result.model.encoder.input_slices.items():
        x = result.x[row_indices]
        x[:, input_slice] = result.x[donor_indices, input_slice]
        yield name, result.model.predict_encoded(x, result.holdout_mask[row_indices])
