import pytest
from pipeline_runs import run_flow
from stored_workspace_helpers import dump_ledger, execute_sql, read_salt

from nightaudit.errors import NightauditError
from nightaudit.operations.overview import describe_model_versions
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.migrations import FORMAT_VERSION


def read_all_files(workspace):
    return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}


def test_open_ledger_migrates_and_keeps_every_row_and_file(unpack):
    old_workspace = unpack()
    (_, rows), file_contents = dump_ledger(old_workspace), read_all_files(old_workspace)
    del file_contents[old_workspace.ledger_file]
    with open_ledger(old_workspace):
        pass
    version, migrated = dump_ledger(old_workspace)
    assert version == FORMAT_VERSION
    # A table may have gained trailing columns.
    row_prefixes = {
        row.rsplit(",", added_count)[0].removesuffix(");") for row in migrated for added_count in range(20)
    }
    assert {row.removesuffix(");") for row in rows if row.startswith("INSERT")} <= row_prefixes
    assert all(path.read_bytes() == content for path, content in file_contents.items())


def test_migrated_and_new_ledgers_get_distinct_salts(unpack, workspace):
    old_workspace = unpack()
    execute_sql(old_workspace, "DELETE FROM memory WHERE name = 'salt'")
    assert read_salt(old_workspace) == read_salt(old_workspace) != read_salt(workspace)
    assert len(read_salt(old_workspace)) == len(read_salt(workspace)) == 32


def test_workspace_of_a_newer_format_is_rejected_unchanged(unpack):
    newer_workspace = unpack()
    execute_sql(newer_workspace, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = read_all_files(newer_workspace)
    with pytest.raises(NightauditError, match="newer release"):
        run_flow(newer_workspace)
    assert read_all_files(newer_workspace) == before


@pytest.mark.parametrize("is_symlink", [False, True])
def test_migration_from_format_2_deletes_the_index_but_not_a_symlink_target(unpack, tmp_path, is_symlink):
    old_workspace = unpack("format-2")
    index_directory = old_workspace.state / "index"
    if is_symlink:
        index_directory.symlink_to(tmp_path)
    else:
        index_directory.mkdir()
    (index_directory / "part").touch()
    with open_ledger(old_workspace):
        assert not index_directory.exists()
    assert (tmp_path / "part").exists() == is_symlink


def test_migration_from_format_2_outdates_only_the_detector(unpack):
    with open_ledger(unpack("format-2")) as ledger:
        labels = {version.version: version.status_label for version in describe_model_versions(ledger)}
    assert labels == {"transactions-1": "outdated", "prices-1": "current"}
