"""Release 0.1.0 stored some sources with the wrong sign, with mixed signs, or with credits as spending."""

import shutil

import pandas as pd
import pytest
from ingestion import run_ingestion
from old_signs import SOURCES, make_export, make_payments
from pipeline_runs import read_stored_transactions, write_input_file


def read_stored_amounts(workspace):
    return {
        str(source): sorted(rows.amount)
        for source, rows in read_stored_transactions(workspace).groupby("source")
    }


def get_expected_amounts(last_day):
    return {source: sorted(make_payments(source, 0, last_day).Amount) for source in SOURCES}


def ingest_overlapping_exports(workspace, first_day):
    for source in SOURCES:
        write_input_file(workspace, f"{source}-2.csv", make_export(source, first_day, 24))
    files = run_ingestion(workspace)
    assert not [file.message for file in files if file.state == "held"]
    return files


@pytest.fixture
def workspace_without_inputs(unpack):
    """The stored workspace, with its input files deleted."""
    workspace = unpack("format-1-signs")
    shutil.rmtree(workspace.get_inbox_directory("transactions"))
    workspace.create_directories()
    return workspace


def test_first_run_corrects_every_source_and_a_later_overlap_adds_no_duplicates(unpack):
    workspace = unpack("format-1-signs")
    ids = set(read_stored_transactions(workspace).transaction_id)
    assert {file.state for file in run_ingestion(workspace)} == {"accepted", "duplicate"}
    assert read_stored_amounts(workspace) == get_expected_amounts(19)
    assert set(read_stored_transactions(workspace).transaction_id) == ids

    assert {
        (file.state, file.accepted, file.corrected) for file in ingest_overlapping_exports(workspace, 5)
    } == {("accepted", 15, 0)}
    assert read_stored_amounts(workspace) == get_expected_amounts(24)


def test_overlap_in_the_first_run_adds_no_duplicates(unpack):
    workspace = unpack("format-1-signs")
    ingest_overlapping_exports(workspace, 5)
    assert read_stored_amounts(workspace) == get_expected_amounts(24)


def test_overlapping_export_corrects_signs_without_the_original_files(workspace_without_inputs):
    ingest_overlapping_exports(workspace_without_inputs, 0)
    assert read_stored_amounts(workspace_without_inputs) == get_expected_amounts(24)


def test_spending_before_the_overlap_is_positive_without_the_original_files(workspace_without_inputs):
    ingest_overlapping_exports(workspace_without_inputs, 5)
    for source, amounts in read_stored_amounts(workspace_without_inputs).items():
        # The three credits of the first five days cannot be corrected, since no file marks them.
        assert sorted(map(abs, amounts)) == sorted(map(abs, get_expected_amounts(24)[source])), source
        assert len(set(get_expected_amounts(24)[source]) - set(amounts)) <= 3, source


def test_refund_is_not_matched_to_a_stored_payment_if_the_source_has_signed_amounts(workspace_without_inputs):
    rows = make_payments("minus", 5, 19).assign(Amount=lambda rows: -rows["Amount"])
    refund = rows.tail(1).assign(Amount=-rows["Amount"].iloc[-1])
    write_input_file(workspace_without_inputs, "minus-2.csv", pd.concat([rows.iloc[:-2], refund]))
    assert [(file.accepted, file.corrected) for file in run_ingestion(workspace_without_inputs)] == [(1, 0)]
    assert read_stored_amounts(workspace_without_inputs)["minus"] == sorted(
        [*get_expected_amounts(19)["minus"], -69.25]
    )
