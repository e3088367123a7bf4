"""The price model: an ensemble on the log price, in which each member holds out a different fold of the cars.

A new car is predicted by the mean of all members, and a training car by the member that held it out. One
training run therefore yields the served model and the out-of-fold predictions for its metrics, its intervals
and the listings.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import keras
import numpy as np
import pandas as pd

from nightaudit.errors import InsufficientDataError
from nightaudit.models import networks, training
from nightaudit.paths import path_exists
from nightaudit.prices.ingestion.car_file import Cars
from nightaudit.prices.ingestion.car_layout import MIN_CAR_COUNT
from nightaudit.prices.model.encoding import FeatureEncoder
from nightaudit.prices.model.intervals import Intervals
from nightaudit.prices.model.network import TrainingConfig, train_network
from nightaudit.prices.model.regressors import (
    Blend,
    ResidualTreeEnsemble,
    RidgeEnsemble,
    compute_sample_weights,
    fit_blend_weights,
)
from nightaudit.settings.prices import PriceSettings
from nightaudit.summary import Record

NONLINEAR_INPUT_SCALE = 0.3
"""Scales a number's bin and indicator inputs for ridge regression, which shrinks it toward a linear fit."""
_PREDICTION_CHUNK_ROWS = 20_000
_PREPROCESSOR_FILE, _NETWORK_FILE, _BLEND_FILE = "scaling.json", "network.keras", "blend.json"


class TargetScaler(Record):
    """Maps a price to the regression target `(log(price) - offset) / scale`, and back."""

    offset: float
    scale: float
    low: float
    """The lower bound of a predicted log price."""
    high: float
    """The upper bound of a predicted log price."""

    @classmethod
    def fit(cls, prices: np.ndarray, non_negative: bool) -> Self:
        """Standardize the log of `prices`. If `non_negative`, make all targets positive, with mean 1."""
        log_prices = np.log(prices)
        offset, scale = log_prices.mean(), max(log_prices.std(), 1e-3)
        if non_negative:
            offset = log_prices.min() - scale
            scale = log_prices.mean() - offset
        return cls(offset=offset, scale=scale, low=log_prices.min() - 1, high=log_prices.max() + 1)

    def encode(self, prices: np.ndarray) -> np.ndarray:
        return (np.log(prices) - self.offset) / self.scale

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp((outputs.astype(float) * self.scale + self.offset).clip(self.low, self.high))


class Preprocessor(Record):
    encoding: FeatureEncoder
    centre: list[float]
    """The mean of each encoded input. It is subtracted from the network's inputs."""
    target: TargetScaler


@dataclass(frozen=True)
class PriceModel:
    """The fitted ensemble.

    `member_weights` has shape (rows, members) and holds the weight of each member in each row's prediction.
    """

    preprocessor: Preprocessor
    network: keras.Model
    blend: Blend | None = None

    @property
    def encoder(self) -> FeatureEncoder:
        return self.preprocessor.encoding

    @property
    def member_count(self) -> int:
        return self.network.output.shape[1]

    def predict(self, features: pd.DataFrame, member_weights: np.ndarray | None = None) -> np.ndarray:
        """Return the price of each row of `features`. By default, all members have equal weight."""
        chunks = self._iter_encoded_chunks(features, member_weights)
        return np.concatenate([self.predict_encoded(x, weights) for x, weights in chunks])

    def predict_with_intervals(self, features: pd.DataFrame, intervals: Intervals) -> np.ndarray:
        """Return shape (rows, 3): the predicted price and the lower and upper bound of its interval."""
        chunks = []
        for x, member_weights in self._iter_encoded_chunks(features, None):
            prices = self.predict_encoded(x, member_weights)
            factors = intervals.predict_factors(x[:, self.encoder.base_input_mask], prices, member_weights)
            chunks.append(np.column_stack([prices, prices / factors, prices * factors]))
        return np.concatenate(chunks)

    def predict_encoded(self, x: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        """Like `predict`, for the output `x` of `encoder.encode`."""
        outputs = self.predict_network_outputs(x, member_weights)
        if blend := self.blend:
            ridge_outputs = blend.ridges.predict(x, member_weights)
            tree_outputs = blend.trees.predict(x[:, self.encoder.base_input_mask], member_weights)
            outputs += (np.column_stack([ridge_outputs, tree_outputs]) - outputs[:, None]) @ blend.shares
        return self.preprocessor.target.decode(outputs)

    def predict_network_outputs(self, x: np.ndarray, member_weights: np.ndarray) -> np.ndarray:
        """Return the network's prediction of the scaled target, before blending."""
        centered_x = x - np.array(self.preprocessor.centre, np.float32)
        member_outputs = training.predict_outputs(self.network, centered_x)[..., 0]
        return (member_outputs * member_weights).sum(axis=1, dtype=float)

    def _iter_encoded_chunks(
        self, features: pd.DataFrame, member_weights: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `(x, member_weights)` in chunks of rows, to bound the memory of the wide encoded matrix."""
        if member_weights is None:
            member_weights = np.full((len(features), self.member_count), 1 / self.member_count)
        for start in range(0, len(features), _PREDICTION_CHUNK_ROWS):
            rows = slice(start, start + _PREDICTION_CHUNK_ROWS)
            yield self.encoder.encode(features.iloc[rows]), member_weights[rows]

    def save(self, directory: Path) -> None:
        (directory / _PREPROCESSOR_FILE).write_text(self.preprocessor.model_dump_json(), encoding="utf-8")
        networks.save_model(self.network, directory / _NETWORK_FILE)
        if self.blend:
            (directory / _BLEND_FILE).write_text(self.blend.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path, settings: PriceSettings) -> Self:
        preprocessor = Preprocessor.model_validate_json((directory / _PREPROCESSOR_FILE).read_bytes())
        blend_path = directory / _BLEND_FILE
        blend = Blend.model_validate_json(blend_path.read_bytes()) if path_exists(blend_path) else None
        return cls(preprocessor, networks.load_model(directory / _NETWORK_FILE, settings.network), blend)


@dataclass(frozen=True)
class TrainingResult:
    """A fitted model with its training data. The arrays are in the row order of `cars`."""

    model: PriceModel
    loss_history: training.LossHistory
    cars: Cars
    x: np.ndarray
    """The encoded features."""
    holdout_mask: np.ndarray
    """See `assign_folds`."""
    predictions: np.ndarray
    """The out-of-fold prices."""
    ridge_predictions: np.ndarray
    """The out-of-fold prices of ridge regression alone, as a baseline."""


def train_model(cars: Cars, settings: PriceSettings) -> TrainingResult:
    """Fit the ensemble. Raise `InsufficientDataError` for fewer than `MIN_CAR_COUNT` distinct `cars`."""
    if (distinct_count := len(np.unique(cars.feature_hashes))) < MIN_CAR_COUNT:
        raise InsufficientDataError(
            f"Training needs {MIN_CAR_COUNT} distinct cars with a price. There are {distinct_count}, "
            f"so {MIN_CAR_COUNT - distinct_count} more are needed."
        )
    # Sorting makes the model independent of the row order in the input files.
    cars = cars[np.lexsort([cars.price, cars.feature_hashes])]
    prices = cars.price.to_numpy()
    config = TrainingConfig.from_row_count(len(cars), settings.network)
    encoder = FeatureEncoder.fit(cars.features)
    target_scaler = TargetScaler.fit(prices, settings.network.has_non_negative_output)
    x, y = encoder.encode(cars.features), target_scaler.encode(prices)
    base_x, input_means = x[:, encoder.base_input_mask], x.mean(axis=0)
    sample_weight = compute_sample_weights(x, prices)
    holdout_mask = assign_folds(cars, config.member_count)

    # The trees use one core, and a network this small leaves one core mostly idle.
    with ThreadPoolExecutor() as pool:
        trees_future = None
        if settings.network.output_activation == "linear":
            trees_future = pool.submit(ResidualTreeEnsemble.fit, base_x, y, sample_weight, holdout_mask)
        network, history = train_network(x - input_means, y, sample_weight, holdout_mask, config, settings)
    preprocessor = Preprocessor(encoding=encoder, centre=input_means.tolist(), target=target_scaler)
    model = PriceModel(preprocessor, network)
    input_scale = np.where(encoder.base_input_mask, 1, NONLINEAR_INPUT_SCALE)
    ridges = RidgeEnsemble.fit(x, y, sample_weight, holdout_mask, input_scale)
    outputs, ridge_outputs = model.predict_network_outputs(x, holdout_mask), ridges.predict(x, holdout_mask)

    if trees_future:
        trees = trees_future.result()
        differences = np.column_stack([ridge_outputs, trees.predict(base_x, holdout_mask)]) - outputs[:, None]
        blend_weights = fit_blend_weights(differences, y - outputs, sample_weight)
        model = PriceModel(
            preprocessor, network, Blend(ridges=ridges, trees=trees, shares=tuple(blend_weights))
        )
        outputs += differences @ blend_weights
    predictions, ridge_predictions = target_scaler.decode(outputs), target_scaler.decode(ridge_outputs)
    return TrainingResult(model, history, cars, x, holdout_mask, predictions, ridge_predictions)


def assign_folds(cars: Cars, member_count: int) -> np.ndarray:
    """Return a mask with shape (rows, members) that is true for the one member that holds out each car.

    The fold depends only on the features, so no member trains on a duplicate of a car that it holds out.
    """
    return (cars.feature_hashes % member_count)[:, None] == np.arange(member_count)
