"""`nightaudit serve`: a Prefect server with its UI, and the nightly runner."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack
from ipaddress import ip_address

from nightaudit.errors import NightauditError, UsageError
from nightaudit.operations.serving import hold_serve_lock, publish_api_url
from nightaudit.settings import Settings
from nightaudit.workspace import Workspace

from .server import start_prefect_server
from .session import LOOPBACK, build_client_settings, override_prefect_settings, use_external_server

PASSWORD_ENV_VAR = "PREFECT_SERVER_API_AUTH_STRING"
# Prints each run's progress, but only the warnings among Prefect's own messages.
LOGGING_SETTINGS = {"PREFECT_LOGGING_LEVEL": "WARNING", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}


def serve_workspace(
    workspace: Workspace, settings: Settings, host: str, port: int, on_ready: Callable[[str], None]
) -> None:
    """Execute scheduled runs until SIGTERM or Ctrl-C. `on_ready` is called with the URL of the UI."""
    with hold_serve_lock(workspace), ExitStack() as stack:
        server, url = None, ""
        if os.environ.get("PREFECT_API_URL"):
            stack.enter_context(use_external_server(LOGGING_SETTINGS))
        else:
            password = _read_password()
            listener = _open_listener(host, port, password)
            origin = _get_origin(listener)
            url = f"{origin}/api"
            client_settings = build_client_settings(workspace, url) | {"PREFECT_UI_URL": origin}
            if password:
                client_settings["PREFECT_API_AUTH_STRING"] = password
            server = stack.enter_context(
                start_prefect_server(
                    workspace, listener, client_settings | _build_server_settings(workspace, origin)
                )
            )
            stack.enter_context(override_prefect_settings(LOGGING_SETTINGS | client_settings))

        import httpx
        from prefect.settings import get_current_settings
        from prefect.utilities.services import ServiceErrorThresholdExceeded

        from .runner import run_deployments

        def report_ready() -> None:
            publish_api_url(workspace, url)
            on_ready(get_current_settings().ui_url or "")

        def has_server_exited() -> bool:
            return server is not None and server.poll() is not None

        try:
            asyncio.run(run_deployments(workspace, settings, report_ready, has_server_exited))
        except* httpx.TransportError, ServiceErrorThresholdExceeded:
            raise NightauditError(
                "The Prefect server stopped responding. Start `nightaudit serve` again once it is back."
            ) from None


def _build_server_settings(workspace: Workspace, origin: str) -> dict[str, str]:
    return {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.prefect_home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Prefect's default lets any web page that the operator visits read the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
        # With only one run scheduled ahead, a machine that was suspended for days starts only one.
        "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_RUNS": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "20",
    }


def _read_password() -> str | None:
    password = os.environ.get(PASSWORD_ENV_VAR)
    if password is not None and not (password and password.isascii()):
        raise UsageError(
            f"{PASSWORD_ENV_VAR} is empty or not ASCII, and Prefect would then reject every request.\n"
            "Set it to user:password in ASCII characters, or unset it."
        )
    return password


def _open_listener(host: str, port: int, password: str | None) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (ip_address(address[0]).is_loopback or password):
            raise UsageError(
                f"Listening on {host} would open the server to the network without a password.\n"
                f"Set {PASSWORD_ENV_VAR}=user:password, or omit --host."
            )
        return socket.create_server(address, family=family)
    except OSError as error:
        raise NightauditError(
            f"Port {port} of {host} cannot be used: {error.strerror}.\nChoose another with --port or --host."
        ) from None


def _get_origin(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, str(host))
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
