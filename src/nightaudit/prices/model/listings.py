"""The listings table: every training car with its out-of-fold price and prediction interval."""

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion.car_file import Cars
from nightaudit.prices.ingestion.car_layout import Column
from nightaudit.prices.ingestion.cell_parsing import join_columns
from nightaudit.prices.ingestion.column_names import is_make_or_model_column, is_title_column
from nightaudit.prices.model.attribution import compute_effects
from nightaudit.prices.model.ensemble import TrainingResult
from nightaudit.prices.summary import Listing
from nightaudit.privacy import mask_cards

MAX_EXPLAINED_LISTINGS = 10
MAX_DESCRIPTION_COLUMNS = 5
MAX_EFFECTS_PER_SIGN = 3
MIN_EFFECT = 0.01


def build_listings(
    result: TrainingResult, interval_factors: np.ndarray, importance: pd.Series
) -> pd.DataFrame:
    """Return the rows of listings.csv, from the furthest above its interval to the furthest below.

    The index is the row index in `result`.
    """
    cars, predicted = result.cars, result.predictions
    # Describe a car by its name columns first, and then by the most important other columns.
    ranked_names = sorted(
        importance.index, key=lambda name: not (is_make_or_model_column(name) or is_title_column(name))
    )
    description_names = [
        name for name in cars.features.columns if name in ranked_names[:MAX_DESCRIPTION_COLUMNS]
    ]
    low, high = (predicted / interval_factors).round(2), (predicted * interval_factors).round(2)
    listings = pd.DataFrame(
        {
            "description": join_columns(_format_features(cars, description_names), ", "),
            "price": cars.price,
            "predicted_price": predicted.round(2),
            "gap_percent": 100 * (cars.price / predicted - 1),
            "held_out": True,
            "price_low": low,
            "price_high": high,
            "outside_percent": 100 * (cars.price / cars.price.clip(low, high) - 1),
        }
    ).reset_index()
    listings["file"] = listings["file"].map({name: mask_cards(name) for name in set(listings["file"])})
    listings = listings.sort_values(["outside_percent", "gap_percent"], ascending=False, kind="stable")
    return listings.round({"gap_percent": 1, "outside_percent": 1})


def explain_top_listings(listings: pd.DataFrame, result: TrainingResult) -> list[Listing]:
    """Return the first `MAX_EXPLAINED_LISTINGS` of `listings`, each with its largest feature effects."""
    top_listings = listings.head(MAX_EXPLAINED_LISTINGS)
    if top_listings.empty:
        return []
    row_indices = top_listings.index.to_numpy()
    effects = compute_effects(result, row_indices)
    labels = _format_features(result.cars[row_indices], list(effects.columns))
    missing_labels = pd.Series({name: format_for_message(f"{name} unknown") for name in labels})
    labels = labels.mask(labels == "", missing_labels, axis=1)
    records = top_listings.filter(list(Listing.model_fields)).to_dict("records")
    return [
        Listing.model_validate(
            record | {"effects": _select_largest_effects(pd.Series(row_effects, row_labels))}
        )
        for record, row_effects, row_labels in zip(
            records, effects.to_numpy(), labels.to_numpy(), strict=True
        )
    ]


def _select_largest_effects(effects: pd.Series) -> dict[str, float]:
    positive = effects[effects >= MIN_EFFECT].nlargest(MAX_EFFECTS_PER_SIGN)
    negative = effects[effects <= -MIN_EFFECT].nsmallest(MAX_EFFECTS_PER_SIGN)
    return {str(label): round(effect, 3) for label, effect in (*positive.items(), *negative.items())}


def _format_features(cars: Cars, names: list[str]) -> pd.DataFrame:
    """Return a label for each cell of the columns `names`, or "" where the value is missing."""
    columns = {column.name: column for column in cars.layout.features}
    labels = {}
    for name in names:
        values = cars.features[name]
        label_by_value = {
            value: _format_value(value, columns[name], is_code=cars.layout.auto_price)
            for value in values.dropna().unique()
        }
        labels[name] = values.map(label_by_value).fillna("").astype("str")
    return pd.DataFrame(labels)


def _format_value(value: str | float, column: Column, is_code: bool) -> str:
    """Return a label such as "model fiesta", "mileage 15,944", "make code 3" or "second owner"."""
    if not isinstance(value, str):
        number = f"{value:,.10g}" if abs(value) >= 10_000 else f"{value:.6g}"
        return format_for_message(f"{column.name} {number} {column.unit}".strip())
    if is_title_column(column.name) or column.name.lower() in value.split():
        return format_for_message(value)
    return value and format_for_message(f"{column.name} {'code ' if is_code else ''}{value}")
