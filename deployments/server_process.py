"""The child process of `prefect_server`.

It serves until its standard input closes, which happens however the parent exits.
"""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from nightaudit.paths import path_exists

EVENT_DRAIN_TIMEOUT_SECONDS = 20


def main() -> None:
    # Prefect's imports create a million long-lived objects, which the collector would scan repeatedly.
    gc.disable()
    import uvicorn

    _migrate_database()
    from prefect.server.api.server import create_app
    from prefect.settings import PREFECT_SERVER_API_AUTH_STRING
    from starlette.routing import Mount

    from .report_site import ReportSite

    embedded = "--embedded" in sys.argv
    app = create_app(ephemeral=embedded)
    if embedded:
        _delete_old_runs()
    else:
        site = ReportSite(Path(sys.argv[2]), PREFECT_SERVER_API_AUTH_STRING.value())
        # Mounted before the UI, whose route matches every path.
        app.routes.insert(0, Mount("/reports", site))
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    gc.freeze()
    gc.enable()

    def stop_server() -> None:
        server.should_exit = True

    threading.Thread(target=_stop_after_parent_exits, args=[stop_server], daemon=True).start()
    server.run([socket.socket(fileno=int(sys.argv[1]))])
    # Everything is written by now, and unloading Prefect would keep the parent waiting.
    os._exit(0 if server.started else 1)


def _migrate_database() -> None:
    """Bring the database up to date, once per Prefect release and one process at a time."""
    import prefect
    from prefect.server.database import provide_database_interface

    version_file = Path("migrated-for")
    with FileLock("migration.lock"):
        if (
            path_exists(Path("prefect.db"))
            and path_exists(version_file)
            and version_file.read_text() == prefect.__version__
        ):
            return
        asyncio.run(provide_database_interface().create_db())
        version_file.write_text(prefect.__version__)


def _delete_old_runs() -> None:
    """Delete expired flow runs. A full server does this hourly, but an embedded one lacks that service."""
    from prefect.server.database import provide_database_interface
    from prefect.server.services.db_vacuum import vacuum_old_flow_runs

    asyncio.run(vacuum_old_flow_runs(db=provide_database_interface()))


def _stop_after_parent_exits(stop_server: Callable[[], None]) -> None:
    """Call `stop_server` once standard input has closed and the event queue is empty.

    Task runs reach the database through that queue, which a stopping server would discard.
    """
    from prefect.server.utilities.messaging.memory import METRICS

    os.read(sys.stdin.fileno(), 1)
    events, deadline = METRICS["events"], time.monotonic() + EVENT_DRAIN_TIMEOUT_SECONDS
    while events["consumed"] < events["published"] and time.monotonic() < deadline:
        time.sleep(0.01)
    stop_server()


if __name__ == "__main__":
    main()
