"""A cluster gives the results of one process, also if a worker dies, and is sent no secret."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import cloudpickle
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from pipeline_runs import (
    HISTORY_DAYS,
    copy_workspace,
    read_run_scores,
    read_stored_transactions,
    run_flow,
    select_days,
    with_frauds,
    write_input_file,
)

from nightaudit import workers
from nightaudit.errors import NightauditError
from nightaudit.workers import Workers

RULE = '[[rules]]\nname = "Split"\ntest = "split"\nlimit = 60\n'
SECRET = "open-sesame"
REMOTE_FUNCTIONS = [
    "_scan_partition",
    "_encode_partition",
    "_compute_window_features",
    "_score_partition",
    "_evaluate_rules",
    "_subsample_partition",
]


@pytest.fixture
def cluster(tmp_path):
    """A client, and the processes of its scheduler's two workers."""
    options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    options.append(f"--scheduler-file={tmp_path / 'scheduler.json'}")
    worker = ["distributed.cli.dask_worker", "--no-nanny", "--nthreads=1"]
    with ExitStack() as stack:
        processes = []
        for command in ["distributed.cli.dask_scheduler", "--port=0"], worker, worker:
            process = subprocess.Popen([sys.executable, "-m", *command, *options], stderr=subprocess.DEVNULL)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        client = stack.enter_context(
            Client(scheduler_file=tmp_path / "scheduler.json", timeout=120, set_as_default=False)
        )
        client.wait_for_workers(2, timeout=120)
        yield client, processes[1:]


def create_task_recorder(directory):
    class TaskRecorder(WorkerPlugin):
        """Writes each task to a file, and kills the first worker that starts to score."""

        def setup(self, worker):
            self.tasks = worker.state.tasks

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                task = cloudpickle.dumps(self.tasks[key].run_spec)
                (directory / f"{hash(key)}.task").write_bytes(task)
                if b"_score_partition" in task:
                    (directory / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    return TaskRecorder()


def test_a_run_on_a_cluster_that_loses_a_worker_equals_a_run_in_one_process(
    initial_run, cluster, tmp_path, monkeypatch
):
    client, worker_processes = cluster
    client.register_plugin(create_task_recorder(tmp_path))
    monkeypatch.setenv("PREFECT_API_KEY", SECRET)
    secret_source = f'[transactions.sources.lake]\nurl = "file://{tmp_path / SECRET}"\n'
    (tmp_path / SECRET).mkdir()
    results = []
    for name, dask in ("threads", 0), ("cluster", client.scheduler.address):
        workspace = copy_workspace(initial_run[0], tmp_path / name)
        history = (workspace.state / "history").rename(tmp_path / f"shared-{len(results)}")
        (workspace.state / "history").symlink_to(history)
        workspace.settings_file.write_text(f"[compute]\ndask = {json.dumps(dask)}\n{secret_source}{RULE}")
        write_input_file(workspace, "week.csv", with_frauds(select_days(HISTORY_DAYS, HISTORY_DAYS + 5)))
        if dask:
            monkeypatch.setattr(Workers, "choose_partition_bytes", lambda *_: 1e6)
        summary = run_flow(workspace, retrain=True)
        alerts = pd.read_csv(workspace.root / summary.report_dir / "alerts.csv")
        results.append((read_run_scores(workspace, summary), alerts, summary.next_threshold))

    (expected_scores, expected_alerts, expected_threshold), (scores, alerts, threshold) = results
    pd.testing.assert_frame_equal(scores, expected_scores, atol=1e-4)
    pd.testing.assert_frame_equal(alerts, expected_alerts, atol=1e-2)
    assert alerts["rules"].notna().any() and alerts["rules"].isna().any()
    assert threshold == pytest.approx(expected_threshold, abs=1e-4)
    assert {process.poll() for process in worker_processes} == {None, -signal.SIGKILL}
    tasks = b"".join(path.read_bytes() for path in tmp_path.glob("*.task"))
    assert [name for name in REMOTE_FUNCTIONS if name.encode() not in tasks] == []
    private = [SECRET, str(workspace.state), *select_days(HISTORY_DAYS)["account_id"]]
    assert [text for text in private if text.encode() in tasks] == []


def test_a_number_starts_local_workers_that_training_also_uses(prefect, workspace):
    workspace.settings_file.write_text("[compute]\ndask = 1")
    write_input_file(workspace, "day.csv", select_days(0, 4))
    summary = run_flow(workspace, retrain=True)
    assert summary.decision.outcome == "first"
    assert summary.scored == len(read_stored_transactions(workspace)) == len(select_days(0, 4))


def test_a_scheduler_without_workers_times_out(monkeypatch):
    monkeypatch.setattr(workers, "WORKER_TIMEOUT_SECONDS", 0.5)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        Workers(cluster.scheduler_address) as pool,
    ):
        with pytest.raises(NightauditError, match=r"had no workers for 0\.5 seconds"):
            pool.choose_partition_bytes(1e9)
        with pytest.raises(NightauditError, match="had no workers"):
            pool.map(abs, [-1])
