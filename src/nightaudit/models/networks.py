"""Build Keras networks from `NetworkSettings`, and save and load them in safe mode."""

from pathlib import Path
from typing import Any

import keras
from keras import ops

from nightaudit.errors import UsageError
from nightaudit.models.layers import (
    Frozen,
    MaskedLSTM,
    Own,
    SimpleCubic,
    SimpleLinear,
    SimpleQuadratic,
    Tensor,
)
from nightaudit.settings import user_code
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.network import NetworkSettings

_LAYER_CLASSES = {"linear": SimpleLinear, "quadratic": SimpleQuadratic, "cubic": SimpleCubic}
_MAX_UNROLLED_STEPS = 16


def build_dense_stack(x: Tensor, settings: NetworkSettings, members: int | None = None) -> Tensor:
    """Apply the hidden layers to `x`. If `members` is set, the result has shape (rows, members, width)."""
    for width, dropout_rate in zip(settings.widths, settings.dropout_rates, strict=True):
        x = _apply_dense_layer(x, width, settings, members)
        x = _apply_dropout(_apply_activation(x, settings.activation, settings), dropout_rate)
    return x


def build_head(x: Tensor, settings: NetworkSettings, units: int = 1, members: int | None = None) -> Tensor:
    """Apply the output layer and `settings.output_activation` to `x`."""
    # relu and square have no gradient at 0, and the uncentered target that they get is scaled to about 1.
    bias_initializer = "ones" if settings.has_non_negative_output else "zeros"
    x = SimpleLinear(units, members=members, bias_initializer=bias_initializer)(x)
    return _apply_activation(x, settings.output_activation, settings)


def build_autoencoder(windows: Tensor, mask: Tensor | None, settings: NetworkSettings) -> Tensor:
    """Encode `windows` (rows, steps, features) to one vector per row, and decode to (rows, steps, width).

    `mask` has shape (rows, steps) and is false at padding, whose values then do not affect the result.
    """
    x = keras.layers.RepeatVector(windows.shape[1])(build_encoder(windows, mask, settings))
    for width, dropout_rate in zip(settings.widths[::-1], settings.dropout_rates[::-1], strict=True):
        x = _apply_dropout(_apply_lstm(x, mask, width, settings, return_sequences=True), dropout_rate)
    return x


def build_encoder(windows: Tensor, mask: Tensor | None, settings: NetworkSettings) -> Tensor:
    """Encode `windows` (rows, steps, features) to shape (rows, `settings.widths[-1]`)."""
    x = windows
    for depth, (width, dropout_rate) in enumerate(
        zip(settings.widths, settings.dropout_rates, strict=True), start=1
    ):
        x = _apply_lstm(x, mask, width, settings, return_sequences=depth < len(settings.widths))
        x = _apply_dropout(x, dropout_rate)
    return x


def append_external_model(model: keras.Model, loss: LossSettings) -> keras.Model:
    """Return `model` with its first output passed through `loss.external_model`, if that is set.

    Call this after training, during which the loss applies the external model.
    """
    if not loss.external_model:
        return model
    first_output, *other_outputs = model.outputs
    outputs = [Frozen.load(loss.external_model)(first_output), *other_outputs]
    return keras.Model(model.input, keras.tree.pack_sequence_as(model.output, outputs))


def save_model(model: keras.Model, path: Path) -> None:
    """Write a .keras file. It contains no loss, so it still loads after the loss setting has changed."""
    keras.saving.save_model(model, path)


def load_model(path: Path, *settings: NetworkSettings) -> keras.Model:
    """Load a .keras file in safe mode, importing only the user-defined objects that `settings` name.

    Raises:
        UnnamedCode: The model needs a user-defined object that `settings` do not name.
    """
    with _create_custom_object_scope(*settings):
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _create_custom_object_scope(*networks: NetworkSettings) -> Any:
    custom_objects = {
        reference: user_code.import_object(reference, settings.root)
        for settings in networks
        for reference in settings.references
    }
    return keras.saving.custom_object_scope(custom_objects)


def _apply_custom_object(
    x: Tensor, reference: str, settings: NetworkSettings, units: int | None = None
) -> Tensor:
    with _create_custom_object_scope(settings):
        try:
            return Own(reference, units)(x)
        except (TypeError, ValueError, RuntimeError, AttributeError, NameError) as error:
            expected = "a keras.Layer class that takes its width" if units else "a function of one tensor"
            raise UsageError(f"{reference} cannot be used. It must be {expected}.\n{error}") from None


def _apply_dense_layer(x: Tensor, width: int, settings: NetworkSettings, members: int | None) -> Tensor:
    if settings.layer in _LAYER_CLASSES:
        return _LAYER_CLASSES[settings.layer](width, members=members)(x)
    if not members:
        return _apply_custom_object(x, settings.layer, settings, width)
    member_inputs = [x] * members if len(x.shape) == 2 else ops.unstack(x, members, axis=1)
    outputs = [_apply_custom_object(inputs, settings.layer, settings, width) for inputs in member_inputs]
    return ops.stack(outputs, axis=1)


def _apply_lstm(
    x: Tensor, mask: Tensor | None, width: int, settings: NetworkSettings, return_sequences: bool
) -> Tensor:
    with _create_custom_object_scope(settings):
        name = settings.activation
        activation = Own(name) if user_code.is_reference(name) else name
    unroll = x.shape[1] <= _MAX_UNROLLED_STEPS
    return MaskedLSTM(width, activation, return_sequences=return_sequences, unroll=unroll)(x, mask=mask)


def _apply_activation(x: Tensor, name: str, settings: NetworkSettings) -> Tensor:
    if name == "linear":
        return x
    if user_code.is_reference(name):
        return _apply_custom_object(x, name, settings)
    return keras.layers.Activation(name)(x)


def _apply_dropout(x: Tensor, rate: float) -> Tensor:
    return keras.layers.Dropout(rate)(x) if rate else x
