"""Ingestion of the monthly purchase card files in the public council data set."""

import shutil

import pandas as pd
import pytest
from conftest import create_workspace
from ingestion import run_ingestion
from pipeline_runs import read_stored_transactions
from typer.testing import CliRunner

from nightaudit.cli.app import app


def test_incremental_and_bulk_ingestion_of_council_files_store_the_same_payments(public_data, tmp_path):
    paths = sorted((public_data / "council").glob("*.csv.gz"))
    if not paths:
        pytest.skip("NIGHTAUDIT_DATA has no directory named council")
    incremental_workspace, bulk_workspace = (
        create_workspace(tmp_path / "one"),
        create_workspace(tmp_path / "all"),
    )
    for path in paths:
        shutil.copy(path, bulk_workspace.get_inbox_directory("transactions"))
        shutil.copy(path, incremental_workspace.get_inbox_directory("transactions"))
        run_ingestion(incremental_workspace)
    run_ingestion(bulk_workspace)
    months = (pd.read_csv(path, sep=None, engine="python", encoding="latin-1") for path in paths)
    assert len(read_stored_transactions(bulk_workspace)) == sum(
        month["TRANS DATE"].count() for month in months
    )
    assert (
        read_stored_transactions(incremental_workspace)
        .drop(columns="batch")
        .equals(read_stored_transactions(bulk_workspace).drop(columns="batch"))
    )


@pytest.mark.parametrize("month", ["201612", "201705"])
def test_council_files_are_one_source_after_init_from_any_month(workspace, public_data, month):
    sample = public_data / f"council/birmingham_{month}.csv.gz"
    CliRunner().invoke(
        app, ["init", "--from", str(sample), "-w", str(workspace.root)], catch_exceptions=False
    )
    shutil.copytree(
        public_data / "council", workspace.get_inbox_directory("transactions"), dirs_exist_ok=True
    )
    assert {file.state for file in run_ingestion(workspace)} == {"accepted"}
    rows = read_stored_transactions(workspace)
    assert (set(rows.source), rows.account.nunique()) == ({"default"}, rows.account_id.nunique())
