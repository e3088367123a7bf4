"""A ranker of several small Keras networks, trained as one graph. Each ignores the rows of its own fold."""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import ops

from nightaudit.arrays import Floats
from nightaudit.models import losses, networks, training
from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.network_encoder import NetworkEncoder
from nightaudit.transactions.model.ranker_data import RankerData, RankerInputs
from nightaudit.transactions.model.sampling import VALIDATION_FOLD

_MIN_COST, _MAX_COST = 0.1, 10


@dataclass(frozen=True)
class NetworkRanker:
    model: keras.Model
    """Maps encoded inputs to logits of the shape (rows, members per fold, folds)."""
    encoder: NetworkEncoder

    @classmethod
    def fit(
        cls, data: RankerData, settings: DetectorSettings, parameters: Hyperparameters
    ) -> tuple[Self, training.LossHistory]:
        full_rate, data = data.log_sampling_rate, data.subsample_negatives(parameters.network_rows)
        shared_data, offset = data.exclude_fold(VALIDATION_FOLD), data.log_sampling_rate - full_rate
        encoder = NetworkEncoder.fit(shared_data, parameters)
        encoded = encoder.transform(data.inputs)
        model = _build_model(encoded.shape[1], shared_data.base_logit + offset, settings, parameters)
        member_folds = np.tile(np.arange(parameters.fold_count), parameters.members_per_fold)
        weights = data.weights[:, None] / data.weights.mean() * (data.folds[:, None] != member_folds)

        # Subsampling shifts the optimal logit, and so does a cost-sensitive loss, by the log of the cost.
        # Adding both shifts in training alone keeps the model's own logits comparable with the trees'.
        costs = _compute_costs(data) if settings.ranker_loss.is_cost_sensitive else np.ones(len(encoded))
        shift = keras.Input((1, 1))
        probabilities = ops.sigmoid(keras.layers.Reshape((-1, 1))(model.output) + shift)
        targets = np.tile((data.targets * costs)[:, None, None], (1, len(member_folds), 1))
        batch_size = int(np.clip(len(encoded) // parameters.network_batches, 32, 512))
        step_count = parameters.network_epochs * -(-len(encoded) // batch_size)
        history = training.fit_model(
            keras.Model([model.input, shift], probabilities),
            losses.from_settings(settings.ranker_loss),
            training.Dataset([encoded, np.log(costs)[:, None, None] - offset], targets, weights),
            epochs=parameters.network_epochs,
            batch_size=batch_size,
            learning_rate=keras.optimizers.schedules.CosineDecay(
                parameters.network_learning_rate, step_count
            ),
            weight_decay=parameters.network_weight_decay,
            seed=settings.seed,
        )
        return cls(model, encoder), history

    def predict_logits(self, inputs: RankerInputs) -> Floats:
        """Return the logits of each fold's members, with the shape (rows, folds)."""
        return training.predict_outputs(self.model, self.encoder.transform(inputs)).mean(axis=1)

    def compute_contributions(self, inputs: RankerInputs) -> pd.DataFrame:
        """Return each centred input times the gradient of the logit, in columns named for their sources."""
        encoded = tf.constant(self.encoder.transform(inputs))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(encoded)
            logits = tf.reduce_mean(self.model(encoded, training=False), axis=[1, 2])
        return pd.DataFrame(
            np.asarray(encoded) * np.asarray(tape.gradient(logits, encoded)),
            columns=self.encoder.source_columns,
        )


def _compute_costs(data: RankerData) -> Floats:
    """Return the cost of missing each row if it is a fraud: its amount relative to the frauds' median."""
    amounts = np.abs(data.inputs.amounts)
    fraud_amounts = amounts[data.targets & (amounts > 0)]
    return np.clip(amounts / (np.median(fraud_amounts) if len(fraud_amounts) else 1), _MIN_COST, _MAX_COST)


def _build_model(
    width: int, base_logit: float, settings: DetectorSettings, parameters: Hyperparameters
) -> keras.Model:
    training.set_seed(settings.seed)
    inputs, member_count = keras.Input((width,)), parameters.members_per_fold * parameters.fold_count
    dropped = keras.layers.Dropout(parameters.input_dropout)(inputs)
    hidden = networks.build_dense_stack(dropped, settings.ranker_network, member_count)
    logits = networks.build_head(hidden, settings.ranker_network, members=member_count) + base_logit
    return keras.Model(
        inputs, keras.layers.Reshape((parameters.members_per_fold, parameters.fold_count))(logits)
    )
