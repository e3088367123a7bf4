"""Read a car file, and parse its text cells into features and prices."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message, is_blank, match_pattern
from nightaudit.parsing.column_names import normalize_name
from nightaudit.parsing.currencies import extract_currencies, is_currency, resolve_exchange_rates
from nightaudit.parsing.quarantine import Origin, restore_quarantined_table
from nightaudit.parsing.table import Table
from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.cell_parsing import (
    is_unknown,
    is_unpriced,
    parse_categories,
    parse_prices,
    parse_quantities,
)
from nightaudit.prices.ingestion.column_names import find_column, find_price_column, require_price_column
from nightaudit.readers.table import read_table
from nightaudit.settings.prices import PriceSettings
from nightaudit.storage.hashes import hash_rows

_COMMON_COLUMN_NAMES = ("make", "model", "year", "mileage", "transmission", "fueltype", "enginesize")


@dataclass(frozen=True)
class Cars:
    """Parsed cars. `features` and `price` have the same index."""

    features: pd.DataFrame
    """Numbers are floats, NaN if missing. Categories are lowercase strings, "" if missing."""
    price: pd.Series
    layout: Layout

    def __len__(self) -> int:
        return len(self.price)

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Select rows by position or by boolean mask."""
        return type(self)(self.features.iloc[rows], self.price.iloc[rows], self.layout)

    @property
    def frame(self) -> pd.DataFrame:
        """The features and the price column in one DataFrame."""
        return self.features.join(self.price.rename(self.layout.price))

    @cached_property
    def feature_hashes(self) -> np.ndarray:
        """A hash of each row's features. It does not depend on price, file or line."""
        return hash_features(self.features)


def hash_features(features: pd.DataFrame) -> np.ndarray:
    """Return a hash of each row that does not depend on the order of the columns."""
    return hash_rows(features.sort_index(axis=1))


@dataclass(frozen=True)
class CarFile:
    table: Table
    origin: Origin
    is_correction: bool
    """Whether the file is a resubmitted quarantine file."""


def read_car_file(path: Path, settings: PriceSettings) -> CarFile:
    known_names = set(map(normalize_name, (*_COMMON_COLUMN_NAMES, settings.price_column, *settings.roles)))
    raw_table = read_table(
        path, lambda name: normalize_name(name) in known_names, settings.encoding, settings.sheet
    )
    table, origin = restore_quarantined_table(raw_table)
    return CarFile(table, origin, is_correction=table is not raw_table)


def require_feature_columns(cells: pd.DataFrame, layout: Layout, remedy: str) -> None:
    """Raise `FileRejectedError`, ending with `remedy`, if `cells` lacks a feature column of `layout`."""
    missing_names = [column.name for column in layout.features if not find_column(cells.columns, column.name)]
    if missing_names:
        names = format_for_message(", ".join(f'"{name}"' for name in missing_names), 600)
        raise FileRejectedError(f"it lacks the column{'s' * (len(missing_names) > 1)} {names}.\n{remedy}")


def parse_features(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return the feature columns of `layout`, in the format of `Cars.features`."""
    features = {}
    for column in layout.features:
        column_cells = get_column_cells(cells, column.name)
        if column.role == "number":
            features[column.name] = parse_quantities(column_cells, column.unit, column.typical)
        else:
            features[column.name] = parse_categories(column_cells)
    return pd.DataFrame(features, index=cells.index)


def parse_cars(cells: pd.DataFrame, layout: Layout) -> Cars:
    """Parse `cells` and convert the prices to one currency, which the result's layout records."""
    price_cells = get_price_cells(cells, layout)
    prices = parse_prices(price_cells)
    currencies = _detect_currencies(cells, price_cells).where(prices > 0, "")
    rates, currency = resolve_exchange_rates(currencies, layout.currency, layout.rates, "prices")
    layout = layout.model_copy(update={"currency": currency})
    return Cars(parse_features(cells, layout), pd.Series(prices * rates, cells.index), layout)


def get_column_cells(cells: pd.DataFrame, name: str) -> pd.Series:
    """Return the column of `cells` that matches `name`, or a blank column if there is none."""
    matching_name = find_column(cells.columns, name)
    return cells[matching_name] if matching_name else pd.Series("", cells.index, dtype="str")


def get_price_cells(cells: pd.DataFrame, layout: Layout) -> pd.Series:
    return get_column_cells(cells, find_price_column(cells.columns, layout.price) or layout.price)


def find_unparsed_cells(cells: pd.DataFrame, features: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Return, for the numeric columns, a mask of the cells that hold something other than a valid number."""
    numbers = features.select_dtypes("number")
    return numbers.isna() & _find_known_cells(cells, layout)[numbers.columns]


def is_unpriced_row(cells: pd.DataFrame, layout: Layout) -> np.ndarray:
    return is_unpriced(cells[require_price_column(cells.columns, layout.price)])


def is_non_data_row(cells: pd.DataFrame, layout: Layout) -> np.ndarray:
    """Return a mask of the totals, the repeated headers, and the rows without any feature, such as notes."""
    has_no_feature = _find_known_cells(cells, layout).sum(axis=1).to_numpy() == 0
    is_total = match_pattern(cells.iloc[:, 0], r"(?i)^\W*(?:(?:sub|grand)\W?)?(?:totals?|sum)\W*$")
    is_header = (cells == cells.columns).sum(axis=1).to_numpy() > len(cells.columns) / 2
    return has_no_feature | is_total | is_header


def _find_known_cells(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    masks = {column.name: ~is_unknown(get_column_cells(cells, column.name)) for column in layout.features}
    return pd.DataFrame(masks, cells.index)


def _detect_currencies(cells: pd.DataFrame, price_cells: pd.Series) -> pd.Series:
    """Return each row's currency: from a column that holds only currencies, or else from its price cell."""
    price_currencies = extract_currencies(price_cells)
    for _, column in cells.items():
        sample = column.head(200).str.strip()
        if (sample != "").any() and all(map(is_currency, sample[sample != ""].unique())):
            return column.mask(is_blank(column), price_currencies)
    return price_currencies
