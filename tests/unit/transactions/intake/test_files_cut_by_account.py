"""A file that is cut by account spans every stored day, and must not cause them all to be loaded at once."""

import pandas as pd
from ingestion import run_ingestion
from pipeline_runs import select_days

from nightaudit.transactions.fields import ROW_HASH_COLUMN
from nightaudit.transactions.history import files


def test_stored_rows_are_compared_a_chunk_at_a_time(workspace, monkeypatch):
    rows, read_files, row_counts = select_days(0, 5), files.read_files, []
    is_first_half = pd.factorize(rows["account_id"])[0] % 2 == 0
    run_ingestion(workspace, {"first.csv": rows[is_first_half]})

    def record_row_count(stored_files, schema, columns, *args):
        stored = read_files(stored_files, schema, columns, *args)
        if ROW_HASH_COLUMN in columns:
            row_counts.append(len(stored))
        return stored

    monkeypatch.setattr(files, "MAX_CHUNK_ROWS", 100)
    monkeypatch.setattr(files, "read_files", record_row_count)
    [outcome] = run_ingestion(workspace, {"second.csv": rows[~is_first_half]})

    assert outcome.accepted == (~is_first_half).sum()
    assert sum(row_counts) == is_first_half.sum() > 2 * max(row_counts)
