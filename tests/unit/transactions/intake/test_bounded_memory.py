"""Ingestion holds one file, and one chunk of its labels, in memory at a time."""

import gc
import pickle

import pandas as pd
from conftest import create_workspace
from ingestion import run_ingestion
from pipeline_runs import read_stored_labels, read_stored_transactions, select_days, write_input_file

from nightaudit.storage.run import begin_run
from nightaudit.tasks.validation import validate_parsed_file
from nightaudit.transactions.history import days as day_files
from nightaudit.transactions.history import labels, transactions
from nightaudit.transactions.intake.new_files import new_files, read_files
from nightaudit.transactions.intake.storing import store_files
from nightaudit.workers import Workers


class PicklingWorkers(Workers):
    """Pickles the work and its results, as a remote cluster does."""

    def map_locally(self, function, items):
        self.payload = pickle.dumps((function, items))
        function, items = pickle.loads(self.payload)
        return pickle.loads(pickle.dumps([*map(function, items)]))


def test_workers_receive_no_database_settings_and_no_rows_stay_in_memory(workspace):
    workspace.settings_file.write_text(
        '[transactions.sources.core]\ndatabase = "sqlite:///ledgers.db"\nquery = "SELECT 1"\ncursor = "n"'
    )
    rows, pool = select_days(0, 3).head(777), PicklingWorkers()
    write_input_file(workspace, "days.csv", rows)
    write_input_file(workspace, "junk.csv", "a,b\n1,2\n")
    row_count = len(rows)
    del rows
    with begin_run(workspace.root, "transactions") as run:
        files = list(read_files(run, pool, new_files(run), validate_parsed_file).values())
        gc.collect()
        assert row_count not in [
            len(instance) for instance in gc.get_objects() if type(instance) is pd.DataFrame
        ]
        assert b"ledgers.db" not in pool.payload and b"SELECT" not in pool.payload
        assert [(file.state, file.accepted) for file in store_files(run, files)] == [
            ("refused", 0),
            ("accepted", row_count),
        ]
        assert not list(run.scratch_directory.iterdir())


def test_chunk_size_does_not_change_stored_rows_or_labels(tmp_path, monkeypatch):
    rows = select_days(0, 3, labelled=True).sample(300, random_state=0)
    label_rows = rows[["transaction_id", "is_fraud"]]
    reversals = label_rows[::3].assign(is_fraud=1, known_at="2026-01-20")

    def ingest_and_dump(name):
        workspace = create_workspace(tmp_path / name)
        files = run_ingestion(
            workspace, {"1.csv": rows[:150].drop(columns="is_fraud")}, {"all.csv": label_rows}
        )
        files += run_ingestion(
            workspace, {"2.csv": rows[100:]}, {"late.csv": pd.concat([label_rows, reversals])}
        )
        return files, read_stored_transactions(workspace).to_csv(), read_stored_labels(workspace).to_csv()

    expected = ingest_and_dump("unchunked")
    for module, name in (
        (day_files, "CHUNK_ROWS"),
        (labels, "CHUNK_ROWS"),
        (transactions, "_VERSION_CHUNK_ROWS"),
    ):
        monkeypatch.setattr(module, name, 70)
    assert ingest_and_dump("chunked") == expected
