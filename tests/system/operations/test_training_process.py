"""The child process of retraining: its errors, its timeout and its lifetime."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

from nightaudit.errors import InsufficientDataError, TrainingFailedError
from nightaudit.operations.training_process import TrainingProcess
from nightaudit.storage.lock import lock_workspace

TRAINER_SOURCE = """
import ctypes, logging, os, signal, sys

class Trainer:
    def evaluate_expression(self, expression):
        return eval(expression)

    def raise_error(self, error):
        raise error

    def hang_with_gil(self):
        print(os.getpid())
        ctypes.PyDLL(None).sleep(600)
"""
PARENT_SCRIPT = """
import signal
from contextlib import closing
from example_trainer import Trainer
from nightaudit.operations.training_process import TrainingProcess

signal.signal(signal.SIGINT, signal.default_int_handler)
with closing(TrainingProcess(Trainer, 10)) as process:
    process.call(Trainer.hang_with_gil)
"""


@pytest.fixture
def trainer_class(tmp_path, monkeypatch):
    (tmp_path / "example_trainer.py").write_text(TRAINER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("example_trainer").Trainer
    del sys.modules["example_trainer"]


@pytest.fixture
def process(trainer_class):
    with closing(TrainingProcess(trainer_class, timeout_minutes=2)) as process:
        yield process


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_only_the_type_of_an_unexpected_error_is_raised_and_its_traceback_is_logged(
    process, trainer_class, caplog
):
    with pytest.raises(InsufficientDataError, match=r"^150 more$"):
        process.call(trainer_class.raise_error, InsufficientDataError("150 more"))
    with pytest.raises(TrainingFailedError, match=r"^ValueError; see the log\.$"):
        process.call(trainer_class.raise_error, ValueError("a cell"))
    assert "in raise_error" in caplog.text and "ValueError: a cell" in caplog.text


@pytest.mark.parametrize(
    ("expression", "expected_cause"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "lack of memory"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "signal 15"),
        ("sys.exit(3)", "status 3"),
    ],
)
def test_error_names_how_the_child_ended(process, trainer_class, expression, expected_cause):
    with pytest.raises(TrainingFailedError, match=expected_cause):
        process.call(trainer_class.evaluate_expression, expression)


def test_timeout_applies_to_a_child_that_keeps_logging(trainer_class):
    expression = "any(logging.getLogger('nightaudit').info('step') for _ in iter(int, 1))"
    with (
        closing(TrainingProcess(trainer_class, timeout_minutes=0.02)) as process,
        pytest.raises(TrainingFailedError, match=r"retrain_timeout_minutes = 0\.02"),
    ):
        process.call(trainer_class.evaluate_expression, expression)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_child_is_the_first_oom_victim_holds_no_lock_and_ends_on_close(process, trainer_class, workspace):
    with lock_workspace(workspace):
        pid = process.call(trainer_class.evaluate_expression, "os.getpid()")
        assert not [file for file in psutil.Process(pid).open_files() if file.path.endswith("/lock")]
    assert (
        process.call(trainer_class.evaluate_expression, "int(open('/proc/self/oom_score_adj').read())")
        == 1000
    )
    process.close()
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.usefixtures("trainer_class")
def test_child_dies_with_its_parent(tmp_path, signal_number):
    command = [sys.executable, "-c", PARENT_SCRIPT]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as parent:
        child_pid = int(parent.stderr.readline())
        os.kill(parent.pid, signal_number)
        parent.wait(60)
    deadline = time.monotonic() + 30
    while is_running(child_pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(child_pid)
