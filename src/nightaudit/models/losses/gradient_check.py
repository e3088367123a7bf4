"""Evaluate a loss on sample inputs, and compare its gradient with finite differences."""

from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from nightaudit.errors import NightauditError
from nightaudit.models import losses
from nightaudit.models.layers import Frozen
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.loss_catalogue import CATALOGUE, LossUse

# In float32, rounding error dominates with a smaller step and truncation error with a larger one.
_STEP_SIZE = 4e-3
GRADIENT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class LossEvaluation:
    """The value of a loss for one named prediction."""

    name: str
    value: float
    is_finite: bool
    """Whether `value` and every element of the gradient are finite."""


@dataclass(frozen=True)
class LossCheckResult:
    evaluations: list[LossEvaluation]
    gradient_error: float
    """The largest difference between the automatic and the numerical gradient, relative to the largest
    element of the numerical gradient."""

    @property
    def is_finite(self) -> bool:
        return all(evaluation.is_finite for evaluation in self.evaluations)

    @property
    def is_gradient_correct(self) -> bool:
        return self.gradient_error <= GRADIENT_TOLERANCE


def check_loss(settings: LossSettings, use: LossUse = "prices") -> LossCheckResult:
    """Check the loss on sample inputs for `use`.

    A built-in loss that does not support `use` is checked on its first supported use instead.
    """
    if settings.name in CATALOGUE and use not in CATALOGUE[settings.name].uses:
        use = CATALOGUE[settings.name].uses[0]
    width = Frozen.load(settings.external_model).sample_shape[-1] if settings.external_model else None
    loss = losses.from_settings(settings)
    try:
        return _run_checks(loss, use, *generate_sample_inputs(use, width))
    except Exception as error:  # A user-defined loss can raise any exception.
        raise NightauditError(f"{settings.name} fails on simple inputs: {error}") from None


def _run_checks(loss: keras.Loss, use: LossUse, y_true: np.ndarray, y_pred: np.ndarray) -> LossCheckResult:
    perfect_prediction = 1 - y_true if use == "Siamese encoder" else y_true
    predictions = {
        "perfect": perfect_prediction,
        "halfway": (perfect_prediction + y_pred) / 2,
        "random": y_pred,
        "all 0": np.zeros_like(y_pred),
        "all 1": np.ones_like(y_pred),
    }
    evaluations = []
    for name, prediction in predictions.items():
        value, gradient = compute_value_and_gradient(loss, y_true, prediction)
        evaluations.append(LossEvaluation(name, value, bool(np.isfinite([value, *gradient.flat]).all())))
    numerical_gradient = compute_numerical_gradient(loss, y_true, y_pred)
    if not numerical_gradient.any():
        # A constant loss cannot train a model, so it must fail the check.
        return LossCheckResult(evaluations, np.inf)
    max_difference = np.abs(compute_value_and_gradient(loss, y_true, y_pred)[1] - numerical_gradient).max()
    return LossCheckResult(evaluations, float(max_difference / np.abs(numerical_gradient).max()))


def generate_sample_inputs(use: LossUse, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return a small `(y_true, y_pred)` with the shape and value range of the model for `use`."""
    rng = np.random.default_rng(1)
    if use == "prices":
        y_true, y_pred = rng.uniform(0.1, 2.5, (2, 6, width or 1))
    elif use == "reconstruction":
        y_true, y_pred = rng.uniform(-2, 2, (2, 2, 3, width or 2))
    elif use == "transaction type":
        y_true, y_pred = np.eye(3), rng.dirichlet([9, 9, 9], 3)
    else:
        y_true, y_pred = np.arange(6)[:, None] % 2, rng.uniform(0.2, 0.8, (6, 1))
    return y_true.astype(np.float32), y_pred.astype(np.float32)


def compute_value_and_gradient(
    loss: keras.Loss, y_true: np.ndarray, y_pred: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the loss and its gradient with respect to `y_pred`, which is 0 if they are disconnected."""
    prediction = tf.constant(y_pred)
    with tf.GradientTape() as tape:
        tape.watch(prediction)
        value = loss(tf.constant(y_true), prediction)
    gradient = tape.gradient(value, prediction)
    return float(value), np.zeros_like(y_pred) if gradient is None else np.asarray(gradient)


def compute_numerical_gradient(loss: keras.Loss, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return the gradient with respect to `y_pred` by central differences."""
    steps = _STEP_SIZE * np.eye(y_pred.size, dtype=np.float32).reshape(-1, *y_pred.shape)
    differences = [float(loss(y_true, y_pred + step)) - float(loss(y_true, y_pred - step)) for step in steps]
    return np.reshape(differences, y_pred.shape) / (2 * _STEP_SIZE)
