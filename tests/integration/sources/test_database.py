"""Each row of a query is ingested exactly once, from SQLite and from PostgreSQL."""

import signal
import sys
from contextlib import closing
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from ingestion import read_report_table, run_ingestion
from pipeline_runs import read_stored_labels, read_stored_transactions, write_input_file
from servers import PASSWORD
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import NightauditError, UsageError
from nightaudit.sources import database, query
from nightaudit.storage.inputs import list_rejected_files
from nightaudit.storage.ledger import read_ledger_if_exists

COLUMNS = "transaction_id text, paid_on timestamp, account_id text, amount numeric, loaded_at timestamp"
LOAD_TIME = datetime(2026, 3, 2, 1)


class Database:
    def __init__(self, url, workspace):
        self.engine, self.workspace = sa.create_engine(url, poolclass=sa.NullPool), workspace
        self.create_table(COLUMNS)
        self.configure()

    def create_table(self, columns, table="payments"):
        self.execute(f"DROP TABLE IF EXISTS {table}")
        self.execute(f"CREATE TABLE {table} ({columns})")

    def configure(self, query="SELECT * FROM payments", cursor="loaded_at", extra_settings=""):
        keys = f'database = "$CORE_URL"\nquery = """{query}"""\ncursor = "{cursor}"\n{extra_settings}'
        self.workspace.settings_file.write_text(f"[transactions.sources.core]\n{keys}")

    def execute(self, statement, values=None):
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), values)

    def insert_rows(self, *numbers, hours=0, cursor="time", connection=None):
        cursor = str(LOAD_TIME + timedelta(hours=hours)) if cursor == "time" else cursor
        rows = [
            {"id": f"t{n}", "at": f"2026-03-01 10:{n % 60:02}:00", "amount": n + 0.5, "cursor": cursor}
            for n in numbers
        ]
        statement = "INSERT INTO payments VALUES (:id, :at, '007', :amount, :cursor)"
        if self.engine.name == "postgresql":
            statement = statement.replace(":at", "CAST(:at AS timestamp)")
            for row in rows:
                row["cursor"] = datetime.fromisoformat(cursor) if isinstance(cursor, str) else cursor
        connection.execute(sa.text(statement), rows) if connection else self.execute(statement, rows)

    def ingest(self):
        """Run ingestion and return the numbers of rows read and accepted."""
        files = run_ingestion(self.workspace)
        return sum(file.read for file in files), sum(file.accepted for file in files)

    def ingest_expecting_error(self):
        (file,) = run_ingestion(self.workspace, allow_rejection=True)
        assert file.state == "refused"
        assert len(file.message.splitlines()) <= 4 and PASSWORD not in file.message
        return file.message


@pytest.fixture
def pg(postgres, workspace, monkeypatch):
    monkeypatch.setenv("CORE_URL", postgres.url)
    return Database(postgres.url, workspace)


@pytest.fixture
def sqlite(workspace, monkeypatch):
    monkeypatch.setenv("CORE_URL", "sqlite:///core.db")
    return Database(f"sqlite:///{workspace.root}/core.db", workspace)


@pytest.fixture(params=["sqlite", "pg"])
def db(request):
    return request.getfixturevalue(request.param)


def test_late_rows_and_rows_at_the_last_cursor_value_are_ingested_once(db):
    assert db.ingest() == (0, 0)
    db.insert_rows(1, 2)
    assert [db.ingest(), db.ingest()] == [(2, 2), (0, 0)]
    db.insert_rows(3), db.insert_rows(4, hours=-23), db.insert_rows(5, hours=100)
    assert [db.ingest(), db.ingest()] == [(3, 3), (0, 0)]
    db.insert_rows(6, hours=40)
    assert db.ingest() == (0, 0)
    db.configure(extra_settings="reread = 72")
    assert db.ingest() == (1, 1)
    rows = read_stored_transactions(db.workspace)
    assert sorted(rows.amount) == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
    assert {*rows.account_id, *rows.source} == {"007", "core"}


def test_transaction_open_during_a_run_is_ingested_by_the_next(pg):
    with pg.engine.begin() as slow:
        pg.insert_rows(1, connection=slow)
        pg.insert_rows(2, hours=1)
        assert pg.ingest() == (1, 1)
    assert pg.ingest() == (1, 1)


def test_future_or_null_cursor_value_hides_no_other_rows(db):
    db.insert_rows(1), db.insert_rows(2, cursor="2099-01-01 00:00:00"), db.insert_rows(3, cursor=None)
    assert db.ingest() == (3, 3)
    db.insert_rows(4, hours=1), db.insert_rows(5, cursor=None)
    assert [db.ingest(), db.ingest()] == [(2, 2), (0, 0)]


def test_numeric_cursor_handles_large_values_and_resets(db, monkeypatch):
    monkeypatch.setattr(query, "NUMERIC_CURSOR_LAG_ROWS", 1)
    db.create_table(COLUMNS.replace("loaded_at timestamp", "loaded_at bigint"))
    db.insert_rows(1, cursor=2**62 + 1)
    assert db.ingest() == (1, 1)
    db.insert_rows(2, cursor=2**62 - 9_999), db.insert_rows(3, cursor=2**62 - 10_000)
    assert db.ingest() == (1, 1)
    db.execute("UPDATE payments SET loaded_at = 1")
    assert db.ingest() == (3, 1)


def test_outlier_cursor_value_hides_no_later_rows(db):
    db.create_table(COLUMNS.replace("loaded_at timestamp", "loaded_at bigint"))
    db.insert_rows(1, cursor=1), db.insert_rows(2, cursor=999_999_999)
    assert db.ingest() == (2, 2)
    db.insert_rows(3, cursor=2)
    assert db.ingest() == (1, 1)


def test_changed_database_url_resets_the_cursor(sqlite, monkeypatch):
    sqlite.insert_rows(1, hours=100)
    assert sqlite.ingest() == (1, 1)
    other = Database(f"sqlite:///{sqlite.workspace.root}/other.db", sqlite.workspace)
    other.insert_rows(2), other.insert_rows(3, hours=100)
    monkeypatch.setenv("CORE_URL", "sqlite:///other.db")
    assert other.ingest() == (2, 2)


def test_two_id_candidates_are_rejected_until_one_is_configured(sqlite):
    sqlite.insert_rows(1, 2)
    statement = "SELECT transaction_id AS id, 70 AS payment_id, paid_on, amount, loaded_at FROM payments"
    sqlite.configure(statement, extra_settings='columns.timestamp = "paid_on"')
    assert "columns.transaction_id" in sqlite.ingest_expecting_error()
    sqlite.configure(statement, extra_settings='columns = { timestamp = "paid_on", transaction_id = "id" }')
    assert sqlite.ingest() == (2, 2)


def test_case_row_labels_its_payment_and_a_repeat_overrides_no_later_label(sqlite):
    sqlite.insert_rows(1, 2)
    sqlite.create_table("id text, payment_id text, is_fraud integer, changed integer", "cases")
    sqlite.execute("INSERT INTO cases VALUES ('t1', 't2', 0, 1)")
    sqlite.configure(
        extra_settings='[labels]\ndatabase = "$CORE_URL"\nquery = "SELECT * FROM cases"\ncursor = "changed"'
    )
    sqlite.ingest()
    run_ingestion(sqlite.workspace, labels={"verdict.csv": "transaction_id,is_fraud\nt2,fraud"})
    sqlite.execute("UPDATE cases SET changed = 2")
    sqlite.ingest()
    labels = read_stored_labels(sqlite.workspace)[["transaction_id", "is_fraud"]]
    assert labels.to_numpy().tolist() == [["t2", False], ["t2", True]]


def test_changed_or_reverted_row_is_a_correction(db):
    db.insert_rows(1, 2)
    db.ingest()
    for day, amount, corrections in (3, 1.5, 0), (4, 9, 1), (5, 1.5, 1):
        change = f"amount = {amount}, loaded_at = '2026-03-0{day} 00:00:00'"
        db.execute(f"UPDATE payments SET {change} WHERE transaction_id = 't1'")
        assert db.ingest() == (1, corrections)
        assert sorted(read_stored_transactions(db.workspace).amount) == sorted([amount, 2.5])
    assert len(read_report_table(db.workspace, "corrections.csv")) == 2


@pytest.mark.parametrize(
    ("columns", "cursor", "extra_columns"),
    [
        ("transaction_id, paid_on, loaded_at", "loaded_at", []),
        ("transaction_id AS id, paid_on, loaded_at", "LOADED_AT", []),
        ("transaction_id, paid_on, 7 AS id", "id", []),
        ("transaction_id, paid_on AS created_at, loaded_at AS due", "created_at", ["due"]),
        ("transaction_id, paid_on AS timestamp, loaded_at AS created_at", "created_at", []),
    ],
)
def test_cursor_column_is_dropped_unless_it_maps_to_a_field(sqlite, tmp_path, columns, cursor, extra_columns):
    sqlite.insert_rows(1)
    sqlite.configure(f"SELECT {columns}, amount FROM payments", cursor)
    call = ["check", "transactions", "core", "-w", sqlite.workspace.root, "--output", tmp_path / "rows.csv"]
    result = CliRunner().invoke(app, list(map(str, call)), catch_exceptions=False)
    assert "sources/transactions/core can be read" in result.output
    header, row = (tmp_path / "rows.csv").read_text(encoding="utf-8-sig").splitlines()
    assert row.startswith("t1,2026-03-01T10:01:00")
    assert header.partition("is_fraud")[2].split(",")[1:] == extra_columns
    assert list(sqlite.workspace.state.iterdir()) == []


def test_primary_key_can_be_the_cursor(sqlite):
    sqlite.insert_rows(1, 2)
    sqlite.configure("SELECT rowid AS id, paid_on, amount FROM payments", "id")
    assert [sqlite.ingest(), sqlite.ingest()] == [(2, 2), (0, 0)]
    assert sorted(read_stored_transactions(sqlite.workspace).transaction_id) == ["1", "2"]


def test_check_reports_source_names_and_errors(sqlite, monkeypatch):
    def run_check(name):
        CliRunner().invoke(app, ["check", "transactions", name], catch_exceptions=False)

    monkeypatch.chdir(sqlite.workspace.root)
    with pytest.raises(UsageError, match="are: core"):
        run_check("cor")
    with pytest.raises(NightauditError, match="returns no rows"):
        run_check("core")
    monkeypatch.delenv("CORE_URL")
    with pytest.raises(NightauditError, match=r"CORE_URL is not set.\nSet it"):
        run_check("core")


def test_rejected_result_is_queried_again_and_its_rejection_cleared(sqlite, monkeypatch):
    monkeypatch.setattr(query, "CHUNK_ROWS", 2)
    monkeypatch.setattr(database, "MAX_PART_BYTES", 1)
    sqlite.insert_rows(1, 2), sqlite.insert_rows(30, 40, hours=50), sqlite.insert_rows(5, hours=100)
    sqlite.configure(extra_settings="max_amount = 20")
    files = run_ingestion(sqlite.workspace, allow_rejection=True)
    assert sorted(file.state for file in files) == ["accepted", "accepted", "refused"]
    sqlite.configure()
    assert [sqlite.ingest(), sqlite.ingest()] == [(5, 2), (0, 0)]
    assert read_ledger_if_exists(sqlite.workspace, list_rejected_files) == []


def test_corrected_quarantine_row_returns_to_its_source(sqlite):
    sqlite.insert_rows(1, 2, 3)
    sqlite.execute("UPDATE payments SET amount = 'abc' WHERE transaction_id = 't2'")
    (file,) = run_ingestion(sqlite.workspace)
    assert sqlite.ingest() == (0, 0)
    corrected = (
        (sqlite.workspace.root / file.quarantine_file).read_text(encoding="utf-8").replace("abc", "2.5")
    )
    write_input_file(sqlite.workspace, "corrected.csv", corrected)
    assert sqlite.ingest() == (1, 1)
    assert list(read_stored_transactions(sqlite.workspace).source) == ["core"] * 3


def test_payment_marked_as_fraud_later_gets_its_label(sqlite):
    sqlite.insert_rows(1, 2)
    sqlite.configure("SELECT *, loaded_at > '2026-03-03' AS is_fraud FROM payments")
    sqlite.ingest()
    sqlite.execute("UPDATE payments SET loaded_at = '2026-03-04' WHERE transaction_id = 't2'")
    sqlite.ingest()
    labels = read_stored_labels(sqlite.workspace)
    assert list(labels[labels.is_fraud == 1].transaction_id) == ["t2"]


def test_label_from_a_query_can_change_twice(db):
    db.insert_rows(1, 2)
    db.create_table("payment text, fraud boolean, revision integer", "cases")
    keys = 'query = "SELECT * FROM cases"\ncursor = "revision"\ncolumns.transaction_id = "payment"'
    db.configure(extra_settings=f'[labels]\ndatabase = "$CORE_URL"\n{keys}')
    db.execute("INSERT INTO cases VALUES ('t1', true, 0)")
    for revision, verdict in enumerate([True, False, True], 1):
        db.execute(f"UPDATE cases SET fraud = {verdict}, revision = {revision}")
        db.ingest()
        assert read_stored_labels(db.workspace).is_fraud.iloc[-1] == verdict


def test_query_can_contain_colons_percent_signs_comments_and_a_semicolon(db):
    db.insert_rows(1, 2)
    db.configure(
        "WITH p AS (SELECT *, ' :x 5%' AS type FROM payments) SELECT * FROM p WHERE type LIKE '%x%' -- all\n;"
    )
    assert db.ingest() == (2, 2)
    assert set(read_stored_transactions(db.workspace).type) == {":x 5%"}


def test_postgres_types_are_converted_losslessly(pg, tmp_path):
    columns = "id uuid, paid_on timestamptz, amount numeric(12, 3), online boolean, extra jsonb, fee float8"
    pg.create_table(f"{columns}, loaded_at date")
    key = "00000000-0000-0000-0000-00000000000"
    pg.execute(
        f"""INSERT INTO payments VALUES ('{key}1', '2026-03-01 10:00:00.5+02', 1.234, true,
        '{{"a": 1}}', 0.1, now()),
        ('{key}2', '2026-03-01 10:00-05', 1234, NULL, NULL, 'NaN', now())"""
    )
    pg.configure("SELECT *, 7::text AS type FROM payments")
    assert [pg.ingest(), pg.ingest()] == [(2, 2), (0, 0)]
    rows = read_stored_transactions(pg.workspace).sort_values("timestamp")
    assert list(rows.transaction_id) == [f"{key}1", f"{key}2"]
    assert list(rows.amount) == [1.234, 1234]
    assert list(rows.timestamp.dt.strftime("%H:%M:%S.%f")) == ["08:00:00.500000", "15:00:00.000000"]


def test_server_timezone_and_date_style_change_no_timestamp(pg, postgres, monkeypatch):
    pg.create_table(COLUMNS.replace("timestamp", "timestamptz"))
    pg.execute("INSERT INTO payments VALUES ('t1', '2026-03-01 10:00Z', 'a', 5, now())")
    monkeypatch.setenv("CORE_URL", f"{postgres.url}?options=-cDateStyle=SQL,DMY -cTimeZone=Asia/Kolkata")
    assert [pg.ingest(), pg.ingest()] == [(1, 1), (0, 0)]
    assert read_stored_transactions(pg.workspace).timestamp[0].isoformat() == "2026-03-01T10:00:00+00:00"


def test_query_cannot_write(pg):
    pg.insert_rows(1)
    pg.execute("CREATE SEQUENCE IF NOT EXISTS tickets")
    pg.configure("SELECT *, nextval('tickets') FROM payments")
    assert "read-only transaction" in pg.ingest_expecting_error()


@pytest.mark.parametrize(
    ("statement", "cursor", "expected_text"),
    [
        ("SELECT * FROM paiments", "loaded_at", "paiments"),
        ("DELETE FROM payments RETURNING *", "loaded_at", "It must be one SELECT"),
        ("SELECT * FROM payments", "loaded", "Its columns are transaction_id, paid_on"),
        ("SELECT * FROM payments", "account_id", "neither times nor numbers"),
        ("SELECT transaction_id, paid_on, loaded_at FROM payments", "loaded_at", "no column for amount"),
    ],
)
def test_invalid_query_is_explained_and_loses_no_row(db, statement, cursor, expected_text):
    db.insert_rows(1)
    db.configure(statement, cursor)
    assert (
        expected_text in (message := db.ingest_expecting_error()) and "[transactions.sources.core]" in message
    )
    db.configure()
    assert db.ingest() == (1, 1)


def test_invalid_url_error_omits_the_password(pg, postgres, monkeypatch):
    for url, expected_text in {
        postgres.url.replace(PASSWORD, f"{PASSWORD}x"): "authentication failed",
        postgres.url.replace(PASSWORD, f"x@{PASSWORD}"): "%40",
        postgres.url.replace("postgresql://", ""): "not a database URL",
        postgres.url.removesuffix("postgres") + PASSWORD: '"***" does not exist',
        postgres.url.replace("postgresql", "postgresql+nonesuch"): "driver is not installed",
    }.items():
        monkeypatch.setenv("CORE_URL", url)
        assert expected_text in pg.ingest_expecting_error()
    monkeypatch.setenv("CORE_URL", postgres.url.replace("postgresql", "postgres"))
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install '.[postgres]'" in pg.ingest_expecting_error()


def test_missing_sqlite_file_is_not_created(sqlite):
    (file := sqlite.workspace.root / "core.db").unlink()
    assert "there is no readable file" in sqlite.ingest_expecting_error()
    assert not file.exists()


@pytest.mark.parametrize("failure", ["crash", "hang"])
def test_database_failure_during_a_read_loses_and_duplicates_no_row(pg, postgres, monkeypatch, failure):
    pg.insert_rows(1, 2)
    pg.ingest()
    pg.insert_rows(*range(3, 11), hours=1)
    pg.configure(extra_settings="timeout_seconds = 3")
    stream_query = query.stream_query

    def stream_then_fail(*arguments):
        with closing(stream_query(*arguments)) as chunks:
            for number, chunk in enumerate(chunks):
                yield chunk
                if number == 3:
                    postgres.kill() if failure == "crash" else postgres.send_signal(signal.SIGSTOP)

    with monkeypatch.context() as patch:
        patch.setattr(query, "CHUNK_ROWS", 2)
        patch.setattr(database, "stream_query", stream_then_fail)
        try:
            messages = pg.ingest_expecting_error(), pg.ingest_expecting_error()
        finally:
            postgres.kill()
            postgres.start()
    assert all("Check that it is up" in message for message in messages)
    assert pg.ingest() == (8, 8)
    assert len(read_stored_transactions(pg.workspace)) == 10


def test_run_without_new_rows_scans_only_the_window(pg):
    pg.execute("DROP TABLE payments")
    pg.execute(
        "CREATE TABLE payments AS SELECT n AS id, n / 8.0 AS amount, t AS paid_on, t AS loaded_at"
        " FROM generate_series(1, 20000) n,"
        " LATERAL (SELECT timestamp '2026-01-01' + n * interval '1 minute' t) t;"
        "CREATE INDEX ON payments (loaded_at); ANALYZE payments"
    )
    assert pg.ingest() == (20_000, 20_000)
    scanned_row_counts = []

    @sa.event.listens_for(sa.Engine, "rollback")
    def record_row_count(connection):
        statistics_query = (
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'payments'"
        )
        scanned_row_counts.extend(
            connection.connection.driver_connection.execute(statistics_query).fetchone()
        )

    try:
        assert pg.ingest() == (0, 0)
    finally:
        sa.event.remove(sa.Engine, "rollback", record_row_count)
    assert 24 * 60 <= max(scanned_row_counts) < 24 * 60 + 50


def test_unchanged_large_window_is_counted_instead_of_reread(db, monkeypatch):
    monkeypatch.setattr(query, "LARGE_WINDOW_ROWS", 3)
    db.insert_rows(1, 2, 3, 4)
    db.ingest()
    with monkeypatch.context() as patch:
        patch.delattr(query, "Chunk")
        assert db.ingest() == (0, 0)
    db.insert_rows(5)
    assert db.ingest() == (1, 1)
