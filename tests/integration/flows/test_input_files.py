"""How the transactions flow retries and reports input files that it cannot store."""

import pandas as pd
import pytest
from pipeline_runs import read_stored_transactions, run_flow, write_input_file

pytestmark = pytest.mark.usefixtures("prefect")

HEADER = "transaction_id,timestamp,amount\n"
ROW_A = "a,2026-01-13 10:00,10.00\n"


def test_rejected_file_blocks_no_other_and_is_retried_when_the_settings_change(workspace):
    write_input_file(workspace, "good.csv", HEADER + ROW_A)
    write_input_file(workspace, "unclear.csv", HEADER + "x,03/04/2026,1.00\n")
    summary = run_flow(workspace)
    assert summary.status == "refused"
    assert read_stored_transactions(workspace).transaction_id.tolist() == ["a"]

    second_summary = run_flow(workspace)
    assert second_summary.files == []
    assert any("Still refused" in notice.text for notice in second_summary.notices)

    workspace.settings_file.write_text('[transactions]\ndate_format = "%d/%m/%Y"')
    run_flow(workspace)
    assert read_stored_transactions(workspace).timestamp.max() == pd.Timestamp("2026-04-03", tz="UTC")


def test_ambiguous_date_format_is_resolved_by_another_file_of_the_run(workspace):
    write_input_file(workspace, "1.csv", HEADER + "x,03/04/2026,1.00\n")
    write_input_file(workspace, "2.csv", HEADER + "y,13/04/2026,1.00\n")
    run_flow(workspace)
    write_input_file(workspace, "3.csv", HEADER + "z,01/05/2026,1.00\n")
    run_flow(workspace)
    assert read_stored_transactions(workspace).timestamp.dt.strftime("%d %b").tolist() == [
        "03 Apr",
        "13 Apr",
        "01 May",
    ]


def test_empty_and_partial_files_give_the_status_no_data(workspace):
    write_input_file(workspace, "header.csv", HEADER)
    write_input_file(workspace, "nothing.csv", "")
    write_input_file(workspace, "upload.csv.part", HEADER + ROW_A)
    summary = run_flow(workspace, retrain=True)
    assert summary.status == "no_data"
    assert [file.state for file in summary.files] == ["empty", "empty"]
