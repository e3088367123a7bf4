"""The formula, uses and parameters of every built-in loss. This module does not import Keras."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, ValidationError

from nightaudit.settings.section import Section

LossUse = Literal["prices", "reconstruction", "ranker", "transaction type", "Siamese encoder"]


class _NoParameters(Section):
    pass


class _LargeErrorParameters(Section):
    threshold: NonNegativeFloat = 1.0
    factor: PositiveFloat = 2.0


class _PenaltyParameters(Section):
    weight: NonNegativeFloat = 0.01


class _HuberParameters(Section):
    delta: PositiveFloat = 1.0


class _ExternalModelParameters(Section):
    path: str | Path


class _DiceParameters(Section):
    smooth: PositiveFloat = 1.0


class _ContrastiveParameters(Section):
    margin: PositiveFloat = 1.0


class _TemporalParameters(Section):
    alpha: NonNegativeFloat = 0.5
    beta: NonNegativeFloat = 0.5
    gamma: NonNegativeFloat = 1.0
    limit: NonNegativeFloat = 1.0


@dataclass(frozen=True)
class LossSpec:
    formula: str
    uses: tuple[LossUse, ...]
    parameters: type[Section] = _NoParameters


_REGRESSION_USES: tuple[LossUse, ...] = ("prices", "reconstruction")

CATALOGUE = {
    "mse": LossSpec("mean e²", _REGRESSION_USES),
    "rmse": LossSpec("√(mean e²)", _REGRESSION_USES),
    "large_error_mse": LossSpec(
        "mean e², times factor where e² > threshold", _REGRESSION_USES, _LargeErrorParameters
    ),
    "mse_l1": LossSpec("mean e² + weight · Σ|ŷ| per sample", _REGRESSION_USES, _PenaltyParameters),
    "huber": LossSpec("e²/2 up to |e| = delta, then linear", _REGRESSION_USES, _HuberParameters),
    "stop_gradient": LossSpec(
        "mean e² + weight · mean |e|, which has no gradient", _REGRESSION_USES, _PenaltyParameters
    ),
    "external_model": LossSpec(
        "mean (y - f(ŷ))² for the frozen model f at path", _REGRESSION_USES, _ExternalModelParameters
    ),
    "binary_crossentropy": LossSpec("-mean of y ln ŷ + (1 - y) ln(1 - ŷ)", ("ranker",)),
    "amount_weighted": LossSpec(
        "-mean of y ln ŷ + [y = 0] ln(1 - ŷ), y a fraud's relative amount", ("ranker",)
    ),
    "dice": LossSpec("1 - (2 Σyŷ + smooth) / (Σy + Σŷ + smooth)", ("ranker",), _DiceParameters),
    "categorical_crossentropy": LossSpec("-mean Σ y ln ŷ", ("transaction type",)),
    "contrastive": LossSpec(
        "mean of y ŷ² + (1 - y) max(margin - ŷ, 0)²", ("Siamese encoder",), _ContrastiveParameters
    ),
    "temporal_anomaly": LossSpec(
        "alpha · mean e² + beta · mean (Δŷ)² + gamma · mean max(|ŷ| - limit, 0)²",
        ("reconstruction",),
        _TemporalParameters,
    ),
}


def list_losses_for(use: LossUse) -> list[str]:
    return [name for name, spec in CATALOGUE.items() if use in spec.uses]


def resolve_parameters(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """Validate `parameters` for the built-in loss `name`, and return them with the defaults filled in."""
    if name not in CATALOGUE:
        raise ValueError(
            f'"{name}" is not a loss. Choose from {", ".join(CATALOGUE)}, or give your own as module:object'
        )
    schema = CATALOGUE[name].parameters
    if unknown_keys := [key for key in parameters if key not in schema.model_fields]:
        valid_keys = ", ".join(schema.model_fields) or "none"
        raise ValueError(f"{name} has no parameter {', '.join(unknown_keys)}; it takes {valid_keys}")
    try:
        return schema.model_validate(parameters).model_dump(mode="json")
    except ValidationError as error:
        details = error.errors()[0]
        raise ValueError(f"{details['loc'][0]} of {name}: {details['msg']}") from None
