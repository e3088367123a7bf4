"""Compare PostgreSQL and S3 sources with a CSV file, by run time or by the scores of one table.

python benchmarks/sources.py [--rows 1000000]
python benchmarks/sources.py --scores sparkov.parquet

It starts the servers of tests/servers.py, so PostgreSQL and SeaweedFS must be installed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import psycopg
from stopwatch import NIGHTAUDIT, measure_command

from nightaudit.demo.transactions import generate_transactions

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Postgres, Seaweed

COLUMN_DEFINITIONS = (
    "transaction_id uuid, timestamp timestamptz, account_id text, counterparty_id text, type text,"
    " amount numeric(12, 2), online boolean, loaded_at timestamptz"
)
DATABASE_SETTINGS = """[transactions.sources.core]
database = "$CORE_URL"
query = "SELECT * FROM payments"
cursor = "loaded_at"
"""
S3_SETTINGS = '[transactions.sources.lake]\nurl = "s3://risk/exports/"\n'
RUN_ARGUMENTS = ("run", "transactions")
ROWS_PER_DAY = 10_000


def add_typed_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with a column of each SQL type in COLUMN_DEFINITIONS, and some NULLs."""
    rng = np.random.default_rng(11)
    return rows[["timestamp", "account_id", "counterparty_id", "type", "amount"]].assign(
        transaction_id=[str(UUID(bytes=rng.bytes(16))) for _ in range(len(rows))],
        timestamp=rows["timestamp"].dt.tz_localize("UTC"),
        type=rows["type"].mask(rng.random(len(rows)) < 0.01),
        online=pd.Series(rng.random(len(rows)) < 0.5, rows.index, "boolean").mask(rows.index % 7 == 0),
    )


def create_workspace(directory: Path, settings: str) -> Path:
    directory.mkdir()
    (directory / "nightaudit.toml").write_text(settings)
    measure_command(directory, *NIGHTAUDIT, "init")
    return directory


def create_csv_workspace(directory: Path, rows: pd.DataFrame) -> Path:
    rows.to_csv(create_workspace(directory, "") / "inbox/transactions/payments.csv", index=False)
    return directory


def create_postgres_workspace(directory: Path, rows: pd.DataFrame, server: Postgres) -> Path:
    server.load_table("payments", COLUMN_DEFINITIONS, rows.assign(loaded_at=rows["timestamp"]))
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CREATE INDEX ON payments (loaded_at)")
        connection.execute("VACUUM ANALYZE payments")
    os.environ["CORE_URL"] = server.url
    return create_workspace(directory, DATABASE_SETTINGS)


def create_s3_workspace(directory: Path, rows: pd.DataFrame, server: Seaweed) -> Path:
    os.environ.update(server.environment)
    by_month = rows.assign(month=rows["timestamp"].dt.strftime("%Y-%m"))
    by_month.to_parquet(
        "risk/exports", filesystem=server.open_filesystem(), partition_cols=["month"], index=False
    )
    return create_workspace(directory, S3_SETTINGS)


def compare_times(scratch: Path, server: Postgres, rows: pd.DataFrame) -> None:
    def get_cpu_seconds() -> float:
        return sum(os.times()[2:4]) + sum(server.process.cpu_times()[:4])

    def time_command(name: str, directory: Path, *command: str) -> None:
        start_cpu_seconds = get_cpu_seconds()
        measure_command(directory, *NIGHTAUDIT, *command).print_report(name)
        print(f"    {'CPU, with the database':<54}{get_cpu_seconds() - start_cpu_seconds:8.1f} s", flush=True)

    csv_workspace, large_workspace = (
        create_csv_workspace(scratch / "files", rows),
        create_postgres_workspace(scratch / "large", rows, server),
    )
    time_command(
        f"check, {len(rows):,} rows of CSV",
        csv_workspace,
        "check",
        "transactions",
        "inbox/transactions/payments.csv",
    )
    time_command("check, PostgreSQL", large_workspace, "check", "transactions", "core")
    time_command("first run, CSV", csv_workspace, *RUN_ARGUMENTS)
    time_command("first run, PostgreSQL", large_workspace, *RUN_ARGUMENTS)
    time_command(f"nothing new among {len(rows):,} rows", large_workspace, *RUN_ARGUMENTS, "--no-retrain")
    small_workspace = create_postgres_workspace(scratch / "small", rows := rows.tail(len(rows) // 50), server)
    measure_command(small_workspace, *NIGHTAUDIT, *RUN_ARGUMENTS)
    time_command(f"nothing new among {len(rows):,} rows", small_workspace, *RUN_ARGUMENTS, "--no-retrain")


def compute_first_scores(directory: Path) -> pd.Series:
    measure_command(directory, *NIGHTAUDIT, *RUN_ARGUMENTS)
    (file,) = directory.glob("reports/transactions/*/scores.parquet")
    return pd.read_parquet(file).set_index("transaction_id")["score"].sort_index()


def compare_scores(scratch: Path, server: Postgres, rows: pd.DataFrame) -> None:
    expected = compute_first_scores(create_csv_workspace(scratch / "files", rows))
    with Seaweed() as store:
        for directory in (
            create_postgres_workspace(scratch / "PostgreSQL", rows, server),
            create_s3_workspace(scratch / "S3", rows, store),
        ):
            difference = (compute_first_scores(directory) - expected).abs()
            print(
                f"{directory.name}: {difference.eq(0).sum():,} of {len(rows):,} scores equal those from CSV;"
                f" the largest difference is {difference.max():g}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--scores", type=Path, metavar="PARQUET")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        if options.scores:
            compare_scores(Path(scratch), server, add_typed_columns(pd.read_parquet(options.scores)))
        else:
            rows = generate_transactions(ROWS_PER_DAY // 2, options.rows // ROWS_PER_DAY + 5, seed=11)
            compare_times(Path(scratch), server, add_typed_columns(rows.head(options.rows)))


if __name__ == "__main__":
    main()
