"""Sorts a file's rows into accepted, duplicate and quarantined, or refuses the file."""

from dataclasses import dataclass

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.bad_rows import TOLERATED_BAD_ROWS, check_bad_row_share
from nightaudit.parsing.cells import filter_rows, format_for_message
from nightaudit.parsing.file_checks import EmptyFileError
from nightaudit.parsing.quarantine import Origin, build_quarantine_rows
from nightaudit.parsing.schema_validation import Schema, find_row_failures
from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.intake.columns import Columns
from nightaudit.transactions.intake.identity import find_repeats, shares_id, traces, with_ids
from nightaudit.transactions.intake.mapping import Meaning, Parsed

CONFLICT = "its id stands for different transactions in this file"
ROUNDED_ID = "a spreadsheet has rounded an id to scientific notation"
_REMEDIES = {
    CONFLICT: 'If its ids are not unique, unmap them: set columns.transaction_id = "" in nightaudit.toml.',
    ROUNDED_ID: "Ids like 2.29E+15 have lost their digits, so different ones would merge.\n"
    "Export the file again without saving it in a spreadsheet, or with that column formatted as text.",
}


@dataclass(frozen=True)
class Checked:
    """read = len(rows) + duplicate + len(quarantined) + skipped."""

    rows: pd.DataFrame
    quarantined: pd.DataFrame
    reasons: dict[str, int]
    read: int
    skipped: int
    duplicate: int
    source: str
    meaning: Meaning
    formats: dict[str, str]
    columns: Columns
    origin: Origin
    traces: pd.DataFrame | None
    """For each row of a transaction file, what helps to know it again besides its fields."""


def validate_rows(parsed: Parsed, schema: Schema, traced: bool = True) -> Checked:
    """Raises `Refused` if too many rows are bad. Only rows that will be stored need to be `traced`."""
    rules, table = parsed.settings, parsed.table
    sort = _sort_transactions if isinstance(rules, SourceSettings) else _sort_labels
    rows, reasons = sort(parsed, schema)
    check_bad_row_share(
        table.cells[parsed.used_columns], reasons, len(parsed.fields), rules.max_bad_share, _REMEDIES
    )
    found = None
    if isinstance(rules, SourceSettings):
        rows, found = with_ids(rows, parsed.timezone), traces(table.cells, rows) if traced else None
    return Checked(
        rows=rows.reset_index(drop=True),
        quarantined=build_quarantine_rows(table, reasons, parsed.origin),
        reasons={str(reason): int(count) for reason, count in reasons.value_counts().items()},
        read=len(table.cells) + table.empty_row_count,
        skipped=parsed.skipped + table.empty_row_count,
        duplicate=len(parsed.fields) - len(rows) - len(reasons),
        source=parsed.source,
        meaning=parsed.meaning,
        formats=parsed.formats,
        columns=parsed.columns,
        origin=parsed.origin,
        traces=found,
    )


def _sort_transactions(parsed: Parsed, schema: Schema) -> tuple[pd.DataFrame, pd.Series]:
    if parsed.fields.empty:
        if parsed.meaning.pending:
            raise EmptyFileError(f"it has no transactions yet. {parsed.meaning.pending}")
        if parsed.skipped > TOLERATED_BAD_ROWS:
            raise FileRejectedError(
                f'its timestamp column "{format_for_message("+".join(parsed.columns["timestamp"]))}" '
                "holds no dates."
            )
        raise EmptyFileError("it has no transactions.")
    reasons = find_row_failures(schema, parsed.fields.join(parsed.faults))
    rows = _without(parsed.fields, reasons.index)
    repeated, conflicting = find_repeats(rows, parsed.timezone)
    reasons = pd.concat([reasons, pd.Series(CONFLICT, conflicting, dtype="str")]).sort_index()
    return _without(rows, repeated.union(conflicting)), reasons


def _sort_labels(parsed: Parsed, schema: Schema) -> tuple[pd.DataFrame, pd.Series]:
    reasons = find_row_failures(schema, parsed.fields.join(parsed.faults))
    rows = _without(parsed.fields, reasons.index).astype({"is_fraud": bool})
    # Verdicts with different dates are a history, and all count. Otherwise the last one stands.
    sharing = rows[shares_id(rows["transaction_id"].fillna(rows["key"]))]
    outdated = sharing.duplicated(["transaction_id", "key", "source", "known_at"], keep="last")
    return _without(rows, sharing.index[outdated]), reasons


def _without(rows: pd.DataFrame, lines: pd.Index) -> pd.DataFrame:
    return filter_rows(rows, ~rows.index.isin(lines))
