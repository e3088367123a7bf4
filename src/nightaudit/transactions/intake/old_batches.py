"""Batches of format 1, which did not record how their amounts were read. Their `sign` is NULL.

One of tonight's files, or else the newest old one, shows what kind of file they came from. Unless it is
one of plain signed amounts, all are read again, and rows that were misread return as corrections.
"""

import pandas as pd

from nightaudit.storage.inputs import invalidate_file_state
from nightaudit.storage.run import Run
from nightaudit.transactions.history.batches import (
    list_unsigned_file_names,
    read_unsigned_batches,
    set_batch_sign,
)
from nightaudit.transactions.history.transactions import ALL_STATUSES, History, flip_batch
from nightaudit.transactions.intake.sample import ENOUGH_ROWS
from nightaudit.transactions.intake.staging import Staged
from nightaudit.transactions.intake.validation import Checked

_ONCE_IGNORED = {"status", "converted_amount", "timezone"}
_SAMPLE_PARTS = 60


def is_telling(staged: Staged) -> bool:
    return staged.size >= ENOUGH_ROWS


def was_misread(run: Run, file: Checked) -> bool:
    sided = not file.meaning.sign and not run.settings.transactions.get_source_settings(
        file.source
    ).mapping.get("direction")
    return sided or bool(_ONCE_IGNORED & file.columns.keys())


def read_again(run: Run, source: str, every: bool) -> None:
    """Have the source's newest old file, or `every` one, count as new if it is still in the inbox."""
    names = [
        name
        for name in list_unsigned_file_names(run.ledger, source)
        if run.settings.transactions.resolve_source(name)[0] == source
        and (run.workspace.root / name).is_file()
    ]
    for name in names if every else names[:1]:
        invalidate_file_state(run.ledger, name)


def sign_old_batches(run: Run, checked: Checked, spent: pd.Series) -> None:
    """Work out which were stored negated, from a file of their source and what its rows `spent`.

    The setting may have changed since, so batches that were read under the same settings are judged together.
    Where debits have a minus or a mark, one odd row could negate a file, and each batch is judged by itself.
    """
    ledger, history, sign = run.ledger, History(run.ledger, ALL_STATUSES), checked.meaning.sign
    batches, parts = read_unsigned_batches(ledger, checked.source), history.list_parts()
    group_keys = batches["settings_fingerprint"]
    is_set = bool(run.settings.transactions.get_source_settings(checked.source).spending_is_negative)
    if erratic := checked.formats.get("debits") in ("negative", "marked"):
        large = batches["batch"].map(history.count_batch_rows(batches["batch"].tolist())) >= ENOUGH_ROWS
        group_keys = group_keys.mask(large, batches["batch"].astype("str"))
    usual = _lean(spent) if len(spent) >= ENOUGH_ROWS else 1.0
    for _, group in batches.groupby(group_keys):
        # Whether they have the sign of this file. Without the setting, the amounts are as written.
        alike = is_set == (sign < 0)
        if is_set or sign < 0 or erratic:
            sample = parts.merge(group[["batch"]]).tail(_SAMPLE_PARTS)
            agreement = _lean(history.read(sample, ["amount"])["amount"]) * usual
            alike = agreement > 0 if abs(agreement) > (0.2 if erratic else 0.05) else alike
        for batch in group["batch"].tolist():
            set_batch_sign(ledger, batch, sign if alike else -sign)
            if not alike:
                flip_batch(ledger, batch)


def _lean(amounts: pd.Series) -> float:
    """From -1, if all are negative, to 1."""
    return float((amounts > 0).mean() - (amounts < 0).mean())
