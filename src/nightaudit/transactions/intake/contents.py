"""How well what a column holds suits each field."""

import re
from collections.abc import Callable
from enum import IntEnum

from nightaudit.parsing.cells import LETTER, is_blank, match_pattern
from nightaudit.parsing.column_names import fold_name, normalize_name
from nightaudit.parsing.currencies import is_currency
from nightaudit.parsing.timezones import parse_timezone
from nightaudit.transactions.fields import FIELDS
from nightaudit.transactions.intake.sample import ENOUGH_ROWS, MONEY, OTHER_DIRECTION, Sample
from nightaudit.transactions.intake.words import (
    BALANCE,
    DIRECTIONS,
    MONEY_BACK,
    STATUSES,
    meaning,
    simplified,
)

ORIGINAL = (
    "orig|foreign|fremd|ursprung|etranger|extranjer|vreemd|oorspr|estera|presentment|^utl|^currencyam|valutabel"
    "|^target"
)
# To some banks the local amount is the foreign one, and to others their own.
FOREIGN = f"{ORIGINAL}|local"

_DATE = (
    rf"^(?:{LETTER}+,? )?(?:\d{{4}}[-/.年] ?\d\d?[-/.月] ?\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|20\d\d[01]\d[0-3]\d|\d\d?\W{{0,2}}{LETTER}{{3,9}}\W{{0,2}}(?:\d\d){{1,2}}"
    rf"|{LETTER}{{3,9}}\.? \d\d?\w*,? \d{{4}})(?:$|[ T,日]|\.$)"
)
_CLOCK = r"(?i)^\d\d?:\d\d[\d:.]*(?: ?[ap]m)?$"
_LIKE_A_ZONE = r"^(?:[A-Z]{3,4}|\w+/\w.*|.*[+-]\d\d:\d\d)$"
_LIKE_A_CURRENCY = r"^(?:\pL[\pL .]+|\D{0,3}\p{Sc}|\d{3})$"
_CARD_BRANDS = {"visa", "mastercard", "amex", "americanexpress", "discover", "maestro"}
_WAYS_TO_PAY = {"cash", "prepaid", "chargecard", "paypal", "wallet", "voucher", "upi", "pix", "boleto"}
_KIND = "typ|tipo|art$|soort|smer|kierunek|movim|opera"
_ONLY_KIND = "(?:transaction|trans|txn|doc|document|event)?type|typ|tipo|art|soort"
# Columns whose names say that their words are about something else than the payment.
_OTHER_DATE = "birth|dob|geburt|expir|due|open|since|valid|export|print|period|statement"
FEE = "(?<!after)fee"
NO_PAYMENT = f"{BALANCE}|{FEE}|tax|vat|rate|kurs|koers|cashback"
_OTHER_MONEY = f"{NO_PAYMENT}|stand|limit|score|lat|lon|dist|percent|ratio"
_OTHER_STATUS = (
    "review|approval|receipt|dispute|3d|secure|kyc|verif|avs|cv[cv]|check|login|deliver|ship|order|account|card(?!trans)"
    "|reconcil|fraud|refund|expense|report|prev|last|claim|case|alert|customer|user|merchant|match|otp|mfa|2fa"
)
_OTHER_ZONE = "device|browser|^ip|user|customer|client|home|merchant|country|state|region"


class Fit(IntEnum):
    NEVER = 0
    LAST_RESORT = 1
    """Taken for its name if no other column will do."""
    BY_NAME = 2
    BY_CONTENTS = 3
    """Taken under any name."""


def _timestamp(column: Sample) -> Fit:
    if not column.share(r"\d.*\d.*\d") or column.share(_CLOCK) > 0.5:
        return Fit.LAST_RESORT
    dated = column.share(_DATE) > 0.8 * column.share(r"\d") and column.share(_DATE) > 0.5
    return Fit.BY_CONTENTS if dated and not column.says(_OTHER_DATE) else Fit.BY_NAME


def _amount(column: Sample) -> Fit:
    if not column.share("[1-9]") or column.says(FOREIGN):
        return Fit.LAST_RESORT
    # A column that is often blank may be one of debits, with the credits in another.
    whole = is_blank(column.file[column.name]).mean() < 0.1
    sided = any(FIELDS[side].matches_column(column.name) for side in ("debit", "credit"))
    plain_money = (
        column.share(MONEY) > 0.2
        and column.is_numeric
        and whole
        and not sided
        and not column.says(_OTHER_MONEY)
    )
    return Fit.BY_CONTENTS if plain_money else Fit.BY_NAME


def _number(column: Sample) -> Fit:
    return Fit.BY_NAME if column.cells.empty or column.share(r"\d") else Fit.NEVER


def _name(column: Sample) -> Fit:
    # A code such as 4010.20 recurs, as a sum seldom does; and a script writes the id 7 as 7.0.
    varies = column.share(r"\p{Sc}") or 2 * column.cells.nunique() > len(column.cells)
    if column.name not in FIELDS and column.is_money and varies and column.share(r"^\d+\.0+$") < 1:
        return Fit.NEVER
    return Fit.LAST_RESORT if column.cells.empty or column.is_constant else Fit.BY_NAME


def _account(column: Sample) -> Fit:
    """A statement of one account has its number in every row."""
    return Fit.BY_NAME if column.is_constant and column.share(r"^[^.,]*\d[^.,]*$") else _name(column)


def _transaction(column: Sample) -> Fit:
    redacted = column.cells.empty and (~is_blank(column.filled)).sum() >= ENOUGH_ROWS
    return Fit.NEVER if redacted else Fit.BY_NAME


def _direction(column: Sample) -> Fit:
    debit, credit = column.shares(DIRECTIONS).values()
    if column.names_direction:
        two_words = 0 < len(column.words) <= 2 and not column.share(r"\d\d")
        return Fit.BY_CONTENTS if debit or credit or two_words else Fit.NEVER
    if not credit:
        return Fit.NEVER
    words = set(map(simplified, column.words))
    if max(map(len, words)) <= 2:
        shown = len(words) <= 3 and debit + credit > 0.9 and (debit or words == {"cr"})
    else:
        whole = {meaning(word, DIRECTIONS, column.legend) for word in words if len(word) > 2}
        # Phrases say a direction only among the kinds of transaction.
        mostly = debit + credit > 0.9 and ("" not in whole or (debit and column.says(_KIND)))
        # So do refunds there, and any credit beside one other kind. A return may be a ticket.
        paired = len(words) == 2 and "credit" in whole and "return" not in words
        refunds = re.fullmatch(_ONLY_KIND, normalize_name(column.name)) and (
            paired or any(re.search(f"(?:{MONEY_BACK})$", word) for word in words)
        )
        shown = len(words) <= 12 and (whole >= set(DIRECTIONS) or mostly or refunds)
    # No kind of card or of account is called DR.
    other = "dr" not in words and (column.says(OTHER_DIRECTION) or _is_card_kind(column, words))
    return Fit.BY_CONTENTS if shown and not other else Fit.NEVER


def _is_card_kind(column: Sample, words: set[str]) -> bool:
    """Debit and credit are kinds of card too: among other ways to pay, or beside the card's brand."""
    if not words & {"credit", "credito", "kredit"} or "memo" in words:
        return False
    if FIELDS["type"].matches_column(column.name):
        return bool(words & _WAYS_TO_PAY)
    place, head = list(column.file).index(column.name), column.file.head(20)
    beside = {fold_name(cell) for name in head.columns[max(place - 1, 0) : place + 2] for cell in head[name]}
    return (
        bool(beside & _CARD_BRANDS or words & _WAYS_TO_PAY) or sum(column.shares(DIRECTIONS).values()) < 0.9
    )


def _status(column: Sample) -> Fit:
    if column.flag:
        return Fit.NEVER if column.cells.empty else Fit.BY_NAME
    attempt, pending, completed = column.shares(STATUSES).values()
    if FIELDS["status"].matches_column(column.name):
        # OK is Oklahoma too.
        return Fit.BY_NAME if attempt or pending or completed > 0.5 else Fit.NEVER
    # Some files mark only the rows that have not gone through.
    telling = (attempt or pending) and attempt + pending + completed > 0.9
    shown = telling and (
        completed
        or (column.says(r"^column\d|error|stat") and is_blank(column.file[column.name]).mean() > 0.5)
    )
    return Fit.BY_CONTENTS if shown and not column.says(_OTHER_STATUS) else Fit.NEVER


def _timezone(column: Sample) -> Fit:
    offsets = r"\d" if column.says("offset") else r"[+-]\d"
    if FIELDS["timezone"].matches_column(column.name) and column.share(rf"\pL|{offsets}"):
        return Fit.BY_NAME
    if column.says(_OTHER_ZONE) or column.share(_LIKE_A_ZONE) < 1:
        return Fit.NEVER
    place = list(column.file).index(column.name)
    after_time = place and match_pattern(column.file.iloc[:20, place - 1], r"\d:\d\d").any()
    meant = after_time or (column.says("zon") and column.share("/"))
    return Fit.BY_CONTENTS if meant and column.words and all(map(parse_timezone, column.words)) else Fit.NEVER


def holds_times_of_day(column: Sample) -> bool:
    return column.share(_CLOCK) > 0.9


def holds_currencies(column: Sample) -> bool:
    if FIELDS["currency"].matches_column(column.name) or column.says("currency|wahrung|devise|moneda"):
        return column.share(_LIKE_A_CURRENCY) > 0.5 and not column.says("rate|kurs|conv.*fee")
    short = column.share(r"^\D{1,4}$") > 0.5
    return short and sum(share for word, share in column.words.items() if is_currency(word)) > 0.9


JUDGES: dict[str, Callable[[Sample], Fit]] = {
    "transaction_id": _transaction,
    "timestamp": _timestamp,
    "amount": _amount,
    "debit": _number,
    "credit": _number,
    "direction": _direction,
    "account_id": _account,
    "counterparty_id": _name,
    "type": _name,
    "status": _status,
    "timezone": _timezone,
}
