"""Recovery after an outage, which Prefect lacks: detects crashed runs and catches up on missed ones."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, get_args
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled, Crashed

from nightaudit.operations.notifications import send_notification
from nightaudit.operations.schedule import needs_catch_up_run
from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.lock import is_locked
from nightaudit.storage.run import INTERRUPTED_HEADLINE
from nightaudit.workspace import Pipeline, Workspace

CATCH_UP_TAG = "catch-up"
RECHECK_DELAY_SECONDS = 3


async def recover_from_outage(
    workspace: Workspace, settings: Settings, deployments: Mapping[Pipeline, UUID]
) -> None:
    """Mark crashed runs, and replace all missed runs by one catch-up run. Call before the runner starts."""
    await mark_crashed_runs(workspace, settings, StateType.PENDING)
    now = datetime.now(UTC)
    async with get_client() as client:
        overdue_runs = await _read_all_flow_runs(
            client,
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": list(deployments.values())}}),
            flow_run_filter=FlowRunFilter.model_validate(
                {
                    "state": {"type": {"any_": [StateType.SCHEDULED]}},
                    "tags": {"any_": ["auto-scheduled", CATCH_UP_TAG]},
                    "expected_start_time": {"before_": now},
                }
            ),
        )
        for run in overdue_runs:
            missed_state = Cancelled(
                name="Missed", message="`nightaudit serve` was down. A later run ingests the files."
            )
            await client.set_flow_run_state(run.id, missed_state)
        with open_ledger(workspace) as ledger:
            for pipeline, deployment_id in deployments.items():
                if needs_catch_up_run(ledger, settings, pipeline, now):
                    await client.create_flow_run_from_deployment(deployment_id, tags=[CATCH_UP_TAG])


async def mark_crashed_runs(workspace: Workspace, settings: Settings, *extra_states: StateType) -> None:
    """Mark flow runs as crashed that are RUNNING or in `extra_states` while the workspace is unlocked."""
    states = [StateType.RUNNING, *extra_states]
    if not (candidates := await _find_orphaned_runs(workspace, states)):
        return
    # A live run briefly does not hold the lock as it starts and as it ends, so check twice.
    await asyncio.sleep(RECHECK_DELAY_SECONDS)
    async with get_client() as client:
        for pipeline, run_id in candidates & await _find_orphaned_runs(workspace, states):
            await client.set_flow_run_state(run_id, Crashed(message=INTERRUPTED_HEADLINE))
            await asyncio.to_thread(
                send_notification, settings.notifications, pipeline, "failed", INTERRUPTED_HEADLINE
            )


async def _find_orphaned_runs(workspace: Workspace, states: list[StateType]) -> set[tuple[Pipeline, UUID]]:
    async with get_client() as client:
        runs = {
            (pipeline, run.id)
            for pipeline in get_args(Pipeline)
            for run in await _read_all_flow_runs(
                client,
                flow_filter=FlowFilter.model_validate({"name": {"any_": [pipeline]}}),
                flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": states}}}),
            )
            if run.parameters.get("workspace") == str(workspace.root)
        }
    return set() if runs and is_locked(workspace) else runs


async def _read_all_flow_runs(client: PrefectClient, **filters: Any) -> list[FlowRun]:
    """Read every page: a server returns 200 flow runs per request, and an external one may hold more."""
    runs: list[FlowRun] = []
    while page := await client.read_flow_runs(**filters, sort=FlowRunSort.ID_DESC, offset=len(runs)):
        runs += page
    return runs
