import json

import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app

pytestmark = pytest.mark.usefixtures("prefect")


def test_a_refused_file_exits_1_with_its_cause_on_stderr_and_only_json_on_stdout(workspace):
    (workspace.get_inbox_directory("transactions") / "march.csv").write_text("colour,size\nred,2\n")
    result = CliRunner().invoke(app, ["run", "transactions", "--json", "-w", str(workspace.root)])
    assert result.exit_code == 1
    assert json.loads(result.stdout)["status"] == "refused"
    assert "inbox/transactions/march.csv was refused" in result.stderr
