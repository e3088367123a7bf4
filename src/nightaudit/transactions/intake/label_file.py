"""A label file, or a filled-in alerts.csv, as typed fields."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import is_blank
from nightaudit.parsing.numbers import is_missing
from nightaudit.parsing.quarantine import restore_quarantined_table
from nightaudit.readers.table import read_table
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.settings.sources import LabelSettings
from nightaudit.spreadsheet import unescape_cells
from nightaudit.transactions.fields import LABEL_FIELDS
from nightaudit.transactions.intake.columns import ColumnFinder, Columns
from nightaudit.transactions.intake.mapping import FieldReader, Parsed


def read_label_file(
    path: Path, settings: LabelSettings, timezone: str, known: dict[str, dict[str, str]]
) -> Parsed:
    """`known` holds, under "default", the formats that earlier label files proved."""
    finder = ColumnFinder(LABEL_FIELDS, settings.mapping, "labels")
    table, origin = restore_quarantined_table(
        read_table(path, finder.knows, settings.encoding, settings.sheet)
    )
    columns = _map_columns(finder, table.cells, settings.lists_of_frauds)
    reader = FieldReader(table, origin, columns, settings, "labels", timezone, known.get(DEFAULT_SOURCE, {}))

    is_fraud, no_verdict = reader.verdicts()
    if "is_fraud" not in columns:
        is_fraud = is_fraud.fillna(True)
    key, identifier = reader.text("alert_key").str.lower(), reader.text("transaction_id")
    if "alert_key" in columns:
        identifier = unescape_cells(identifier).where(key.isna())
    known_at = reader.times("known_at")
    fields = {
        "transaction_id": identifier,
        "key": key,
        "source": reader.text("source"),
        "is_fraud": is_fraud,
        "known_at": known_at,
    }
    faults = {
        "rounded_id": reader.rounded("transaction_id") & key.isna().to_numpy(),
        "no_verdict": no_verdict,
        "unreadable_known_at": known_at.isna().to_numpy() & ~is_missing(reader.written("known_at")),
    }
    # In a row with too many fields, a verdict that looks blank may only have moved.
    spills = table.is_ragged & ~is_blank(table.cells.iloc[:, -1])
    records = (is_fraud.notna().to_numpy() | no_verdict | spills) & ~reader.repeats_header()
    return reader.parsed(fields, faults, records, DEFAULT_SOURCE)


def _map_columns(finder: ColumnFinder, cells: pd.DataFrame, lists_of_frauds: bool) -> Columns:
    names = list(cells.columns)
    # An alerts.csv has the product's own names, whatever the team's other label files are called.
    columns = (replace(finder, chosen={}) if "alert_key" in names else finder).find(cells)
    if "transaction_id" not in columns and "alert_key" not in columns:
        raise finder.missing("transaction_id", names)
    if "is_fraud" not in columns and not (lists_of_frauds and "alert_key" not in columns):
        advice = "If every row is a fraud, set lists_of_frauds = true there instead."
        raise FileRejectedError(f"{finder.missing('is_fraud', names)}\n{advice}")
    return columns
