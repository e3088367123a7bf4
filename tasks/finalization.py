"""The steps after the commit: artifacts, notifications, housekeeping and the flow run's final state."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger
from prefect.states import Cancelled, Completed, Failed, get_state_exception

from nightaudit.errors import NightauditError, describe_failure
from nightaudit.operations.housekeeping import prune_workspace
from nightaudit.operations.notifications import send_notification
from nightaudit.reports.artifacts import build_artifacts, format_notification
from nightaudit.reports.index import update_index
from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger
from nightaudit.storage.run import INTERRUPTED_HEADLINE, Run
from nightaudit.summary import Status, Summary
from nightaudit.workspace import Pipeline, Workspace

from .decorators import define_task
from .logs import configure_logging

log = logging.getLogger(__name__)
# Called on import, since the runner's child processes import a flow without going through the CLI.
configure_logging()

# The UI colours a run by its state type: grey if nothing was scored, red if someone must act.
FLOW_STATE_BY_STATUS: dict[Status, tuple[Callable[..., State[Any]], str]] = {
    "no_data": (Cancelled, "No data"),
    "waiting": (Cancelled, "Waiting for history"),
    "held": (Failed, "Batch held"),
    "retrain_failed": (Failed, "Retraining failed"),
    "refused": (Failed, "File refused"),
    "failed": (Failed, "Failed"),
}


class RunStatusError(NightauditError):
    """Raised by a flow whose run was committed with any status other than `ok`."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        return self.summary.headline


def build_flow_options(pipeline: Pipeline) -> dict[str, Any]:
    """Return the arguments of `@flow` that both pipelines share."""

    def on_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
        _report_failure(pipeline, flow_run, state)

    return {
        "name": pipeline,
        "flow_run_name": f"{pipeline} night",
        "persist_result": False,
        "on_failure": [on_failure],
        "on_crashed": [on_failure],
    }


def finalize_run(run: Run, summary: Summary) -> State[Any]:
    """Run the post-commit tasks and return the flow's final state, which their failures do not affect."""
    settings = run.settings
    _run_optional_task("post artifacts", lambda: _post_artifacts(run.workspace, summary))
    _run_optional_task(
        "notify",
        lambda: send_notification(
            settings.notifications, run.pipeline, summary.status, format_notification(summary)
        ),
    )
    if settings.housekeeping.models or settings.housekeeping.report_days:
        _run_optional_task("prune", lambda: prune_workspace(run.ledger, settings.housekeeping))
    _run_optional_task("update index", lambda: update_index(run.ledger))
    if summary.status == "ok":
        return Completed(message=summary.headline, data=summary)
    make_state, state_name = FLOW_STATE_BY_STATUS[summary.status]
    return make_state(name=state_name, message=summary.headline, data=RunStatusError(summary))


def _run_optional_task(name: str, action: Callable[[], None]) -> None:
    """Run `action` as the task `name`, and log a failure instead of raising it."""
    state = define_task(name)(action)(return_state=True)
    if not state.is_completed():
        log.warning("The run is committed, but the task '%s' failed. %s", name, state.message)


def _post_artifacts(workspace: Workspace, summary: Summary) -> None:
    if (context := FlowRunContext.get()) and context.flow_run:
        name = f"{summary.headline.removesuffix('.')} ({summary.run})"
        context.client.set_flow_run_name(context.flow_run.id, name)
        if context.flow_run.deployment_id:
            # A deployment's run has no CLI command to print its result.
            log.info("%s: %s", summary.pipeline, name)
    for notice in summary.notices:
        if notice.level != "info":
            get_run_logger().log(logging.ERROR if notice.level == "problem" else logging.WARNING, notice.text)
    is_workspace_server = os.environ.get("PREFECT_HOME") == str(workspace.prefect_home)
    for artifact in build_artifacts(summary, linked=is_workspace_server):
        create_markdown_artifact(artifact.markdown, artifact.key, artifact.description)


def _report_failure(pipeline: Pipeline, flow_run: FlowRun, state: State[Any]) -> None:
    error = None if state.is_crashed() else get_state_exception(state)
    if isinstance(error, RunStatusError):
        return
    settings = Settings()
    # Invalid settings or a full disk may be the failure that is being reported.
    with suppress(NightauditError, OSError):
        workspace = Workspace.find(Path(flow_run.parameters["workspace"]))
        settings = Settings.load(workspace.settings_file)
        with open_ledger(workspace) as ledger:
            update_index(ledger)
    text = describe_failure(error) if error else INTERRUPTED_HEADLINE
    if flow_run.deployment_id:
        log.error("%s: %s", pipeline, text)
    send_notification(settings.notifications, pipeline, "failed", text)
