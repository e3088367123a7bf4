"""The summary of a prices run. The field names are keys of summary.json and datasheet.json."""

from nightaudit.reports.formatting import format_number, format_percent
from nightaudit.summary import MaskedText, Record, ResultTable, Summary, TextTable


class Errors(Record):
    """The out-of-fold errors of one model or baseline."""

    name: str
    rmse: float
    mae: float


class Listing(Record):
    """A car whose price is outside its prediction interval."""

    file: MaskedText
    line: int
    description: MaskedText
    price: float
    predicted_price: float
    price_low: float | None = None
    price_high: float | None = None
    outside_percent: float | None = None
    """The percentage by which `price` is above `price_high` or, if negative, below `price_low`."""
    effects: dict[MaskedText, float] = {}
    """The relative effect on `predicted_price` of the car's most influential feature values."""


class PriceFigures(Record):
    """The out-of-fold metrics of a price model. Bundles of release 0.1.0 have none of the optional fields."""

    rows: int
    method: str
    currency: str = ""
    typical_miss: float | None = None
    """The median absolute error, in `currency`."""
    typical_miss_share: float | None = None
    """The median absolute error relative to the actual price."""
    errors: list[Errors]
    """The served model, named "network", followed by the baselines."""
    interval_level: float
    coverage: float
    interval_width: float
    """The mean interval width relative to the predicted price."""
    points: list[tuple[float, float]]
    """A bounded sample of (actual, predicted) prices."""
    importance: dict[str, float]
    """The increase in RMSE when each column is permuted, in descending order."""
    above_range: int | None = None
    below_range: int | None = None
    overpriced: list[Listing]
    underpriced: list[Listing]

    def format_amount(self, amount: float) -> str:
        return f"{format_number(amount)} {self.currency}".strip()


class PriceSummary(Summary):
    template = ("nightaudit.prices", "prices.html")

    cars: int = 0
    relisted: int = 0
    """The number of stored rows that are excluded because a later file lists the same car."""
    unpriced: int = 0
    """The number of stored rows without a price, which are excluded from training."""
    roles: dict[str, str] = {}
    figures: PriceFigures | None = None

    def build_result_tables(self) -> list[ResultTable]:
        if not (figures := self.figures):
            return []
        metric_names = ["RMSE", "MAE"]
        rows = [
            [errors.name, format_number(errors.rmse), format_number(errors.mae)] for errors in figures.errors
        ]
        table = TextTable(["Model", *metric_names], metric_names, rows)
        level, coverage = format_percent(figures.interval_level), format_percent(figures.coverage)
        note = f"The {level} intervals held {coverage} of the prices."
        return [ResultTable("errors", "Errors beside the baselines", table, note)]
