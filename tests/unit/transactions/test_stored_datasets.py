import pandas as pd
from ingestion import run_ingestion
from pipeline_runs import copy_workspace, select_days

from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger
from nightaudit.transactions.dataset import subsample_rows
from nightaudit.transactions.stored_datasets import open_training_dataset


def list_training_rows(workspace, rows):
    run_ingestion(workspace, {"a.csv": rows})
    with open_ledger(workspace) as ledger:
        return subsample_rows(open_training_dataset(ledger, Settings()), 0)[0]


def test_the_name_of_a_source_changes_nothing_that_training_sees(workspace, tmp_path):
    rows = select_days(0, 2).assign(timestamp=lambda rows: rows["timestamp"].dt.normalize())
    renamed = copy_workspace(workspace, tmp_path / "renamed")
    renamed.settings_file.write_text('[transactions.sources.core]\nfiles = "*.csv"')
    default, core = (list_training_rows(each, rows) for each in (workspace, renamed))
    assert len(default) == len(rows)
    assert set(default["key"]).isdisjoint(core["key"])
    pd.testing.assert_frame_equal(*(each.drop(columns=["key", "account"]) for each in (default, core)))


def test_rows_without_an_account_have_the_account_key_zero(workspace):
    assert not list_training_rows(workspace, select_days(0, 2).drop(columns="account_id"))["account"].any()
