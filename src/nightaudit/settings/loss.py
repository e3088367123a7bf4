"""Settings that select a loss function and its parameters."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, model_validator

from nightaudit.settings import user_code
from nightaudit.settings.component import ComponentSettings
from nightaudit.settings.loss_catalogue import CATALOGUE, LossUse, list_losses_for, resolve_parameters


class LossSettings(ComponentSettings):
    """`"huber"`, or with parameters `{ name = "huber", delta = 2.0 }`."""

    model_config = ConfigDict(extra="allow")

    name: str
    """One of `nightaudit losses`, or your own as module:object."""

    debug: bool = False
    """Print the loss's intermediate values to standard error at every training step."""

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def external_model(self) -> Path | None:
        return self.root / self.parameters["path"] if self.name == "external_model" else None

    @property
    def is_cost_sensitive(self) -> bool:
        """Whether the loss expects the cost of missing a fraud as its target, in place of 1."""
        return self.name == "amount_weighted"

    def list_files(self) -> list[Path]:
        return [self.external_model] if self.external_model else super().list_files()

    def to_short_form(self, table: dict[str, Any]) -> str | dict[str, Any]:
        if not self.debug:
            table.pop("debug", None)
        return table if self.debug or self.parameters else self.name

    @model_validator(mode="before")
    @classmethod
    def _validate_name_and_parameters(cls, value: Any) -> Any:
        table = {"name": value} if isinstance(value, str) else value
        if isinstance(table, dict) and isinstance(name := table.get("name"), str):
            parameters = {key: table[key] for key in table if key not in cls.model_fields}
            if not user_code.is_reference(name):
                resolve_parameters(name, parameters)
        return table


def _require_use(use: LossUse) -> AfterValidator:
    """Return a validator that rejects the built-in losses that do not support `use`."""

    def validate_use(loss: LossSettings) -> LossSettings:
        if loss.name in CATALOGUE and loss.name not in list_losses_for(use):
            raise ValueError(
                f"{loss.name} is not supported by this model. Choose from {', '.join(list_losses_for(use))}"
            )
        return loss

    return AfterValidator(validate_use)


PriceLoss = Annotated[LossSettings, _require_use("prices")]
ReconstructionLoss = Annotated[LossSettings, _require_use("reconstruction")]
RankerLoss = Annotated[LossSettings, _require_use("ranker")]
