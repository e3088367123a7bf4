"""Parse formatted numbers. One decimal mark applies to a whole column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import (
    extract_groups,
    factorize_cells,
    format_for_message,
    mask_blank_cells,
    match_pattern,
    replace_pattern,
    strip_cells,
    to_float,
)
from nightaudit.parsing.currencies import CURRENCY_CODES

# The last character class matches a pound sign that was decoded with the wrong encoding.
_CURRENCY = (
    rf"(?i:[a-z]{{0,3}}\p{{Sc}}|{CURRENCY_CODES}|euros?"
    r"|(?:kr|s?fr|rs|rp|rm|ft|zł|kč|lei|tl|r)\.?|[Â\x{fffd}œúŁ])"
)
_MINUS = r"\-\x{2212}\x{2012}-\x{2014}"
_SPACES = r" \x{a0}\x{2009}\x{202f}"
_AFFIX = rf"(?:[{_SPACES}+(){_MINUS}]|{_CURRENCY}|(?i:[CD]R\.?))*"
_DIGITS = rf"[.,]?\d(?:[\d.,'\x{{2019}}{_SPACES}]*\d)?(?:[eE][+-]?\d+)?"
_FLOAT_LITERAL = r"^-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$"
_UNFORMATTED = r"^(?:-?\d+(?:[.,]\d+)?)?$"
_AMBIGUOUS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_MISSING_VALUE = rf"(?i)^(?:{_AFFIX}|\?|#?n/?a|nan|null|none)$"


class AmbiguousNumbersError(FileRejectedError):
    """The column does not show whether the comma in 1,234 is a decimal mark or a thousands separator."""


@dataclass(frozen=True)
class ParsedNumbers:
    values: np.ndarray
    """NaN where a cell is not a number."""
    decimal: str
    """The decimal mark inferred from the column, or "" if it is inconclusive."""
    negative_mark: str = ""
    """"CR" or "DR", whichever means negative, if all of the column's signs come from such marks."""


def is_missing(cells: pd.Series) -> np.ndarray:
    """Return a mask of the cells that denote a missing value: blank, `?`, `-`, `NA`, `null`."""
    return match_pattern(strip_cells(cells), _MISSING_VALUE)


def is_number(cells: pd.Series) -> np.ndarray:
    return _split_affixes(cells, units=False).digits.notna().to_numpy()


def parse_numbers(cells: pd.Series, decimal: str = "", units: bool = False) -> ParsedNumbers:
    """Parse a column with signs, parentheses, currencies and thousands separators.

    With `units`, a suffix as in `1248 CC` is dropped. `decimal` is the fallback if no decimal mark can be
    inferred. Raises `AmbiguousNumbersError` if the fallback is needed and empty.
    """
    distinct_cells, value_indices = factorize_cells(strip_cells(cells))
    parts = _split_affixes(distinct_cells, units)
    values_by_mark = {mark: _parse_digits(parts.digits, mark) for mark in ".,"}
    is_ambiguous = match_pattern(parts.digits, _AMBIGUOUS) & ~match_pattern(distinct_cells, r"[£$¥]\W?\d+,")
    inferred_mark = _infer_decimal_mark(
        parts.digits, values_by_mark, is_ambiguous, np.bincount(value_indices, minlength=len(distinct_cells))
    )
    if not (inferred_mark or decimal) and is_ambiguous.any():
        row_index = int(is_ambiguous[value_indices].argmax())
        raise AmbiguousNumbersError(
            f'its column "{format_for_message(str(cells.name))}" can be read two ways.\n'
            f"{format_for_message(cells.iloc[row_index])} on line {cells.index[row_index]} "
            f"is {values_by_mark['.'][value_indices[row_index]]:g} "
            f"or {values_by_mark[','][value_indices[row_index]]:g}, and no other line resolves the ambiguity."
        )
    magnitudes = values_by_mark[inferred_mark or decimal or "."]
    negative_side = _infer_negative_side(parts.affixes[magnitudes > 0])
    uses_side_marks = (
        match_pattern(parts.affixes, r"(?i)(?:^|[^a-z])[CD]R").any()
        and not match_pattern(parts.affixes, f"[{_MINUS}]").any()
    )
    return ParsedNumbers(
        (magnitudes * _parse_signs(parts.affixes, negative_side))[value_indices],
        inferred_mark,
        negative_side if uses_side_marks else "",
    )


def parse_numbers_per_cell(cells: pd.Series, decimal: str) -> np.ndarray:
    """Parse each cell independently: with the mark `decimal` if that is valid, otherwise with the other."""
    is_literal = match_pattern(cells, _FLOAT_LITERAL if decimal == "." else r"^-?\d+$")
    values = to_float(cells if is_literal.all() else cells.where(is_literal))
    if not is_literal.all() and (is_formatted := ~is_literal & match_pattern(cells, r"\d")).any():
        parts = _split_affixes(strip_cells(cells[is_formatted]).str.rstrip(" %"), units=False)
        preferred, fallback = (
            _parse_digits(parts.digits, mark) for mark in (".," if decimal == "." else ",.")
        )
        values[is_formatted] = np.where(np.isnan(preferred), fallback, preferred) * _parse_signs(
            parts.affixes, "CR"
        )
    return np.where(np.isfinite(values), values, np.nan)


def _split_affixes(cells: pd.Series, units: bool) -> pd.DataFrame:
    """Split `cells` into `digits` and `affixes`, the surrounding text with a 0 in place of the digits."""
    if match_pattern(cells, _UNFORMATTED).all():
        unformatted = mask_blank_cells(cells)
        return pd.DataFrame(
            {
                "digits": unformatted.str.removeprefix("-"),
                "affixes": replace_pattern(unformatted, "[^-]+", "0"),
            }
        )
    unit = r"(?: ?[\pL%][\pL/%²³. ]{0,12})?" if units else ""
    parts = extract_groups(
        cells, rf"^['?]?(?P<before>{_AFFIX})(?P<digits>{_DIGITS})(?:[.,]-?)?(?P<after>{_AFFIX}){unit}$"
    )
    return pd.DataFrame({"digits": parts.digits, "affixes": parts.before + "0" + parts.after})


def _parse_digits(digits: pd.Series, decimal_mark: str) -> np.ndarray:
    group_separator = rf"[{',' if decimal_mark == '.' else '.'}'\x{{2019}}{_SPACES}]"
    integer_part = (
        rf"\d*|[1-9]\d{{0,2}}(?:{group_separator}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group_separator}\d{{3}}"
    )
    valid = digits.where(
        match_pattern(digits, rf"^(?:{integer_part})(?:[{decimal_mark}]\d+)?(?:[eE][+-]?\d+)?$")
    )
    return to_float(replace_pattern(valid, group_separator, "").str.replace(",", "."))


def _infer_decimal_mark(
    digits: pd.Series, values_by_mark: dict[str, np.ndarray], is_ambiguous: np.ndarray, counts: np.ndarray
) -> str:
    """Return the decimal mark that clearly more cells require, or "".

    One typo among hundreds of ambiguous cells is not enough evidence.
    """
    valid_with_point, valid_with_comma = np.isfinite(values_by_mark["."]), np.isfinite(values_by_mark[","])
    resolved_by_currency = match_pattern(digits, _AMBIGUOUS) & ~is_ambiguous
    evidence = {
        ".": (valid_with_point & ~valid_with_comma) | resolved_by_currency,
        ",": valid_with_comma & ~valid_with_point,
    }
    # A program that writes 750 without decimals would not write one point two as 1.200.
    uses_grouping = (
        match_pattern(digits, r"^\d{1,3}$").any() and match_pattern(digits[is_ambiguous], "0$").any()
    )
    if uses_grouping and not any(mask.any() for mask in evidence.values()):
        evidence = {
            ".": is_ambiguous & match_pattern(digits, ","),
            ",": is_ambiguous & match_pattern(digits, r"\."),
        }
    votes = {mark: counts[mask].sum() for mark, mask in evidence.items()}
    best, other = sorted(votes, key=votes.__getitem__, reverse=True)
    affected_count = counts[is_ambiguous & match_pattern(digits, f"[{best}]")].sum()
    return best if votes[best] > votes[other] and 100 * votes[best] >= affected_count else ""


def _infer_negative_side(affixes: pd.Series) -> str:
    """Return "CR", as on a card statement, or "DR" if only the debits are marked."""
    is_debit = _has_side_mark(affixes, "DR")
    return "DR" if is_debit.any() and not is_debit.all() and not _has_side_mark(affixes, "CR").any() else "CR"


def _has_side_mark(affixes: pd.Series, side: str) -> np.ndarray:
    return match_pattern(affixes, rf"(?i)(?:^|[^a-z]){side}")


def _parse_signs(affixes: pd.Series, negative_side: str) -> np.ndarray:
    """Return -1 or 1 for each cell, or NaN for repeated signs and unbalanced parentheses."""
    is_negative = match_pattern(affixes, rf"[{_MINUS}]|\(.*0.*\)") | _has_side_mark(affixes, negative_side)
    is_malformed = match_pattern(affixes, rf"[+{_MINUS}].*[+{_MINUS}]|^[^(]*\)|\([^)]*$")
    return np.where(is_malformed, np.nan, np.where(is_negative, -1.0, 1.0))
