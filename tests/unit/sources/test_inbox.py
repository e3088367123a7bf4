"""An I/O error or a reader bug is reported, affects no other file, and is not attributed to the file."""

import errno
import os
from pathlib import Path

import openpyxl
import pytest

from nightaudit.readers.table import read_table
from nightaudit.sources import inbox
from nightaudit.sources.file_results import finalize_file, read_input_file
from nightaudit.storage.inputs import list_rejected_files
from nightaudit.storage.run import begin_run
from nightaudit.summary import FileOutcome


@pytest.fixture
def run(workspace):
    with begin_run(workspace.root, "transactions") as run:
        yield run


@pytest.fixture
def write_csv_file(workspace):
    def write_csv_file(name, directory=None):
        path = (directory or workspace.get_inbox_directory("transactions")) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("timestamp,amount\n2026-01-13,5.00\n")
        return path

    return write_csv_file


def ingest_inbox(run, reader=read_table):
    """Return the message for each file that was processed, which is empty if it was accepted."""

    def accept_file(run, input_file, table):
        return FileOutcome(name=input_file.name, inbox=input_file.inbox, state="accepted")

    input_files = inbox.find_input_files(run.ledger, "transactions", "")
    outcomes = [
        finalize_file(run, read_input_file(input_file, reader), accept_file, "") for input_file in input_files
    ]
    return {outcome.name.removeprefix("inbox/transactions/"): outcome.message for outcome in outcomes}


def inject_os_error(patch, owner, function, name, code):
    original = getattr(owner, function)

    def fail_for_name(path, *args, **options):
        if Path(path).name == name:
            raise OSError(code, os.strerror(code), str(path))
        return original(path, *args, **options)

    patch.setattr(owner, function, fail_for_name)


def test_symlinks_are_followed_and_no_directory_is_read_twice(run, write_csv_file, tmp_path):
    directory = write_csv_file("z/own.csv").parents[1]
    (directory / "bank").symlink_to(write_csv_file("share/march/a.csv", tmp_path).parents[1])
    (directory / "latest").symlink_to("z")
    (directory / "z/up").symlink_to(run.workspace.root)
    (tmp_path / "share/loop").symlink_to(directory)
    write_csv_file(".hidden/b.csv")
    assert ingest_inbox(run) == {"bank/march/a.csv": "", "z/own.csv": ""}
    assert ingest_inbox(run) == {}


def test_broken_symlink_is_reported_until_its_target_exists(run, write_csv_file, tmp_path):
    (write_csv_file("a.csv").parent / "bank").symlink_to(tmp_path / "share")
    for _ in range(2):
        assert "No such file or directory" in ingest_inbox(run)["bank"]
    write_csv_file("share/b.csv", tmp_path)
    assert ingest_inbox(run) == {"bank/b.csv": ""}


def test_unavailable_inbox_is_not_treated_as_empty(workspace, tmp_path):
    workspace.get_inbox_directory("transactions").rmdir()
    workspace.get_inbox_directory("transactions").symlink_to(tmp_path / "share")
    with begin_run(workspace.root, "transactions") as run:
        assert "cannot be read" in ingest_inbox(run)["inbox/transactions"]


@pytest.mark.parametrize("code", [errno.EIO, errno.ESTALE, errno.EHOSTDOWN, errno.EACCES])
@pytest.mark.parametrize(
    ("owner", "function", "name"),
    [
        (os, "scandir", "bank"),
        (Path, "stat", "a.csv"),
        (Path, "open", "a.csv"),
        (Path, "read_bytes", "a.csv"),
    ],
)
def test_os_error_is_reported_and_not_recorded(run, write_csv_file, monkeypatch, owner, function, name, code):
    write_csv_file("bank/a.csv"), write_csv_file("b.csv")
    with monkeypatch.context() as patch:
        inject_os_error(patch, owner, function, name, code)
        messages = ingest_inbox(run)
    assert messages.pop("b.csv") == ""
    assert [os.strerror(code) in message for message in messages.values()] == [True]
    assert list_rejected_files(run.ledger) == []
    assert ingest_inbox(run) == {"bank/a.csv": ""}


def test_reader_bug_is_not_attributed_to_the_file_and_the_next_release_retries(
    run, write_csv_file, monkeypatch
):
    write_csv_file("a.csv"), write_csv_file("b.csv")
    messages = ingest_inbox(
        run, lambda path: path.no_such_thing if path.name == "a.csv" else read_table(path)
    )
    assert messages["b.csv"] == ""
    assert "nightaudit's reader failed on it (AttributeError)" in messages["a.csv"]
    assert ingest_inbox(run) == {}
    monkeypatch.setattr(inbox, "RELEASE", "99.0")
    assert ingest_inbox(run) == {"a.csv": ""}


def test_panic_in_the_workbook_library_affects_no_other_file(run, write_csv_file):
    workbook = openpyxl.Workbook()
    workbook.active.append(["timestamp", "amount"])
    workbook.active.append([-2e11, 5])
    workbook.active["A2"].number_format = "yyyy-mm-dd"
    workbook.save(write_csv_file("b.csv").with_name("a.xlsx"))
    messages = ingest_inbox(run)
    assert messages["b.csv"] == ""
    assert "reader failed on it (PanicException)" in messages["a.xlsx"]


def test_keyboard_interrupt_propagates(run, write_csv_file):
    def raise_interrupt(path):
        raise KeyboardInterrupt

    write_csv_file("a.csv")
    with pytest.raises(KeyboardInterrupt):
        ingest_inbox(run, raise_interrupt)
