"""Finds the two columns of a file that has its debits in one and its credits in another."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message
from nightaudit.transactions.fields import FIELDS
from nightaudit.transactions.intake.sample import Sample


def find_sides(free: Mapping[str, Sample], table: str) -> dict[str, tuple[str, ...]]:
    """Two columns that take turns are the sides, and the name of either says which is which."""
    sides = {name: column.sides for name, column in free.items()}
    named = [name for name in free if FIELDS["amount"].matches_column(name) and not sides[name]]
    amount = next((name for name in named if free[name].sums.any()), "")
    if amount and {"credit"} not in sides.values():
        return {}
    used = {
        name: column.sums != 0 for name, column in free.items() if column.is_numeric or column.cells.empty
    }
    pairs = [pair for pair in permutations(used, 2) if _take_turns(*map(used.__getitem__, pair))]
    filled = [pair for pair in pairs if all(used[name].any() for name in pair)]
    for debit, credit in pairs:
        known = (sides[debit] == {"debit"}) + (sides[credit] == {"credit"})
        hinted = known and (debit, credit) in filled and not (sides[debit] and sides[credit])
        if (known == 2 or hinted) and (not amount or _restate(free[amount], free[debit], free[credit])):
            return {"debit": (debit,), "credit": (credit,)}
    if filled and not amount and all(free[name].is_money for name in filled[0]):
        first, second = map(format_for_message, filled[0])
        raise FileRejectedError(
            f'its sums are in "{first}" and "{second}", and nothing shows which holds the debits.\n'
            f'Say it under [{table}] in nightaudit.toml, as in columns.debit = "{first}" and '
            f'columns.credit = "{second}", or set columns.amount there.'
        )
    return {}


def _take_turns(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first & second).mean() < 0.05 and (first | second).mean() > 0.6)


def _restate(amount: Sample, debit: Sample, credit: Sample) -> bool:
    """Whether the sides only add the direction that an unsigned amount lacks."""
    equal = amount.sums == abs(debit.sums) + abs(credit.sums)
    return amount is not credit and bool((amount.sums >= 0).all() and (amount is debit or equal.mean() > 0.5))
