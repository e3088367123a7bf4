import os
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, run
from urllib.parse import urlsplit

import pytest
from operations_helpers import (
    NIGHTAUDIT_EXECUTABLE,
    add_finished_run,
    build_environment,
    start_process,
    start_webhook_server,
    wait_until,
)

from nightaudit.deployments.server import MAX_LOG_BYTES

TEN_TASKS_SCRIPT = """
import os, sys
from pathlib import Path
from nightaudit.deployments.session import open_prefect_session
from nightaudit.workspace import Workspace

with open_prefect_session(Workspace(Path(sys.argv[1]))):
    from prefect import flow, task

    @flow
    def ten():
        for _ in range(10):
            task(lambda: None, name="nothing")()
        print(os.environ["PREFECT_API_URL"], flush=True)
        sys.stdin.read()

    ten()
"""


def start_ten_tasks(workspace, env):
    command = [sys.executable, "-c", TEN_TASKS_SCRIPT, workspace.root]
    return start_process(command, env=env, cwd=workspace.root, stdin=PIPE)


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url.strip()).port)) == 0


def test_embedded_servers_share_a_home_record_every_task_ignore_profiles_and_exit_with_their_runs(
    workspace, tmp_path
):
    with start_webhook_server() as (decoy_address, received):
        profiles = tmp_path / ".prefect" / "profiles.toml"
        profiles.parent.mkdir()
        profiles.write_text(
            f'active = "cloud"\n[profiles.cloud]\nPREFECT_API_URL = "http://{decoy_address}/api"\n'
            f'PREFECT_CLOUD_API_URL = "http://{decoy_address}/api"\nPREFECT_API_KEY = "pnu_key"\n'
        )
        (workspace.root / ".env").write_text(f"PREFECT_API_URL=http://{decoy_address}/api\n")
        env = build_environment(
            HOME=str(tmp_path), PREFECT_PROFILE="cloud", http_proxy=f"http://{decoy_address}", no_proxy=""
        )
        with start_ten_tasks(workspace, env) as finishing, start_ten_tasks(workspace, env) as killed:
            url, errors = finishing.communicate(timeout=300)
            assert (finishing.returncode, errors) == (0, "")
            assert not is_listening(url)

            url = killed.stdout.readline()
            assert is_listening(url)
            killed.kill()
            wait_until(lambda: not is_listening(url), timeout_seconds=60)

    assert received == []
    assert [path.name for path in profiles.parent.iterdir()] == ["profiles.toml"]
    with closing(sqlite3.connect(workspace.prefect_home / "prefect.db")) as database:
        tasks = database.execute(
            "SELECT task_run.state_type FROM task_run JOIN flow_run ON flow_run.id = flow_run_id"
            " WHERE flow_run.state_type = 'COMPLETED'"
        ).fetchall()
    assert tasks == [("COMPLETED",)] * 10


@pytest.mark.usefixtures("prefect")
def test_an_embedded_server_deletes_expired_runs_and_rotates_a_large_log(workspace):
    from prefect import flow

    flow(lambda: None, name="earlier")()
    home, shared = workspace.prefect_home, Path(os.environ["PREFECT_HOME"])
    home.mkdir()
    shutil.copy(shared / "migrated-for", home)
    with closing(sqlite3.connect(shared / "prefect.db")) as database:
        database.execute("VACUUM INTO ?", [str(home / "prefect.db")])
    add_finished_run(workspace, days_ago=91)
    recent = add_finished_run(workspace, days_ago=89)
    (home / "server.log").write_bytes(bytes(MAX_LOG_BYTES + 1))

    assert run_transactions(workspace).returncode == 0
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        assert database.execute("SELECT id FROM flow_run WHERE name = 'old'").fetchall() == [(recent,)]
    assert (home / "server.log").stat().st_size < MAX_LOG_BYTES < (home / "server.log.old").stat().st_size


def run_transactions(workspace, **variables):
    command = [NIGHTAUDIT_EXECUTABLE, "run", "transactions", "-w", workspace.root]
    return run(command, env=build_environment(**variables), capture_output=True, text=True, timeout=300)


def test_an_unreachable_external_server_is_named_in_the_error(workspace, tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/api"
        result = run_transactions(workspace, PREFECT_API_URL=url, PREFECT_HOME=str(tmp_path))
    assert result.returncode == 1
    assert url in result.stderr
    assert "unset PREFECT_API_URL" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_damaged_prefect_database_is_reported_with_a_remedy(workspace):
    workspace.prefect_home.mkdir()
    (workspace.prefect_home / "prefect.db").write_text("not a database" * 100)
    result = run_transactions(workspace, PREFECT_CLIENT_MAX_RETRIES="0")
    assert result.returncode == 1
    assert f"delete {workspace.prefect_home}" in result.stderr
    assert "Traceback" not in result.stderr


def test_invalid_settings_are_rejected_before_prefect_starts(workspace):
    workspace.settings_file.write_text('[schedule]\nprices = "at night"\n')
    result = run_transactions(workspace)
    assert result.returncode == 2
    assert "schedule.prices" in result.stderr
    assert not workspace.prefect_home.exists()
