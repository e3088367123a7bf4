"""Deletes old reports and unused models.

Files are deleted before their ledger entries, so that the next run completes a pruning that was killed.
"""

from datetime import UTC, datetime, timedelta
from typing import get_args

from nightaudit.settings.operations import HousekeepingSettings
from nightaudit.storage.bundles import get_current_version, list_bundles, mark_model_pruned
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import remove_path
from nightaudit.workspace import Pipeline


def prune_workspace(ledger: Ledger, settings: HousekeepingSettings) -> None:
    """Apply the retention limits in `settings`. The caller must hold the workspace's lock."""
    for pipeline in get_args(Pipeline):
        if settings.models:
            _prune_models(ledger, pipeline, settings.models)
        if settings.report_days:
            _prune_reports(ledger, pipeline, datetime.now(UTC) - timedelta(days=settings.report_days))


def _prune_models(ledger: Ledger, pipeline: Pipeline, keep_count: int) -> None:
    current_version = get_current_version(ledger, pipeline)
    unused = [
        bundle.version for bundle in list_bundles(ledger, pipeline) if bundle.version != current_version
    ]
    for version in unused[keep_count:]:
        remove_path(ledger.workspace.state / "models" / version)
        mark_model_pruned(ledger, version)


def _prune_reports(ledger: Ledger, pipeline: Pipeline, cutoff: datetime) -> None:
    """Delete the reports of runs that started before `cutoff`, except the newest report."""
    reports = [(run, run.report_dir) for run in ledger.list_runs(pipeline) if run.report_dir]
    for run, report_dir in reports[1:]:
        if run.started_at < cutoff:
            remove_path(ledger.workspace.root / report_dir)
            ledger.unregister_report(run.run)
