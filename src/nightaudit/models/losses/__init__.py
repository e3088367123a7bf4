"""Create losses by name. Keras's implementation is used wherever it computes the same value."""

import inspect
import sys
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf
from keras import ops

from nightaudit.errors import UsageError
from nightaudit.models.layers import Frozen, Tensor
from nightaudit.models.losses.batch import Batch, expand_to_rank
from nightaudit.models.losses.formulas import FORMULAS, Terms
from nightaudit.settings import user_code
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.loss_catalogue import resolve_parameters

_KERAS_LOSSES = {
    "mse": keras.losses.MeanSquaredError,
    "huber": keras.losses.Huber,
    "binary_crossentropy": keras.losses.BinaryCrossentropy,
}


def get(name: str, *, debug: bool = False, **parameters: Any) -> keras.Loss:
    """Return the built-in loss `name`, or a user-defined loss if `name` has the form `module:object`.

    Raises:
        ValueError: One of `parameters` is unknown or invalid. The message names it.
    """
    return from_settings(LossSettings(name=name, debug=debug, **parameters))


def from_settings(settings: LossSettings) -> keras.Loss:
    """Return the loss that `settings` describes."""
    if settings.references:
        loss = _create_custom_loss(settings)
    elif settings.external_model:
        loss = Formula(settings.name, path=str(settings.external_model))
    else:
        loss_class = _KERAS_LOSSES.get(settings.name, Formula)
        loss = loss_class(name=settings.name, **resolve_parameters(settings.name, settings.parameters))
    return Printing(loss) if settings.debug else loss


@keras.saving.register_keras_serializable("nightaudit", "Formula")
class Formula(keras.Loss):
    """The function `FORMULAS[name]`, with `parameters` bound, as a Keras loss."""

    def __init__(self, name: str, **parameters: Any) -> None:
        super().__init__(name=name)
        self.parameters = parameters
        self._arguments = (
            {"model": Frozen.load(Path(parameters["path"]))} if "path" in parameters else parameters
        )

    def compute_terms(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> Terms:
        """Return the named terms whose sum is the loss."""
        batch = Batch.from_tensors(y_true, y_pred, sample_weight, self.dtype)
        return FORMULAS[self.name](batch, **self._arguments)

    # Overrides `__call__`, not `call`, because Keras applies `sample_weight` after `call`. That is too late
    # for a square root, a ratio or a difference between time steps.
    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        return sum(self.compute_terms(y_true, y_pred, sample_weight).values())

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.parameters}


@keras.saving.register_keras_serializable("nightaudit", "Printing")
class Printing(keras.Loss):
    """A wrapper that prints the inputs, terms and value of `loss` to stderr from inside the graph."""

    def __init__(self, loss: keras.Loss) -> None:
        super().__init__(name=loss.name)
        self.loss = loss

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        value = self.loss(y_true, y_pred, sample_weight)
        tensors = {"y_true": _summarize_tensor(y_true), "y_pred": _summarize_tensor(y_pred)}
        if isinstance(self.loss, Formula):
            tensors |= self.loss.compute_terms(y_true, y_pred, sample_weight)
        tensors["loss"] = value
        fields = (field for label, tensor in tensors.items() for field in (f" {label}:", tensor))
        tf.print(self.name, *fields, output_stream=sys.stderr)
        return value

    def get_config(self) -> dict[str, Any]:
        return {"loss": keras.losses.serialize(self.loss)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.losses.deserialize(config["loss"]))


def _summarize_tensor(values: Tensor) -> Tensor:
    """Return the minimum, mean and maximum of `values`."""
    values = ops.cast(values, "float32")
    return ops.stack([ops.min(values), ops.mean(values), ops.max(values)])


class _CustomFunctionLoss(keras.Loss):
    """A user-defined function of `(y_true, y_pred, **parameters)` as a Keras loss."""

    def __init__(self, function: Any, **parameters: Any) -> None:
        inspect.signature(function).bind("y_true", "y_pred", **parameters)
        super().__init__(name="own")
        self.function, self.parameters = function, parameters

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        values = self.function(expand_to_rank(y_true, ops.ndim(y_pred)), y_pred, **self.parameters)
        return ops.mean(values, axis=-1) if ops.ndim(values) == ops.ndim(y_pred) > 1 else values


def _create_custom_loss(settings: LossSettings) -> keras.Loss:
    custom_object = user_code.import_object(settings.name, settings.root)
    try:
        if isinstance(custom_object, type) and issubclass(custom_object, keras.Loss):
            return custom_object(**settings.parameters)
        return _CustomFunctionLoss(custom_object, **settings.parameters)
    except TypeError as error:
        raise UsageError(
            f"The loss {settings.name} cannot be used: {error}.\n"
            "It must be a keras.Loss class or a function of (y_true, y_pred), and take the parameters given."
        ) from None
