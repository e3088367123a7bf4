"""The role of each column of a car table, inferred from the first file and overridden by the settings."""

from typing import Self

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.column_names import normalize_name
from nightaudit.parsing.roles import ColumnProfile, ColumnRole
from nightaudit.prices.ingestion import auto_price
from nightaudit.prices.ingestion.cell_parsing import (
    compute_median_magnitude,
    has_secondary_unit,
    infer_decimal_mark,
    infer_unit,
    is_unknown,
    parse_categories,
    parse_quantities,
)
from nightaudit.prices.ingestion.column_names import (
    find_column,
    find_price_column,
    is_id_column,
    is_make_or_model_column,
    is_postcode_column,
    require_price_column,
)
from nightaudit.prices.ingestion.tokenization import contains_car_names
from nightaudit.settings.prices import PriceSettings
from nightaudit.summary import Record

MIN_CAR_COUNT = 30
"""The number of cars needed to train a model, and to make the layout mandatory for later files."""

MAX_DISTINCT_SHARE = 0.5
"""A text column with a larger ratio of distinct values to cells holds ids or free text."""

PREDICTION_COLUMNS = ("predicted_price", "price_low", "price_high", "unusual")
"""The columns that `nightaudit predict` adds."""

# Stored values of `ColumnRole.why`, which `ColumnProfile.infer_role` also returns.
ID_REASON = "an id"
FREE_TEXT_REASON = "ids or free text"


class Column(ColumnRole):
    unit: str = ""
    typical: float | None = None
    """The median magnitude in the first file. It disambiguates numbers such as "1.498" in later files."""


class Layout(Record):
    """The columns of a car table. It is stored as JSON in the ledger and in each model bundle."""

    price: str
    """The name of the price column."""
    columns: list[Column]
    """All other columns."""
    auto_price: bool = False
    """Whether the table has the header and the numeric codes of auto_price.csv."""
    currency: str = ""
    """The currency of the prices: from the settings, or else from the first file that names one."""
    rates: dict[str, float] = {}
    """Exchange rates into `currency`."""

    @classmethod
    def infer(cls, cells: pd.DataFrame, settings: PriceSettings) -> Self:
        """Infer the roles from `cells`. Of `settings`, only `price_column` is applied."""
        price_column = require_price_column(cells.columns, settings.price_column)
        decimal_mark = infer_decimal_mark(cells[price_column])
        columns = [_infer_column(cells[name], decimal_mark) for name in cells.columns if name != price_column]
        if is_auto_price := _is_auto_price_table(columns, price_column):
            columns = [_apply_auto_price_role(column) for column in columns]
        return cls(price=price_column, columns=columns, auto_price=is_auto_price)

    def reclassify_free_text(self, cells: pd.DataFrame) -> Self:
        """Return a copy in which a free-text column is a category if it holds car names in `cells`.

        In a short first file, too few words repeat to distinguish names from free text.
        """

        def reclassify_column(column: Column) -> Column:
            if column.why == FREE_TEXT_REASON and (name := find_column(cells.columns, column.name)):
                texts = parse_categories(cells[name][~is_unknown(cells[name])])
                if len(texts) >= MIN_CAR_COUNT and contains_car_names(texts):
                    return Column(name=column.name, role="category")
            return column

        return self.model_copy(update={"columns": [reclassify_column(column) for column in self.columns]})

    def apply_settings(self, settings: PriceSettings) -> Self:
        """Return a copy with the `price_column`, `roles`, `currency` and `rates` of `settings`."""
        find_match = find_price_column if settings.price_column == "price" else find_column
        price_column = find_match([self.price], settings.price_column) or settings.price_column
        columns = {column.name: column for column in self.columns}
        for configured_name, role in settings.roles.items():
            name = find_column(columns, configured_name) or configured_name
            columns[name] = columns.get(name, Column(name=name, role=role)).with_override(role)
        columns.pop(find_column(columns, price_column) or "", None)
        return self.model_copy(
            update={
                "price": price_column,
                "columns": list(columns.values()),
                "currency": settings.currency or self.currency,
                "rates": settings.rates,
            }
        )

    @property
    def features(self) -> list[Column]:
        """The columns that the model reads."""
        return [column for column in self.columns if column.role != "ignore"]

    @property
    def roles(self) -> dict[str, str]:
        """The role of each column, formatted for display."""
        roles = {self.price: "price"} | {column.name: column.describe_role() for column in self.columns}
        return {format_for_message(name): role for name, role in roles.items()}


def _infer_column(cells: pd.Series, decimal_mark: str) -> Column:
    name, known_cells = str(cells.name), cells[~is_unknown(cells)]
    if known_cells.empty:
        return Column(name=name, role="ignore", why="empty")
    unit = infer_unit(known_cells)
    values = parse_quantities(known_cells, unit, None, decimal_mark)
    categories = parse_categories(known_cells)
    profile = ColumnProfile(name, known_cells, len(known_cells), categories.nunique())
    if name in PREDICTION_COLUMNS:
        role, reason = "ignore", "a prediction"
    elif is_postcode_column(name):
        role, reason = "category", ""
    elif is_id_column(name) and profile.distinct_count > MAX_DISTINCT_SHARE * len(known_cells):
        role, reason = "ignore", ID_REASON
    else:
        # Cells in a secondary unit, such as km/kg among kmpl, count as numeric when the role is inferred.
        values_in_either_unit = np.where(has_secondary_unit(known_cells, unit), 0, values)
        is_numeric = profile.is_numeric(values_in_either_unit) and not is_make_or_model_column(name)
        role, reason = profile.infer_role(values if is_numeric else None, MAX_DISTINCT_SHARE)
        if reason == FREE_TEXT_REASON and contains_car_names(categories):
            role, reason = "category", ""
    role = "category" if role == "identifier" else role
    return Column(name=name, role=role, why=reason, unit=unit, typical=compute_median_magnitude(values))


def _is_auto_price_table(columns: list[Column], price_column: str) -> bool:
    """Return whether the header is that of auto_price.csv and `make` is numeric.

    A variant of that table with text in place of the codes is treated like any other table.
    """
    has_numeric_make = any(normalize_name(column.name) == "make" and column.typical for column in columns)
    names = [price_column, *(column.name for column in columns if column.why != ID_REASON)]
    return has_numeric_make and auto_price.is_auto_price_header(names)


def _apply_auto_price_role(column: Column) -> Column:
    if find_column(auto_price.CODE_COLUMNS, column.name):
        return Column(name=column.name, role="category")
    if find_column(auto_price.VALID_RANGES, column.name):
        return Column(name=column.name, role="number", typical=column.typical)
    return Column(name=column.name, role="ignore", why="unused")
