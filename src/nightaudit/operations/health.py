"""The health check behind `nightaudit status`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from pydantic import Field

from nightaudit.errors import NightauditError
from nightaudit.operations.schedule import find_missed_run_time, get_next_run_time, get_recent_runs
from nightaudit.operations.serving import get_served_api_url, is_schedule_paused
from nightaudit.operations.verification import find_missing_tables
from nightaudit.paths import path_exists
from nightaudit.reports.formatting import format_datetime
from nightaudit.settings import Settings
from nightaudit.storage.bundles import (
    OUTDATED_MODEL_MESSAGE,
    get_current_bundle,
    get_outdated_version,
    is_pinned,
    verify_bundle,
)
from nightaudit.storage.inputs import get_newest_transaction_time, list_held_batches, list_rejected_files
from nightaudit.storage.ledger import Ledger, RunRecord
from nightaudit.storage.lock import is_locked
from nightaudit.summary import Notice, Record
from nightaudit.workspace import Pipeline

# Prefect starts a run up to an hour late if daylight saving time skips its scheduled time.
GRACE_PERIOD = timedelta(hours=1, minutes=15)
# A scheduled run may wait for another run, but a longer wait means that the other run hangs.
GRACE_PERIOD_WHILE_LOCKED = timedelta(hours=12)


class PipelineHealth(Record):
    pipeline: Pipeline
    last_run: RunRecord | None
    next_run: datetime | None
    model_version: str | None
    threshold: float | None
    is_cost_threshold: bool
    pinned: bool = Field(serialization_alias="rollback_holds")


class Health(Record):
    healthy: bool
    """Whether no notice in `attention` has the level `problem`."""
    serving: bool
    newest_transaction: datetime | None
    pipelines: list[PipelineHealth]
    attention: list[Notice]


def check_health(ledger: Ledger, settings: Settings, now: datetime) -> Health:
    pipelines = [_get_pipeline_health(ledger, settings, pipeline, now) for pipeline in get_args(Pipeline)]
    notices = [
        *(notice for pipeline in pipelines for notice in _check_runs(ledger, settings, pipeline, now)),
        *(notice for pipeline in pipelines for notice in _check_model(ledger, pipeline)),
        *find_missing_tables(ledger),
        *(notice for pipeline in pipelines for notice in _check_report(ledger, pipeline)),
        *_check_input_files(ledger),
    ]
    newest_time = get_newest_transaction_time(ledger)
    timezone = ZoneInfo(settings.timezone)
    return Health(
        healthy=all(notice.level != "problem" for notice in notices),
        serving=get_served_api_url(ledger.workspace) is not None,
        newest_transaction=None if newest_time is None else datetime.fromtimestamp(newest_time, timezone),
        pipelines=pipelines,
        attention=notices,
    )


def _get_pipeline_health(
    ledger: Ledger, settings: Settings, pipeline: Pipeline, now: datetime
) -> PipelineHealth:
    model = get_current_bundle(ledger, pipeline)
    is_paused = is_schedule_paused(ledger.workspace, pipeline)
    return PipelineHealth(
        pipeline=pipeline,
        last_run=next(iter(get_recent_runs(ledger, pipeline, limit=1)), None),
        next_run=None if is_paused else get_next_run_time(settings, pipeline, now),
        model_version=model.version if model else None,
        threshold=model.threshold if model else None,
        is_cost_threshold=model.is_cost_threshold if model else False,
        pinned=is_pinned(ledger, pipeline),
    )


def _check_runs(
    ledger: Ledger, settings: Settings, health: PipelineHealth, now: datetime
) -> Iterator[Notice]:
    name, last_run = health.pipeline, health.last_run
    grace_period = GRACE_PERIOD_WHILE_LOCKED if is_locked(ledger.workspace) else GRACE_PERIOD
    if due := find_missed_run_time(ledger, settings, name, now - grace_period):
        remedy = f"Start `nightaudit serve`, or catch up with `nightaudit run {name}`."
        yield Notice(
            level="problem", text=f"{name}: the run due on {format_datetime(due)} was missed. {remedy}"
        )
    if is_schedule_paused(ledger.workspace, name):
        yield Notice(level="warning", text=f"{name}: its schedule is paused in the Prefect UI.")
    if not last_run:
        return
    if last_run.status in ("failed", "refused", "retrain_failed"):
        yield Notice(level="problem", text=f"{name}: {last_run.headline}")
    elif last_run.status == "waiting" or (name, last_run.status) == ("transactions", "no_data"):
        yield Notice(level="warning", text=f"{name}: {last_run.headline}")


def _check_report(ledger: Ledger, health: PipelineHealth) -> Iterator[Notice]:
    workspace, report_dir = ledger.workspace, health.last_run and health.last_run.report_dir
    if (
        report_dir
        and not is_locked(workspace)
        and not path_exists(workspace.root / report_dir / "report.html")
    ):
        remedy = "If the run could not write to reports/, make it writable; the next run then publishes it."
        yield Notice(
            level="problem", text=f"{health.pipeline}: the report {report_dir} is not there. {remedy}"
        )


def _check_model(ledger: Ledger, health: PipelineHealth) -> Iterator[Notice]:
    if model := get_current_bundle(ledger, health.pipeline):
        try:
            verify_bundle(ledger, model)
        except NightauditError as error:
            yield Notice(level="problem", text=str(error))
    if outdated_version := get_outdated_version(ledger, health.pipeline):
        yield Notice(
            level="warning",
            text=f"{outdated_version} {OUTDATED_MODEL_MESSAGE} The next run trains its successor.",
        )
    if health.pinned:
        text = f"A rollback pins {health.model_version} until `nightaudit rollback --release`."
        yield Notice(level="warning", text=text)


def _check_input_files(ledger: Ledger) -> Iterator[Notice]:
    for file in list_rejected_files(ledger):
        yield Notice(level="warning", text=file.message)
    for batch in list_held_batches(ledger):
        yield batch.to_notice()
