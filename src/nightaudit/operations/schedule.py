"""Computes when runs are due, and whether one was missed."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from nightaudit.operations.serving import get_first_serve_time
from nightaudit.settings import Settings
from nightaudit.storage.ledger import Ledger, RunRecord
from nightaudit.storage.lock import is_locked
from nightaudit.storage.run import INTERRUPTED_HEADLINE
from nightaudit.workspace import Pipeline


def get_cron_expression(settings: Settings, pipeline: Pipeline) -> str:
    return getattr(settings.schedule, pipeline)


def get_next_run_time(settings: Settings, pipeline: Pipeline, after: datetime) -> datetime | None:
    """Return the first scheduled time of `pipeline` later than `after`, or None if it has no schedule."""
    if not (expression := get_cron_expression(settings, pipeline)):
        return None
    times = CronSim(expression, after.astimezone(ZoneInfo(settings.timezone)))
    # Compared in UTC: when daylight saving time ends, a later local time can be an earlier instant.
    return next((time for time in times if time.astimezone(UTC) > after.astimezone(UTC)), None)


def find_missed_run_time(
    ledger: Ledger, settings: Settings, pipeline: Pipeline, cutoff: datetime
) -> datetime | None:
    """Return the first scheduled time after the last run's start, unless it is later than `cutoff`."""
    runs = ledger.list_runs(pipeline, limit=1)
    last_start_time = runs[0].started_at if runs else get_first_serve_time(ledger.workspace)
    due = get_next_run_time(settings, pipeline, last_start_time) if last_start_time else None
    return due if due and due.astimezone(UTC) <= cutoff.astimezone(UTC) else None


def get_recent_runs(ledger: Ledger, pipeline: Pipeline, limit: int) -> list[RunRecord]:
    """Return up to `limit` runs, newest first.

    A killed run is still stored as `running`. It is returned as failed, as the next run will record it.
    """
    runs = ledger.list_runs(pipeline, limit)
    if runs and runs[0].status == "running" and not is_locked(ledger.workspace):
        # Read again, since the run may have succeeded just before the lock was tested.
        runs = ledger.list_runs(pipeline, limit)
        if runs[0].status == "running":
            runs[0] = runs[0].model_copy(update={"status": "failed", "headline": INTERRUPTED_HEADLINE})
    return runs


def needs_catch_up_run(ledger: Ledger, settings: Settings, pipeline: Pipeline, now: datetime) -> bool:
    """Return whether a scheduled run was missed or the last run was interrupted.

    Two interruptions in a row do not count, so that a run that crashes its machine is not retried forever.
    """
    interrupted = [run.headline == INTERRUPTED_HEADLINE for run in get_recent_runs(ledger, pipeline, limit=2)]
    is_first_interruption = interrupted in ([True], [True, False])
    return bool(
        find_missed_run_time(ledger, settings, pipeline, now)
        or (is_first_interruption and get_cron_expression(settings, pipeline))
    )
