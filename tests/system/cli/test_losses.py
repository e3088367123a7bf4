import os
import subprocess

from operations_helpers import NIGHTAUDIT_EXECUTABLE


def test_a_command_that_runs_tensorflow_prints_none_of_its_startup_messages(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [NIGHTAUDIT_EXECUTABLE, "losses", "huber"]
    process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert process.stderr == ""
