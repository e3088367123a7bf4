import sqlite3

import pytest
from pydantic import ValidationError

from nightaudit.storage.metadata import CURRENT_MODEL, MASKING_SALT, MODEL_IS_PINNED, SOURCE_FORMATS
from nightaudit.storage.run import edit_ledger


@pytest.fixture
def ledger(workspace):
    with edit_ledger(workspace) as ledger:
        yield ledger


def test_insert_columns_respects_the_sqlite_variable_limit(ledger):
    ledger.execute("CREATE TEMP TABLE wide (a, b, c, d, e)")
    ledger.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
    ledger.insert_columns("wide", **dict.fromkeys("abcde", range(1000)))
    assert ledger.fetch_column("SELECT e FROM wide") == list(range(1000))


def test_metadata_is_stored_as_json_per_scope(ledger):
    ledger.set_metadata(CURRENT_MODEL["prices"], "prices-1")
    assert ledger.fetch_column("SELECT value FROM memory WHERE name = 'current prices'") == ['"prices-1"']
    assert ledger.get_metadata(CURRENT_MODEL["prices"]) == "prices-1"
    assert ledger.get_metadata(CURRENT_MODEL["transactions"]) is None


def test_modifying_a_default_value_does_not_change_the_default(ledger):
    ledger.get_metadata(SOURCE_FORMATS["labels"])["default"] = {"decimal": ","}
    assert ledger.get_metadata(SOURCE_FORMATS["labels"]) == {}


def test_metadata_of_the_wrong_type_raises(ledger):
    ledger.insert("memory", name="hold on prices", value="[]")
    with pytest.raises(ValidationError):
        ledger.get_metadata(MODEL_IS_PINNED["prices"])


def test_a_missing_salt_raises_instead_of_giving_a_default(ledger):
    ledger.execute("DELETE FROM memory WHERE name = 'salt'")
    with pytest.raises(ValidationError):
        ledger.get_metadata(MASKING_SALT)
