"""The files below a URL are ingested like inbox files, from a local directory and from S3."""

import socket
from pathlib import Path
from uuid import uuid4

import fsspec
import pandas as pd
import pytest
from ingestion import run_ingestion
from pipeline_runs import read_stored_transactions, select_days
from servers import HOST, PASSWORD
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.settings import Settings
from nightaudit.sources.object_store import open_store
from nightaudit.sources.remote import clear_removed_sources, list_sources
from nightaudit.storage.inputs import list_rejected_files
from nightaudit.storage.ledger import open_ledger, read_ledger_if_exists
from nightaudit.storage.run import begin_run
from nightaudit.transactions.history.transactions import History

ROW = "transaction_id,timestamp,amount\nt{0},2026-01-13 10:0{0},{1}\n"


class Lake:
    def __init__(self, filesystem, root, url, workspace):
        self.filesystem, self.root, self.url, self.workspace = filesystem, root, url, workspace
        self.configure()

    def configure(self, url=None, extra_settings=""):
        self.workspace.settings_file.write_text(
            f'[transactions.sources.lake]\nurl = "{url or self.url}"\n{extra_settings}'
        )

    def write_files(self, contents):
        self.filesystem.pipe({f"{self.root}/{name}": text.encode() for name, text in contents.items()})

    def ingest(self):
        files = run_ingestion(self.workspace, allow_rejection=True)
        return {file.name.removeprefix("sources/transactions/lake/"): file.state for file in files}

    def ingest_expecting_error(self):
        (file,) = run_ingestion(self.workspace, allow_rejection=True)
        assert file.state == "refused" and PASSWORD not in file.message
        return file.message


@pytest.fixture
def local_store(workspace):
    (workspace.root / "lake").mkdir()
    return Lake(fsspec.filesystem("file", auto_mkdir=True), f"{workspace.root}/lake", "lake", workspace)


@pytest.fixture
def bucket(s3, workspace):
    root = f"{s3.bucket}/{uuid4().hex}"
    return Lake(s3.open_filesystem(), root, f"s3://{root}/", workspace)


@pytest.fixture(params=["local_store", "bucket"])
def lake(request):
    return request.getfixturevalue(request.param)


def test_only_new_and_changed_files_are_downloaded(lake, monkeypatch):
    assert list(lake.ingest().values()) == ["empty"]
    ignored_files = dict.fromkeys(
        ["_SUCCESS", "_temporary/0/c.csv", ".d.crc", "e.csv.part", "f_$folder$"], "x"
    )
    lake.write_files({"a.csv": ROW.format(1, 5), "march [1]/a.csv": ROW.format(2, 6), **ignored_files})
    assert lake.ingest() == {"a.csv": "accepted", "march [1]/a.csv": "accepted"}
    with monkeypatch.context() as patch:
        patch.setattr(type(lake.filesystem), "_open", None)
        assert lake.ingest() == {}
    lake.write_files({"a.csv": ROW.format(1, 7), "march [1]/a.csv": ROW.format(2, 6)})
    assert lake.ingest() == {"a.csv": "accepted"}
    assert sorted(
        zip(*read_stored_transactions(lake.workspace)[["amount", "source"]].T.values, strict=True)
    ) == [
        (6, "lake"),
        (7, "lake"),
    ]


def test_url_can_name_one_file_and_a_pattern_can_filter(lake):
    lake.write_files({"a.csv": ROW.format(1, 5), "b.csv": ROW.format(2, 5), "notes.txt": "Hello"})
    lake.configure(f"{lake.url.rstrip('/')}/a.csv")
    assert lake.ingest() == {"a.csv": "accepted"}
    lake.configure(extra_settings='files = "*.CSV"')
    assert lake.ingest() == {"b.csv": "accepted"}


def test_rejection_is_kept_until_the_file_or_its_source_is_removed(local_store):
    local_store.write_files({"a.csv": ROW.format(1, 5), "b.csv": "a,b\n1,2\n", "c.csv": "a,b\n1,3\n"})
    assert local_store.ingest() == {"a.csv": "accepted", "b.csv": "refused", "c.csv": "refused"}
    local_store.ingest()
    local_store.filesystem.rm(f"{local_store.root}/b.csv")
    assert local_store.ingest() == {}
    assert [file.name for file in read_ledger_if_exists(local_store.workspace, list_rejected_files)] == [
        "sources/transactions/lake/c.csv"
    ]
    local_store.workspace.settings_file.write_text("")
    with begin_run(local_store.workspace.root, "transactions") as run:
        clear_removed_sources(run, "transactions")
        assert list_rejected_files(run.ledger) == []


def test_partition_directories_become_columns(lake):
    rows = select_days(0, 1).head(40)[["transaction_id", "timestamp", "amount"]]
    rows = rows.assign(account_id=["007", "a/b"] * 20, date="2026-01-01", year=2026, country="DE")
    rows.to_parquet(
        lake.root, filesystem=lake.filesystem, partition_cols=["year", "date", "country", "account_id"]
    )
    assert list(lake.ingest().values()) == ["accepted"] * 2
    with open_ledger(lake.workspace) as ledger:
        stored_rows = History(ledger).read(
            History(ledger).list_parts(), ["transaction_id", "account_id"], extra_columns=None
        )
    assert dict(zip(stored_rows.transaction_id, stored_rows.account_id, strict=True)) == dict(
        zip(rows.transaction_id, rows.account_id, strict=True)
    )
    assert list(stored_rows.iloc[0])[2:] == ["DE"]


def test_date_partition_is_added_if_the_table_has_no_date_column(local_store):
    pd.DataFrame({"date": ["2026-01-13"], "amount": [1.234]}).to_parquet(
        local_store.root, partition_cols=["date"]
    )
    local_store.ingest()
    assert list(read_stored_transactions(local_store.workspace).loc[0, ["timestamp", "amount"]]) == [
        pd.Timestamp("2026-01-13", tz="UTC"),
        1.234,
    ]


def test_listing_includes_more_than_a_thousand_objects(bucket, tmp_path):
    bucket.write_files({f"{number // 1005}/{number:04}.csv": "x" for number in range(1010)})
    workspace = bucket.workspace
    (source,) = list_sources(Settings.load(workspace.settings_file), workspace.root, "transactions")
    assert [int(entry.name[-8:-4]) for entry in open_store(source).list_entries(tmp_path)] == list(
        range(1010)
    )


def test_check_reads_the_newest_file_and_stores_nothing(lake):
    lake.write_files({"a.csv": ROW.format(1, 5)}), lake.write_files({"b.csv": ROW.format(2, 6)})
    result = CliRunner().invoke(app, ["check", "transactions", "lake", "-w", str(lake.workspace.root)])
    assert "sources/transactions/lake/b.csv can be read" in result.output
    assert list(lake.workspace.state.iterdir()) == []


def test_missing_bucket_or_directory_is_an_error(lake):
    lake.configure("s3://no-such-bucket/exports" if "s3:" in lake.url else "no-such-directory")
    assert "it does not exist" in lake.ingest_expecting_error()


def test_directory_marker_objects_are_ignored(bucket):
    bucket.write_files({"march/a.csv": ROW.format(1, 5)})
    name, _, root = bucket.root.partition("/")
    for key in f"{root}/", f"{root}/april/":
        bucket.filesystem.call_s3("put_object", Bucket=name, Key=key)
    assert bucket.ingest() == {"march/a.csv": "accepted"}


def test_permissions_for_one_prefix_are_sufficient(bucket, monkeypatch):
    bucket.filesystem.pipe("risk/open/a.csv", ROW.format(1, 5).encode())
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    assert "Check the credentials and permissions" in bucket.ingest_expecting_error()
    bucket.configure("s3://risk/open/")
    assert bucket.ingest() == {"a.csv": "accepted"}


def test_invalid_credentials_are_reported(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{PASSWORD}x")
    assert "Check the credentials" in bucket.ingest_expecting_error()


def test_unresponsive_store_times_out_and_the_next_run_ingests_its_files(bucket, monkeypatch):
    bucket.write_files({"a.csv": ROW.format(1, 5)})
    bucket.configure(extra_settings="timeout_seconds = 1")
    with socket.create_server((HOST, 0)) as unresponsive_server, monkeypatch.context() as patch:
        for name in "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3":
            patch.setenv(name, f"http://{HOST}:{unresponsive_server.getsockname()[1]}")
        assert "it did not respond within 1 seconds" in bucket.ingest_expecting_error()
    bucket.configure()
    assert bucket.ingest() == {"a.csv": "accepted"}


def test_missing_driver_is_reported(local_store):
    fsspec.register_implementation("vault", "no_such_library.Files", clobber=True, errtxt="It needs vaultfs")
    local_store.configure("vault://exports")
    assert (
        "its driver is not installed: It needs vaultfs.\nInstall it" in local_store.ingest_expecting_error()
    )


def test_symlinks_to_files_and_directories_are_followed(local_store, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for number, file in enumerate([outside / "a.csv", tmp_path / "b.csv"]):
        file.write_text(ROW.format(number, 5))
    for link in outside, tmp_path / "b.csv":
        Path(local_store.root, link.name).symlink_to(link)
    assert local_store.ingest() == {"b.csv": "accepted", "outside/a.csv": "accepted"}
    (tmp_path / "b.csv").write_text(ROW.format(2, 5))
    assert local_store.ingest() == {"b.csv": "accepted"}
