"""Prints how `check` parsed a file."""

from collections.abc import Iterable, Iterator

import pandas as pd
from rich.table import Table
from rich.text import Text

from nightaudit.parsing.cells import format_for_message
from nightaudit.privacy import mask_cards
from nightaudit.reports.formatting import format_date_range, format_datetime, format_money
from nightaudit.settings import Settings
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.extra_columns import (
    EXTRA_PREFIX,
    infer_columns,
    list_extra_columns,
    normalize_column_name,
)
from nightaudit.transactions.fields import WALL_CLOCK_COLUMN
from nightaudit.transactions.intake.advice import advise, with_keys
from nightaudit.transactions.intake.mapping import Parsed
from nightaudit.transactions.intake.validation import Checked

from .options import out

PREVIEW_ROW_COUNT = 5
_FORMAT_DESCRIPTIONS = {
    "%d/%m/%Y": "day before month",
    "%m/%d/%Y": "month before day",
    "%y%m%d": "year first",
    ".": "decimal point",
    ",": "decimal comma",
}


def print_file_summary(name: str, parsed: Parsed, checked: Checked, settings: Settings) -> None:
    rows = checked.rows
    out.print(f"{format_for_message(name, 200)} can be read: {parsed.table.format_description}.\n")
    print_key_values(_describe_file(parsed, checked, settings.timezone))
    print_key_values(
        (field, f'from "{format_for_message("+".join(names))}"') for field, names in parsed.columns.items()
    )
    if "amount" in rows and (extra_columns := infer_columns(rows, settings.detector.roles)):
        out.print("Further columns and their roles, which `roles` under [detector] can overrule:")
        print_key_values(
            (format_for_message(column.name), column.describe_role()) for column in extra_columns
        )
    hidden_columns = [*list_extra_columns(rows.columns), "attempted", "currency", WALL_CLOCK_COLUMN]
    preview = (
        rows.head(PREVIEW_ROW_COUNT)
        .drop(columns=hidden_columns, errors="ignore")
        .dropna(axis="columns", how="all")
    )
    if "spent" in rows and rows["spent"].equals(rows["amount"]):
        preview = preview.drop(columns="spent")
    if "transaction_id" not in parsed.columns:
        preview = preview.drop(columns="transaction_id", errors="ignore")
    print_rows(preview, settings.timezone)
    print_quarantined_rows(checked.quarantined)
    configured = (
        settings.transactions.resolve_source(parsed.origin.file)[1] if "amount" in rows else settings.labels
    ).model_dump()
    if advice := {key: value for key, value in advise(parsed).items() if value != configured[key]}:
        hint = " (`nightaudit init --from FILE` does it)" if "amount" in rows else ""
        out.print(f"To have later files read the same way, add this to nightaudit.toml{hint}:\n")
        out.print(mask_cards(with_keys("", parsed.settings_table, advice)))


def _describe_file(parsed: Parsed, checked: Checked, timezone: str) -> Iterator[tuple[str, str]]:
    rows = checked.rows
    yield (
        "Rows",
        (
            f"{checked.read:,} read: {len(rows):,} accepted, {checked.duplicate:,} duplicate, "
            f"{len(checked.quarantined):,} quarantined, {checked.skipped:,} skipped as no record"
        ),
    )
    if parsed.source != DEFAULT_SOURCE:
        yield "Source", parsed.source
    if "amount" in rows and len(rows):
        times, amounts = rows["timestamp"].dt.tz_convert(timezone), rows["amount"]
        yield "Period", f"{format_date_range(times.min(), times.max())} ({timezone})"
        amount_range = f"from {format_money(amounts.min())} to {format_money(amounts.max())}"
        yield (
            "Amounts",
            f"{format_money(amounts.sum())} in all, {amount_range}, {(amounts < 0).mean():.0%} negative",
        )
        yield "Spent", f"{format_money(rows['spent'].sum())}. {checked.meaning.conclusion}"
        yield "Accounts", f"{max(rows['account_id'].nunique(), 1):,}"
    if checked.meaning.pending:
        yield "Pending", checked.meaning.pending
    if label_count := rows["is_fraud"].count():
        yield "Labels", f"{label_count:,}, with {format_count(int(rows['is_fraud'].sum()), 'fraud')}"
    if formats := [
        _FORMAT_DESCRIPTIONS[value]
        for value in parsed.origin.formats.values()
        if value in _FORMAT_DESCRIPTIONS
    ]:
        yield "Formats", ", ".join(formats)
    used_names = {
        normalize_column_name(name)
        for name in (*rows.columns, *(EXTRA_PREFIX + name for name in parsed.used_columns))
    }
    if unused := [
        name
        for name in parsed.table.cells.columns
        if normalize_column_name(EXTRA_PREFIX + name) not in used_names
    ]:
        yield "Not used", format_for_message(", ".join(unused), 400)


def print_key_values(pairs: Iterable[tuple[str, str]]) -> None:
    lines = list(pairs)
    width = max(len(name) for name, _ in lines)
    out.print("".join(f"  {name:{width}}  {value}\n" for name, value in lines))


def print_rows(rows: pd.DataFrame, timezone: str = "UTC") -> None:
    def format_cell(value: object) -> Text:
        if isinstance(value, pd.Timestamp):
            return Text(format_datetime(value.tz_convert(timezone)))
        return Text(
            f"{value:.2f}"
            if isinstance(value, float) and round(value, 2) == value
            else format_for_message(str(value), 30)
        )

    table = Table(box=None, padding=(0, 0, 0, 2))
    for name in rows:
        table.add_column(Text(format_for_message(str(name))), overflow="fold")
    for row in rows.astype(object).fillna("").itertuples(index=False):
        table.add_row(*map(format_cell, row))
    out.print(table, soft_wrap=False)
    out.print()


def print_quarantined_rows(rows: pd.DataFrame) -> None:
    if rows.empty:
        return
    out.print("A run would quarantine:")
    for reason, lines in rows.groupby("reason", sort=False)["line"]:
        line_list = ", ".join(map(str, lines.head(PREVIEW_ROW_COUNT))) + (
            ", ..." if len(lines) > PREVIEW_ROW_COUNT else ""
        )
        out.print(f"  {format_count(len(lines), 'row')}: {reason} (line {line_list})")
    out.print()
