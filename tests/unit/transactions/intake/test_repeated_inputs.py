"""Each transaction and label is stored once, whichever files contain it."""

import os

import pandas as pd
import pytest
from ingestion import read_report_table, run_ingestion
from pipeline_runs import (
    read_stored_labels,
    read_stored_transactions,
    select_days,
    write_input_file,
)

HEADER = "transaction_id,timestamp,amount\n"
ROW_A, ROW_B, ROW_C = "a,2026-01-13 10:00,10.00\n", "b,2026-01-14 10:00,20.00\n", "c,2026-01-15 10:00,30.00\n"


def get_row_counts(outcomes):
    return [(file.state, file.accepted, file.duplicate) for file in outcomes]


def test_renamed_and_overlapping_exports_add_only_their_new_rows(workspace):
    write_input_file(workspace, "1.csv", HEADER + ROW_A + ROW_B)
    run_ingestion(workspace)
    write_input_file(workspace, "copy.csv", HEADER + ROW_A + ROW_B)
    write_input_file(workspace, "overlap.csv", HEADER + ROW_B + ROW_C)
    assert get_row_counts(run_ingestion(workspace)) == [("duplicate", 0, 2), ("accepted", 1, 1)]
    assert read_stored_transactions(workspace).transaction_id.tolist() == ["a", "b", "c"]


def test_identical_rows_without_ids_are_distinct_and_a_growing_file_adds_only_new_ones(workspace):
    row = "2026-01-13,5.00\n"
    write_input_file(workspace, "cash.csv", "date,amount\n" + row * 2)
    assert get_row_counts(run_ingestion(workspace)) == [("accepted", 2, 0)]
    write_input_file(workspace, "cash.csv", "date,amount\n" + row * 3)
    assert get_row_counts(run_ingestion(workspace)) == [("accepted", 1, 2)]


def test_replaced_file_with_the_same_size_and_mtime_is_read_and_a_touched_file_is_not(workspace):
    path = workspace.get_inbox_directory("transactions") / "today.csv"
    write_input_file(workspace, path.name, HEADER + ROW_A)
    run_ingestion(workspace)
    before = path.stat()
    write_input_file(workspace, path.name, HEADER + ROW_B)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert get_row_counts(run_ingestion(workspace)) == [("accepted", 1, 0)]
    path.touch()
    assert run_ingestion(workspace) == []


def test_correction_is_applied_reported_and_not_undone_by_the_old_export(workspace):
    write_input_file(workspace, "1.csv", HEADER + ROW_A + ROW_B)
    run_ingestion(workspace)
    write_input_file(workspace, "2.csv", HEADER + "a,2026-01-16 10:00,11.00\n")
    (file,) = run_ingestion(workspace)
    changes = read_report_table(workspace, "corrections.csv")
    assert file.corrected == 1
    assert "corrects 1 earlier transaction" in file.message
    assert changes[["transaction_id", "amount", "old_amount"]].to_numpy().tolist() == [["a", 11, 10]]

    write_input_file(workspace, "1 again.csv", HEADER + ROW_A + ROW_B)
    run_ingestion(workspace)
    assert read_stored_transactions(workspace)[["transaction_id", "amount"]].to_numpy().tolist() == [
        ["b", 20],
        ["a", 11],
    ]


def test_rejected_or_conflicting_files_determine_no_date_format(workspace):
    write_input_file(workspace, "british.csv", HEADER + "a,13/01/2026,1.00\n")
    write_input_file(
        workspace, "junk.csv", HEADER + "".join(f"j{n},01/14/2026,abc\n" for n in range(9)) + "j,01/14/2026,1"
    )
    run_ingestion(workspace, allow_rejection=True)
    write_input_file(workspace, "unclear.csv", HEADER + "b,02/03/2026,1.00\n")
    run_ingestion(workspace)
    assert read_stored_transactions(workspace).timestamp.max().month == 3
    write_input_file(workspace, "american.csv", HEADER + "c,03/14/2026,1.00\n")
    run_ingestion(workspace)
    write_input_file(workspace, "unclear.csv", HEADER + "d,04/03/2026,1.00\n")
    states = {file.name: file.state for file in run_ingestion(workspace, allow_rejection=True)}
    assert states["inbox/transactions/unclear.csv"] == "refused"


@pytest.mark.parametrize(
    "newer",
    ["a,2026-01-13 10:00,777.00\nlate,2026-01-11 10:00,1.00\n", "a,2026-01-13 10:00,777.00\n" + ROW_C],
)
def test_correction_in_the_same_run_as_its_original_takes_precedence(workspace, newer):
    write_input_file(workspace, "monday.csv", HEADER + ROW_A + ROW_B + "d,2026-01-14 11:00,4.00\n")
    write_input_file(workspace, "later.csv", HEADER + newer)
    # Copying can reset the mtime, so it decides the order only for a file without newer rows.
    os.utime(workspace.get_inbox_directory("transactions") / "later.csv", (0, 0 if ROW_C in newer else 4e9))
    run_ingestion(workspace)
    assert read_stored_transactions(workspace).set_index("transaction_id").amount["a"] == 777


@pytest.mark.parametrize(
    ("setting", "corrected"),
    [('timezone = "Asia/Tokyo"', 1), ("[transactions]\nspending_is_negative = true", 0)],
)
def test_export_repeated_after_a_corrected_setting_leaves_one_correct_row(workspace, setting, corrected):
    """A changed sign setting is applied to stored rows, so the repeated export corrects nothing."""
    export = "timestamp,amount\n2026-01-13 10:00,-5.00\n"
    write_input_file(workspace, "1.csv", export)
    run_ingestion(workspace)
    workspace.settings_file.write_text(setting)
    write_input_file(workspace, "2.csv", export)
    assert run_ingestion(workspace)[0].corrected == corrected
    (row,) = read_stored_transactions(workspace).itertuples()
    assert row.timestamp.hour == 1 if corrected else row.amount == 5


def test_repeated_old_label_does_not_override_a_newer_one(workspace):
    export = (
        "transaction_id,timestamp,amount,is_fraud\n"
        + ROW_A.replace("\n", ",0\n")
        + ROW_B.replace("\n", ",\n")
    )
    write_input_file(workspace, "export.csv", export)
    write_input_file(workspace, "chargebacks.csv", "transaction_id,is_fraud\nb,1\n", "labels")
    run_ingestion(workspace)
    write_input_file(workspace, "review.csv", "transaction_id,is_fraud\na,1\nb,0\n", "labels")
    run_ingestion(workspace)
    write_input_file(workspace, "export again.csv", export)
    write_input_file(workspace, "renamed.csv", "transaction_id,is_fraud\nb,1\n", "labels")
    write_input_file(workspace, "chargebacks.csv", "transaction_id,is_fraud\nb,1\nc,1\n", "labels")
    run_ingestion(workspace)
    assert read_stored_labels(workspace).groupby("transaction_id").is_fraud.last().to_dict() == {
        "a": True,
        "b": False,
    }


def test_labels_in_a_backfill_of_daily_files_are_known_no_sooner_than_in_one_file(workspace):
    for day in range(10):
        write_input_file(workspace, f"{day}.csv", select_days(day, labelled=True))
    run_ingestion(workspace)
    assert read_stored_labels(workspace).known_at.min() >= pd.Timestamp("2026-01-08", tz="UTC")


def test_quarantined_rows_are_accepted_once_corrected(workspace):
    rows = select_days(0).astype({"amount": str})
    rows.iloc[3, rows.columns.get_loc("amount")] = "abc"
    write_input_file(workspace, "day.csv", rows)
    (file,) = run_ingestion(workspace)
    corrected_csv = (
        (workspace.root / file.quarantine_file).read_text(encoding="utf-8").replace("abc", "12.50")
    )
    write_input_file(workspace, "corrected.csv", corrected_csv)
    run_ingestion(workspace)
    assert file.quarantined == 1
    assert sorted(read_stored_transactions(workspace).transaction_id) == sorted(rows.transaction_id)


def test_label_for_an_id_shared_by_two_sources_must_name_the_source(workspace):
    workspace.settings_file.write_text(
        '[transactions.sources.bank]\nfiles = "bank*"\nspending_is_negative = true'
    )
    write_input_file(workspace, "cards.csv", HEADER + ROW_A)
    write_input_file(workspace, "bank.csv", HEADER + "a,2026-01-14 10:00,-7.00\n")
    write_input_file(workspace, "vague.csv", "transaction_id,is_fraud\na,1\n", "labels")
    write_input_file(workspace, "clear.csv", "transaction_id,is_fraud,source\na,1,bank\n", "labels")
    states = {file.name: file.state for file in run_ingestion(workspace, allow_rejection=True)}
    assert read_stored_transactions(workspace)[["source", "amount"]].to_numpy().tolist() == [
        ["default", 10],
        ["bank", 7],
    ]
    assert states["inbox/labels/vague.csv"] == "refused"
    assert len(read_stored_labels(workspace)) == 1


def test_label_is_known_after_the_delay_or_on_ingestion_and_never_before_its_transaction(workspace):
    write_input_file(workspace, "1.csv", HEADER + "old,2026-01-01 10:00,5.00\n" + ROW_A + ROW_B)
    write_input_file(workspace, "early.csv", "transaction_id,is_fraud,known_at\nc,1,2026-01-02\n", "labels")
    run_ingestion(workspace)
    write_input_file(workspace, "2.csv", HEADER + ROW_C)
    write_input_file(workspace, "late.csv", "transaction_id,is_fraud\nold,1\na,0\nb,\n", "labels")
    run_ingestion(workspace)
    known = read_stored_labels(workspace).set_index("transaction_id").known_at.dt.strftime("%d %H:%M:%S")
    assert known.to_dict() == {"old": "08 10:00:00", "a": "14 10:00:01", "c": "15 10:00:01"}


def test_newest_label_takes_precedence_and_a_repeated_one_adds_nothing(workspace):
    write_input_file(
        workspace, "1.csv", "transaction_id,timestamp,amount,is_fraud\n" + ROW_A.replace("\n", ",0\n")
    )
    write_input_file(workspace, "1.csv", "transaction_id,is_fraud,known_at\na,1,2026-02-20\n", "labels")
    run_ingestion(workspace)
    write_input_file(workspace, "2.csv", "transaction_id,is_fraud\na,0\n", "labels")
    run_ingestion(workspace)
    write_input_file(workspace, "3.csv", "transaction_id,is_fraud\na,0\n", "labels")
    assert get_row_counts(run_ingestion(workspace)) == [("duplicate", 0, 1)]
    assert read_stored_labels(workspace).is_fraud.tolist()[:3] == [False, True, False]
