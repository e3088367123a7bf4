"""The exports in format-1-signs.tar.xz, which release 0.1.0 ingested, and their true amounts.

There were two runs: days 0-9 of every source, then days 10-19 after spending_is_negative was set for `late`.
"""

import numpy as np
import pandas as pd

SOURCES = ["afbij", "minus", "set", "late", "sides", "council", "reversal", "advised", "zero", "marked"]
"""`set`, `sides` and `advised` had spending_is_negative from the start."""


def make_payments(source, first_day, last_day):
    row_numbers = np.arange(3 * first_day, 3 * (last_day + 1))
    factor = row_numbers != 42 if source == "zero" else np.where(row_numbers % 7, 1, -1)
    return pd.DataFrame(
        {
            "Date": pd.Timestamp("2026-01-13") + pd.to_timedelta(row_numbers // 3, "D"),
            "Card Number": [f"************{1000 + value % 4}" for value in row_numbers],
            "Payee": [f"Shop {value % 5}" for value in row_numbers],
            "Amount": (10.25 + row_numbers) * factor,
        }
    )


def make_export(source, first_day, last_day):
    rows = make_payments(source, first_day, last_day)
    amounts = rows.pop("Amount")
    is_foreign = (amounts.abs() // 1 % 10 == 3) & (rows["Date"] >= "2026-01-23")
    is_debit = (amounts > 0) | amounts.isin([-31.25, -52.25] if source == "advised" else [-31.25])
    reversal = {"Debit": -amounts.where(is_debit), "Credit": -amounts.mask(is_debit)}
    marked = {"Amount": [f"{value:.2f} DR" if value > 0 else f"{abs(value):.2f}" for value in amounts]}
    columns = {
        "reversal": reversal,
        "advised": reversal,
        "zero": marked,
        "marked": marked,
        "afbij": {"Af Bij": np.where(amounts > 0, "Af", "Bij"), "Bedrag": amounts.abs()},
        "sides": {"Debit": amounts.clip(lower=0), "Credit": (-amounts).clip(lower=0)},
        "council": {"ORIGINAL GROSS AMT": amounts}
        if last_day < 10
        else {
            "ORIGINAL GROSS AMT": amounts.mask(is_foreign, amounts * 8),
            "ORIGINAL CUR": np.where(is_foreign, "SEK", "GBP"),
            "BILLING GROSS AMT": amounts,
            "BILLING CUR CODE": "GBP",
        },
    }
    return rows.assign(**columns.get(source, {"Amount": -amounts})).to_csv(index=False)
