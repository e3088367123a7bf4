"""Recognize currency codes and symbols, and resolve exchange rates to a single currency."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import (
    extract_groups,
    factorize_cells,
    format_for_message,
    has_byte_in_range,
    repeat_text,
)

CURRENCY_CODES = (
    "AED|ARS|AUD|BGN|BHD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HRK|HUF|IDR|ILS|INR|ISK|JOD|JPY|KES|"
    "KRW|KWD|MAD|MXN|MYR|NGN|NOK|NZD|OMR|PEN|PHP|PKR|PLN|QAR|RON|RSD|RUB|SAR|SEK|SGD|THB|TND|TRY|TWD|UAH|USD|"
    "VND|XOF|ZAR|AZN|BDT|BYN|CRC|DOP|DZD|GEL|GHS|GTQ|KZT|LKR|MDL|MKD|NPR|TZS|UGX|UYU|UZS|XAF"
)
_SPELLINGS = {
    "EUR": "€ EURO EUROS 978",
    "GBP": "£ 826",
    "USD": "US$ U$S 840",
    "CAD": "C$ CA$",
    "AUD": "A$ AU$",
    "NZD": "NZ$",
    "HKD": "HK$",
    "SGD": "S$",
    "MXN": "MX$",
    "BRL": "R$",
    "INR": "₹ RS",
    "CHF": "FR SFR 756",
    "RUB": "₽ RUR",
    "UAH": "₴",
    "TRY": "₺ TL",
    "KRW": "₩",
    "ILS": "₪",
    "JPY": "YEN",
    "PLN": "ZŁ",
    "CZK": "KČ",
    "HUF": "FT",
    "RON": "LEI",
}
_CODE_BY_SPELLING = {
    spelling: code for code, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_AMBIGUOUS_SYMBOLS = {
    "$": "USD CAD AUD NZD HKD SGD MXN ARS CLP COP TWD BRL",
    "¥": "JPY CNY",
    "KR": "SEK NOK DKK ISK",
}
_CURRENCY_MARK = rf"(?i)(?P<mark>[a-z]{{0,3}}\p{{Sc}}|{CURRENCY_CODES}|euro|kr|s?fr|rs|ft|zł|kč|lei|tl)"
CURRENCY_IN_TEXT = rf"(?i:(?<![a-z])(?:{CURRENCY_CODES}|euros?)(?![a-z])|[€£$¥₹])"
"""Matches a currency code or symbol inside longer text."""


def normalize_currency(text: str) -> str:
    """Return the ISO code for `text`, or the symbol or word itself if it has no unique code."""
    token = text.strip().upper().rstrip(".")
    token = token[:3] if re.fullmatch(rf"(?:{CURRENCY_CODES})\W", token) else token
    return _CODE_BY_SPELLING.get(token, token)


def is_currency(text: str) -> bool:
    code = normalize_currency(text)
    # FR and TL are also a country and a model.
    return bool(re.fullmatch(rf"{CURRENCY_CODES}|[$¥]", code)) and not re.fullmatch(
        r"\d+|[A-Za-z]{2}", text.strip()
    )


def find_currency_in_name(column: str) -> str:
    """Return the currency in a column name such as "Betrag (€)", or "" if it has none."""
    match = re.search(CURRENCY_IN_TEXT, column)
    return normalize_currency(match[0]) if match else ""


def extract_currencies(amounts: pd.Series) -> pd.Series:
    """Return the currency in each cell of `amounts`, falling back to the one in the column's name."""
    column_currency = find_currency_in_name(str(amounts.name))
    if not has_byte_in_range(amounts, "$") and not has_byte_in_range(amounts, "A", "\xff"):
        return repeat_text(column_currency, amounts.index)
    marks = extract_groups(amounts, _CURRENCY_MARK)["mark"].fillna("")
    # A euro sign that was decoded with the wrong encoding contains other currency symbols.
    return marks.mask(
        marks.isin(["", "¤"]) | (marks.isin(_AMBIGUOUS_SYMBOLS) & bool(column_currency)), column_currency
    )


def resolve_exchange_rates(
    currencies: pd.Series, base_currency: str, rates: Mapping[str, float], settings_table: str
) -> tuple[np.ndarray, str]:
    """Return each row's exchange rate and the target currency.

    The target is `base_currency` or, if that is empty, the only currency without an entry in `rates`. Raises
    `FileRejectedError`, naming `settings_table`, if any other currency has no rate.
    """
    spellings, value_indices = factorize_cells(currencies)
    codes, rates = (
        [normalize_currency(spelling) for spelling in spellings],
        {normalize_currency(name): rates[name] for name in rates},
    )
    factors = [
        next((rates[name] for name in rates if _can_denote(name, code, base_currency)), None)
        for code in codes
    ]
    codes_without_rate = [
        code for code, factor in zip(codes, factors, strict=True) if code and factor is None
    ]
    candidates = list(dict.fromkeys(filter(None, [normalize_currency(base_currency), *codes_without_rate])))
    target = next(
        (code for code in candidates if code not in _AMBIGUOUS_SYMBOLS), candidates[0] if candidates else ""
    )
    if unconvertible := [code for code in candidates if not _can_denote(target, code)]:
        cause = f"it has sums in other currencies than {target}" if base_currency else "it mixes currencies"
        example = ", ".join(f'"{format_for_message(code, 12)}" = 1.25' for code in unconvertible[:2])
        listed_codes = ", ".join(unconvertible if base_currency else candidates)
        raise FileRejectedError(
            f"{cause}: {format_for_message(listed_codes, 200)}.\n"
            f"Export it with a column of converted amounts, or state under [{settings_table}] "
            "in nightaudit.toml what one unit of each is worth, "
            f'as in currency = "{format_for_message(target, 12)}" and '
            f"rates = {{ {example} }}."
        )
    return np.array([factor or 1.0 for factor in factors])[value_indices], target


def _can_denote(code: str, symbol: str, base_currency: str = "") -> bool:
    """Return whether `symbol` can mean the currency `code`.

    An ambiguous symbol such as $ means `base_currency` if it can, and otherwise any of its currencies.
    """
    candidates = _AMBIGUOUS_SYMBOLS.get(symbol, "").split()
    return code == symbol or (code in candidates and normalize_currency(base_currency) not in candidates)
