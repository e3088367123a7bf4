"""The losses that Keras does not provide. Each function returns named terms whose sum is the loss."""

from collections.abc import Callable

import keras
from keras import ops

from nightaudit.errors import UsageError
from nightaudit.models.layers import Frozen, Tensor
from nightaudit.models.losses.batch import Batch

Terms = dict[str, Tensor]
_EPSILON = 1e-14


def compute_rmse(batch: Batch) -> Terms:
    # The gradient of the square root is infinite at 0.
    return {"rmse": ops.sqrt(ops.maximum(batch.reduce_mean(ops.square(batch.error)), _EPSILON))}


def compute_large_error_mse(batch: Batch, threshold: float, factor: float) -> Terms:
    squared_errors = ops.square(batch.error)
    large_errors = ops.where(squared_errors > threshold, squared_errors, 0)
    return {
        "mse": batch.reduce_mean(squared_errors),
        "large errors": (factor - 1) * batch.reduce_mean(large_errors),
    }


def compute_mse_l1(batch: Batch, weight: float) -> Terms:
    l1_norm = batch.divide_by_sample_count(batch.reduce_sum(ops.abs(batch.y_pred)))
    return {"mse": batch.reduce_mean(ops.square(batch.error)), "l1": weight * l1_norm}


def compute_stop_gradient(batch: Batch, weight: float) -> Terms:
    detached_mae = ops.stop_gradient(batch.reduce_mean(ops.abs(batch.error)))
    return {"mse": batch.reduce_mean(ops.square(batch.error)), "stopped": weight * detached_mae}


def compute_external_model_mse(batch: Batch, model: Frozen) -> Terms:
    if not model.supports_shape(batch.y_pred.shape):
        width = batch.y_pred.shape[-1]
        raise UsageError(
            f"The external_model maps {model.model.input_shape} to {model.model.output_shape}.\n"
            f"This network needs one that maps (None, {width}) to (None, {width})."
        )
    return {"mse": batch.reduce_mean(ops.square(batch.y_true - model(batch.y_pred)))}


def compute_amount_weighted(batch: Batch) -> Terms:
    """Cost-sensitive cross-entropy. `y_true` is the cost of missing a fraud, and 0 if legitimate."""
    probabilities = ops.clip(batch.y_pred, keras.config.epsilon(), 1 - keras.config.epsilon())
    return {
        "missed frauds": batch.reduce_mean(-batch.y_true * ops.log(probabilities)),
        "false alarms": batch.reduce_mean(ops.where(batch.y_true > 0, 0, -ops.log1p(-probabilities))),
    }


def compute_dice(batch: Batch, smooth: float) -> Terms:
    overlap = batch.reduce_sum(batch.y_true * batch.y_pred)
    return {"dice": 1 - (2 * overlap + smooth) / (batch.reduce_sum(batch.y_true + batch.y_pred) + smooth)}


def compute_categorical_crossentropy(batch: Batch) -> Terms:
    # Keras divides `y_pred` by its row sum, which can be 0 at a padded step.
    values = keras.losses.categorical_crossentropy(batch.y_true, batch.y_pred + _EPSILON)
    return {"cross-entropy": batch.reduce_mean(values[..., None])}


def compute_contrastive(batch: Batch, margin: float) -> Terms:
    is_similar, distance = batch.y_true, batch.y_pred
    return {
        "alike": batch.reduce_mean(is_similar * ops.square(distance)),
        "unlike": batch.reduce_mean((1 - is_similar) * ops.square(ops.relu(margin - distance))),
    }


def compute_temporal_anomaly(batch: Batch, alpha: float, beta: float, gamma: float, limit: float) -> Terms:
    """Return the terms for z-scored sequences. Steps that are masked or have weight 0 are padding.

    The penalty keeps predictions within `limit` standard deviations of the mean, so that the network does
    not learn to reconstruct the anomalies in its training data.
    """

    def compute_sequence_mean(values: Tensor, weights: Tensor) -> Tensor:
        step_counts = ops.sum(ops.sign(weights), axis=1, keepdims=True)
        step_weights = ops.divide_no_nan(weights, step_counts)
        return batch.divide_by_sample_count(ops.sum(step_weights * ops.mean(values, axis=-1, keepdims=True)))

    y_pred, weights = batch.y_pred, batch.weights
    differences = y_pred[:, 1:] - y_pred[:, :-1]
    difference_weights = ops.minimum(weights[:, 1:], weights[:, :-1])
    return {
        "reconstruction": alpha * compute_sequence_mean(ops.square(batch.error), weights),
        "smoothness": beta * compute_sequence_mean(ops.square(differences), difference_weights),
        "penalty": gamma * compute_sequence_mean(ops.square(ops.relu(ops.abs(y_pred) - limit)), weights),
    }


FORMULAS: dict[str, Callable[..., Terms]] = {
    "rmse": compute_rmse,
    "large_error_mse": compute_large_error_mse,
    "mse_l1": compute_mse_l1,
    "stop_gradient": compute_stop_gradient,
    "external_model": compute_external_model_mse,
    "amount_weighted": compute_amount_weighted,
    "dice": compute_dice,
    "categorical_crossentropy": compute_categorical_crossentropy,
    "contrastive": compute_contrastive,
    "temporal_anomaly": compute_temporal_anomaly,
}
"""The function for each public loss name."""
