"""Parse one text column of a car table as prices, quantities or categories."""

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import (
    extract_groups,
    is_blank,
    match_pattern,
    repeat_text,
    replace_pattern,
    strip_cells,
    to_float,
)
from nightaudit.parsing.numbers import AmbiguousNumbersError, is_missing, parse_numbers

_UNKNOWN_PATTERN = r"(?i)^(?:(?:null|nan|n/a) [\pL/]+|unknown|not (?:available|specified|known))$"
_ON_REQUEST_PATTERN = r"(?i)^(?:p\.?o\.?a\.?|(?:price )?on (?:application|request)|(?:ask|call) for price)$"
_MULTIPLIER_PATTERN = r"^(?:k|thousand|lakhs?|crores?|million)\b"


def is_unknown(cells: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are blank or hold a missing-value marker."""
    return is_missing(cells) | match_pattern(strip_cells(cells), _UNKNOWN_PATTERN)


def is_unpriced(cells: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are unknown or say "price on request"."""
    return is_unknown(cells) | match_pattern(strip_cells(cells), _ON_REQUEST_PATTERN)


def parse_categories(cells: pd.Series) -> pd.Series:
    """Normalize case, whitespace and numeric codes ("3.0" becomes "3"). Unknown cells become ""."""
    lowercase = strip_cells(cells).str.normalize("NFKC").str.lower().str.rstrip(".")
    categories = replace_pattern(lowercase, r"\s+", " ")
    return replace_pattern(categories, r"^(\d+)[.,]0+$", r"\1").mask(is_unknown(cells), "")


def join_columns(texts: pd.DataFrame, separator: str) -> pd.Series:
    """Join the non-empty strings of each row of `texts` with `separator`."""
    parts = [(separator + column).where(column != "", "") for _, column in texts.items()]
    return sum(parts[1:], parts[0]).str.removeprefix(separator)


def infer_decimal_mark(prices: pd.Series) -> str:
    """Return "." or ",". No price has three decimals, so the point in "12.500" separates thousands."""
    point_count = match_pattern(prices, r"\d\.\d{3}(?:\D|$)").sum()
    comma_count = match_pattern(prices, r"\d,\d{3}(?:\D|$)").sum()
    return "," if point_count > comma_count else "."


def parse_prices(cells: pd.Series) -> np.ndarray:
    """Return the amounts. A cell that is not a plain amount, such as "12k", gives NaN."""
    return parse_numbers(cells, infer_decimal_mark(cells)).values


def infer_unit(cells: pd.Series) -> str:
    """Return the most frequent unit, or "" if fewer than a tenth of the numeric cells have a unit."""
    units = _extract_units(cells)
    units = units[(units != "") & ~match_pattern(units, _MULTIPLIER_PATTERN)]
    # The minimum keeps a stray "2 gx" from giving a unit to a column of years.
    if units.empty or 10 * len(units) < match_pattern(cells, r"\d").sum():
        return ""
    return str(units.mode().iloc[0])


def has_secondary_unit(cells: pd.Series, unit: str) -> np.ndarray:
    """Return a mask of the numbers in the most frequent unit other than `unit`. Needs a non-empty `unit`."""
    units = _extract_units(cells).where(match_pattern(cells, r"^[\d.,]+ ?\pL[\pL/]*$"), "")
    other_units = units[~units.isin(["", unit])]
    return units.isin(other_units.mode().head(1 if unit else 0)).to_numpy()


def parse_quantities(
    cells: pd.Series, unit: str, expected_magnitude: float | None, decimal_mark: str = "."
) -> np.ndarray:
    """Return the numbers in `cells`, with NaN for non-numbers and for units other than `unit`.

    If the column does not determine whether "1.498" is 1.498 or 1498, the interpretation closer to
    `expected_magnitude` is used. If that is None, `decimal_mark` decides.
    """
    if _is_plain_numeric(cells):
        return to_float(cells.mask(is_blank(cells)))

    def compute_log_distance(candidate: np.ndarray) -> float:
        return abs(np.log((compute_median_magnitude(candidate) or 1) / (expected_magnitude or 1)))

    try:
        values = parse_numbers(cells, "" if expected_magnitude else decimal_mark, units=True).values
    except AmbiguousNumbersError:
        candidates = [parse_numbers(cells, mark, units=True).values for mark in ".,"]
        values = min(candidates, key=compute_log_distance)
    has_expected_unit = _extract_units(cells).isin(["", unit or infer_unit(cells)]).to_numpy()
    return np.where(has_expected_unit & (np.abs(values) < 1e15), values, np.nan)


def compute_median_magnitude(values: np.ndarray) -> float | None:
    """Return the median absolute value of the finite, non-zero `values`, or None if there are none."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(magnitudes)) if len(magnitudes) else None


def _is_plain_numeric(cells: pd.Series) -> bool:
    """Return whether every cell is blank or an unambiguous number without a unit.

    Such a column takes a fast path that avoids the regular expressions that are slow to compile.
    """
    return bool(match_pattern(cells, r"^(?:-?\d{1,14}(?:\.\d\d?)?)?$").all())


def _extract_units(cells: pd.Series) -> pd.Series:
    """Return the lowercase, singular unit suffix of each cell, or ""."""
    if _is_plain_numeric(cells):
        return repeat_text("", cells.index)
    units = extract_groups(strip_cells(cells), r"\d\.? ?(?P<unit>\pL[\pL/²³ ]*)\.?$")["unit"]
    return replace_pattern(units.fillna("").str.lower(), r"^(mi|km|door|seat|owner)(?:les?|s)$", r"\1")
