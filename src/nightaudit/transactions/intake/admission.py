"""Valid rows on their way into the history: once only, and held if their batch looks broken."""

import shlex
from dataclasses import dataclass, field

import pandas as pd

from nightaudit.sources.inbox import InputFile, add_batch
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.summary import BatchCheck
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.extra_columns import list_extra_columns, normalize_column_name
from nightaudit.transactions.fields import CONTENT_FIELD_NAMES
from nightaudit.transactions.history.batches import BatchStatus, set_batch_status
from nightaudit.transactions.history.days import to_day_numbers
from nightaudit.transactions.history.keys import has_matching_row, is_in
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import SCORABLE, TRAINABLE, History, store_transactions
from nightaudit.transactions.intake.batch_checks import FEWEST_ROWS, check_batch

RECENT_DAYS, RECENT_ROWS = 28, 200_000

_VERSION = ["key", "content"]
_CONSEQUENCES: dict[BatchStatus, str] = {
    "unusable": "Its rows are stored, but neither scored nor learned from.",
    "broken": "Its rows are scored, but not learned from.",
}


@dataclass(frozen=True)
class Admission:
    stored: pd.Index
    """The rows that are new, or corrections."""
    corrected: int = 0
    held: bool = False
    message: str = ""
    checks: list[BatchCheck] = field(default_factory=list)


def admit(run: Run, arrival: InputFile, rows: pd.DataFrame, versions: pd.DataFrame, source: str) -> Admission:
    """`rows` are recognised, and `versions` are those of their payments.

    A row equal to any stored version is a duplicate, so that an old export cannot undo a correction.
    A database's row is current, and can.
    Rows that were only ever set aside with their batch get a check of their own, and come in if they pass.
    """
    ledger = run.ledger
    counted = versions[versions["batch"].isin(History(ledger, SCORABLE).list_batches())]
    if arrival.is_current:
        counted = counted.sort_values("batch").drop_duplicates("key", keep="last")
    new = rows[~has_matching_row(rows, counted, _VERSION)] if len(counted) else rows
    remark = ""
    if (returning := has_matching_row(new, versions, _VERSION)).any() and _fault(
        _check(ledger, new[returning], source)
    ):
        rows, new = rows.drop(new.index[returning]), new[~returning]
        repeated_rows = format_count(int(returning.sum()), "row")
        remark = f"{arrival.name} repeats {repeated_rows} of a held or dismissed batch."
    if new.empty:
        return Admission(new.index, message=remark)

    checks, batch = _check(ledger, new, source), add_batch(run, arrival, source)
    revised = counted.loc[is_in(counted["key"], new["key"]), "key"].unique()
    before = History(ledger).find(revised, ["key", "account", "counterparty", "amount"], extra_columns=None)
    replaced = versions[is_in(versions["key"], new["key"])]
    replaced = replaced.assign(material=replaced["key"].isin(_materially_changed(new, before)))
    store_transactions(run, batch, _with_first_columns(new, before), replaced)
    corrected = len(revised)
    if standing := _fault(checks):
        message = _hold_message(arrival, checks, standing)
        set_batch_status(ledger, batch, standing, message)
        return Admission(new.index, corrected, True, message, checks)
    _dismiss_mended(ledger, rows, source)
    if corrected:
        remark += (
            f" {arrival.name} corrects {format_count(corrected, 'earlier transaction')}: see corrections.csv."
        )
    return Admission(new.index, corrected, False, remark.strip(), checks)


def _materially_changed(rows: pd.DataFrame, before: pd.DataFrame) -> pd.Series:
    """The keys of the corrections that make another payment of it, and not just another reading of one."""
    both = before.merge(
        rows[["key", "account", "counterparty", "amount", "has_id"]], on="key", suffixes=("", " now")
    )
    parties = (both["account"] != both["account now"]) | (both["counterparty"] != both["counterparty now"])
    # When most of a file's corrections change a party, the export or its mapping has changed.
    parties &= both["has_id"] & (parties.sum() < max(FEWEST_ROWS, len(both) / 2))
    return both.loc[parties | (both["amount"].abs() != both["amount now"].abs()), "key"]


def _with_first_columns(rows: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """A correction keeps the further columns that the payment first came with.

    A later export may have filled in a dispute, which a model must not take as known at the time.
    """
    if before.empty:
        return rows
    first = before.set_index("key")[list_extra_columns(before.columns)].astype("str")
    names = {
        normalize_column_name(name): name for name in (*first.columns, *list_extra_columns(rows.columns))
    }
    first = first.rename(columns=lambda name: names[normalize_column_name(name)])
    first = first.reindex(index=rows["key"], columns=list(names.values())).astype("str").set_axis(rows.index)
    fresh = ~rows["key"].isin(before["key"])
    return rows.assign(
        **{
            str(name): cells.mask(fresh, rows[name]) if name in rows else cells
            for name, cells in first.items()
        }
    )


def _check(ledger: Ledger, rows: pd.DataFrame, source: str) -> list[BatchCheck]:
    history = History(ledger, TRAINABLE)
    parts = history.list_recent_parts(
        source, int(to_day_numbers(rows["timestamp"]).max()), RECENT_DAYS, RECENT_ROWS
    )
    # By what they spent, a night of declined payments would look like an export whose amounts are lost.
    recent = history.read(parts, [*CONTENT_FIELD_NAMES, "attempted"])
    return check_batch(
        with_attempted_amounts(rows)[CONTENT_FIELD_NAMES], with_attempted_amounts(recent)[CONTENT_FIELD_NAMES]
    )


def _fault(checks: list[BatchCheck]) -> BatchStatus | None:
    outcomes = {check.outcome for check in checks}
    return next((standing for standing in _CONSEQUENCES if standing in outcomes), None)


def _hold_message(arrival: InputFile, checks: list[BatchCheck], standing: BatchStatus) -> str:
    faults = " ".join(check.detail for check in checks if check.outcome == standing)
    file = shlex.quote(arrival.name.rpartition("/")[2])
    return (
        f"{arrival.name} looks broken. {faults} {_CONSEQUENCES[standing]} "
        f"If it is right, run `nightaudit accept {file}`; if not, `nightaudit dismiss {file}`."
    )


def _dismiss_mended(ledger: Ledger, rows: pd.DataFrame, source: str) -> None:
    """A batch that was too broken to score gives way once all its payments have come again, sound."""
    held, payment = History(ledger, ("unusable",)), ["timestamp", "account", "counterparty"]
    parts = held.list_parts()
    for batch in parts.loc[parts["source"] == source, "batch"].unique().tolist():
        if has_matching_row(held.read(parts[parts["batch"] == batch], payment), rows, payment).all():
            set_batch_status(ledger, batch, "dismissed")
