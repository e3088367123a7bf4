"""The detector of each stored workspace reproduces the scores in the archive's `given/`."""

import shutil

import pandas as pd
import pytest
from pipeline_runs import read_run_scores, read_stored_transactions, run_flow
from stored_workspace_helpers import get_reference_file, parametrize_formats

from nightaudit.storage.bundles import MIN_RUNNABLE_FORMAT


@parametrize_formats(MIN_RUNNABLE_FORMAT["transactions"])
def test_stored_detector_reproduces_its_scores_and_resent_rows_are_duplicates(unpack, prefect, name):
    stored_workspace = unpack(name)
    row_count, inbox = (
        len(read_stored_transactions(stored_workspace)),
        stored_workspace.get_inbox_directory("transactions"),
    )
    shutil.copy(get_reference_file(stored_workspace, "next.csv"), inbox)
    (inbox / "again.csv").write_bytes((inbox / "history.csv").read_bytes() + b"\n")
    summary, expected = (
        run_flow(stored_workspace),
        pd.read_csv(get_reference_file(stored_workspace, "scores.csv")),
    )
    assert (summary.status, summary.model_version) == ("ok", "transactions-1")
    assert len(read_stored_transactions(stored_workspace)) == row_count + len(expected)
    actual = (
        read_run_scores(stored_workspace, summary).set_index("transaction_id").loc[expected.transaction_id]
    )
    assert actual.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-3)
    assert actual.alert.tolist() == expected.alert.tolist()
