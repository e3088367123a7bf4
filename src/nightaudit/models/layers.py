"""Keras layers and activations.

A saved model stores their registered names, their config keys and the names of the attributes that hold
sublayers. Renaming any of these makes existing models unloadable.
"""

import zipfile
from pathlib import Path
from typing import Any, Self

import keras
from keras import ops
from keras.src.activations import ALL_OBJECTS_DICT

from nightaudit.errors import NightauditError, UsageError

Tensor = Any
Shape = tuple[int | None, ...]
register = keras.saving.register_keras_serializable


@register("nightaudit", "abs")
def absolute(x: Tensor) -> Tensor:
    return ops.abs(x)


@register("nightaudit", "square")
def square(x: Tensor) -> Tensor:
    return ops.square(x)


# Keras resolves activation names only through this dictionary, and has no public API to extend it.
ALL_OBJECTS_DICT.update(abs=absolute, square=square)


@register("nightaudit", "SimpleLinear")
class SimpleLinear(keras.Layer):
    """Compute activation(xW + b).

    If `members` is set, the layer is that many independent layers, computed as one batched product. It then
    maps (rows, members, features), or (rows, features) shared by all members, to (rows, members, units).
    """

    degree = 1

    def __init__(
        self,
        units: int = 64,
        activation: Any = None,
        members: int | None = None,
        kernel_initializer: Any = "random_normal",
        bias_initializer: Any = "zeros",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.members = units, members
        self.activation = keras.activations.get(activation)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.supports_masking = members is None

    def build(self, input_shape: tuple[int, ...]) -> None:
        member_axis = (self.members,) if self.members else ()
        kernel_shape = (*member_axis, self.degree * input_shape[-1], self.units)
        bias_shape = (*member_axis, self.units)
        self.kernel = self.add_weight(name="kernel", shape=kernel_shape, initializer=self.kernel_initializer)
        self.bias = self.add_weight(name="bias", shape=bias_shape, initializer=self.bias_initializer)

    def call(self, inputs: Tensor) -> Tensor:
        powers = ops.concatenate([inputs, *(inputs**k for k in range(2, self.degree + 1))], axis=-1)
        if self.members:
            subscripts = "ri,miu->rmu" if ops.ndim(inputs) == 2 else "rmi,miu->rmu"
            product = ops.einsum(subscripts, powers, self.kernel)
        else:
            product = ops.matmul(powers, self.kernel)
        return self.activation(product + self.bias)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.members, self.units) if self.members else (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "members": self.members,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
        }


@register("nightaudit", "SimpleQuadratic")
class SimpleQuadratic(SimpleLinear):
    """Compute activation(xW₁ + x²W₂ + b). The kernel is W₁ and W₂ concatenated along the input axis."""

    degree = 2


@register("nightaudit", "SimpleCubic")
class SimpleCubic(SimpleLinear):
    """Compute activation(xW₁ + x²W₂ + x³W₃ + b). The kernel is W₁ to W₃ concatenated along the input axis."""

    degree = 3


@register("nightaudit", "MaskedLSTM")
class MaskedLSTM(keras.layers.LSTM):
    """An LSTM that takes an explicit `mask` argument and does not propagate it.

    The base class emits a warning when the mask is not propagated.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_masking = True

    def compute_mask(self, inputs: Tensor, mask: Tensor) -> None:
        return None


@register("nightaudit", "Frozen")
class Frozen(keras.Layer):
    """A non-trainable wrapper around `model`.

    If the input has more axes than `model` takes, `model` is applied to each time step or ensemble member.
    """

    def __init__(self, model: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = model
        self.trainable = False
        self.supports_masking = True
        self.built = True

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load the .keras file at `path` in safe mode. Raise `UsageError` if it is not loadable."""
        try:
            return cls(keras.saving.load_model(path, compile=False, safe_mode=True))
        except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"{path} cannot be loaded as external_model: {str(error).splitlines()[0][:200]}\n"
                "Save it as a .keras file, built from Keras's or nightaudit's layers and no Lambda."
            ) from None

    @property
    def sample_shape(self) -> Shape:
        """The wrapped model's input shape, without the batch axis."""
        return self.model.input_shape[1:]

    def supports_shape(self, shape: Shape) -> bool:
        """Return whether the wrapped model maps a batch of `shape` to a batch of the same shape."""
        trailing_shape = tuple(shape)[1:][-len(self.sample_shape) :]
        return self.sample_shape == self.model.output_shape[1:] == trailing_shape

    def call(self, inputs: Tensor) -> Tensor:
        leading_shape = ops.shape(inputs)[: ops.ndim(inputs) - len(self.sample_shape)]
        outputs = self.model(ops.reshape(inputs, (-1, *inputs.shape[len(leading_shape) :])), training=False)
        return ops.reshape(outputs, (*leading_shape, *outputs.shape[1:]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"model": keras.saving.serialize_keras_object(self.model)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


class UnnamedCode(NightauditError):
    """A saved model refers to a user-defined object that the settings do not name."""


@register("nightaudit", "Own")
class Own(keras.Layer):
    """A user-defined layer (if `units` is set) or activation, serialized only as `reference`.

    `reference` has the form `module:object`. This layer never imports it: the object must already be in
    Keras's custom object scope, which is populated only from the settings.
    """

    def __init__(self, reference: str, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reference, self.units = reference, units
        custom_object = keras.saving.get_registered_object(reference)
        if custom_object is None:
            raise UnnamedCode(
                f"The model was built with {reference}, which nightaudit.toml does not name, so it is not "
                "imported.\nName it there again, or train a new model."
            )
        if units:
            self.part = custom_object(units)
        else:
            self.part = custom_object() if isinstance(custom_object, type) else custom_object

    def build(self, input_shape: Shape) -> None:
        if isinstance(self.part, keras.Layer):
            self.part(keras.KerasTensor(input_shape))

    def call(self, inputs: Tensor) -> Tensor:
        return self.part(inputs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reference": self.reference, "units": self.units}

    # The inherited implementation would convert UnnamedCode to a TypeError.
    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)
