"""Measures the time and peak memory of every command on seeded generated data, against baselines.

python benchmarks/speed.py [PART]... [--directory DIRECTORY]
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from stopwatch import NIGHTAUDIT, Timing, measure_command

from nightaudit.demo.cars import generate_cars
from nightaudit.demo.transactions import generate_transactions

BASELINES = (sys.executable, Path(__file__).resolve().with_name("baselines.py"))
RUN_COMMAND = (*NIGHTAUDIT, "run", "transactions")
SCORING_DAY = pd.Timestamp("2026-06-01")
FIELDS = ["transaction_id", "timestamp", "account_id", "counterparty_id", "type", "amount"]
ACCOUNT_COUNT, HISTORY_DAYS = 5000, 130

Metrics = Iterator[tuple[str, float]]


def generate_history(account_count: int, day_count: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `day_count` days before SCORING_DAY, and that day. Each account pays twice a day."""
    start = SCORING_DAY - pd.Timedelta(days=day_count)
    rows = generate_transactions(account_count, day_count + 1, seed, start=str(start))
    is_history = rows["timestamp"] < SCORING_DAY
    return rows[is_history], rows[~is_history].drop(columns="is_fraud")


def create_if_missing(path: Path, create: Callable[[Path], object]) -> Path:
    if not path.exists():
        create(path)
    return path


def create_workspace(directory: Path, files: list[Path], settings: str = "") -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    (directory / "nightaudit.toml").write_text(settings)
    measure_command(directory, *NIGHTAUDIT, "init")
    for file in files:
        (directory / "inbox/transactions" / file.name).hardlink_to(file)
    return directory


def create_typical_workspace(directory: Path, day_count: int = HISTORY_DAYS) -> None:
    """Store 10,000 rows a day, with three extra columns and labels that are a week late.

    The next day's rows are written to a CSV file with the name of `directory`.
    """
    # A sudden hundredfold volume would be held as broken, so the large file gets a source of its own.
    create_workspace(directory, [], '[transactions.sources.large]\nfiles = "large*"\n')
    history, new_rows = generate_history(ACCOUNT_COUNT, day_count, seed=11)
    age_days = (SCORING_DAY - history["timestamp"]).dt.days
    history.drop(columns="is_fraud").to_parquet(directory / "inbox/transactions/history.parquet", index=False)
    labels = history.loc[age_days.between(7, HISTORY_DAYS), ["transaction_id", "is_fraud"]]
    labels.to_parquet(directory / "inbox/labels/history.parquet", index=False)
    new_rows.to_csv(directory.with_suffix(".csv"), index=False)
    name = f"first run, {len(history):,} rows over {day_count:,} days"
    measure_command(directory, *RUN_COMMAND).print_report(name, stages=True)


def measure_next_run(workspace: Path, file: Path, *options: str) -> Timing:
    """Run on `file` in a copy of `workspace`. The copy is left beside it, under the name `latest`."""
    copy = workspace.with_name("latest")
    shutil.rmtree(copy, ignore_errors=True)
    # Copies of the old input files would be hashed again, which a real run does not do.
    shutil.copytree(workspace, copy, ignore=lambda path, names: names * (Path(path).parent.name == "inbox"))
    (copy / "inbox/transactions" / file.name).hardlink_to(file)
    return measure_command(copy, *RUN_COMMAND, *options)


def measure_interleaved(measurements: dict[str, Callable[[], Timing]]) -> list[Timing]:
    """Return each one's median of three. They are interleaved, because a shared machine's speed drifts."""
    rounds = [[measure() for measure in measurements.values()] for _ in range(3)]
    medians = [sorted(timings, key=lambda timing: timing.seconds)[1] for timings in zip(*rounds, strict=True)]
    return [
        median.print_report(name, stages=len(median.stages) > 1)
        for name, median in zip(measurements, medians, strict=True)
    ]


def measure_commands(scratch: Path) -> Metrics:
    """A typical nightly run, and the other commands."""
    workspace = create_if_missing(scratch / "typical", create_typical_workspace)
    file, latest = scratch / "typical.csv", scratch / "latest"
    measure_command(scratch, *NIGHTAUDIT, "--help").print_report("--help")
    measure_command(scratch, *NIGHTAUDIT, "check", "transactions", file).print_report("check")
    measure_floor = partial(measure_command, scratch, *BASELINES, "floor")
    measure_floor()
    scoring, floor, retraining = measure_interleaved(
        {
            "run --no-retrain": partial(measure_next_run, workspace, file, "--no-retrain"),
            "floor: import TensorFlow, run an empty flow": measure_floor,
            "run": partial(measure_next_run, workspace, file),
        }
    )
    yield "a 10,000-row run, against the floor", scoring.seconds / floor.seconds
    yield "the same with retraining", retraining.seconds / floor.seconds

    measure_in_latest = partial(measure_command, latest, *NIGHTAUDIT)
    measure_in_latest("status", exit_codes=(0, 1)).print_report("status")
    scores = pd.read_parquet(max(latest.glob("reports/transactions/*/scores.parquet")))
    unalerted_id = scores.loc[~scores["alert"], "transaction_id"].iloc[-1]
    measure_in_latest("backtest", "--start", SCORING_DAY.date()).print_report("backtest")
    generate_cars(200, seed=11).to_csv(latest / "inbox/prices/cars.csv")
    measure_in_latest("run", "prices").print_report("run prices, 200 cars")
    generate_cars(10, seed=12).drop(columns="price").to_csv(cars := scratch / "cars.csv")
    explain, tensorflow, predict = measure_interleaved(
        {
            "explain, of a row without an alert": partial(measure_in_latest, "explain", unalerted_id),
            "import TensorFlow": partial(measure_command, scratch, sys.executable, "-c", "import tensorflow"),
            "predict, ten cars": partial(measure_in_latest, "predict", cars, "--output", "priced.csv"),
        }
    )
    yield "explain, against importing TensorFlow", explain.seconds / tensorflow.seconds
    yield "predict, against importing TensorFlow", predict.seconds / tensorflow.seconds


def measure_row_cost(scratch: Path) -> Metrics:
    """The extra time of a run on a million rows over one on 10,000, after a million of the same accounts."""

    def create_trained_workspace(directory: Path, has_labels_and_extras: bool) -> None:
        rows = generate_transactions(50_000, 20, seed=12, start=str(SCORING_DAY - pd.Timedelta(days=10)))
        history, new_rows = rows[rows["timestamp"] < SCORING_DAY], rows[rows["timestamp"] >= SCORING_DAY]
        columns = list(rows.columns.drop("is_fraud")) if has_labels_and_extras else FIELDS
        create_workspace(directory, [])
        history[columns].to_parquet(directory / "inbox/transactions/history.parquet", index=False)
        if has_labels_and_extras:
            labels = history[["transaction_id", "is_fraud"]].assign(known_at=history["timestamp"])
            labels.to_parquet(directory / "inbox/labels/history.parquet", index=False)
        new_rows[columns].head(10_000).to_csv(directory / "few.csv", index=False)
        new_rows[columns].to_csv(directory / "many.csv", index=False)
        measure_command(directory, *RUN_COMMAND)

    for name, is_rich in ("fields alone", False), ("labels and three extra columns", True):
        create = partial(create_trained_workspace, has_labels_and_extras=is_rich)
        workspace = create_if_missing(scratch / name, create)
        ratio = compare_marginal_time(workspace, workspace / "few.csv", workspace / "many.csv")
        yield f"a row with {name}, against the plain script", ratio


def measure_unseen_accounts(scratch: Path) -> Metrics:
    """The same for a million rows of accounts and shops that the model has not seen. Many are alerts."""

    def write_large_file(path: Path) -> None:
        rows = generate_transactions(50_000, 10, seed=12, start=str(SCORING_DAY))
        rows.drop(columns="is_fraud").to_csv(path, index=False)

    workspace = create_if_missing(scratch / "typical", create_typical_workspace)
    large_file = create_if_missing(scratch / "large.csv", write_large_file)
    ratio = compare_marginal_time(workspace, scratch / "typical.csv", large_file)
    yield "a row of an unseen account, against the plain script", ratio


def compare_marginal_time(workspace: Path, small_file: Path, large_file: Path) -> float:
    """Return how much longer `large_file` takes than `small_file`, as a multiple of the plain script's."""
    scratch, measurements = workspace.parent, {}
    for file in small_file, large_file:
        measurements |= {
            f"the plain script, {file.name}": partial(measure_command, scratch, *BASELINES, "plain", file),
            f"run --no-retrain, {file.name}": partial(measure_next_run, workspace, file, "--no-retrain"),
        }
    plain_small, small, plain_large, large = (timing.seconds for timing in measure_interleaved(measurements))
    summary = json.loads(max(scratch.glob("latest/reports/transactions/2*/summary.json")).read_bytes())
    print(f"    {summary['alerts']:,} alerts")
    return (large - small) / (plain_large - plain_small)


def measure_extra_columns(scratch: Path) -> Metrics:
    """A first run on a million rows with 50 extra columns: 30 numbers, 17 categories and 3 identifiers."""
    rows = generate_history(25_000, 20, seed=13)[0][FIELDS].reset_index(drop=True)
    random, account_codes = np.random.default_rng(13), pd.factorize(rows["account_id"])[0]
    extras = {f"v{n}": random.lognormal(2, 1, len(rows)).round(n % 3) for n in range(30)}
    extras |= {f"c{n}": "k" + pd.Series(random.geometric(0.3, len(rows))).astype("str") for n in range(17)}
    extras |= {
        f"device {n}": "d" + pd.Series(account_codes * 2 + random.binomial(1, 0.2, len(rows))).astype("str")
        for n in range(3)
    }
    timings = []
    for name, table in ("narrow", rows), ("wide", rows.assign(**extras)):
        file = create_if_missing(scratch / f"{name}.csv", table.set_index(FIELDS[0]).to_csv)
        timing = measure_command(create_workspace(scratch / name, [file]), *RUN_COMMAND)
        timings.append(timing.print_report(f"first run, {name}", stages=True))
    yield "50 extra columns, against none", timings[1].seconds / timings[0].seconds
    yield "50 extra columns, GB", timings[1].gigabytes


def write_files_by_day(directory: Path) -> None:
    """Write ten million rows as 20 daily files, then the whole next day, then 10,000 rows of that day."""
    history, new_rows = generate_history(250_000, 20, seed=14)
    directory.mkdir()
    for day, rows in history[FIELDS].groupby(history["timestamp"].dt.date):
        rows.to_csv(directory / f"{day}.csv", index=False)
    new_rows[FIELDS].to_csv(directory / "day.csv", index=False)
    new_rows[FIELDS].sample(10_000, random_state=0).sort_index().to_csv(directory / "sample.csv", index=False)


def write_files_by_account(directory: Path) -> None:
    """Write ten million rows as 20 Parquet files, each with 53 days of a twentieth of the accounts."""
    history, _ = generate_history(94_340, 53, seed=14)
    directory.mkdir()
    for number, rows in history[FIELDS].groupby(pd.factorize(history["account_id"])[0] % 20):
        rows.to_parquet(directory / f"accounts-{number:02}.parquet", index=False)


def list_daily_files(scratch: Path) -> list[Path]:
    return sorted(create_if_missing(scratch / "days", write_files_by_day).iterdir())


def measure_history_size(scratch: Path) -> Metrics:
    *history_files, day_file, sample_file = list_daily_files(scratch)
    measurements = {}
    for name, files in ("half a million", history_files[-1:]), ("10 million", history_files):
        workspace = create_workspace(scratch / name, files)
        first_run = measure_command(workspace, *RUN_COMMAND).print_report(f"first run, {name}", stages=True)
        yield f"a first run on {name} rows, GB", first_run.gigabytes
        measure_next_run(workspace, day_file, "--no-retrain").print_report("the whole next day", stages=True)
        measurements[f"a run after {name}"] = partial(
            measure_next_run, workspace, sample_file, "--no-retrain"
        )
    after_small, after_large = measure_interleaved(measurements)
    yield "a 10,000-row run after 10 million, GB", after_large.gigabytes
    yield "its time, against after half a million", after_large.seconds / after_small.seconds
    # So small a file is held, and would not be trained on.
    measure_command(scratch / "latest", *NIGHTAUDIT, "accept", sample_file.name)
    retraining = measure_command(scratch / "latest", *RUN_COMMAND).print_report("run", stages=True)
    yield "retraining after that run, GB", retraining.gigabytes
    backtest = measure_command(scratch / "10 million", *NIGHTAUDIT, "backtest").print_report("backtest")
    yield "backtest on 10 million, GB", backtest.gigabytes


def measure_account_layout(scratch: Path) -> Metrics:
    files = sorted(create_if_missing(scratch / "accounts", write_files_by_account).iterdir())
    timing = measure_command(create_workspace(scratch / "by account", files), *RUN_COMMAND)
    timing.print_report("first run, 10 million, cut by account", stages=True)
    yield "a first run on 10 million rows that are cut by account, GB", timing.gigabytes


def measure_local_cluster(scratch: Path) -> Metrics:
    workspace = create_workspace(scratch / "dask", list_daily_files(scratch)[:-2], "[compute]\ndask = 2\n")
    timing = measure_command(workspace, *RUN_COMMAND)
    timing.print_report("first run, 10 million, on two workers", stages=True)
    yield "on a cluster, the main process at 10 million rows, GB", timing.main_process_gigabytes


def measure_history_age(scratch: Path) -> Metrics:
    workspaces = [
        create_if_missing(scratch / "typical", create_typical_workspace),
        create_if_missing(scratch / "old", partial(create_typical_workspace, day_count=10 * HISTORY_DAYS)),
    ]
    typical, old = measure_interleaved(
        {
            workspace.name: partial(
                measure_next_run, workspace, workspace.with_suffix(".csv"), "--no-retrain"
            )
            for workspace in workspaces
        }
    )
    yield "a run with ten times as many stored days", old.seconds / typical.seconds


def measure_autoencoder(scratch: Path) -> Metrics:
    measure_command(scratch, *BASELINES, "models")
    rates = json.loads((scratch / "rates.json").read_text())
    for name, rate in rates.items():
        print(f"{name:<58}{rate:8,.0f} windows/s")
    for phase in "scoring", "training":
        yield f"{phase}, against the tutorial", rates[phase] / rates[f"tutorial {phase}"]


PARTS = {
    "commands": measure_commands,
    "row_cost": measure_row_cost,
    "flood": measure_unseen_accounts,
    "columns": measure_extra_columns,
    "size": measure_history_size,
    "by_account": measure_account_layout,
    "dask": measure_local_cluster,
    "age": measure_history_age,
    "models": measure_autoencoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--directory", type=Path, help="keep the generated files here, to use them again")
    options, metrics = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch = (options.directory or Path(temporary_directory)).resolve()
        scratch.mkdir(exist_ok=True)
        for name in options.parts or PARTS:
            print(f"\n{name}")
            metrics += PARTS[name](scratch)
    print()
    for name, value in metrics:
        print(f"{name:<72}{value:6.2f}")


if __name__ == "__main__":
    main()
