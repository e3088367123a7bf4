"""Which column names the amount's currency, and which holds the amount converted into the account's own."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import is_blank
from nightaudit.parsing.column_names import fold_name, normalize_name
from nightaudit.parsing.currencies import find_currency_in_name
from nightaudit.parsing.numbers import parse_numbers_per_cell
from nightaudit.transactions.fields import FIELDS
from nightaudit.transactions.intake.contents import FEE, FOREIGN, NO_PAYMENT, ORIGINAL, holds_currencies
from nightaudit.transactions.intake.sample import SAMPLE_ROWS, Sample

SUM = (
    "amount|amt|be[td]rag|mont(?:ant|o)|import[eo]|bel[oø][bp]|kwota|valor|umsatz|value|summ?a|castka|сумма"
    "|equivalent|gegenwert|valeur|waarde"
)
_SETTLED = "settle|posted|posting"
_KINDS = (FOREIGN, "bill", "conver", _SETTLED, "home|base", "account", FEE, "source", "trans|txn")


def find_billing(amount: str, free: Mapping[str, Sample], currency: str = "") -> dict[str, str]:
    """The columns for `currency`, `converted_amount` and `converted_currency`, or "". `free` has `amount`."""
    currencies = [name for name, column in free.items() if holds_currencies(column)]
    sums = [name for name, column in free.items() if name != amount and column.says(SUM)]
    sums = [
        name for name in sums if free[name].is_numeric and not free[name].says(f"{NO_PAYMENT}|refund|dispute")
    ]
    owners = _owners(currencies, amount, sums, free)
    currency = currency or owners.get(amount, "")
    candidates = [name for name in sums if not free[name].says(ORIGINAL)]
    converted = [name for name in candidates if _is_named_converted(name, amount)]
    if currency and not converted:
        in_one = [name for name in candidates if name in owners and len(free[owners[name]].words) == 1]
        if len(free.get(currency, free[amount]).words) == 1:
            converted = [name for name in in_one if free[name].says(_SETTLED)]
        else:
            converted = in_one or [name for name in candidates if _converts(free[name], amount, currency)]
    first = converted[0] if converted else ""
    return {"currency": currency, "converted_amount": first, "converted_currency": owners.get(first, "")}


def _owners(
    currencies: list[str], amount: str, sums: list[str], free: Mapping[str, Sample]
) -> dict[str, str]:
    """Each sum's currency column: one that is named alike, or else the nearest of those that are left."""

    def kind(name: str) -> str:
        return next((kind for kind in _KINDS if re.search(kind, fold_name(name))), "")

    owners: dict[str, str] = {}
    for name in (amount, *sums):
        alike = [
            each for each in currencies if kind(each) == kind(name) != "" and each not in owners.values()
        ]
        owners |= {name: alike[0]} if alike else {}
    left = [each for each in currencies if each not in owners.values() and kind(each) not in (FOREIGN, FEE)]
    originals = [name for name in sums if kind(name) == FOREIGN and name not in owners]
    if len(left) == 1 and any(_needs_currency(free[name], amount, free[left[0]]) for name in originals):
        return owners
    takers, order = [amount, *(sums if len(left) > 1 else originals)], list(free)
    pairs = [(name, each) for name in takers for each in left if not find_currency_in_name(name)]
    # A currency stands after its sum more often than before it.
    for name, each in sorted(pairs, key=lambda pair: abs(order.index(pair[1]) - order.index(pair[0]) - 0.1)):
        if name not in owners and each not in owners.values():
            owners[name] = each
    return owners


def _needs_currency(original: Sample, amount: str, currency: Sample) -> bool:
    """Whether the only currency column is that of the original amount."""
    partial = is_blank(original.file[original.name]).any()
    varies = original.says(ORIGINAL) and len(currency.words) > 1
    return bool(partial or (varies and _equal_currencies(original, amount, currency.name) <= 1))


def _is_named_converted(name: str, amount: str) -> bool:
    """Such as "Billing Amount", or "Amount (EUR)" beside "Amount"."""
    stem = re.sub(rf"(?i)\bin\b|euros?|{re.escape(find_currency_in_name(name))}", "", name)
    restated = (
        find_currency_in_name(name)
        and not find_currency_in_name(amount)
        and normalize_name(stem) == normalize_name(amount)
    )
    return bool(restated) or FIELDS["converted_amount"].matches_column(name)


def _converts(column: Sample, amount: str, currency: str) -> bool:
    """Whether it equals the amount in the rows of one currency, and has a sum in the others too."""
    return _equal_currencies(column, amount, currency) == 1 and bool((column.sums != 0).mean() > 0.7)


def _equal_currencies(column: Sample, amount: str, currency: str) -> int:
    """In the rows of how many currencies it equals the amount."""
    rows = column.file.groupby(currency).head(SAMPLE_ROWS)
    own, other = (np.abs(parse_numbers_per_cell(rows[name], ".")) for name in (amount, column.name))
    return int((pd.Series(own == other, rows.index)[own > 0].groupby(rows[currency]).mean() > 0.9).sum())
