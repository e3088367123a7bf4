"""Helpers for the tests of the archives in `stored_workspaces/`."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from pipeline_runs import read_stored_transactions
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.metadata import MASKING_SALT
from nightaudit.storage.migrations import FORMAT_VERSION

FORMAT_1_ARCHIVES = ["format-1", "format-1-without-ids"]


def invoke_cli(workspace, *arguments):
    return CliRunner().invoke(app, [*arguments, "-w", str(workspace.root)], catch_exceptions=False).output


def get_reference_file(workspace, name):
    return workspace.root.with_name("given") / name


def read_published_alerts(workspace):
    """Return the alerts that the second run in the archive published."""
    return pd.read_csv(next(workspace.reports.glob("transactions/*-0002/alerts.csv")), dtype="str")


def find_unalerted_id(workspace):
    alerted = pd.concat(map(pd.read_csv, workspace.reports.glob("transactions/*-000[12]/alerts.csv")))
    ids = read_stored_transactions(workspace).transaction_id
    return ids[~ids.isin(alerted.transaction_id)].iloc[2000]


def parametrize_formats(min_version):
    return pytest.mark.parametrize(
        "name", [f"format-{version}" for version in range(min_version, FORMAT_VERSION + 1)]
    )


def execute_sql(workspace, statement):
    """Execute `statement` directly, since `open_ledger` would migrate the ledger first."""
    with closing(sqlite3.connect(workspace.ledger_file)) as connection, connection:
        return connection.execute(statement).fetchall()


def dump_ledger(workspace):
    with closing(sqlite3.connect(workspace.ledger_file)) as connection:
        return execute_sql(workspace, "PRAGMA user_version")[0][0], list(connection.iterdump())


def read_salt(workspace):
    with open_ledger(workspace) as ledger:
        return bytes.fromhex(ledger.get_metadata(MASKING_SALT))
