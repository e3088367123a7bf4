"""The real `nightaudit serve`, on an empty inbox so that no run loads TensorFlow."""

import json
import os
import re
import signal
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from subprocess import run

import httpx
import pytest
from conftest import create_workspace
from operations_helpers import (
    NIGHTAUDIT_EXECUTABLE,
    add_finished_run,
    build_environment,
    record_run,
    start_process,
    start_webhook_server,
    wait_until,
)

from nightaudit.deployments.server import MAX_LOG_BYTES
from nightaudit.operations.serving import get_served_api_url, is_schedule_paused
from nightaudit.storage.run import edit_ledger


@pytest.fixture(scope="module")
def shared_workspace(tmp_path_factory):
    """A workspace shared by the module, since creating Prefect's database is the slowest part of a test."""
    return create_workspace(tmp_path_factory.mktemp("served") / "Q1%20risk?")


class PrefectApi:
    def __init__(self, client, created_after):
        self.client = client
        self.created_after = created_after

    def request(self, method, path, body=None):
        """Return the response's JSON. Prefect responds with 503 while SQLite is busy, so that is retried."""
        responses = (self.client.request(method, f"/api/{path}", json=body) for _ in range(50))
        return (
            next(response for response in responses if response.status_code != 503).raise_for_status().json()
        )

    def find(self, kind, **filters):
        return self.request("POST", f"{kind}/filter", filters)

    def list_runs(self, state=None, tag=None):
        runs = [
            run
            for run in self.find("flow_runs")
            if datetime.fromisoformat(run["created"]) > self.created_after
        ]
        return [run for run in runs if state in (None, run["state_name"]) and tag in (None, *run["tags"])]

    def get_state(self, run):
        return self.request("GET", f"flow_runs/{run['id']}")["state_name"]

    def list_for_run(self, kind, run):
        return self.find(kind, flow_runs={"id": {"any_": [run["id"]]}})

    def list_completed_tasks(self, run):
        return {
            task["name"] for task in self.list_for_run("task_runs", run) if task["state_name"] == "Completed"
        }

    def get_deployment(self, flow):
        return self.request("GET", f"deployments/name/{flow}/nightly")

    def pause_schedule(self, flow):
        deployment = self.get_deployment(flow)
        path = f"deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
        wait_until(lambda: self.client.patch(f"/api/{path}", json={"active": False}).is_success)

    def schedule_now(self, run):
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self.request("POST", f"flow_runs/{run['id']}/set_state", {"state": due, "force": True})

    def trigger(self, flow, **body):
        return self.request("POST", f"deployments/{self.get_deployment(flow)['id']}/create_flow_run", body)


@contextmanager
def start_serve(workspace, transactions, auth=None, **variables):
    workspace.settings_file.write_text(f'[schedule]\ntransactions = "{transactions}"\nprices = ""\n')
    command = [NIGHTAUDIT_EXECUTABLE, "serve", "--port", "0", "-w", workspace.root]
    env, created_after = build_environment(**variables), datetime.now(UTC)
    with start_process(command, env=env) as process:
        startup_lines = [process.stdout.readline() for _ in range(4)]
        assert startup_lines[2].startswith("transactions/nightly: next run"), process.stderr.read()
        ui_url = startup_lines[1].removeprefix("Prefect UI: ").strip()
        with httpx.Client(base_url=ui_url, auth=auth, trust_env=False, timeout=60) as client:
            yield process, PrefectApi(client, created_after)


def run_cli(workspace, *arguments, **variables):
    command = [NIGHTAUDIT_EXECUTABLE, *arguments, "-w", workspace.root]
    return run(command, env=build_environment(**variables), capture_output=True, text=True, timeout=300)


def get_api_url_of_manual_run(workspace):
    script = (
        "import os, pathlib\n"
        "from nightaudit.deployments.session import Workspace, open_prefect_session\n"
        "with open_prefect_session(Workspace(pathlib.Path.cwd())):\n"
        "    print(os.environ['PREFECT_API_URL'], end='')"
    )
    command = [sys.executable, "-c", script]
    return run(command, env=build_environment(), cwd=workspace.root, capture_output=True, text=True).stdout


def test_scheduled_triggered_and_manual_runs_all_show_with_their_tasks_and_artifacts(shared_workspace):
    offline = run_cli(shared_workspace, "run", "transactions", "--json", PYTHONPROFILEIMPORTTIME="1")
    assert ("prefect" in offline.stderr, "tensorflow" in offline.stderr) == (True, False)
    summary = json.loads(offline.stdout)
    assert (offline.returncode, summary["status"]) == (0, "no_data")
    assert offline.stdout == (shared_workspace.root / summary["report_dir"] / "summary.json").read_text()

    scheduled_time = (datetime.now(UTC) + timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
    with start_serve(shared_workspace, f"0 {scheduled_time.hour} * * *") as (process, api):
        (earlier,) = [run for run in api.find("flow_runs") if summary["run"] in run["name"]]
        triggered = api.trigger("transactions", parameters={"retrain": False})
        assert "already running" in run_cli(shared_workspace, "serve", "--port", "0").stderr
        assert get_api_url_of_manual_run(shared_workspace) == f"{api.client.base_url}/api"
        assert "<html" in api.client.get("/").text
        assert api.client.get("/reports/").is_success
        assert api.client.get("/reports/", headers={"Host": "example.com"}).status_code == 403

        (scheduled,) = wait_until(lambda: api.list_runs("Scheduled", "auto-scheduled"))
        assert datetime.fromisoformat(scheduled["expected_start_time"]) == scheduled_time
        api.schedule_now(scheduled)
        for flow_run in (earlier, triggered, scheduled):
            wait_until(lambda run=flow_run: api.get_state(run) == "No data")
            wait_until(
                lambda run=flow_run: {"ingest", "publish", "post artifacts"} <= api.list_completed_tasks(run)
            )
            assert any(
                "No new data" in artifact["data"] for artifact in api.list_for_run("artifacts", flow_run)
            )

        process.send_signal(signal.SIGINT)
        output, log = process.communicate(timeout=120)
        assert (process.returncode, output) == (0, "Stopped.\n")
        assert "Traceback" not in log
        assert get_served_api_url(shared_workspace) is None
        with pytest.raises(httpx.ConnectError):
            api.list_runs()


def test_after_a_three_day_outage_the_killed_run_is_marked_crashed_and_one_run_catches_up(shared_workspace):
    now = datetime.now(UTC)
    cron_expression = f"0 {(now.hour + 12) % 24} * * *"
    record_run(shared_workspace)
    with start_serve(shared_workspace, cron_expression) as (process, api), edit_ledger(shared_workspace):
        crashed = api.trigger("transactions")
        wait_until(lambda: api.get_state(crashed) == "Running")
        log = shared_workspace.prefect_home / "server.log"
        log.write_bytes(bytes(MAX_LOG_BYTES + 1))
        api.pause_schedule("transactions")
        wait_until(
            lambda: (
                is_schedule_paused(shared_workspace, "transactions") and log.stat().st_size < MAX_LOG_BYTES
            )
        )
        status = json.loads(run_cli(shared_workspace, "status", "--json").stdout)
        assert status["pipelines"][0]["next_run"] is None
        assert "paused" in str(status["attention"])
        missed = [api.trigger("transactions", tags=["auto-scheduled"]) for _ in range(3)]
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    record_run(shared_workspace, started_at=now - timedelta(days=3))
    expired = add_finished_run(shared_workspace, days_ago=91)

    auth = ("operator", "sesame")
    with (
        start_webhook_server() as (address, received),
        start_serve(
            shared_workspace,
            cron_expression,
            auth,
            NIGHTAUDIT_NOTIFY=f"json://{address}",
            PREFECT_SERVER_API_AUTH_STRING=":".join(auth),
        ) as (process, api),
    ):
        assert api.get_state(crashed) == "Crashed"
        assert [api.get_state(run) for run in missed] == ["Missed"] * 3
        wait_until(lambda: api.list_runs("No data", "catch-up"))
        assert len(api.list_runs(tag="catch-up")) == 1
        assert [message["title"] for message in received] == [
            "nightaudit transactions: failed",
            "nightaudit transactions: no data",
        ]
        deployment = api.get_deployment("transactions")
        assert (deployment["paused"], [schedule["active"] for schedule in deployment["schedules"]]) == (
            False,
            [True],
        )
        wait_until(lambda: api.list_runs("Scheduled", "auto-scheduled"))
        wait_until(lambda: expired not in {run["id"] for run in api.find("flow_runs")})
        assert api.client.post("/api/flow_runs/filter", auth=("operator", "wrong")).status_code == 401

        [catch_up_run] = api.list_runs(tag="catch-up")
        [link] = re.findall(
            r"\]\((.*)\)",
            "".join(artifact["data"] for artifact in api.list_for_run("artifacts", catch_up_run)),
        )
        assert api.client.get(link).content == (shared_workspace.root / link.lstrip("/")).read_bytes()
        assert "Latest reports" in api.client.get("/reports/").text
        for credentials in None, ("operator", "wrong"):
            response = api.client.get(link, auth=credentials)
            assert (response.status_code, response.headers["WWW-Authenticate"][:5]) == (401, "Basic")

        process.terminate()
        assert process.wait(timeout=120) == 0
    with closing(sqlite3.connect(shared_workspace.prefect_home / "prefect.db")) as database:
        assert database.execute(
            "SELECT count(*) FROM flow_run WHERE state_type = 'SCHEDULED'"
        ).fetchone() == (1,)


@pytest.mark.usefixtures("prefect")
def test_serve_registers_with_an_external_server_and_starts_none(workspace):
    external_variables = {name: value for name, value in os.environ.items() if name.startswith("PREFECT_")}
    auth = tuple(external_variables["PREFECT_API_AUTH_STRING"].split(":"))
    with start_serve(workspace, "0 2 * * *", auth, **external_variables) as (_, api):
        assert f"{api.client.base_url}/api" == external_variables["PREFECT_API_URL"]
        assert api.get_deployment("prices")["parameters"]["workspace"] == str(workspace.root)
        assert api.get_deployment("prices")["schedules"] == []
    assert not workspace.prefect_home.exists()


def test_listening_beyond_loopback_needs_a_password(workspace):
    result = run_cli(workspace, "serve", "--host", "0.0.0.0", "--port", "0")
    assert result.returncode == 2
    assert "PREFECT_SERVER_API_AUTH_STRING" in result.stderr


@pytest.mark.parametrize("password", ["", "operator:sésame"])
def test_a_password_that_prefect_cannot_check_is_a_usage_error(workspace, password):
    result = run_cli(workspace, "serve", "--port", "0", PREFECT_SERVER_API_AUTH_STRING=password)
    assert result.returncode == 2
    assert "empty or not ASCII" in result.stderr


def test_a_port_in_use_is_named(workspace):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = str(occupied_socket.getsockname()[1])
        result = run_cli(workspace, "serve", "--port", port)
    assert result.returncode == 1
    assert f"Port {port}" in result.stderr
