"""Finds the dated rows that carry a sum over from another page or period.

In many languages their word is also that for a transfer or for transport, so the figures must bear it out.
"""

import re

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import is_blank, match_pattern
from nightaudit.parsing.column_names import normalize_name
from nightaudit.parsing.numbers import parse_numbers_per_cell
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.words import BALANCE, DIRECTIONS, meanings

_MOSTLY = "(?:ü|ue?)bertrag|vortrag|riporto|devir|перенос"
"""These need only stand first or last."""
CARRIED = f"{_MOSTLY}|report|transporte?|overdracht|overf[oöø]rt|siirto|p[rř]evod|[aá]thozat"


def is_carried(reader: FieldReader, named: np.ndarray, payments: np.ndarray) -> np.ndarray:
    """Of the rows whose only text is such a word, the `named` ones, those that are no payment."""
    cells = reader.table.cells
    if (
        reader.origin.is_resubmitted
        or not (named := named & is_blank(reader.written("transaction_id"))).any()
    ):
        return np.zeros(len(cells), dtype=bool)
    balances = [
        _numbers(reader, cells[name]) for name in cells if re.search(BALANCE, normalize_name(str(name)))
    ]
    places, others = np.arange(len(cells)), np.flatnonzero(payments & ~named)
    first, last = places < others.min(initial=len(cells)), places > others.max(initial=-1)
    is_total, is_balance, moves = np.zeros((3, len(cells)), dtype=bool)
    for amounts in _sums(reader):
        total = np.cumsum(np.where(payments & ~named, amounts, 0))
        for opening in 0, *amounts[first][-1:]:
            is_total |= _equal(amounts, total + opening) & (np.searchsorted(others, places) > 1)
        for balance in balances:
            steps = np.diff(balance, prepend=np.nan, append=np.nan)
            is_balance |= _equal(amounts, balance)
            # A file may run forwards or backwards in time.
            moves |= max(_equal(amounts, steps[:-1]), _equal(amounts, steps[1:]), key=np.count_nonzero)
    mostly = np.zeros(len(cells), dtype=bool)
    mostly[named] = np.any([match_pattern(cells[name][named], f"(?i){_MOSTLY}") for name in cells], axis=0)
    # One bus fare among many may equal the total by chance.
    shown = (is_balance | (is_total & (mostly | (is_total | first)[named & ~mostly].all()))) & ~moves
    # Where the word also stands for transfers among the payments, its place says nothing.
    by_place = mostly & np.isnan(balances).all(axis=0) & (first | last) & (len(others) > 0)
    return named & (shown | (by_place & (shown | first | last)[mostly].all()))


def _sums(reader: FieldReader) -> list[np.ndarray]:
    """What a page may add up: each column of amounts, and debits less credits."""
    sums = [np.nan_to_num(_numbers(reader, each)) for each in reader.amount_columns()]
    if len(sums) == 2:
        return [*sums, abs(sums[0]) - abs(sums[1])]
    credit = meanings(reader.words("direction"), DIRECTIONS, reader.own_words)["credit"]
    return [*sums, np.where(credit, -sums[0], sums[0])]


def _numbers(reader: FieldReader, cells: pd.Series) -> np.ndarray:
    return parse_numbers_per_cell(cells, reader.formats.get("decimal") or ".")


def _equal(amounts: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (amounts != 0) & (abs(abs(amounts) - abs(others)) < 0.005)
