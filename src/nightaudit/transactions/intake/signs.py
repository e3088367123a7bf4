"""Whether a source writes money spent with a minus. Its first file that shows it settles it."""

import re

import numpy as np

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import match_pattern
from nightaudit.parsing.column_names import normalize_name
from nightaudit.parsing.numbers import parse_numbers_per_cell
from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.sample import ENOUGH_ROWS
from nightaudit.transactions.intake.words import BALANCE, DIRECTIONS, meanings

SETTLED, PRESUMED = "spending", "spending_so_far"
"""Among a source's formats. What a few rows suggest holds only until a file settles it."""
MOSTLY = 0.6

_SIGNS = {"positive": 1, "negative": -1}
_HEAD = 2_000


def source_sign(layout: SourceSettings, formats: dict[str, str]) -> int:
    if layout.spending_is_negative is not None:
        return -1 if layout.spending_is_negative else 1
    return _SIGNS[formats.get(SETTLED) or formats.get(PRESUMED) or "positive"]


def spending_sign(reader: FieldReader, amounts: np.ndarray, layout: SourceSettings) -> tuple[int, str]:
    """The factor that makes spending positive, and the reason for it."""
    if layout.spending_is_negative is not None:
        return source_sign(layout, {}), "as nightaudit.toml says"
    if reader.formats.get(SETTLED):
        return source_sign(layout, reader.formats), "as in this source's earlier files"
    signs = np.nan_to_num(np.sign(amounts))
    rows, negative = int((signs != 0).sum()), int((signs < 0).sum())
    votes, why = _witnessed(reader, amounts, signs) if negative else (0, "")
    if not votes and max(negative, rows - negative) > MOSTLY * rows:
        votes, why = -negative if 2 * negative > rows else rows - negative, "like most of its amounts"
    if not votes and rows >= ENOUGH_ROWS:
        raise FileRejectedError(
            f"its amounts can be read two ways: {negative:,} of {rows:,} are negative, and nothing "
            "shows which are spending.\nSet spending_is_negative = true or false under "
            f"[{reader.settings_table}] in nightaudit.toml, or give `check` the option --spending."
        )
    if abs(votes) > 1:
        reader.proven[SETTLED if rows >= ENOUGH_ROWS else PRESUMED] = "negative" if votes < 0 else "positive"
    if rows < ENOUGH_ROWS:
        presumed = reader.proven | reader.remembered
        return source_sign(layout, presumed), "until a longer file shows otherwise"
    return source_sign(layout, reader.proven), why


def _witnessed(reader: FieldReader, amounts: np.ndarray, signs: np.ndarray) -> tuple[int, str]:
    """What the file shows beside its amounts, as votes for positive spending, and where it shows it."""
    head = signs[:_HEAD]
    for field in ("direction", "type"):
        debit, credit = meanings(reader.words(field).head(_HEAD), DIRECTIONS, reader.own_words).values()
        votes = np.concatenate([head[debit], -head[credit]])
        # Credits alone may be a kind of card, and a few charges alone may be ones that were made to others.
        telling = debit.any() and (credit.any() or 2 * debit.sum() >= np.count_nonzero(head))
        if telling and abs(votes.sum()) >= max(2, 0.8 * np.count_nonzero(votes)):
            return int(votes.sum()), f'as the column "{reader.title(field)}" shows'
    # A card's balance follows its amounts too, but there only a repayment now and then is negative.
    if (signs < 0).sum() >= max(2, 0.2 * (signs != 0).sum()):
        if (balance_changes(reader, amounts) == amounts).sum() >= max(2, (signs != 0).sum() / 2):
            return -int((signs != 0).sum()), "as the running balance shows"
        if match_pattern(reader.written("amount")[signs > 0], r"\+").sum() > 1:
            return -int((signs != 0).sum()), "since credits have a plus"
    return 0, ""


def balance_changes(reader: FieldReader, amounts: np.ndarray) -> np.ndarray:
    """Each amount with the sign of what it did to the running balance; all NaN if most rows show none."""
    changes = np.full(len(amounts), np.nan)
    for name, cells in reader.table.cells.items():
        if re.search(BALANCE, normalize_name(str(name))):
            balances = parse_numbers_per_cell(cells, reader.formats.get("decimal", "."))
            # An attempt has no balance.
            rows = np.flatnonzero(np.isfinite(amounts) & np.isfinite(balances))
            steps = np.diff(balances[rows])
            # A file may run forwards or backwards in time.
            for later, rises in (rows[1:], steps), (rows[:-1], -steps):
                fits = abs(abs(rises) - abs(amounts[later])) < 0.005
                if fits.sum() > max(1, 0.8 * len(steps), np.isfinite(changes).sum()):
                    changes[:] = np.nan
                    changes[later[fits]] = np.copysign(amounts[later], rises)[fits]
    return changes
