"""Selects the Prefect server that this process connects to."""

import os
import secrets
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit
from urllib.request import getproxies

from nightaudit.errors import NightauditError
from nightaudit.operations.serving import get_served_api_url
from nightaudit.workspace import Workspace

from .server import start_prefect_server

LOOPBACK = "127.0.0.1"
QUIET_LOGGING_SETTINGS = {
    "PREFECT_LOGGING_LEVEL": "WARNING",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
# Disables the server's background services, except the one that records task runs.
EMBEDDED_SERVER_SETTINGS = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
}


@contextmanager
def open_prefect_session(workspace: Workspace) -> Iterator[None]:
    """Point flows at `PREFECT_API_URL`, else at the workspace's `serve`, else at an embedded server.

    Enter it before importing Prefect, so that an embedded server starts meanwhile. Sessions nest.
    """
    with ExitStack() as stack:
        if os.environ.get("PREFECT_API_URL"):
            stack.enter_context(use_external_server(QUIET_LOGGING_SETTINGS))
        elif (url := get_served_api_url(workspace)) and _can_authenticate(url):
            stack.enter_context(
                override_prefect_settings(QUIET_LOGGING_SETTINGS | build_client_settings(workspace, url))
            )
        else:
            listener = socket.create_server((LOOPBACK, 0))
            url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/api"
            password = f"nightaudit:{secrets.token_urlsafe()}"
            client_settings = build_client_settings(workspace, url) | {"PREFECT_API_AUTH_STRING": password}
            server_settings = (
                client_settings | EMBEDDED_SERVER_SETTINGS | {"PREFECT_SERVER_API_AUTH_STRING": password}
            )
            stack.enter_context(start_prefect_server(workspace, listener, server_settings, embedded=True))
            stack.enter_context(override_prefect_settings(QUIET_LOGGING_SETTINGS | client_settings))
        stack.callback(_flush_pending_events)
        yield


@contextmanager
def use_external_server(settings: Mapping[str, str]) -> Iterator[None]:
    """Use `PREFECT_API_URL`, with whatever keys and certificates the user has set up for it."""
    with override_prefect_settings(settings):
        import httpx
        from prefect.client.orchestration import get_client
        from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

        try:
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}), get_client(sync_client=True) as client:
                client.read_flow_runs(limit=1)
        except (httpx.HTTPError, RuntimeError, ValueError) as error:
            cause = str(error.__cause__ or error).splitlines()[0]
            raise NightauditError(
                f"The Prefect server at {httpx.URL(os.environ['PREFECT_API_URL']).copy_with(userinfo=b'')} "
                f"cannot be used: {cause}\n"
                "Start it and check its credentials, or unset PREFECT_API_URL to run without it."
            ) from None
        yield


def build_client_settings(workspace: Workspace, url: str) -> dict[str, str]:
    """Return the client settings for the workspace's server at `url`, ignoring local profiles and proxies."""
    return {
        "PREFECT_API_URL": url,
        "PREFECT_API_KEY": "",
        "PREFECT_HOME": str(workspace.prefect_home),
        "PREFECT_PROFILE": "ephemeral",
        "PREFECT_PROFILES_PATH": str(workspace.prefect_home / "profiles.toml"),
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        # The first request waits for the server to start, and perhaps to build its database.
        "PREFECT_API_REQUEST_TIMEOUT": "600",
        "no_proxy": f"{urlsplit(url).hostname},{getproxies().get('no', '')}",
    }


@contextmanager
def override_prefect_settings(settings: Mapping[str, str]) -> Iterator[None]:
    """Set `settings` as environment variables, which Prefect's threads and child processes also read."""
    previous_values = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    _reload_prefect_settings()
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _reload_prefect_settings() -> None:
    """Prefect reads the environment when it is imported, which a host program may have done already."""
    if context := sys.modules.get("prefect.context"):
        context.refresh_global_settings_context()


def _flush_pending_events() -> None:
    """Wait until Prefect's background workers have sent all task run events and logs."""
    if "prefect" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        EventsWorker.drain_all(timeout=60)
        APILogWorker.drain_all(timeout=60)


def _can_authenticate(url: str) -> bool:
    """Return whether the server at `url` accepts this process's credentials.

    If it does not, an embedded server on the same database still records the run for the UI.
    """
    import httpx

    user, _, password = os.environ.get("PREFECT_API_AUTH_STRING", "").partition(":")
    try:
        return httpx.get(f"{url}/hello", auth=(user, password), trust_env=False, timeout=30).is_success
    except httpx.HTTPError:
        return False
