"""Helpers for tests of unattended operation: stub runs in the ledger, subprocesses and a webhook server."""

import json
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE, Popen
from uuid import uuid4

from nightaudit.storage.bundles import TrainingData, save_bundle
from nightaudit.storage.run import begin_run, edit_ledger
from nightaudit.summary import Comparison, Decision, Summary

NIGHTAUDIT_EXECUTABLE = str(Path(sys.executable).with_name("nightaudit"))


def record_run(workspace, status="ok", started_at=None, pipeline="transactions", model=None):
    """Commit a stub run and return its summary. With `model`, a decision outcome, it stores a stub model."""
    with begin_run(workspace.root, pipeline) as run:
        decision = Decision(outcome="skipped", reason="")
        if model:
            decision = save_bundle(
                run,
                lambda directory: (directory / "weights").write_text(run.name),
                TrainingData(fingerprint=run.name, rows=1200, description="1,200 rows from March"),
                run.settings.detector,
                Decision(
                    outcome=model,
                    reason="It was compared.",
                    figures=[Comparison(name="Recall", candidate=0.75, current=0.5)],
                ),
                threshold=4.25,
            )
        (run.staged_report_directory / "report.html").touch()
        summary = Summary(
            pipeline=pipeline,
            run=run.name,
            status=status,
            headline=f"The run was {status}.",
            started_at=run.started_at,
            seconds=1,
            report_dir=run.report_dir,
            model_version=decision.candidate,
            decision=decision,
        )
        run.commit(summary)
    if started_at:
        with edit_ledger(workspace) as ledger:
            ledger.execute(
                "UPDATE runs SET started_at = ? WHERE run = ?", started_at.isoformat(), summary.run
            )
    return summary


def interrupt_run(workspace, pipeline="transactions"):
    try:
        with begin_run(workspace.root, pipeline):
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        pass


def add_finished_run(workspace, days_ago):
    """Insert a completed flow run into the workspace's Prefect database, and return its id."""
    run_id = str(uuid4())
    with closing(sqlite3.connect(workspace.prefect_home / "prefect.db", timeout=60)) as database, database:
        database.execute(
            "INSERT INTO flow_run (id, name, flow_id, state_type, end_time)"
            " SELECT ?, 'old', id, 'COMPLETED', datetime('now', ?) FROM flow LIMIT 1",
            (run_id, f"-{days_ago} days"),
        )
    return run_id


def build_environment(**variables):
    """Return the environment plus `variables`, without the settings of the tests' shared Prefect server."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | variables


@contextmanager
def start_process(command, **options):
    """Yield a subprocess that is killed on exit, and that handles SIGINT even if this process ignores it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = Popen(command, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True, **options)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(predicate, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_seconds} seconds"
        time.sleep(0.5)
    return result


@contextmanager
def start_webhook_server(status=200):
    """Yield the `host:port` of an HTTP server on loopback, and the list of JSON bodies that it receives."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_CONNECT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
