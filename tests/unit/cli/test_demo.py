import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import UsageError


def test_the_demo_rejects_a_non_empty_directory_without_changing_it(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UsageError, match="is not empty"):
        CliRunner().invoke(app, ["demo", str(tmp_path)], catch_exceptions=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
