"""Runs a pipeline once, in this process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nightaudit.errors import NightauditError
from nightaudit.settings import Settings
from nightaudit.storage.bundles import get_current_bundle
from nightaudit.storage.ledger import open_ledger
from nightaudit.summary import Summary
from nightaudit.transactions.fields import check_field_names
from nightaudit.workspace import Pipeline, Workspace

from .session import open_prefect_session

if TYPE_CHECKING:
    from prefect import Flow


def run_pipeline(workspace: Workspace, pipeline: Pipeline, retrain: bool = True) -> Summary:
    """Run `pipeline` and return its summary, whatever the status. Raise if the run could not commit."""
    load_validated_settings(workspace)
    with open_prefect_session(workspace):
        import httpx

        from ..tasks.finalization import RunStatusError

        if _needs_tensorflow(workspace, pipeline, retrain) and _has_new_files(workspace, pipeline):
            # Import it while the Prefect server is still starting.
            import_module("nightaudit.models.training")
        try:
            return import_flow(pipeline)(workspace.root, retrain)
        except RunStatusError as error:
            return error.summary
        except httpx.TransportError:
            raise NightauditError(
                "The Prefect server stopped responding during the run.\n"
                "Nothing is lost: `nightaudit status` shows whether it was committed. If not, run again."
            ) from None


def load_validated_settings(workspace: Workspace) -> Settings:
    """Return the settings. Reject invalid ones, or a newer workspace format, before Prefect writes there."""
    settings = check_field_names(Settings.load(workspace.settings_file), workspace.settings_file)
    with open_ledger(workspace):
        return settings


def _needs_tensorflow(workspace: Workspace, pipeline: Pipeline, retrain: bool) -> bool:
    """Return whether this process will soon use TensorFlow. The detector is trained in a child process."""
    if pipeline == "prices":
        return retrain
    with open_ledger(workspace) as ledger:
        return get_current_bundle(ledger, pipeline) is not None


def _has_new_files(workspace: Workspace, pipeline: Pipeline) -> bool:
    """Estimate whether the inbox has changed since the last run started.

    Returns False if the inbox cannot be listed, since the run itself reports that error.
    """
    with open_ledger(workspace) as ledger:
        last_start_time = max(
            (run.started_at.timestamp() for run in ledger.list_runs(pipeline, limit=1)), default=0
        )
    try:
        return any(
            path.lstat().st_ctime > last_start_time
            for path in workspace.get_inbox_directory(pipeline).glob("[!.]*")
        )
    except OSError:
        return False


def import_flow(pipeline: Pipeline) -> Flow[..., Any]:
    """Import the flow of `pipeline` by name, so that a run does not load the other pipeline's libraries."""
    return getattr(import_module(f"..flows.{pipeline}", __package__), pipeline)
