"""Commands that need no model and no flow start without importing the frameworks."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", ["--help", "status", "models", "check transactions day.csv"])
def test_light_commands_import_neither_tensorflow_nor_prefect(workspace, command):
    (workspace.root / "day.csv").write_text("timestamp,amount\n2026-01-13,5.00\n")
    arguments = [sys.executable, "-X", "importtime", "-m", "nightaudit.cli", *command.split()]
    result = subprocess.run(arguments, cwd=workspace.root, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"tensorflow", "keras", "prefect"}
