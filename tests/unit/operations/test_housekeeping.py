import shutil
from datetime import UTC, datetime, timedelta

from operations_helpers import record_run

from nightaudit.operations.housekeeping import prune_workspace
from nightaudit.settings.operations import HousekeepingSettings
from nightaudit.storage.bundles import list_bundles, roll_back_model
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.run import edit_ledger


def record_runs(workspace, *ages_in_days):
    now = datetime.now(UTC)
    return [
        record_run(workspace, started_at=now - timedelta(days=age), model="promoted") for age in ages_in_days
    ]


def prune_and_list_versions(workspace, **settings):
    with edit_ledger(workspace) as ledger:
        prune_workspace(ledger, HousekeepingSettings(**settings))
        return [bundle.version for bundle in list_bundles(ledger, "transactions")]


def test_by_default_nothing_is_deleted(workspace):
    summaries = record_runs(workspace, 4000, 3000)
    assert len(prune_and_list_versions(workspace)) == 2
    assert all((workspace.root / summary.report_dir).exists() for summary in summaries)


def test_the_current_model_is_kept_regardless_of_age(workspace):
    record_runs(workspace, 4, 3, 2, 1)
    with edit_ledger(workspace) as ledger:
        roll_back_model(ledger, "transactions-1")
    # The state that a killed pruning would leave: the files are gone, but the ledger entry remains.
    shutil.rmtree(workspace.state / "models/transactions-2")
    assert prune_and_list_versions(workspace, models=1) == ["transactions-4", "transactions-1"]
    assert {path.name for path in (workspace.state / "models").iterdir()} == {
        "transactions-4",
        "transactions-1",
    }


def test_old_reports_and_their_links_are_deleted_except_the_latest(workspace):
    summaries = record_runs(workspace, 50, 40, 20)

    def check_reports_exist():
        with open_ledger(workspace) as ledger:
            linked = {run.report_dir for run in ledger.list_runs()}
        exists = [(workspace.root / summary.report_dir).exists() for summary in summaries]
        assert exists == [summary.report_dir in linked for summary in summaries]
        return exists

    prune_and_list_versions(workspace, report_days=45)
    assert check_reports_exist() == [False, True, True]
    prune_and_list_versions(workspace, report_days=1)
    assert check_reports_exist() == [False, False, True]
