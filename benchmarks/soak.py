"""Soak test: nightly runs with retraining through the CLI, checking that each row is published once.

It injects late, repeated and truncated files, SIGKILL, a flood of small payments, a backfill and a reused id.

python benchmarks/soak.py [--nights 30]
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
from stopwatch import NIGHTAUDIT, measure_command

from nightaudit.demo.transactions import generate_transactions

RUN_COMMAND = (*NIGHTAUDIT, "run", "transactions")
HISTORY_DAYS, BACKFILL_DAYS = 90, 20
FLOOD_NIGHT, BACKFILL_NIGHT, REUSED_ID_NIGHT = 1, 2, 4


def generate_payments(night_count: int) -> pd.DataFrame:
    """Return all payments, with the index of the night that exports each in the column `night`."""
    rows = generate_transactions(600, HISTORY_DAYS + night_count, seed=5)
    day = (rows["timestamp"] - pd.Timestamp("2026-01-01")).dt.days
    rows["night"] = (day - HISTORY_DAYS + 1).clip(lower=0)
    rows["backfill"] = day < BACKFILL_DAYS
    rows.loc[rows["backfill"], "night"] = BACKFILL_NIGHT

    flood = rows[rows["night"] == FLOOD_NIGHT].sample(3000, replace=True, random_state=0)
    flood["transaction_id"] = [f"flood-{number}" for number in range(len(flood))]
    flood["amount"] = [0.5 + number % 101 / 100 for number in range(len(flood))]
    earlier = rows[rows["night"] == 0].iloc[-1]
    reused = rows[(rows["night"] == REUSED_ID_NIGHT) & (rows["account_id"] != earlier["account_id"])].head(1)
    flood = flood.assign(counterparty_id="Test Charity", is_fraud=1)
    return pd.concat([rows, flood, reused.assign(transaction_id=earlier["transaction_id"], amount=9500.0)])


def write_input_files(directory: Path, rows: pd.DataFrame, night: int) -> str:
    """Write the input files of `night`, and return a description of the injected fault, if any.

    In every seven nights, one file is a night late, one is repeated and one extra file is truncated.
    """

    def write_batch(name: str, day: int, backfill: bool = False) -> None:
        batch = rows[(rows["night"] == day) & (rows["backfill"] == backfill)]
        batch = batch.drop(columns=["night", "backfill", "is_fraud"])
        batch.to_csv(directory / "inbox/transactions" / name, index=False)

    labels = rows.loc[rows["night"] == night - 7, ["transaction_id", "is_fraud"]]
    if len(labels) and night != 7:
        labels.to_csv(directory / f"inbox/labels/{night}.csv", index=False)
    if night % 7 == 3:
        return "no file"
    write_batch(f"{night}.csv", night)
    if night == BACKFILL_NIGHT:
        write_batch("backfill.csv", night, backfill=True)
    if night % 7 == 4:
        write_batch(f"{night - 1}.csv", night - 1)
        return "a late file"
    if night % 7 == 5:
        write_batch(f"{night} again.csv", night - 1)
        return "a repeated file"
    if night % 7 == 6:
        (directory / f"inbox/transactions/bad {night}.csv").write_text('timestamp,amount\n2026-01-01,"4')
        return "a bad file"
    return ""


def run_soak_test(directory: Path, night_count: int) -> None:
    rng = random.Random(0)
    rows = generate_payments(night_count)
    measure_command(directory, *NIGHTAUDIT, "init")
    is_labelled = rows["timestamp"] < pd.Timestamp("2026-01-01") + pd.Timedelta(days=HISTORY_DAYS - 7)
    rows.loc[is_labelled, ["transaction_id", "is_fraud"]].to_csv(
        directory / "inbox/labels/history.csv", index=False
    )
    durations, last_written_night = [], night_count - (night_count % 7 == 3)
    for night in range(night_count + 1):
        faults = write_input_files(directory, rows, night)
        faults += {
            FLOOD_NIGHT: " a flood",
            BACKFILL_NIGHT: " a backfill",
            REUSED_ID_NIGHT: " a reused id",
        }.get(night, "")
        if night % 5 == 2:
            delay = rng.uniform(0.3, 0.95) * durations[-1]
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(RUN_COMMAND, cwd=directory, capture_output=True, timeout=delay, check=False)
            faults += f" SIGKILL after {delay:.0f} s"
        durations.append(
            measure_command(directory, *RUN_COMMAND, exit_codes=(0, 1))
            .print_report(f"night {night}: {faults}")
            .seconds
        )

    reports = sorted(directory.glob("reports/transactions/*"))
    published = pd.concat(pd.read_parquet(report / "scores.parquet") for report in reports)["transaction_id"]
    summaries = [json.loads((report / "summary.json").read_bytes()) for report in reports]
    outcomes = pd.Series([summary["decision"]["outcome"] for summary in summaries]).value_counts().to_dict()
    first_median, last_median = statistics.median(durations[1:11]), statistics.median(durations[-10:])
    print(f"Decisions: {outcomes}")
    print(f"Median of ten nights: {first_median:.1f} s at first, {last_median:.1f} s at last")
    if sorted(published) != sorted(rows.loc[rows["night"] <= last_written_night, "transaction_id"]):
        raise SystemExit("A transaction was lost, or published twice.")
    print(f"Each of the {len(published):,} transactions was published exactly once.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=30)
    with tempfile.TemporaryDirectory() as scratch:
        run_soak_test(Path(scratch), parser.parse_args().nights)


if __name__ == "__main__":
    main()
