"""Registers the `[schedule]` settings as Prefect deployments, and executes their runs."""

import asyncio
import logging
import signal
from collections.abc import Callable
from typing import get_args
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from nightaudit.operations.schedule import get_cron_expression
from nightaudit.operations.serving import record_paused_schedules
from nightaudit.settings import Settings
from nightaudit.workspace import Pipeline, Workspace

from .cron import build_schedule
from .manual import import_flow
from .recovery import mark_crashed_runs, recover_from_outage
from .server import rotate_log

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 5
MONITOR_INTERVAL_SECONDS = 20


async def run_deployments(
    workspace: Workspace,
    settings: Settings,
    on_ready: Callable[[], None],
    has_server_exited: Callable[[], bool],
) -> None:
    """Register both deployments and start their runs, until SIGTERM or Ctrl-C."""
    # One run at a time. A deployment's concurrency limit would leak its slot when everything is killed at
    # once. The workspace's lock, which also serializes manual runs, cannot leak.
    runner = Runner(limit=1, pause_on_shutdown=False, query_seconds=POLL_INTERVAL_SECONDS, prefetch_seconds=0)
    deployments = {
        name: await _register_deployment(runner, workspace, settings, name) for name in get_args(Pipeline)
    }
    await recover_from_outage(workspace, settings, deployments)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, runner.handle_sigterm)
    on_ready()
    runner_task = asyncio.create_task(runner.start())
    while not (await asyncio.wait([runner_task], timeout=MONITOR_INTERVAL_SECONDS))[0]:
        if has_server_exited():
            raise ConnectionError("The Prefect server has stopped")
        rotate_log(workspace)
        try:
            await mark_crashed_runs(workspace, settings)
            record_paused_schedules(
                workspace,
                [name for name, deployment_id in deployments.items() if await _is_paused(deployment_id)],
            )
        except httpx.HTTPError as error:
            log.warning("The Prefect server is not responding: %s", type(error).__name__)
    runner_task.result()


async def _is_paused(deployment_id: UUID) -> bool:
    async with get_client() as client:
        deployment = await client.read_deployment(deployment_id)
    return deployment.paused or not all(schedule.active for schedule in deployment.schedules)


async def _register_deployment(
    runner: Runner, workspace: Workspace, settings: Settings, pipeline: Pipeline
) -> UUID:
    expression = get_cron_expression(settings, pipeline)
    return await runner.aadd_flow(
        import_flow(pipeline),
        name=settings.schedule.deployment,
        schedules=[await build_schedule(expression, settings.timezone)] if expression else [],
        paused=False,
        parameters={"workspace": str(workspace.root), "retrain": True},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
