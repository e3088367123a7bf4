"""What each row spent: positive, in the workspace's currency, and nothing if it was only attempted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message, is_blank
from nightaudit.parsing.currencies import extract_currencies, resolve_exchange_rates
from nightaudit.settings.sources import TransactionSettings
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.intake.amounts import read_amounts
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.words import STATUSES, meanings


@dataclass(frozen=True)
class Spending:
    columns: dict[str, np.ndarray]
    """`amount` as written, `spent`, and for an attempt what it would have spent, as `attempted`."""
    undirected: np.ndarray
    sign: int
    conclusion: str


def read_spending(reader: FieldReader, usable: np.ndarray, layout: TransactionSettings) -> Spending:
    amounts = read_amounts(reader, usable, layout)
    attempts, on_status = _attempts(reader, usable, layout)
    values, on_currency = _in_home_currency(reader, amounts.spent, usable & ~attempts, layout)
    columns = {
        "amount": amounts.written,
        "spent": np.where(attempts, 0, values) + 0.0,
        "attempted": np.where(attempts, values, np.nan),
    }
    return Spending(
        columns,
        np.isnan(amounts.spent) & np.isfinite(amounts.written),
        amounts.sign,
        " ".join(filter(None, [amounts.conclusion, on_currency, on_status])),
    )


def _attempts(reader: FieldReader, usable: np.ndarray, layout: TransactionSettings) -> tuple[np.ndarray, str]:
    if "status" not in reader.columns:
        return np.zeros(len(usable), dtype=bool), ""
    words = reader.words("status")
    kinds = meanings(words, STATUSES, layout.words)
    known, attempts = np.any(list(kinds.values()), axis=0), kinds["attempt"] & usable
    unknown = [
        f'"{format_for_message(word, 30)}"' for word in words[usable & ~known & ~is_blank(words)].unique()[:5]
    ]
    if unknown and not known.any() and "status" in layout.mapping:
        raise FileRejectedError(
            f'its status column "{reader.title("status")}" has only unknown words: {", ".join(unknown)}.\n'
            f'Say what each means, "completed", "attempt" or "pending", as in words = {{ {unknown[0]} = '
            f'"completed" }} under [{reader.settings_table}] in nightaudit.toml.'
        )
    said = [f'The column "{reader.title("status")}" marks {format_count(int(attempts.sum()), "attempt")}.']
    said += [f"The statuses {', '.join(unknown)} count as completed."] if unknown else []
    return attempts, " ".join(said)


def _in_home_currency(
    reader: FieldReader, spent: np.ndarray, moved: np.ndarray, layout: TransactionSettings
) -> tuple[np.ndarray, str]:
    own = [
        _currencies(reader, name, "currency")
        for name in ("amount", "debit", "credit")
        if name in reader.columns
    ]
    currencies, said = own[0] if len(own) == 1 else own[0].mask(is_blank(own[0]), own[1]), []
    if "converted_amount" not in reader.columns and is_blank(currencies).all():
        return spent, ""
    if "converted_amount" in reader.columns:
        converted = abs(
            reader.numbers(reader.only("converted_amount", np.isfinite(spent)), layout.decimal).values
        )
        target = _currencies(reader, "converted_amount", "converted_currency")
        used = (converted > 0) & (is_blank(currencies) | (currencies != target).to_numpy())
        spent, currencies = np.where(used, np.sign(spent) * converted, spent), currencies.mask(used, target)
        said += [f'Converted amounts are taken from "{reader.title("converted_amount")}".']
    known = layout.currency or reader.remembered.get("currency", "")
    counted = (moved & np.isfinite(spent)) | currencies.isin(layout.rates).to_numpy()
    rates, home = resolve_exchange_rates(currencies.where(counted, ""), known, layout.rates, "transactions")
    if home:
        reader.proven["currency"] = home
        said += [f"Sums are in {format_for_message(home, 20)}."]
    if rated := int((rates != 1).sum()):
        spent = np.where(rates != 1, np.round(spent * rates, 4), spent)
        said += [f"The rates in nightaudit.toml convert {format_count(rated, 'row')}."]
    return spent, " ".join(said)


def _currencies(reader: FieldReader, sums: str, field: str) -> pd.Series:
    marks = extract_currencies(reader.written(sums))
    if field not in reader.columns:
        return marks
    named = reader.written(field)
    return named.mask(is_blank(named) | named.isin(["-", "N/A", "null", "NULL"]), marks)
