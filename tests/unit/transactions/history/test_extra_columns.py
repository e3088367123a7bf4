"""Extra columns, from the input file through the history to its readers."""

import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.parsing.quarantine import write_quarantine
from nightaudit.sources.file_results import FileResult
from nightaudit.sources.inbox import InputFile
from nightaudit.storage.run import begin_run
from nightaudit.transactions.extra_columns import list_extra_columns
from nightaudit.transactions.history.keys import add_key_columns
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.intake.staging import stage
from nightaudit.transactions.intake.storing import store_files

HEADER = "transaction_id,timestamp,amount"


@pytest.fixture
def run(workspace):
    with begin_run(workspace.root, "transactions") as run:
        yield run


@pytest.fixture
def store_file(run, parse_transactions):
    def store_file(content):
        input_file = InputFile(run.workspace.root, "file.csv", "transactions", "", "", 0)
        return store_files(
            run, [FileResult(input_file, stage(parse_transactions(content), run.scratch_directory))]
        )[0]

    return store_file


def extract_extra_columns(rows):
    extra_columns = rows[list_extra_columns(rows.columns)]
    return {name: cells.astype("str").fillna("-").tolist() for name, cells in extra_columns.items()}


def read_extra_columns(run, extra_columns):
    history = History(run.ledger)
    return extract_extra_columns(history.read(history.list_parts(), ["key"], extra_columns=extra_columns))


def test_extra_columns_are_stripped_text_and_missing_where_blank(parse_transactions):
    rows = parse_transactions(
        f"{HEADER},Zip,zip,fee\na,2026-01-13,1, 007 ,NA,1.50\nb,2026-01-13,2,,x, \n"
    ).rows
    assert extract_extra_columns(rows) == {
        "row Zip": ["007", "-"],
        "row zip (2)": ["NA", "x"],
        "row fee": ["1.50", "-"],
    }


@pytest.mark.parametrize("columns", [{"is_fraud": ""}, {"is_fraud": "outcome"}])
def test_label_column_is_never_an_extra_column(parse_transactions, columns):
    rows = parse_transactions(
        f"{HEADER},Is Fraud?,TX_FRAUD,outcome,os\na,2026-01-13,1,1,1,1,x\n", columns=columns
    ).rows
    assert set(extract_extra_columns(rows)) - {"row outcome"} == {"row os"}
    assert ("row outcome" in rows) == (columns["is_fraud"] == "")


def test_extra_columns_do_not_affect_row_identity(parse_transactions):
    checked = parse_transactions(f"{HEADER},note\na,2026-01-13,1,first\na,2026-01-13,1,second\n")
    assert (extract_extra_columns(checked.rows), checked.duplicate) == ({"row note": ["first"]}, 1)
    without_note, with_note = (
        parse_transactions("date,amount\n2026-01-13,1\n"),
        parse_transactions("date,amount,note\n2026-01-13,1,x\n"),
    )
    assert add_key_columns(without_note.rows)[["key", "content"]].equals(
        add_key_columns(with_note.rows)[["key", "content"]]
    )


def test_extra_columns_survive_quarantine(parse_transactions, tmp_path):
    valid_lines = "a,2026-01-13,1,x,y\nb,2026-01-13,2,x,y\n"
    write_quarantine(
        parse_transactions(f"{HEADER},reason,zip\n{valid_lines}c,2026-01-13,abc,=1+1,007\n").quarantined,
        tmp_path / "q",
    )
    resubmitted = parse_transactions((tmp_path / "q").read_bytes().replace(b"abc", b"3"))
    assert extract_extra_columns(resubmitted.rows) == {"row reason": ["=1+1"], "row zip": ["007"]}


def test_extra_columns_may_be_added_removed_or_respelled_between_files(run, store_file):
    store_file(f"{HEADER}\na,2026-01-13,1\n")
    store_file(f"{HEADER},Device ID,v,v.2\nd,2026-01-15,1,p,1,\nb,2026-01-14,1,q,,\n")
    store_file(f"{HEADER},device_id\nc,2026-01-14 12:00,1,p\ne,2026-01-16,1,\n")
    device, missing = ["-", "q", "p", "p", "-"], ["-"] * 5
    assert read_extra_columns(run, None) == {"row device_id": device, "row v": [*"---1-"], "row v.2": missing}
    assert read_extra_columns(run, ["DeviceId", "never"]) == {"row DeviceId": device, "row never": missing}
    assert read_extra_columns(run, []) == {}


def test_requested_extra_columns_are_missing_if_the_history_lacks_them(run, store_file):
    assert (read_extra_columns(run, None), read_extra_columns(run, ["device"])) == ({}, {"row device": []})
    store_file(f"{HEADER}\na,2026-01-13,1\n")
    assert (read_extra_columns(run, None), read_extra_columns(run, ["device"])) == ({}, {"row device": ["-"]})


def test_extra_value_filled_in_later_is_not_stored_even_with_a_correction(run, store_file):
    store_file(f"{HEADER},dispute,os\na,2026-01-13,1,,x\nb,2026-01-14,1,,y\n")
    later_lines = "a,2026-01-13,1,stolen,1\nb,2026-01-14,2,lost,1\nc,2026-01-15,2,none,0\n"
    assert store_file(f"{HEADER},Dispute,refunded\n{later_lines}").accepted == 2
    assert read_extra_columns(run, ["dispute", "os", "refunded"]) == {
        "row dispute": ["-", "-", "none"],
        "row os": ["x", "y", "-"],
        "row refunded": ["-", "-", "0"],
    }


def test_explain_shows_extra_columns_with_cards_masked(workspace, run, store_file):
    store_file(
        f"{HEADER},device,payer,note\na,2026-01-13,1,old,,\nb,2026-01-14,1,[red]new,4111111111111234,\n"
    )
    run.ledger.connection.commit()
    result = CliRunner().invoke(
        app, ["explain", "b", "--workspace", str(workspace.root)], catch_exceptions=False
    )
    assert "device: [red]new\n  payer: •••• 1234" in result.output
    assert "note" not in result.output
