"""Settings of the prices pipeline."""

from typing import Annotated, Literal

from pydantic import Field

from nightaudit.settings.location import Locations
from nightaudit.settings.loss import LossSettings, PriceLoss
from nightaudit.settings.network import DenseNetwork, NetworkSettings, merge_with_defaults
from nightaudit.settings.sources import MoneySettings, TableSettings

_NETWORK = NetworkSettings(widths=(64, 64), activation="relu", dropout=0.1)


class PriceSettings(Locations, MoneySettings, TableSettings):
    """The price table and its model."""

    price_column: str = Field(default="price", min_length=1)
    """The price column. If "price" is absent, a column such as "selling_price" or "Preis" is used."""

    roles: dict[str, Literal["number", "category", "ignore"]] = {}
    """Overrides a column's role, as in { doors = "category", seller = "ignore", age = "number" }."""

    loss: PriceLoss = LossSettings(name="rmse")
    """The training loss, on scaled log prices. `nightaudit losses` lists the choices."""

    network: Annotated[DenseNetwork, merge_with_defaults(_NETWORK)] = _NETWORK
    """The layers of each member of the ensemble, or a larger preset: "relu", "abs" or "square"."""

    interval: float = Field(default=0.9, ge=0.5, le=0.99)
    """The fraction of true prices that should lie between price_low and price_high."""
