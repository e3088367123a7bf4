"""The sign convention of a source persists between runs."""

from ingestion import run_ingestion
from pipeline_runs import (
    read_stored_transactions,
    select_days,
    write_input_file,
)


def build_statement(day, *amounts):
    return "date,amount\n" + "".join(f"2026-01-{day},{amount}\n" for amount in amounts)


def test_first_file_determines_the_sign_and_the_setting_overrides_it_for_stored_rows(workspace):
    write_input_file(workspace, "1.csv", build_statement(13, *range(-12, 0)))
    assert "Spending is negative" in run_ingestion(workspace)[0].message
    write_input_file(workspace, "2.csv", build_statement(14, 20, 21, 22))
    assert run_ingestion(workspace)[0].message == ""
    assert sorted(read_stored_transactions(workspace).amount) == [-22, -21, -20, *range(1, 13)]

    workspace.settings_file.write_text("[transactions]\nspending_is_negative = false")
    write_input_file(workspace, "3.csv", build_statement(13, *range(-12, 0)) + "\n")
    assert run_ingestion(workspace)[0].state == "duplicate"
    assert sorted(read_stored_transactions(workspace).amount) == [*range(-12, 0), 20, 21, 22]


def test_few_rows_do_not_determine_the_sign(workspace):
    write_input_file(workspace, "1.csv", build_statement(13, 20, 21))
    run_ingestion(workspace)
    write_input_file(workspace, "2.csv", build_statement(14, *range(-12, 0)))
    write_input_file(workspace, "3.csv", build_statement(15, 22, 23))
    run_ingestion(workspace)
    assert sorted(read_stored_transactions(workspace).amount) == [-23, -22, -21, -20, *range(1, 13)]


def test_batch_of_only_declined_attempts_is_not_held(workspace):
    write_input_file(workspace, "1.csv", select_days(0, 8).assign(status="Approved"))
    write_input_file(workspace, "2.csv", select_days(9).assign(status="Declined"))
    assert [file.state for file in run_ingestion(workspace)] == ["accepted", "accepted"]
