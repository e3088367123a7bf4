"""The shell examples of the manual run without error."""

import shlex
import shutil

import pytest
from manual import find_code_blocks
from pipeline_runs import select_days
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.demo.cars import generate_cars


@pytest.mark.usefixtures("prefect")
def test_example_commands_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    select_days(0, 20).assign(Division=lambda rows: rows.account_id.str[-2:]).to_csv("march.csv", index=False)
    for name in "auto_price.csv", "cars.csv", "new_cars.csv":
        generate_cars(60, seed=1).to_csv(name)
    commands = [
        shlex.split(line, comments=True) for block in find_code_blocks("sh") for line in block.splitlines()
    ]
    assert len(commands) > 12
    for program, *arguments in commands:
        if program == "cp":
            shutil.copy(*arguments)
        else:
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("nightaudit", 0), result.output
