"""The Pandera schema of a parsed car table."""

import numpy as np
import pandera.pandas as pa

from nightaudit.prices.ingestion import auto_price
from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.column_names import find_column

from .tables import TEXT


def build_car_schema(layout: Layout) -> pa.DataFrameSchema:
    """Return a schema with exactly the feature and price columns of `layout`.

    For auto_price.csv, categories must also be numeric codes, and numbers must be within their valid ranges.
    """
    columns = {
        column.name: pa.Column(
            float if column.role == "number" else TEXT,
            _build_auto_price_checks(column.name, column.role == "number") if layout.auto_price else [],
            nullable=column.role == "number",
        )
        for column in layout.features
    }
    price_checks = [
        pa.Check(np.isfinite, error="the price is not a number", ignore_na=False),
        pa.Check(lambda price: (price > 0) & (price < 1e15), error="the price is not a positive sum"),
        *(_build_auto_price_checks(layout.price, is_numeric=True) if layout.auto_price else []),
    ]
    columns[layout.price] = pa.Column(float, price_checks, nullable=True)
    return pa.DataFrameSchema(columns, strict=True, name="auto_price" if layout.auto_price else "Cars")


def _build_auto_price_checks(name: str, is_numeric: bool) -> list[pa.Check]:
    if is_numeric and (column := find_column(auto_price.VALID_RANGES, name)):
        low, high = auto_price.VALID_RANGES[column]
        return [pa.Check.in_range(low, high, error=f"{column} is not between {low:,} and {high:,}")]
    if not is_numeric and (column := find_column(auto_price.CODE_COLUMNS, name)):
        return [pa.Check.str_matches(r"^\d{0,3}$", error=f"{column} is not a number code")]
    return []
