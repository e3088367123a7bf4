"""The state of `nightaudit serve`. A lock shows whether it is running, since it ends with its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import get_args

from filelock import FileLock, Timeout

from nightaudit.errors import NightauditError
from nightaudit.paths import path_exists
from nightaudit.workspace import Pipeline, Workspace


@contextmanager
def hold_serve_lock(workspace: Workspace) -> Iterator[None]:
    """Hold the lock that allows one `serve` per workspace, and reset the previous one's state."""
    try:
        # A `served_url` in another process holds the lock briefly.
        acquired_lock = _create_lock(workspace).acquire(timeout=2)
    except Timeout:
        raise NightauditError(f"`nightaudit serve` is already running for {workspace.root}.") from None
    with acquired_lock:
        publish_api_url(workspace, "")
        record_paused_schedules(workspace, [])
        if not get_first_serve_time(workspace):
            (workspace.state / "serve.since").touch()
        yield


def publish_api_url(workspace: Workspace, url: str) -> None:
    (workspace.state / "serve.url").write_text(url)


def get_served_api_url(workspace: Workspace) -> str | None:
    """Return the API's URL: None if `serve` is not running, and "" if it has no server of its own ready."""
    if not path_exists(url_path := workspace.state / "serve.url"):
        return None
    try:
        with _create_lock(workspace).acquire(blocking=False):
            return None
    except Timeout:
        return url_path.read_text()


def record_paused_schedules(workspace: Workspace, pipelines: list[Pipeline]) -> None:
    for pipeline in get_args(Pipeline):
        marker_path = workspace.state / f"serve.{pipeline}.off"
        if pipeline in pipelines:
            marker_path.touch()
        else:
            marker_path.unlink(missing_ok=True)


def is_schedule_paused(workspace: Workspace, pipeline: Pipeline) -> bool:
    """Return whether the schedule is paused in the Prefect UI. The pause lasts until `serve` restarts."""
    return (
        path_exists(workspace.state / f"serve.{pipeline}.off") and get_served_api_url(workspace) is not None
    )


def get_first_serve_time(workspace: Workspace) -> datetime | None:
    """Return when `serve` first started. A pipeline that has never run is expected to run from then on."""
    marker_path = workspace.state / "serve.since"
    return datetime.fromtimestamp(marker_path.stat().st_mtime, UTC) if path_exists(marker_path) else None


def _create_lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.state / "serve.lock")
