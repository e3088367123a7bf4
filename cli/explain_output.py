"""Prints the result of `explain`."""

import pandas as pd
from rich.table import Table

from nightaudit.reports.formatting import (
    format_datetime,
    format_file_location,
    format_money,
    format_score,
    get_risk_caption,
    replace_control_characters,
)
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns
from nightaudit.transactions.fields import DETAIL_FIELDS, FIELDS
from nightaudit.transactions.review.explanation import Explanation
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.review.queue import prepare_for_display

from .options import out


def print_explanation(explanation: Explanation, mask: Masker) -> None:
    """Print the transaction, its score and reasons, its extra columns and its account's recent payments."""
    payments = prepare_for_display(explanation.recent.assign(reasons=""), mask)
    transaction = payments.iloc[-1]
    _print_heading(transaction)
    _print_score(explanation, mask)
    _print_extra_columns(transaction[list_extra_columns(payments.columns)].dropna())
    _print_recent_payments(payments)


def _print_heading(row: pd.Series) -> None:
    heading = f"{row['transaction_id']}: {format_money(row['amount'])} on account {row['account_id']}"
    if pd.notna(row["attempted"]):
        heading += f" ({row['status']}: nothing was spent)"
    out.print(replace_control_characters(f"{heading}, {format_datetime(row['timestamp'])}"), style="bold")
    out.print(replace_control_characters(f"From {format_file_location(row['file'], row['line'])}"))


def _print_score(explanation: Explanation, mask: Masker) -> None:
    if not (result := explanation.score_explanation):
        out.print("No score to show: its batch is held, or there is no model to use until a run trains one.")
        return
    origin = "as published" if result.published else "recomputed from the current history"
    out.print(f"Score {format_score(result.score)}, {result.state}. Model {result.model_version}, {origin}.")
    if result.risk:
        out.print(f"{result.risk} {get_risk_caption(result.risk)}.")
    if result.expected_loss is not None:
        out.print(f"Expected loss {format_money(result.expected_loss)}.")
    for reason in filter(None, mask(pd.Series(result.reasons))):
        out.print(replace_control_characters(f"  - {reason}"))


def _print_extra_columns(values: pd.Series) -> None:
    if values.empty:
        return
    out.print("\nIts extra columns:")
    for name, value in values.items():
        out.print(replace_control_characters(f"  {str(name).removeprefix(EXTRA_PREFIX)}: {value}"))


def _print_recent_payments(payments: pd.DataFrame) -> None:
    """Print `payments` as a table that marks the last row, which is the explained transaction."""
    fields = [*DETAIL_FIELDS, FIELDS["status"]] if payments["status"].notna().any() else DETAIL_FIELDS
    headings = (field.display_name.capitalize() for field in fields)
    table = Table("", "When", "Amount", *headings, "Label", "Transaction", box=None)
    table.columns[2].justify, table.columns[-1].overflow = "right", "fold"
    labels = payments["is_fraud"].map({True: "fraud", False: "legitimate"}).fillna("")
    details = [payments[field.name].astype("str").fillna("") for field in fields]
    for index, payment in payments.iterrows():
        texts = [*(cells.at[index] for cells in (*details, labels)), payment["transaction_id"]]
        table.add_row(
            ">" if index == payments.index[-1] else "",
            format_datetime(payment["timestamp"]),
            format_money(payment["amount"]),
            *map(replace_control_characters, texts),
        )
    out.print("\nThe account's payments up to it:", table, sep="\n")
