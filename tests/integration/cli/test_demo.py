import re
from pathlib import Path

import pytest
from pipeline_runs import read_published_table
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.demo import inbox
from nightaudit.workspace import Workspace


@pytest.mark.usefixtures("prefect")
def test_the_demo_runs_both_pipelines_in_a_new_directory_and_prints_the_report_paths(tmp_path, monkeypatch):
    for name, reduced_size in {"ACCOUNT_COUNT": 100, "HISTORY_DAYS": 12, "INCREMENTAL_RUN_COUNT": 1}.items():
        monkeypatch.setattr(inbox, name, reduced_size)
    monkeypatch.chdir(tmp_path)
    Path("nightaudit-demo").mkdir()
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)

    assert result.exit_code == 0, result.output
    workspace = Workspace.find(tmp_path / "nightaudit-demo-2")
    pages = [Path(page) for page in re.findall(r"/\S+\.html", result.stdout)]
    assert {page.relative_to(workspace.reports).parts[0] for page in pages} == {
        "transactions",
        "prices",
        "index.html",
    }
    assert all(page.is_file() for page in pages)
    assert "Charged twice" in set(read_published_table(workspace, "alerts.csv").rules)
    assert len(list(workspace.quarantine.rglob("*.csv"))) == 2
