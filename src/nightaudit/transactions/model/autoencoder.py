"""The autoencoder. One branch reconstructs an account's latest transactions, the other a row's extra columns.

The latest amounts of the sequence are masked. An autoencoder that saw them would learn to copy frauds as
accurately as other payments, and with only the last one masked it would accept a burst that has begun.
"""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
import pandas as pd
from keras import ops

from nightaudit.arrays import Floats, Ints
from nightaudit.models import losses, networks, training
from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.tails import measure_separation
from nightaudit.transactions.model.training_set import TrainingSet

ERROR_COLUMNS = SEQUENCE_ERROR, COLUMN_ERROR = "autoencoder/sequence", "autoencoder/columns"

_SEQUENCE_PREFIX = "account/sequence#"
_ACCOUNT_INPUT = "account/age/is_new"
_AMOUNT_CHANNELS, _GAP_CHANNEL, _CHANNEL_COUNT = slice(0, 2), 2, 3
_VALIDATION_ROWS = 2000
_MIN_DEVIATION, _MAX_Z_SCORE = 0.2, 40
_MIN_RESIDUAL_VARIANCE = 0.09
_PREDICTION_BATCH_SIZE = 1024


class Standardizer(Record):
    """Z-scores along the last axis. NaN stays NaN."""

    means: list[float]
    deviations: list[float]

    @classmethod
    def fit(cls, values: Floats) -> Self:
        columns = pd.DataFrame(values, dtype=float)
        deviations = columns.std(ddof=0).fillna(0).clip(lower=_MIN_DEVIATION)
        return cls(means=columns.mean().fillna(0).tolist(), deviations=deviations.tolist())

    def transform(self, values: Floats) -> Floats:
        z_scores = (values - np.array(self.means, np.float32)) / np.array(self.deviations, np.float32)
        return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)


class AutoencoderState(Record):
    """All of an autoencoder but its network."""

    sequence_length: int
    columns: list[str]
    sequence_standardizer: Standardizer
    column_standardizer: Standardizer
    column_weights: tuple[list[float], list[float]] = ([], [])
    """The weights of each column's squared residual where that is positive, and where it is negative."""


@dataclass(frozen=True)
class _Batch:
    steps: Floats
    """(rows, steps, channels): z-scores of the amount, the amount relative to the account's, and the gap."""
    type_codes: Ints
    """(rows, steps), and -1 at padding."""
    columns: Floats


@dataclass(frozen=True)
class Autoencoder:
    model: keras.Model
    state: AutoencoderState
    parameters: Hyperparameters

    @classmethod
    def fit(
        cls, data: TrainingSet, settings: DetectorSettings, parameters: Hyperparameters
    ) -> tuple[Self, training.LossHistory]:
        random = np.random.default_rng(settings.seed)
        reference, validation = (
            data.features.take(random.permutation(np.flatnonzero(mask))[:row_count])
            for mask, row_count in (
                (data.is_reference, parameters.autoencoder_rows),
                (data.is_validation, _VALIDATION_ROWS),
            )
        )
        columns = _select_columns(reference, parameters)
        state = AutoencoderState(
            sequence_length=settings.window,
            columns=columns,
            sequence_standardizer=Standardizer.fit(_read_steps(reference, settings.window)[0][:, -1]),
            column_standardizer=Standardizer.fit(_read_columns(reference, columns)),
        )
        type_count = data.feature_set.profile.type_count
        autoencoder = cls(
            _build_model(type_count, max(len(columns), 1), settings, parameters), state, parameters
        )
        batch = autoencoder._encode(reference)
        history = training.fit_model(
            autoencoder.model,
            [
                losses.from_settings(settings.loss),
                losses.get("categorical_crossentropy"),
                losses.get("huber"),
            ],
            autoencoder._build_dataset(batch, type_count),
            autoencoder._build_dataset(autoencoder._encode(validation), type_count),
            epochs=parameters.autoencoder_epochs,
            batch_size=int(np.clip(len(reference) // 40, 8, 256)),
            learning_rate=parameters.autoencoder_learning_rate,
            restore_best=False,
            seed=settings.seed,
        )
        model = networks.append_external_model(autoencoder.model, settings.loss)
        _, residuals = cls(model, state, parameters)._compute_residuals(batch)
        weights = _fit_column_weights(batch.columns, residuals, parameters)
        return cls(model, state.model_copy(update={"column_weights": weights}), parameters), history

    def compute_errors(self, features: pd.DataFrame) -> Floats:
        """Return the errors of ERROR_COLUMNS for each row. One is NaN where its branch has no input."""
        batch = self._encode(features)
        step_residuals, residuals = self._compute_residuals(batch)
        # Amounts above the prediction count, as do gaps below it.
        excess = step_residuals[..., _AMOUNT_CHANNELS].mean(axis=-1) - step_residuals[..., _GAP_CHANNEL] / 2
        sequence_errors = np.average(excess, axis=1, weights=self._compute_step_weights(batch))
        errors = np.column_stack([sequence_errors, np.sqrt(self._weight_squares(residuals).sum(axis=1))])
        is_blank = (
            np.isnan(_read_columns(features, [_ACCOUNT_INPUT])[:, 0]),
            np.isnan(batch.columns).all(axis=1),
        )
        return np.where(np.column_stack(is_blank), np.nan, errors).astype(np.float32)

    def find_worst_columns(self, features: pd.DataFrame) -> np.ndarray:
        """Return the name of the column that adds most to each row's column error."""
        _, residuals = self._compute_residuals(self._encode(features))
        return np.array(self.state.columns, object)[self._weight_squares(residuals).argmax(axis=1)]

    def _weight_squares(self, residuals: Floats) -> Floats:
        return residuals**2 * np.where(residuals > 0, *np.array(self.state.column_weights, np.float32))

    def _encode(self, features: pd.DataFrame) -> _Batch:
        steps, type_codes = _read_steps(features, self.state.sequence_length)
        steps = self.state.sequence_standardizer.transform(steps) * (type_codes >= 0)[..., None]
        columns = self.state.column_standardizer.transform(_read_columns(features, self.state.columns))
        return _Batch(steps, type_codes, columns)

    def _mask_inputs(self, batch: _Batch) -> list[np.ndarray]:
        steps = batch.steps.copy()
        steps[:, -min(self.parameters.masked_steps, steps.shape[1] // 2) :, _AMOUNT_CHANNELS] = 0
        return [steps, batch.type_codes, np.nan_to_num(batch.columns)]

    def _compute_step_weights(self, batch: _Batch) -> Floats:
        """The weights of a full sequence average 1, and padding has none."""
        weights = self.parameters.step_decay ** np.arange(batch.steps.shape[1], dtype=np.float32)[::-1]
        return (batch.type_codes >= 0) * (weights / weights.mean())

    def _build_dataset(self, batch: _Batch, type_count: int) -> training.Dataset:
        weights, one_hot = self._compute_step_weights(batch), np.eye(type_count, dtype=np.float32)
        targets = [batch.steps, one_hot[batch.type_codes], np.nan_to_num(batch.columns)]
        loss_weights = [weights, self.parameters.type_loss_weight * weights, None]
        return training.Dataset(self._mask_inputs(batch), targets, loss_weights)

    def _compute_residuals(self, batch: _Batch) -> tuple[Floats, Floats]:
        """A blank cell has no residual."""
        steps, _, columns = training.predict_outputs(
            self.model, self._mask_inputs(batch), _PREDICTION_BATCH_SIZE
        )
        # The network must not explain an outlier away, so its predictions stay within the bulk.
        limit = self.parameters.max_predicted_z_score
        return batch.steps - steps, np.nan_to_num(batch.columns - np.clip(columns, -limit, limit))


def _read_steps(features: pd.DataFrame, length: int) -> tuple[Floats, Ints]:
    """Without accounts there are no sequences, and that branch gets one step of zeros."""
    if _ACCOUNT_INPUT not in features:
        type_codes = np.tile(np.arange(length) // (length - 1) - 1, (len(features), 1))
        return np.zeros((len(features), length, _CHANNEL_COUNT), np.float32), type_codes.astype(np.int32)
    amounts, gaps, type_codes = (
        features[[f"{_SEQUENCE_PREFIX}{name}_{step}" for step in range(length)]].to_numpy(np.float32)
        for name in ("amount", "gap", "type")
    )
    relative_amounts = amounts - features[[f"{_SEQUENCE_PREFIX}log_mean"]].to_numpy(np.float32)
    return np.stack([amounts, relative_amounts, gaps], axis=-1), type_codes.astype(np.int32)


def _read_columns(features: pd.DataFrame, columns: list[str]) -> Floats:
    """Without extra columns, that branch gets one that is blank."""
    return features.reindex(columns=columns or [""]).to_numpy(np.float32)


def _select_columns(features: pd.DataFrame, parameters: Hyperparameters) -> list[str]:
    """Return the extra columns to reconstruct. One with two light tails has no outliers to find."""
    columns = features.filter(regex="/(?:value/deviation|frequency/rarity)$")
    min_separation, _ = parameters.column_separation_limits
    return [
        str(name)
        for name, values in columns.items()
        if any(measure_separation(sign * values.to_numpy(), parameters) > min_separation for sign in (1, -1))
    ]


def _fit_column_weights(
    values: Floats, residuals: Floats, parameters: Hyperparameters
) -> tuple[list[float], list[float]]:
    """Weight each side of each column by how far its tail stands apart, in units of its usual residual."""
    separations = [
        [
            min(measure_separation(sign * each, parameters) for each in pair)
            for pair in zip(values.T, residuals.T, strict=True)
        ]
        for sign in (1, -1)
    ]
    weights = np.clip(separations, *parameters.column_separation_limits) ** parameters.column_separation_power
    above, below = weights / weights.sum() / np.maximum(np.mean(residuals**2, axis=0), _MIN_RESIDUAL_VARIANCE)
    return above.tolist(), below.tolist()


def _build_model(
    type_count: int, column_count: int, settings: DetectorSettings, parameters: Hyperparameters
) -> keras.Model:
    training.set_seed(settings.seed)
    steps = keras.Input((settings.window, _CHANNEL_COUNT))
    type_codes = keras.Input((settings.window,), dtype="int32")
    sequence = ops.concatenate([steps, ops.one_hot(type_codes, type_count)], axis=-1)
    decoded = networks.build_autoencoder(sequence, None, settings.network)
    predicted_steps = networks.build_head(decoded, settings.network, _CHANNEL_COUNT)
    type_probabilities = keras.layers.Dense(type_count, "softmax")(decoded)

    columns = keras.Input((column_count,))
    # A bounded code cannot follow a column into its tail, so an extreme value keeps a large residual.
    encoder = keras.layers.Dense(min(column_count // 4 + 1, 16), "tanh")
    code = encoder(keras.layers.Dropout(parameters.column_dropout)(columns))
    predicted_columns = keras.layers.Dense(column_count)(keras.layers.Dense(32, "relu")(code))
    return keras.Model([steps, type_codes, columns], [predicted_steps, type_probabilities, predicted_columns])
