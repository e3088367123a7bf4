"""Matching of incoming rows to stored payments: duplicates, corrections and reused ids."""

import pandas as pd
import pytest
from ingestion import read_report_table, run_ingestion
from pipeline_runs import read_stored_labels, read_stored_transactions, select_days

from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger
from nightaudit.transactions.history.keys import format_keys
from nightaudit.transactions.intake.recognition import FEW_SHARED, OVERLAP, REUSED, TWIN
from nightaudit.transactions.review.explanation import explain_transaction

HEADER_WITH_IDS = "transaction_id,timestamp,account_id,merchant,amount\n"
OLD, NEW = "x,2026-01-13 10:00,A,shop,10\n", "x,2026-03-02 11:00,B,jeweller,9500\n"
HEADER_WITHOUT_IDS = "date,card,merchant,amount\n"
CHARGE = "2026-01-31,A,hotel,80\n"
JANUARY, FEBRUARY = "2026-01-20,A,shop,1\n2026-01-25,A,inn,2\n", "2026-02-03,A,bar,3\n2026-02-09,A,inn,4\n"


def select_days_without_ids(first, last=None):
    return select_days(first, last).drop(columns="transaction_id")


def ingest_each(workspace, *contents):
    """Ingest each of `contents` in a separate run, and return the accepted row counts."""
    names = (f"{len(list(workspace.get_inbox_directory('transactions').iterdir()))}.csv" for _ in contents)
    return [
        run_ingestion(workspace, {name: content})[0].accepted
        for name, content in zip(names, contents, strict=True)
    ]


def read_labels_by_amount(workspace):
    labels = read_stored_labels(workspace, "amount")
    return labels.groupby("amount").is_fraud.last().to_dict()


@pytest.mark.parametrize("files", [[OLD, NEW], [NEW, OLD], [OLD + NEW], [OLD, OLD + NEW]])
def test_reused_id_with_another_account_and_date_is_a_second_payment(workspace, files):
    ingest_each(workspace, *(HEADER_WITH_IDS + lines for lines in files))
    assert ingest_each(workspace, HEADER_WITH_IDS + NEW + OLD, HEADER_WITH_IDS + NEW) == [0, 0]
    assert read_stored_transactions(workspace)[["transaction_id", "amount"]].to_numpy().tolist() == [
        ["x", 10],
        ["x", 9500],
    ]
    assert read_report_table(workspace).why.tolist() == [REUSED]
    with open_ledger(workspace) as ledger:
        assert [
            explanation.recent.amount.tolist() for explanation in explain_transaction(ledger, Settings(), "x")
        ] == [
            [10],
            [9500],
        ]


def test_payments_with_a_reused_id_are_corrected_separately(workspace):
    changed = NEW.replace(",B,", ",C,").replace("9500", "950") + OLD.replace("01-13", "01-14")
    assert ingest_each(
        workspace,
        HEADER_WITH_IDS + OLD,
        HEADER_WITH_IDS + NEW,
        HEADER_WITH_IDS + changed,
        HEADER_WITH_IDS + OLD + NEW,
    ) == [1, 1, 2, 0]
    assert read_stored_transactions(workspace)[["account_id", "amount"]].to_numpy().tolist() == [
        ["A", 10],
        ["C", 950],
    ]
    changes = read_report_table(workspace, "corrections.csv").sort_values("amount")
    assert changes[["changed", "old_account_id"]].to_numpy().tolist() == [
        ["timestamp", "A"],
        ["amount account_id", "B"],
    ]


def test_ids_that_restart_in_each_file_lose_no_payment(workspace):
    files = [
        select_days_without_ids(day).assign(transaction_id=lambda rows: range(len(rows))) for day in range(4)
    ]
    files[1].iloc[:9, files[1].columns.get_loc("account_id")] = files[0].account_id[:9].to_numpy()
    assert ingest_each(workspace, *files, files[2]) == [*map(len, files), 0]
    assert len(read_stored_transactions(workspace)) == sum(map(len, files))


@pytest.mark.parametrize(
    ("known_at", "amount"), [("", 9500), ("2026-02-01", 10), ("2026-03-02", 9500), ("2025-12-01", 10)]
)
def test_label_for_a_reused_id_applies_to_the_latest_payment_before_known_at(workspace, known_at, amount):
    ingest_each(workspace, HEADER_WITH_IDS + OLD, HEADER_WITH_IDS + NEW)
    run_ingestion(workspace, labels={"l.csv": f"transaction_id,is_fraud,known_at\nx,1,{known_at}\n"})
    assert read_labels_by_amount(workspace) == {amount: True}


def test_alert_key_and_repeated_label_apply_to_the_earlier_payment(workspace):
    run_ingestion(workspace, {"1.csv": HEADER_WITH_IDS + OLD}, {"l.csv": "transaction_id,is_fraud\nx,0\n"})
    run_ingestion(
        workspace, {"2.csv": HEADER_WITH_IDS + NEW}, {"l.csv": "transaction_id,is_fraud\nx,0\ny,1\n"}
    )
    assert read_labels_by_amount(workspace) == {10: False}
    run_ingestion(
        workspace,
        labels={
            "a.csv": f"alert_key,is_fraud\n{format_keys(read_stored_transactions(workspace).key)[0]},1\n"
        },
    )
    assert read_labels_by_amount(workspace) == {10: True}


def test_equal_rows_in_otherwise_disjoint_files_are_two_payments(workspace):
    first, second = HEADER_WITHOUT_IDS + JANUARY + CHARGE, HEADER_WITHOUT_IDS + CHARGE + FEBRUARY
    assert ingest_each(workspace, first, second) == [3, 3]
    assert read_report_table(workspace)[["line", "taken_as", "why"]].to_numpy().tolist() == [
        [2, "new payment", TWIN]
    ]
    assert read_stored_transactions(workspace).transaction_id.is_unique
    assert ingest_each(workspace, second + "2026-02-10,A,bar,5\n", first, first + CHARGE + FEBRUARY) == [
        1,
        0,
        0,
    ]


def test_dropped_duplicates_are_listed_and_an_uncertain_one_is_reported(workspace):
    ingest_each(
        workspace, HEADER_WITHOUT_IDS + JANUARY + CHARGE, HEADER_WITHOUT_IDS + JANUARY + CHARGE + FEBRUARY
    )
    (file,) = run_ingestion(workspace, {"one.csv": HEADER_WITHOUT_IDS + CHARGE})
    assert read_report_table(workspace).why.tolist() == [OVERLAP] * 3 + [FEW_SHARED]
    assert set(read_report_table(workspace).taken_as) == {"duplicate"}
    assert "assumed to be 1 duplicate" in file.message


MORNING, EVENING = "2026-01-31,A,cafe,3\n", "2026-01-31,A,cafe,7\n"
NOON = CHARGE + "2026-01-31,B,rail,12\n2026-01-31,C,bar,9\n"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("before", "after"), [(JANUARY, FEBRUARY), ("", "")])
def test_files_split_within_a_date_keep_similar_payments_separate(workspace, order, before, after):
    files = [HEADER_WITHOUT_IDS + before + MORNING + NOON, HEADER_WITHOUT_IDS + NOON + EVENING + after]
    ingest_each(workspace, *files[::order])
    assert sorted(read_stored_transactions(workspace).query("counterparty_id == 'cafe'").amount) == [3, 7]
    assert read_report_table(workspace).why.value_counts().to_dict() == {OVERLAP: 3, TWIN: 1}


def test_single_date_export_with_an_edited_amount_is_a_correction(workspace):
    ingest_each(workspace, HEADER_WITHOUT_IDS + NOON + MORNING, HEADER_WITHOUT_IDS + NOON + EVENING)
    assert read_stored_transactions(workspace).query("counterparty_id == 'cafe'").amount.tolist() == [7]


def with_column(text, name, *values):
    lines = text.splitlines()
    return "".join(f"{line},{value}\n" for line, value in zip(lines, [name, *values], strict=True))


@pytest.mark.parametrize(
    ("name", "second", "values", "expected_new_count"),
    [
        ("Reference", CHARGE + FEBRUARY, ["R3", "R4", "R5"], 2),
        ("Reference", CHARGE, ["R4"], 1),
        ("Reference", JANUARY + CHARGE, ["R1", "R2", "R4"], 1),
        ("Reference", JANUARY + CHARGE, ["R1", "R2", ""], 0),
        ("Note", JANUARY + CHARGE, ["R1", "R2", "checked"], 0),
    ],
)
def test_reference_column_decides_whether_equal_rows_are_duplicates(
    workspace, name, second, values, expected_new_count
):
    first = with_column(HEADER_WITHOUT_IDS + JANUARY + CHARGE, name, "R1", "R2", "R3")
    assert ingest_each(workspace, first, with_column(HEADER_WITHOUT_IDS + second, name, *values)) == [
        3,
        expected_new_count,
    ]


def test_missing_or_blank_column_does_not_distinguish_rows(workspace):
    rows = HEADER_WITHOUT_IDS + JANUARY + CHARGE
    later = [with_column(rows, "Reference", *values) for values in (["", "", "R3"], ["R1", "R2", "R3"])]
    assert ingest_each(workspace, rows, *later) == [3, 0, 0]


def test_edits_in_an_overlapping_export_are_corrections_that_keep_their_ids(workspace):
    ingest_each(workspace, select_days_without_ids(0, 2))
    before, edited = read_stored_transactions(workspace), select_days_without_ids(1, 3).assign(type="edited")
    edited.iloc[5, edited.columns.get_loc("amount")] += 2
    edited.iloc[9, edited.columns.get_loc("counterparty_id")] = "Corrected name"
    assert run_ingestion(workspace, {"edited.csv": edited})[0].corrected == len(select_days(1, 2))
    assert ingest_each(workspace, select_days_without_ids(0, 2)) == [0]
    assert len(read_stored_transactions(workspace)) == len(select_days(0, 3))
    assert set(before.transaction_id) < set(read_stored_transactions(workspace).transaction_id)


@pytest.mark.parametrize("offset", ["", "+00:00"])
@pytest.mark.parametrize(
    "setting",
    [
        'timezone = "Asia/Tokyo"',
        '[transactions]\ncolumns.account_id = "holder+account_id"',
        '[transactions]\ncolumns.counterparty_id = ""',
        '[transactions]\ncolumns.timestamp = "cleared"',
        '[transactions]\ncolumns.transaction_id = "slip"',
    ],
)
def test_export_read_under_changed_settings_stores_no_payment_twice(workspace, setting, offset):
    rows = select_days(0, 4).rename(columns={"transaction_id": "slip"})[::8].assign(holder="h")
    rows["cleared"] = rows.timestamp + pd.Timedelta(days=2)
    rows["timestamp"] = rows.timestamp.astype(str) + offset
    ingest_each(workspace, rows[:-10])
    workspace.settings_file.write_text(setting)
    ingest_each(workspace, rows[10:], rows)
    assert len(read_stored_transactions(workspace)) == len(rows)


def test_ids_supplied_later_are_assigned_to_payments_stored_without_ids(workspace):
    ingest_each(workspace, select_days_without_ids(0))
    assert ingest_each(workspace, select_days(0, 1), select_days(0).head(1)) == [len(select_days(1)), 0]
    run_ingestion(workspace, labels={"l.csv": select_days(0).head(1)[["transaction_id"]].assign(is_fraud=1)})
    assert read_labels_by_amount(workspace) == {select_days(0).amount.iloc[0]: True}


def test_declined_attempts_for_different_amounts_are_distinct(workspace):
    def build_statement(*amounts):
        rows = HEADER_WITHOUT_IDS + JANUARY + "".join(CHARGE.replace("80", amount) for amount in amounts)
        return with_column(rows, "status", "completed", "completed", *["declined"] * len(amounts))

    assert ingest_each(
        workspace, build_statement("80"), build_statement("500", "80") + "2026-01-31,A,hotel,80,completed\n"
    ) == [3, 2]
    assert sorted(read_stored_transactions(workspace).attempted.dropna()) == [80, 500]
    assert read_stored_transactions(workspace).key.is_unique


def test_equal_fees_on_another_card_are_not_duplicates(workspace):
    fees = HEADER_WITHOUT_IDS + JANUARY + CHARGE
    assert ingest_each(workspace, fees, fees.replace(",A,", ",B,")) == [3, 3]


@pytest.mark.parametrize(
    ("earlier", "expected_count"), [([], 4), ([CHARGE], 4), ([CHARGE * 2], 4)], ids=["none", "one", "both"]
)
def test_quarantined_one_of_two_equal_charges_is_stored_once(workspace, earlier, expected_count):
    ingest_each(workspace, *(HEADER_WITHOUT_IDS + JANUARY + lines for lines in earlier))
    (file,) = run_ingestion(
        workspace, {"day.csv": HEADER_WITHOUT_IDS + JANUARY + CHARGE + CHARGE.replace("80", "abc")}
    )
    corrected = (workspace.root / file.quarantine_file).read_text(encoding="utf-8").replace("abc", "80")
    run_ingestion(workspace, {"day.csv": corrected})
    assert len(read_stored_transactions(workspace)) == expected_count
    assert ingest_each(workspace, corrected, HEADER_WITHOUT_IDS + JANUARY + CHARGE * 2) == [0, 0]


@pytest.mark.parametrize("labels_first", [True, False])
def test_label_file_overrides_the_default_label_of_an_export_in_either_order(workspace, labels_first):
    rows = select_days(0, 9).assign(is_fraud=0)
    confirmed = rows.head(10)[["transaction_id"]].assign(is_fraud=1, known_at="2026-01-01")
    inputs = [{"labels": {"confirmed.csv": confirmed}}, {"files": {"export.csv": rows}}]
    for arguments in inputs if labels_first else inputs[::-1]:
        run_ingestion(workspace, **arguments)
    run_ingestion(workspace, {"again.csv": rows})
    newest = read_stored_labels(workspace).groupby("transaction_id").is_fraud.last()
    assert set(newest.index[newest]) == set(confirmed.transaction_id)
