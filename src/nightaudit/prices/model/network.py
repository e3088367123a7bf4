"""Train the networks of all ensemble members as one Keras model with a member axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
from keras import ops

from nightaudit.models import losses, networks, training
from nightaudit.models.layers import SimpleLinear, Tensor
from nightaudit.settings.network import NetworkSettings
from nightaudit.settings.prices import PriceSettings

WEIGHT_DECAY = 0.2
MAX_VALIDATION_ROWS = 1000
"""Early stopping monitors the out-of-fold loss on at most this many cars."""
EARLY_STOPPING_TOLERANCE = 0.15
"""That loss is noisy, so only a relative increase of this size over its minimum counts as overfitting."""


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters that depend on the size of the table and of the network."""

    member_count: int
    epochs: int
    batch_size: int
    learning_rate: float
    noise_stddev: float
    """The standard deviation of the Gaussian input noise."""

    @classmethod
    def from_row_count(cls, row_count: int, network: NetworkSettings) -> Self:
        """Choose the hyperparameters.

        A larger table gets fewer members, fewer epochs, a higher learning rate and no input noise. A wider
        network gets fewer members, more epochs and a lower learning rate.
        """
        size_factor = (max(row_count, 160) / 160) ** (1 / 3)
        width_factor = max(*network.widths, 64) / 64
        return cls(
            member_count=max(5, round(max(20 / size_factor, 6) / width_factor)),
            epochs=max(8, round(82 * width_factor ** (1 / 3) / size_factor)),
            batch_size=max(256, row_count // 400),
            learning_rate=5.5e-3 * min(size_factor, 2.7) / width_factor,
            noise_stddev=0.06 if row_count < 2000 else 0,
        )

    def build_schedule(self, row_count: int) -> keras.optimizers.schedules.CosineDecay:
        """Return a cosine learning rate schedule whose first 5% of steps are a linear warmup."""
        step_count = self.epochs * math.ceil(row_count / self.batch_size)
        warmup_steps = step_count // 20
        return keras.optimizers.schedules.CosineDecay(
            0.0, step_count - warmup_steps, warmup_target=self.learning_rate, warmup_steps=warmup_steps
        )


def train_network(
    x: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray,
    holdout_mask: np.ndarray,
    config: TrainingConfig,
    settings: PriceSettings,
) -> tuple[keras.Model, training.LossHistory]:
    """Return a trained network that maps (rows, inputs) to (rows, members, 1), and its loss history.

    A member's rows in `holdout_mask` have training weight 0, and are its validation set.
    """
    member_count = config.member_count
    targets = np.tile(y[:, None], member_count)
    training_weights = sample_weight[:, None] * ~holdout_mask * member_count / (member_count - 1)
    validation_weights = sample_weight[:, None] * holdout_mask * member_count
    validation_rows = slice(None, None, math.ceil(len(x) / MAX_VALIDATION_ROWS))
    training.set_seed(0)
    network = _build_network(x.shape[1], settings.network, config)
    history = training.fit_model(
        network,
        _flatten_member_axis(losses.from_settings(settings.loss)),
        training.Dataset(x, targets, training_weights),
        training.Dataset(x[validation_rows], targets[validation_rows], validation_weights[validation_rows]),
        epochs=config.epochs,
        batch_size=config.batch_size,
        learning_rate=config.build_schedule(len(x)),
        weight_decay=WEIGHT_DECAY,
        patience=config.epochs // 2,
        tolerance=EARLY_STOPPING_TOLERANCE,
    )
    return networks.append_external_model(network, settings.loss), history


def _build_network(input_count: int, settings: NetworkSettings, config: TrainingConfig) -> keras.Model:
    inputs = keras.Input((input_count,))
    x = keras.layers.GaussianNoise(config.noise_stddev)(inputs) if config.noise_stddev else inputs
    hidden = networks.build_dense_stack(x, settings, config.member_count)
    outputs = networks.build_head(hidden, settings, members=config.member_count)
    if settings.output_activation == "linear":
        # A log price is mostly additive. With a linear skip connection, the layers only learn the residual.
        outputs += SimpleLinear(1, members=config.member_count, kernel_initializer="zeros")(x)
    return keras.Model(inputs, outputs)


def _flatten_member_axis(loss: keras.Loss) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Wrap `loss` so that each (row, member) pair is a separate sample."""
    return lambda y_true, y_pred, sample_weight: loss(
        ops.reshape(y_true, (-1, 1)), ops.reshape(y_pred, (-1, 1)), ops.reshape(sample_weight, (-1,))
    )
