"""The input files of the demo: months of history for the first run, and one day for each later run."""

from collections.abc import Iterator
from datetime import date, timedelta

import pandas as pd

from nightaudit.demo.cars import generate_cars
from nightaudit.demo.transactions import generate_transactions
from nightaudit.workspace import Workspace

ACCOUNT_COUNT, HISTORY_DAYS, INCREMENTAL_RUN_COUNT = 600, 90, 3
LABEL_DELAY = pd.Timedelta(days=2)
INVALID_CELLS = [("amount", "n/a"), ("timestamp", "2099-01-01 00:00:00"), ("timestamp", "yesterday")]
DUPLICATE_RULE_TOML = """
[[rules]]
name = "Charged twice"
test = "duplicate"
min_amount = 50
"""


def write_transaction_files(workspace: Workspace, today: date, seed: int = 12) -> Iterator[str]:
    """Write the transaction and label files of one run per iteration, and yield a description of them.

    The default `seed` is chosen so that the last run has several alerts to show.
    """
    day_count = HISTORY_DAYS + INCREMENTAL_RUN_COUNT
    start = today - timedelta(days=day_count)
    rows = _add_double_charges(generate_transactions(ACCOUNT_COUNT, day_count, seed, start=start.isoformat()))
    rows["known_at"] = rows["timestamp"] + LABEL_DELAY

    def get_run_indices(timestamps: pd.Series) -> pd.Series:
        return ((timestamps - pd.Timestamp(start)).dt.days - HISTORY_DAYS + 1).clip(lower=0)

    transactions = rows.drop(columns=["is_fraud", "known_at"])
    for run_index, batch in transactions.groupby(get_run_indices(rows["timestamp"])):
        file_name = f"{batch['timestamp'].max():%Y-%m-%d}.csv"
        is_newly_labeled = get_run_indices(rows["known_at"]) == run_index
        labels = rows.loc[is_newly_labeled, ["transaction_id", "is_fraud", "known_at"]]
        _add_invalid_rows(batch).to_csv(
            workspace.get_inbox_directory("transactions") / file_name, index=False
        )
        labels.to_csv(workspace.get_inbox_directory("labels") / file_name, index=False)
        yield f"{len(batch):,} transactions, and {len(labels):,} labels that are two days late"


def write_car_file(workspace: Workspace, seed: int = 7) -> str:
    """Write a car table to the prices inbox, and return a description of it."""
    cars = generate_cars(240, seed)
    cars.to_csv(workspace.get_inbox_directory("prices") / "generated_cars.csv")
    return f"{len(cars)} cars with the columns of auto_price.csv"


def _add_double_charges(rows: pd.DataFrame) -> pd.DataFrame:
    """Duplicate one payment on each of the last days. It is not fraud, but the demo's rule matches it."""
    candidates = rows[
        (rows["is_fraud"] == 0) & rows["amount"].between(50, 100) & (rows["timestamp"].dt.hour == 12)
    ]
    originals = candidates.groupby(candidates["timestamp"].dt.date).head(1).tail(INCREMENTAL_RUN_COUNT + 1)
    duplicates = originals.assign(
        transaction_id=originals["transaction_id"] + "-2",
        timestamp=originals["timestamp"] + pd.Timedelta(minutes=2),
    )
    return pd.concat([rows, duplicates]).sort_values("timestamp", kind="stable", ignore_index=True)


def _add_invalid_rows(batch: pd.DataFrame) -> pd.DataFrame:
    """Return `batch` as text, with one extra row for each of `INVALID_CELLS`."""
    invalid_rows = batch.sample(len(INVALID_CELLS), random_state=0).astype("str")
    invalid_rows["transaction_id"] += "-X"
    for index, (column, text) in zip(invalid_rows.index, INVALID_CELLS, strict=True):
        invalid_rows.loc[index, column] = text
    return pd.concat([batch.astype("str"), invalid_rows]).sort_index(kind="stable")
