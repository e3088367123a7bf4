"""The convention for stored amounts: money spent is positive, and a failed attempt spends 0.

Stored files are immutable, so a batch that was stored with the wrong sign is negated when it is read.
"""

import pandas as pd


def flip_amounts(rows: pd.DataFrame, batches: list[int]) -> pd.DataFrame:
    """Return `rows` with `amount` and `attempted` negated where `batch` is one of `batches`."""
    columns = [name for name in ("amount", "attempted") if name in rows]
    if not columns or not batches:
        return rows
    is_flipped = rows["batch"].isin(batches)
    return rows.assign(**{name: rows[name].mask(is_flipped, 0.0 - rows[name]) for name in columns})


def with_attempted_amounts(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with the `amount` of each failed attempt set to its `attempted` amount instead of 0."""
    return rows.assign(amount=rows["attempted"].fillna(rows["amount"]))
