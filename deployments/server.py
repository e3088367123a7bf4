"""Runs a Prefect server on a workspace's database, in a child process that never outlives its parent."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from nightaudit.errors import NightauditError
from nightaudit.storage.local_disk import require_local_disk
from nightaudit.workspace import Workspace

LOG_FILE_NAME = "server.log"
MAX_LOG_BYTES = 5_000_000


@contextmanager
def start_prefect_server(
    workspace: Workspace, listener: socket.socket, settings: Mapping[str, str], embedded: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a server on `listener` without waiting for it: requests queue there until it is ready.

    An embedded server has no UI, shows no reports and schedules nothing.
    """
    require_local_disk(workspace.state)
    home = workspace.prefect_home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    server_settings = {
        # Relative, since a URL would misread a path that holds % or ?.
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///prefect.db",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_LOGGING_LEVEL": "WARNING",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    command = [sys.executable, "-P", "-m", f"{__package__}.server_process", str(listener.fileno())]
    log_path = home / LOG_FILE_NAME
    rotate_log(workspace)
    with listener, log_path.open("ab") as output:
        process = subprocess.Popen(
            [*command, "--embedded" if embedded else str(workspace.reports)],
            env={**os.environ, **server_settings, **settings},
            cwd=home,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C must not reach it: it still has to record how the run ended.
            start_new_session=True,
        )
    try:
        with process:
            yield process
    except Exception:
        # Checked only after the process has exited: a failing server drops its connections first.
        if not process.returncode:
            raise
        raise NightauditError(
            f"The Prefect server stopped; see {log_path} for the cause.\n"
            f"If its database is damaged, delete {home}: it holds only the run history of the UI."
        ) from None


def rotate_log(workspace: Workspace) -> None:
    """Copy and truncate a log above `MAX_LOG_BYTES`. A running server would keep writing to a renamed one."""
    log_path = workspace.prefect_home / LOG_FILE_NAME
    with suppress(OSError):
        if log_path.stat().st_size > MAX_LOG_BYTES:
            shutil.copyfile(log_path, log_path.with_name(f"{LOG_FILE_NAME}.old"))
            os.truncate(log_path, 0)
