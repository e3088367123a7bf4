"""Look up the columns of a car table by name, and classify them by name."""

import re
from collections.abc import Iterable

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.column_names import normalize_name, split_name_words

_ID_WORDS = "id|uuid|url|vin|ref|reference|stock|chassis|index|unnamed"
_ID_PATTERN = rf"(?i)(?:^|[\W_])(?:{_ID_WORDS})(?:$|[\W_])|(?-i:[a-z]I[dD]$)"
_ROW_NUMBER_PATTERN = r"(?:column|unnamed)\d*|index"
_POSTCODE_PATTERN = "(?:zip|post|postal|pin)code|zip|plz|postleitzahl|cod(?:e|igo)postal"
_PRICE_PATTERN = (
    "(?:selling|sales?|sold|asking|list(?:ing)?)?price|preis|prix|precio|prezzo|preco|prijs|pris|cena"
)
_MAKE_OR_MODEL_NAMES = ("make", "brand", "model", "trim")
_TITLE_NAMES = ("name", "title", "carname", "car", "vehicle")


def find_column(names: Iterable[str], target: str) -> str | None:
    """Return the element of `names` that matches `target`, or None if there is no unique match.

    Without an exact match, case, whitespace and a currency suffix are ignored.
    """
    names = list(names)
    if target in names:
        return target
    matches = [name for name in names if normalize_name(name) == normalize_name(target)]
    return matches[0] if len(matches) == 1 else None


def find_price_column(names: Iterable[str], target: str) -> str | None:
    """Like `find_column`, but if `target` is a common name for a price, fall back on a unique synonym."""
    names = list(names)
    synonyms = [name for name in names if _is_price_column(name)] if _is_price_column(target) else []
    return find_column(names, target) or (synonyms[0] if len(synonyms) == 1 else None)


def require_price_column(names: Iterable[str], target: str) -> str:
    """Like `find_price_column`, but raise `FileRejectedError` if there is no unique match."""
    if name := find_price_column(names, target):
        return name
    raise FileRejectedError(
        f'it has no single column "{format_for_message(target)}". '
        f"Its columns are {format_for_message(', '.join(names), 600)}.\n"
        'Name the one with the price: price_column = "..." under [prices] in nightaudit.toml.'
    )


def is_id_column(name: str) -> bool:
    return bool(re.search(_ID_PATTERN, name)) and not is_time_dependent_column(name)


def is_time_dependent_column(name: str) -> bool:
    """Return whether the column holds a date or a day count, such as `days_in_stock`.

    Its value for one car can differ in every export.
    """
    return bool(re.search(r"\b(?:days?|date)\b", split_name_words(name)))


def is_row_number_column(name: str) -> bool:
    return bool(re.fullmatch(_ROW_NUMBER_PATTERN, normalize_name(name)))


def is_postcode_column(name: str) -> bool:
    return bool(re.fullmatch(_POSTCODE_PATTERN, normalize_name(name)))


def is_make_or_model_column(name: str) -> bool:
    """Return whether the column holds a make, model or trim: categorical even if numeric (Peugeot 208)."""
    return normalize_name(name) in _MAKE_OR_MODEL_NAMES


def is_title_column(name: str) -> bool:
    """Return whether the column holds a car's full name."""
    return normalize_name(name) in _TITLE_NAMES


def _is_price_column(name: str) -> bool:
    return bool(re.fullmatch(_PRICE_PATTERN, normalize_name(name)))
