"""Extra columns, which are the input columns not mapped to a field, and the inference of their roles."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import LETTER, factorize_cells, match_pattern
from nightaudit.parsing.column_names import split_name_words
from nightaudit.parsing.numbers import parse_numbers, parse_numbers_per_cell
from nightaudit.parsing.roles import ColumnProfile, ColumnRole
from nightaudit.settings.sources import Role
from nightaudit.transactions.fields import FRAUD_PATTERN, LEGITIMATE_PATTERN
from nightaudit.transactions.protected_attributes import detect_protected_attribute

EXTRA_PREFIX = "row "
"""Prepended to an extra column's name in every table, so that it cannot collide with another column."""

MAX_SAMPLE_ROWS = 5_000
MAX_DISTINCT_SHARE = 0.95

_MISSING_VALUE_PATTERN = r"(?i)^(?:-|\?|#?n/?a|nan|null|none)?$"
# Name patterns are matched against lower-case words. A trailing number is allowed, as in id_01.
_CODE_NAME_PATTERN = (
    r"(?:\b(?:bin|iin|ip|pan|iban|sku|key|ref|reference|number|num|no|nr|type|account|card|bank|branch|store"
    r"|terminal|merchant|device|addr|address|plz|cent(?:re|er))|code|zip|mcc|phone|cardbin"
    r"|(?:\w |(?:user|device|session|store|shop|terminal|merchant|customer|account|card|order|uu|gu))id)"
    r"(?: \d+)?$|^id$"
)
_CATEGORY_NAME_PATTERN = (
    r"(?:country|currency|\b(?:region|state|province|language|channel)) ?(?:code|id|iso)?$"
)
_MAX_NAMED_CATEGORY_VALUES = 300
_QUANTITY_NAME_PATTERN = (
    r"^(?:n|num|number) |\b(?:per|count|days|since|distance|age|amount|amt|total|avg|mean)\b"
)
_LABEL_NAME_PATTERN = "^(?:verdict|label|class|target)$"
_DATE_NAME_PATTERN = r"\b(?:date|datum|fecha|datetime|timestamp)\b| (?:at|on|dt|ts|time)$"
_MONTH = f"(?:jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]){LETTER}*"
_TEXT_DATE_PATTERN = (
    rf"(?i)^(?:\d\d?:\d\d(?:$|[:\s]|[ap]m)|\d{{4}}[/.]\d\d?[/.]\d\d?\b|\d\d?-\d\d?-(?:\d\d){{1,2}}\b"
    rf"|(?:{LETTER}+,? )?(?:\d\d?\W{{0,2}}{_MONTH}\W{{0,2}}\d\d|{_MONTH}\W{{1,2}}\d\d?\w*,? \d{{4}}))"
)
_NUMERIC_DATE_PATTERN = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6}|\.0)?$"


class ExtraColumn(ColumnRole):
    decimal: Literal[".", ","] = "."
    """The decimal separator, used to parse an ambiguous cell such as 1,234."""


def list_extra_columns(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name.startswith(EXTRA_PREFIX)]


def normalize_column_name(name: str) -> str:
    """Return a key that is equal for spellings such as "Device ID", "DeviceId" and "device_id"."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()


def strip_extra_prefix(
    rows: pd.DataFrame, is_reserved: Callable[[str], bool] = lambda _: False
) -> pd.DataFrame:
    """Remove `EXTRA_PREFIX` from the column names of `rows`, for an output file.

    A column keeps the prefix if its bare name collides with another column or satisfies `is_reserved`.
    """
    extra_columns = list_extra_columns(rows.columns)
    used_names = {normalize_column_name(name) for name in rows.columns.difference(extra_columns)}
    new_names: dict[str, str] = {}
    for column in extra_columns:
        name = column.removeprefix(EXTRA_PREFIX)
        while normalize_column_name(name) in used_names or is_reserved(name):
            name = EXTRA_PREFIX + name
        used_names.add(normalize_column_name(name))
        new_names[column] = name
    return rows.rename(columns=new_names)


def infer_columns(rows: pd.DataFrame, role_overrides: Mapping[str, Role]) -> list[ExtraColumn]:
    """Infer the role of each extra column of `rows`, which must have a `timestamp` column.

    `role_overrides` maps column names, in any spelling, to roles that replace the inferred ones.
    """
    roles: dict[str, Role] = {normalize_column_name(name): role for name, role in role_overrides.items()}
    timestamps = rows["timestamp"].array.view("int64")
    time_order = np.argsort(timestamps, kind="stable")
    columns = [_infer_column(rows[name], time_order, timestamps) for name in list_extra_columns(rows.columns)]
    return [
        column.with_override(role) if (role := roles.get(normalize_column_name(column.name))) else column
        for column in columns
    ]


def encode_categories(cells: pd.Series) -> np.ndarray:
    """Return a positive code per category of the categorical `cells`, and 0 where `is_known` is false."""
    return (cells.cat.codes.to_numpy(np.int64) + 1) * is_known(cells)


def is_known(cells: pd.Series) -> np.ndarray:
    """Return a mask of the `cells` that are not null, blank or a placeholder such as "n/a"."""
    return cells.notna().to_numpy() & ~match_pattern(cells, _MISSING_VALUE_PATTERN)


def parse_numeric_column(cells: pd.Series, column: ExtraColumn) -> np.ndarray:
    """Parse each of `cells` independently of the others. Blank and non-numeric cells give NaN."""
    unique_cells, codes = factorize_cells(cells)
    return parse_numbers_per_cell(unique_cells.astype("str"), column.decimal)[codes]


def _infer_column(cells: pd.Series, time_order: np.ndarray, timestamps: np.ndarray) -> ExtraColumn:
    """Infer a role from an evenly spaced sample of the known `cells`. `time_order` sorts `timestamps`."""
    name = str(cells.name).removeprefix(EXTRA_PREFIX)
    codes, unique_cells = pd.factorize(cells)
    unique_texts = pd.Series(unique_cells).astype("str")
    # The appended element is selected by code -1, which marks a null.
    is_known_code = np.append(is_known(unique_texts), False)
    known_indices = time_order[is_known_code.take(codes).take(time_order)]
    if not len(known_indices):
        return ExtraColumn(name=name, role="ignore", why="empty")

    sample_indices = known_indices[:: len(known_indices) // MAX_SAMPLE_ROWS + 1]
    sample_codes, sampled_unique_indices = pd.factorize(codes[sample_indices])
    categories = unique_texts.iloc[sampled_unique_indices]
    sample = pd.Series(pd.Categorical.from_codes(sample_codes, pd.Index(categories)))
    profile = ColumnProfile(name, sample, len(known_indices), int(is_known_code.sum()))
    name_words = split_name_words(name)

    has_comma = match_pattern(categories, r"\d,\d").any()
    decimal = "," if has_comma and parse_numbers(sample.astype("str"), ".").decimal == "," else "."
    values = parse_numbers_per_cell(categories, decimal)[sample_codes]
    is_numeric = profile.is_numeric(values)
    if attribute := detect_protected_attribute(name_words, sample):
        role, reason = "ignore", f"a person's {attribute}"
    elif _is_label_column(name_words, sample):
        role, reason = "ignore", "it looks like a label"
    elif _has_numeric_dates(name_words, sample, values) if is_numeric else _has_text_dates(sample):
        role, reason = "ignore", "dates or times"
    elif is_numeric and _is_increasing_with_time(values, timestamps[sample_indices]):
        role, reason = "ignore", "it only rises with time"
    elif is_numeric and _is_named_category(name_words, profile, values):
        role, reason = "category", ""
    else:
        is_quantity = is_numeric and profile.distinct_count > 1 and not _has_codes(name_words, sample, values)
        role, reason = profile.infer_role(values if is_quantity else None, MAX_DISTINCT_SHARE)
    return ExtraColumn(name=name, role=role, why=reason, decimal=decimal)


def _is_label_column(name_words: str, sample: pd.Series) -> bool:
    if not re.search(_LABEL_NAME_PATTERN, name_words):
        return False
    return bool(
        (match_pattern(sample, FRAUD_PATTERN) | match_pattern(sample, LEGITIMATE_PATTERN)).mean() > 0.8
    )


def _is_named_category(name_words: str, profile: ColumnProfile, values: np.ndarray) -> bool:
    """Return whether the column holds the numeric codes of a closed list, such as countries."""
    is_named = re.search(_CATEGORY_NAME_PATTERN, name_words) and not re.search(
        _QUANTITY_NAME_PATTERN, name_words
    )
    has_fractions = (values > np.floor(values)).any()
    return bool(is_named and not has_fractions and profile.distinct_count <= _MAX_NAMED_CATEGORY_VALUES)


def _has_codes(name_words: str, sample: pd.Series, values: np.ndarray) -> bool:
    """Return whether the numeric `values` are codes, such as postcodes, rather than quantities."""
    if (values > np.floor(values)).mean() > 0.05:
        return False
    if re.search(_CODE_NAME_PATTERN, name_words) and not re.search(_QUANTITY_NAME_PATTERN, name_words):
        return True
    is_zero_padded = match_pattern(sample, r"^[A-Za-z]*0\d")
    has_nine_digits = match_pattern(sample, r"^[+-]?(?:\d ?){9}")
    return bool(is_zero_padded.mean() > 0.01 or has_nine_digits.mean() > 0.5)


def _has_numeric_dates(name_words: str, sample: pd.Series, values: np.ndarray) -> bool:
    """Detect YYYYMMDD and, under a date-like name, spreadsheet serials, YYMMDD and Unix timestamps."""
    # The lower bound excludes durations, whose names also end in "time".
    if re.search(_DATE_NAME_PATTERN, name_words) and np.nanmin(values) > 20_000:
        return True
    return bool(match_pattern(sample, _NUMERIC_DATE_PATTERN).mean() > 0.5)


def _has_text_dates(sample: pd.Series) -> bool:
    return all(match_pattern(sample, pattern).mean() > 0.5 for pattern in (r"\d\d", _TEXT_DATE_PATTERN))


def _is_increasing_with_time(values: np.ndarray, timestamps: np.ndarray) -> bool:
    """Return whether `values` almost never decrease at a lag of one row, or of a tenth of the rows.

    The short lag detects a counter that restarts in each file.
    """
    for lag in 1, len(values) // 10 + 1:
        differences = (values[lag:] - values[:-lag])[timestamps[lag:] > timestamps[:-lag]]
        if len(differences) >= 20 and (differences > 0).mean() > 0.5 and (differences < 0).mean() < 0.02:
            return True
    return False
