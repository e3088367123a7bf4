"""Settings that define a network's layers, and their presets."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nightaudit.settings import user_code
from nightaudit.settings.component import ComponentSettings

DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}
NON_NEGATIVE_ACTIVATIONS = ("abs", "square", "relu", "softplus", "exponential")
ACTIVATIONS = (
    *NON_NEGATIVE_ACTIVATIONS,
    "linear",
    "tanh",
    "sigmoid",
    "silu",
    "gelu",
    "elu",
    "selu",
    "mish",
    "leaky_relu",
)


def _build_price_preset(activation: str, *widths: int) -> dict[str, Any]:
    return {
        "layer": "linear",
        "widths": widths,
        "activation": activation,
        "dropout": (0.2,) + (0.0,) * (len(widths) - 1),
        "output_activation": activation,
    }


PRESETS = {
    "relu": _build_price_preset("relu", 512, 256, 128),
    "abs": _build_price_preset("abs", 512, 256),
    "square": _build_price_preset("square", 512, 256),
    "lstm": {
        "layer": "lstm",
        "widths": (64, 32),
        "activation": "tanh",
        "dropout": 0.0,
        "output_activation": "linear",
    },
}


DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class NetworkSettings(ComponentSettings):
    """A preset's name, a table of these keys, or a table with `preset` and the keys that differ."""

    layer: str = "linear"
    """linear, quadratic or cubic (SimpleLinear and its forms), lstm, or your own as module:object."""

    widths: tuple[PositiveInt, ...] = Field(default=(128, 128), min_length=1)
    """The units of each hidden layer. An autoencoder's decoder mirrors them."""

    activation: str = "relu"
    """After each hidden layer: relu, abs, square, tanh, silu and others, or your own as module:object."""

    dropout: DropoutRate | tuple[DropoutRate, ...] = 0.0
    """One rate for all hidden layers, or one for each."""

    output_activation: str = "linear"
    """After the last layer."""

    @property
    def dropout_rates(self) -> tuple[float, ...]:
        return self.dropout if isinstance(self.dropout, tuple) else (self.dropout,) * len(self.widths)

    @property
    def has_non_negative_output(self) -> bool:
        """Whether the output is never negative, so that the network cannot fit a centred target."""
        return self.output_activation in NON_NEGATIVE_ACTIVATIONS

    def to_short_form(self, table: dict[str, Any]) -> str | dict[str, Any]:
        return next((name for name, preset in PRESETS.items() if preset == dict(self)), table)

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, value: Any) -> Any:
        table = {"preset": value} if isinstance(value, str) else value
        if not isinstance(table, dict) or "preset" not in table:
            return table
        overrides = dict(table)
        if (name := str(overrides.pop("preset"))) not in PRESETS:
            raise ValueError(f'"{name}" is not a preset. Choose from {", ".join(PRESETS)}')
        return PRESETS[name] | overrides

    @field_validator("layer", "activation", "output_activation")
    @classmethod
    def _validate_name(cls, name: str, info: ValidationInfo) -> str:
        valid_names = (*DEGREES, "lstm") if info.field_name == "layer" else ACTIVATIONS
        if name not in valid_names and not user_code.is_reference(name):
            raise ValueError(f'"{name}" is not one of {", ".join(valid_names)}, or a module:object reference')
        return name

    @model_validator(mode="after")
    def _validate_dropout_length(self) -> Self:
        if len(self.dropout_rates) != len(self.widths):
            raise ValueError(f"dropout has {len(self.dropout_rates)} rates for {len(self.widths)} widths")
        return self


def _require_dense_layer(network: NetworkSettings) -> NetworkSettings:
    if network.layer == "lstm":
        raise ValueError(
            f"lstm needs sequences, but this model's input is flat. Choose from {', '.join(DEGREES)}"
        )
    return network


DenseNetwork = Annotated[NetworkSettings, AfterValidator(_require_dense_layer)]


def merge_with_defaults(default: NetworkSettings) -> BeforeValidator:
    """Return a validator that takes the keys omitted from a table from `default`, unless it has a preset."""

    def fill_defaults(value: Any) -> Any:
        return dict(default) | value if isinstance(value, dict) and "preset" not in value else value

    return BeforeValidator(fill_defaults)
