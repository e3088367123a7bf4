"""Which way the money went in each row, where the amounts have no signs that say it."""

import re
from collections.abc import Mapping

import numpy as np

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import factorize_cells, format_for_message, is_blank
from nightaudit.parsing.column_names import normalize_name
from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.fields import DIRECTION_LEGEND_PATTERN
from nightaudit.transactions.intake.mapping import FieldReader
from nightaudit.transactions.intake.signs import MOSTLY, SETTLED, balance_changes, source_sign
from nightaudit.transactions.intake.words import DIRECTIONS, by_contrast, may_repay, meaning, meanings

_FEW_WORDS = 3
_COLLECTS = "collects"
"""Among a source's formats, once Cobro or the like has stood against Pago."""


def read_directions(
    reader: FieldReader, amounts: np.ndarray, layout: SourceSettings
) -> tuple[np.ndarray, str] | None:
    """1 for a debit, -1 for a credit and NaN if unknown, with what shows it; or None if the signs do."""
    usable = np.isfinite(amounts)
    if "direction" not in reader.columns:
        as_written = layout.mapping.get("direction") == [] or source_sign(layout, reader.formats) < 0
        if as_written or (amounts < 0).any():
            return None
        return _by_balance(reader, amounts) or _refuse_if_repaying(reader, "type")
    words, contrast = reader.words("direction"), _contrast(reader)
    debit, credit = meanings(words, DIRECTIONS, _legend(reader, contrast)).values()
    mapped, others = "direction" in layout.mapping, usable & ~debit & ~credit
    groups = (credit, debit if debit.any() else others, *((words == word).to_numpy() for word in contrast))
    if not mapped and any(np.nansum(np.sign(amounts[rows])) < 0 for rows in groups):
        return None
    if "credit" in contrast.values():
        reader.proven[_COLLECTS] = "yes"
    # Where only credits are marked, the rest are debits. So are the other types in a column of types.
    if not (mapped or reader.column("direction").names_direction):
        if others.any() and source_sign(layout, reader.formats) < 0:
            return None
        credit = credit | _other_credits(reader, amounts, debit, credit, others)
        debit = ~credit
    elif not (debit & usable).any():
        debit = is_blank(words)
    unknown = words[usable & ~debit & ~credit]
    if len(unknown) > max(layout.max_bad_share * usable.sum(), 1) or len(unknown) == usable.sum() > 0:
        some = [f'"{format_for_message(word, 30)}"' for word in unknown.unique()[:5]]
        raise FileRejectedError(
            f'its direction column "{reader.title("direction")}" has unknown words: {", ".join(some)}.\n'
            f'Say what each means, "debit" or "credit", as in words = {{ {some[0]} = "debit" }} under '
            f'[{reader.settings_table}] in nightaudit.toml, or set columns.direction = "" there.'
        )
    return np.select([debit, credit], [1, -1], np.nan), f'The column "{reader.title("direction")}"'


def _contrast(reader: FieldReader) -> dict[str, str]:
    return by_contrast(reader.column("direction").words, collects=_COLLECTS in reader.formats)


def _legend(reader: FieldReader, contrast: Mapping[str, str]) -> Mapping[str, str]:
    """What the words of this direction column mean, where that differs from column to column."""
    name = normalize_name(reader.title("direction"))
    if re.fullmatch(DIRECTION_LEGEND_PATTERN, name):
        return reader.own_words or dict(zip(name, DIRECTIONS, strict=True))
    return {**contrast, **reader.own_words}


def _other_credits(
    reader: FieldReader, amounts: np.ndarray, debit: np.ndarray, credit: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """The rows of unknown types that move the running balance as the known credits do."""
    if not others.any():
        return others
    moves = np.sign(balance_changes(reader, amounts))
    if not (rising := np.nansum(moves[credit]) - np.nansum(moves[debit])):
        _refuse_if_repaying(reader, "direction")
    return others & (moves * rising > 0)


def _refuse_if_repaying(reader: FieldReader, field: str) -> None:
    if field not in reader.columns or SETTLED in reader.formats:
        return
    word = may_repay(reader.column(field).words)
    if word and not meaning(word, DIRECTIONS, reader.own_words):
        raise FileRejectedError(
            f'its amounts have no signs, and "{format_for_message(word, 30)}" '
            f'in its column "{reader.title(field)}" may '
            f"be spending or pay off a card.\nSay which under [{reader.settings_table}] in nightaudit.toml: "
            f'words = {{ "{format_for_message(word, 30)}" = "debit" }}, or "credit" if it pays off.'
        )


def _by_balance(reader: FieldReader, amounts: np.ndarray) -> tuple[np.ndarray, str] | None:
    """For words in any language: a debit lowers the running balance."""
    sides = -np.sign(balance_changes(reader, amounts))
    known = np.isfinite(sides)
    if not ((sides < 0).any() and (sides > 0).any()):
        return None
    if (sides < 0).sum() > MOSTLY * known.sum():
        raise FileRejectedError(
            "its amounts have no signs, and its balance may be money held or money owed.\n"
            "Name the column that tells debits from credits in columns.direction, and its words in `words`, "
            f"under [{reader.settings_table}] in nightaudit.toml."
        )
    # The oldest row has no balance before it, but it has the word of other rows.
    for _, column in reader.table.cells.items():
        words, places = factorize_cells(column)
        debits, credits = (np.bincount(places, sides == side, len(words)) > 0 for side in (1, -1))
        if (
            len(np.unique(places[np.isfinite(amounts)])) <= _FEW_WORDS < len(amounts)
            and not (debits & credits).any()
        ):
            return np.where(credits[places], -1.0, 1.0), "The running balance"
    return np.where(known, sides, 1), "The running balance"
