"""A transaction file as typed fields."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.bad_rows import TOLERATED_BAD_ROWS
from nightaudit.parsing.cells import (
    format_for_message,
    mask_blank_cells,
    match_pattern,
    normalize_unicode,
    strip_cells,
)
from nightaudit.parsing.column_names import fold_name
from nightaudit.parsing.quarantine import restore_quarantined_table
from nightaudit.parsing.table import deduplicate_names
from nightaudit.parsing.timezones import parse_timezone
from nightaudit.readers.table import read_table
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.settings.sources import TransactionSettings
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, normalize_column_name
from nightaudit.transactions.fields import FIELDS, STORED_FIELDS, TEXT_FIELD_NAMES, WALL_CLOCK_COLUMN
from nightaudit.transactions.intake.columns import BY_NAME, USED, ColumnFinder, Columns
from nightaudit.transactions.intake.contents import JUDGES
from nightaudit.transactions.intake.mapping import FieldReader, Meaning, Parsed
from nightaudit.transactions.intake.records import is_pending, is_record
from nightaudit.transactions.intake.spending import read_spending

_IDS = ("transaction_id", "account_id", "counterparty_id", "type")


def read_transactions(
    path: Path, settings: TransactionSettings, timezone: str, known: dict[str, dict[str, str]]
) -> Parsed:
    """`known` holds, for each source, the formats that its earlier files proved."""
    _, layout = settings.resolve_source(path.name)
    knows = ColumnFinder(FIELDS, layout.mapping, "").knows
    table, origin = restore_quarantined_table(read_table(path, knows, layout.encoding, layout.sheet))
    source, layout = settings.resolve_source(origin.file)
    where = "transactions" if source == DEFAULT_SOURCE else f"transactions.sources.{source}"
    remembered = _with_currency(known, source)
    # The rows that an earlier release stored were mapped by names alone, and their successors must match.
    judges = {name: judge for name, judge in JUDGES.items() if not (remembered.get(BY_NAME) and name in _IDS)}
    finder = ColumnFinder(FIELDS, layout.mapping, where, judges, remembered | origin.formats)
    columns = _map_columns(finder, table.cells, layout.words)
    kept = _used(columns, layout) | ({BY_NAME: "yes"} if remembered.get(BY_NAME) else {})
    reader = FieldReader(table, origin, columns, layout, where, timezone, remembered, kept)

    zones = _zones(reader)
    timestamps = reader.times("timestamp", zones)
    undated = timestamps.isna().to_numpy()
    pending = is_pending(reader, undated)
    records = is_record(reader, undated) & ~pending
    is_fraud, no_verdict = reader.verdicts()
    spending = read_spending(reader, records & ~table.is_ragged, layout)
    values = (
        {name: reader.text(name) for name in TEXT_FIELD_NAMES} | {"timestamp": timestamps} | spending.columns
    )
    fields = {name: values[name] for name in (*(field.name for field in STORED_FIELDS), *spending.columns)}
    fields |= {"is_fraud": is_fraud, **_further(table.cells, columns)}
    if zones is not None:
        fields[WALL_CLOCK_COLUMN] = reader.times("timestamp")
    faults = {
        "rounded_id": reader.rounded(*(field.name for field in STORED_FIELDS if field.type == "id")),
        "no_verdict": no_verdict,
        "no_direction": spending.undirected,
    }
    meaning = Meaning(spending.sign, spending.conclusion, _listed(table.line_numbers[pending]))
    return replace(reader.parsed(fields, faults, records, source), meaning=meaning)


def _with_currency(known: dict[str, dict[str, str]], source: str) -> dict[str, str]:
    """A source's formats. The currency is the whole workspace's."""
    currencies = [formats["currency"] for formats in known.values() if formats.get("currency")]
    return known.get(source, {}) | ({"currency": currencies[0]} if currencies else {})


def _used(columns: Columns, layout: TransactionSettings) -> dict[str, str]:
    """The recognised columns that a short or odd file would not show to be what they are."""
    kept = [
        name
        for name in (*_IDS, "debit", "credit", "direction", "status")
        if name in columns and name not in layout.mapping
    ]
    return {USED + name: fold_name(columns[name][0]) for name in kept}


def _zones(reader: FieldReader) -> pd.Series | None:
    """Each row's time zone, if the file names any. A date without a time stays that date."""
    in_utc = re.search(r"(?i)(?<![a-z])(?:utc|gmt)(?![a-z]| ?[+-])", reader.title("timestamp"))
    if not in_utc and "timezone" not in reader.columns:
        return None
    zones = pd.Series("UTC", reader.table.cells.index, dtype="str") if in_utc else reader.written("timezone")
    zones = zones.where(match_pattern(reader.written("timestamp"), r"\d:\d\d"), "")
    unknown = [name for name in zones.unique() if name and not parse_timezone(name)]
    if zones.isin(unknown).sum() > min(TOLERATED_BAD_ROWS, len(zones) / 2):
        raise FileRejectedError(
            f'its column "{reader.title("timezone")}" has unknown zones, '
            f'such as "{format_for_message(unknown[0])}".\n'
            f'Set columns.timezone = "" under [{reader.settings_table}] in nightaudit.toml, and `timezone` '
            "at its top to the zone that the times are in."
        )
    return zones


def _listed(pending: np.ndarray) -> str:
    lines = ", ".join(map(str, pending[:20])) + ", ..." * (len(pending) > 20)
    return (
        f"{format_count(len(pending), 'pending row')} skipped, to come again once booked (line {lines})."
        if lines
        else ""
    )


def _map_columns(finder: ColumnFinder, cells: pd.DataFrame, own_words: Mapping[str, str]) -> Columns:
    columns, names = finder.find(cells, own_words), list(cells.columns)
    if "timestamp" not in columns:
        raise finder.missing("timestamp", names)
    sides = {"debit", "credit"} & set(columns)
    if "amount" not in columns and len(sides) < 2 and not sides & set(finder.chosen):
        raise finder.missing("amount", names)
    return columns


def _further(cells: pd.DataFrame, columns: Columns) -> dict[str, pd.Series]:
    """The columns that hold no field. An unmapped label is not among them, or a model could learn from it."""
    used = set(chain(*columns.values()))
    free = [
        name for name in cells.columns if name not in used and not FIELDS["is_fraud"].matches_column(name)
    ]
    names = zip(deduplicate_names(free, normalize_column_name), free, strict=True)
    return {
        EXTRA_PREFIX + name: mask_blank_cells(normalize_unicode(strip_cells(cells[column])))
        for name, column in names
    }
