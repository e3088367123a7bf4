"""A file's amounts: as they are written, and with the sign that makes money spent positive."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import has_byte_in_range, match_pattern, replace_pattern
from nightaudit.parsing.numbers import is_missing
from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.intake.directions import read_directions
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.signs import spending_sign

_MARKS = {"DR": "[SD]|D[Bb]|Af", "CR": "[HC]|Bij"}


@dataclass(frozen=True)
class Amounts:
    written: np.ndarray
    spent: np.ndarray
    """In the row's own currency. NaN where the amount or its direction cannot be read."""
    sign: int
    """What the source's signs were multiplied by; 0 where the file itself tells debits from credits."""
    conclusion: str


def read_amounts(reader: FieldReader, usable: np.ndarray, layout: SourceSettings) -> Amounts:
    """Only `usable` rows have a say in the format and the signs."""
    if "amount" not in reader.columns:
        amounts = _debit_less_credit(reader, usable, layout.decimal)
        return Amounts(amounts, amounts, 0, "Debits are spending, and credits count against it.")
    cells = reader.only("amount", usable)
    if has_byte_in_range(cells, "A", "z") and match_pattern(cells, "[SDHCBf]").any():
        for mark, words in _MARKS.items():
            around = rf"^(?:{words}) (\d.*)|(.*[\d\p{{Sc}}]) ?(?:{words})$"
            cells = replace_pattern(cells, around, rf"\1\2 {mark}").rename(str(cells.name))
    numbers = reader.numbers(cells, layout.decimal)
    amounts, mapped = numbers.values, bool(layout.mapping.get("direction"))
    if numbers.negative_mark and not mapped:
        reader.proven["debits"] = "marked"
        spent = -amounts if numbers.negative_mark == "DR" else amounts
        return Amounts(amounts, spent, 0, "The marks DR and CR tell spending from credits.")
    if directions := read_directions(reader, amounts, layout):
        sides, witness = directions
        spent = (abs(amounts) if mapped else amounts) * sides
        # The ids of rows without one are made from `written`, which only a mapping has ever signed.
        written = np.where(mapped & np.isfinite(spent), spent, amounts)
        return Amounts(written, spent, 0, f"{witness} tells spending from credits.")
    sign, why = spending_sign(reader, amounts, layout)
    conclusion = f"Spending is {'negative' if sign < 0 else 'positive'}, {why}."
    return Amounts(amounts, sign * amounts, sign, conclusion)


def _debit_less_credit(reader: FieldReader, usable: np.ndarray, decimal: str) -> np.ndarray:
    both = pd.concat([reader.only("debit", usable), reader.only("credit", usable)]).rename("debit or credit")
    debit, credit = reader.numbers(both, decimal).values.reshape(2, -1)
    blank = is_missing(both).reshape(2, -1)
    sides = np.where(blank, 0, [_upright(reader, "debits", debit), _upright(reader, "credits", credit)])
    return np.where(blank.all(axis=0), np.nan, np.round(sides[0] - sides[1], 8))


def _upright(reader: FieldReader, name: str, side: np.ndarray) -> np.ndarray:
    """Some banks put a minus before every debit, or every credit. A row with the other sign is a reversal."""
    lead = int(np.nansum(np.sign(side)))
    if abs(lead) > 1:
        reader.proven[name] = "negative" if lead < 0 else "positive"
    return -side if reader.formats.get(name, "negative" if lead < 0 else "") == "negative" else side
