"""A workspace of each format can be opened. `make stored-workspace` archives the current format."""

from stored_workspace_helpers import parametrize_formats

from nightaudit.operations.verification import verify_workspace
from nightaudit.storage.run import edit_ledger

SCHEMA_QUERY = "SELECT sql FROM sqlite_master ORDER BY name"


@parametrize_formats(1)
def test_stored_workspace_verifies_and_has_the_schema_of_a_new_one(unpack, workspace, name):
    with edit_ledger(unpack(name)) as ledger, edit_ledger(workspace) as new_ledger:
        assert [notice.text for notice in verify_workspace(ledger) if notice.level == "problem"] == []
        assert ledger.fetch_column(SCHEMA_QUERY) == new_ledger.fetch_column(SCHEMA_QUERY)
