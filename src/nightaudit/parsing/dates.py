"""Parse calendar dates. One order of day, month and year applies to a whole column."""

import re

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import LETTER, format_for_message, match_pattern, replace_pattern

MIN_YEAR = 1971
"""Earlier dates are placeholders: 1899, 1900, 1970."""

# English, German, Dutch, French, Spanish, Portuguese, Italian and the Scandinavian languages.
_MONTHS = (
    "jan|jän|ene|gen feb|f[eé]v mar|mär|mrz|maa|mrt apr|avr|abr ma[yij]|mei|mag jun|juin|giu "
    "jul|juil|lug aug|ao[uû]|ago se[pt] o[ck]t|out|ott nov d[eé][cz]|dic|des"
)
# "5th January, 2024" becomes "5 m1 2024". The # keeps 312024 from being read as 3 1 2024.
_WORD_REPLACEMENTS = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
    (r"(\d)(?:st|nd|rd|th|er)", r"\1 "),
    *((rf"(^|\PL)(?:{names})\pL*", rf"\1 m{month} ") for month, names in enumerate(_MONTHS.split(), 1)),
)
_SEPARATOR_REPLACEMENTS = (
    (r"(?: de |[-/.,_' 年月日])+", " "),
    (r"^ | $", ""),
    (r"^(\d{6})$", r"#\1"),
    # A spreadsheet drops the leading zero of a date that it takes for a number.
    (r"^(\d{7})$", r"0\1"),
)
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%d m%m %Y", "%d m%m %y", "m%m %d %Y", "m%m %d %y", "%Y m%m %d")
_INFERABLE_ORDERS = {
    "%d/%m/%Y": ("%d %m %Y", "%d %m %y", "%d%m%Y", "#%d%m%y"),
    "%m/%d/%Y": ("%m %d %Y", "%m %d %y", "%m%d%Y", "#%m%d%y"),
    "%y%m%d": ("%Y%m%d", "#%y%m%d"),
}
YEAR_DAY_MONTH = "%y/%d/%m"
# Never inferred: between separators, a two-digit year comes last unless the settings say otherwise.
_CONFIGURABLE_ORDERS = _INFERABLE_ORDERS | {
    "%y/%m/%d": ("%y %m %d",),
    YEAR_DAY_MONTH: ("%Y %d %m", "%y %d %m", "%Y%d%m", "#%y%d%m"),
}


class AmbiguousDatesError(FileRejectedError):
    """The date order cannot be inferred.

    The message ends with the `date_format` setting that resolves it; the caller appends where to set it.
    """


def parse_dates(
    days: pd.Series, day_indices: np.ndarray, cells: pd.Series, date_format: str, fallback_format: str
) -> tuple[np.ndarray, str]:
    """Parse the distinct strings `days`. Return the dates (NaT if invalid) and the inferred order, or "".

    `day_indices` maps each of the column's `cells` to its entry in `days`. `date_format` fixes the order;
    without it, `fallback_format` is used if the column is consistent with it.
    """
    days = days.str.lower()
    # The word patterns take 0.1 s to compile, so they are skipped if no cell has a letter.
    for pattern, replacement in (
        (*_WORD_REPLACEMENTS, *_SEPARATOR_REPLACEMENTS)
        if match_pattern(days, LETTER).any()
        else _SEPARATOR_REPLACEMENTS
    ):
        days = replace_pattern(days, pattern, replacement)
    days = days.where(match_pattern(days, r"^(?:#\d{6}|\d{8}|m?\d+ m?\d+ \d+)$"))
    configured_order = get_date_order(date_format)
    unambiguous = _parse_with_formats(days, _UNAMBIGUOUS_FORMATS[configured_order == YEAR_DAY_MONTH :])
    remaining = days.where(np.isnat(unambiguous))
    if configured_order:
        return np.fmin(
            unambiguous, _parse_with_formats(remaining, (*_CONFIGURABLE_ORDERS[configured_order], "%Y%m%d"))
        ), ""
    dates_by_order = {
        order: _parse_with_formats(remaining, formats) for order, formats in _INFERABLE_ORDERS.items()
    }
    consistent_orders = _find_consistent_orders(dates_by_order, np.bincount(day_indices))
    if fallback_format not in consistent_orders:
        for other in consistent_orders[1:]:
            _check_orders_agree(
                cells, {order: dates_by_order[order][day_indices] for order in (consistent_orders[0], other)}
            )
    order = fallback_format if fallback_format in consistent_orders else consistent_orders[0]
    return np.fmin(unambiguous, dates_by_order[order]), order if len(consistent_orders) == 1 else ""


def _parse_with_formats(days: pd.Series, formats: tuple[str, ...]) -> np.ndarray:
    """Parse each of `days` with the first of `formats` that matches it."""
    dates = np.full(len(days), np.datetime64("NaT", "us"))
    for date_format in formats:
        if (is_unparsed := np.isnat(dates) & days.notna().to_numpy()).any():
            dates[is_unparsed] = pd.to_datetime(days[is_unparsed], format=date_format, errors="coerce")
    return dates


def get_date_order(date_format: str) -> str:
    """Return the field order of the strftime pattern `date_format`, ignoring separators and year width."""
    first_directive = re.search(r"%([dmby])(%?)", date_format.replace("%M", "").lower())
    if not first_directive:
        return ""
    if re.search(r"(?i)%y.*%d.*%[mb]", date_format.replace("%M", "")):
        return YEAR_DAY_MONTH
    if first_directive[1] == "y":
        return "%y%m%d" if first_directive[2] else "%y/%m/%d"
    return "%d/%m/%Y" if first_directive[1] == "d" else "%m/%d/%Y"


def _find_consistent_orders(dates_by_order: dict[str, np.ndarray], counts: np.ndarray) -> list[str]:
    """Return the orders that the column does not rule out, best first. `counts` has the rows per date."""
    earliest, latest = np.datetime64(f"{MIN_YEAR}"), np.datetime64("today") + np.timedelta64(366, "D")
    is_plausible = {order: (days >= earliest) & (days <= latest) for order, days in dates_by_order.items()}
    best, *others = sorted(is_plausible, key=lambda order: -counts[is_plausible[order]].sum())

    def is_ruled_out(other: str) -> bool:
        both = is_plausible[best] & is_plausible[other]
        best_votes, other_votes = (
            counts[is_plausible[best] & ~both].sum(),
            counts[is_plausible[other] & ~both].sum(),
        )
        if best_votes <= 4 * other_votes:
            return False
        # A single typo among hundreds of dates must not select an order that spreads a few days over a year.
        has_enough_votes = 100 * best_votes >= counts[both].sum()
        return has_enough_votes or np.ptp(dates_by_order[best][both]) <= np.ptp(dates_by_order[other][both])

    return [best, *(other for other in others if not is_ruled_out(other))]


def _check_orders_agree(cells: pd.Series, dates_by_order: dict[str, np.ndarray]) -> None:
    """Raise `AmbiguousDatesError` if the two orders in `dates_by_order` parse any cell differently."""
    best_dates, other_dates = dates_by_order.values()
    is_different = (best_dates != other_dates) & ~np.isnat(other_dates)
    if not is_different.any():
        return
    is_mixed = is_different & np.isnat(best_dates)
    row_index = int((is_mixed if is_mixed.any() else is_different).argmax())
    example = f"{format_for_message(cells.iloc[row_index])} on line {cells.index[row_index]}"
    if is_mixed.any():
        cause = f"its dates are written two ways.\n{example} does not fit the order of the other lines."
    else:
        alternatives = " or ".join(
            f"{pd.Timestamp(dates[row_index]):%d %B %Y}".lstrip("0") for dates in (best_dates, other_dates)
        )
        cause = (
            "its dates can be read two ways.\n"
            f"{example} is {alternatives}, and no other line resolves the ambiguity."
        )
    choices = " or ".join(f'"{order}"' for order in dates_by_order)
    raise AmbiguousDatesError(f"{cause}\nSet date_format = {choices}")
