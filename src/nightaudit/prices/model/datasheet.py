"""The metadata of a price model bundle. It can be read without importing TensorFlow."""

from pathlib import Path
from typing import Self

from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.summary import PriceFigures
from nightaudit.summary import Record

LISTINGS_FILE = "listings.csv"
_DATASHEET_FILE = "datasheet.json"


class Datasheet(Record):
    layout: Layout
    figures: PriceFigures
    margin: float | None = None
    """The constant interval factor of a bundle from release 0.1.0. Later bundles have intervals.json."""

    def save(self, directory: Path) -> None:
        (directory / _DATASHEET_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / _DATASHEET_FILE).read_bytes())
