import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import UsageError
from nightaudit.storage.run import begin_run
from nightaudit.transactions.history.keys import add_key_columns
from nightaudit.transactions.intake.new_files import new_files

INVALID_SETTINGS = {
    '[transactions]\ncolumns.sum = "Wert"': "transactions.columns.sum: unknown field.* transaction_id",
    '[transactions.sources.bank]\nfiles = "*"\nrequired = ["amount"]': r".*\.bank\.required: amount",
    '[labels]\ncolumns.amount = "Wert"': "labels.columns.amount",
}


@pytest.mark.parametrize("command", ["run transactions", "serve", "status", "check transactions day.csv"])
@pytest.mark.parametrize(("text", "message"), INVALID_SETTINGS.items())
def test_command_rejects_unknown_field_names(workspace, monkeypatch, command, text, message):
    monkeypatch.chdir(workspace.root)
    workspace.settings_file.write_text(text)
    (workspace.root / "day.csv").write_text("timestamp,amount\n2026-01-13,5\n")
    with pytest.raises(UsageError, match=f"nightaudit.toml has invalid settings:\n  {message}"):
        CliRunner().invoke(app, command.split(), catch_exceptions=False)


def test_run_without_input_files_rejects_unknown_field_names(workspace):
    workspace.settings_file.write_text('[transactions]\ncolumns.sum = "Wert"')
    with pytest.raises(UsageError, match=r"columns\.sum"), begin_run(workspace.root, "transactions") as run:
        new_files(run)


def test_keys_and_content_hashes_match_the_first_release(parse_transactions):
    header = "transaction_id,timestamp,amount,account_id,counterparty_id,type\n"
    rows = add_key_columns(parse_transactions(header + "t1,2026-01-13,5,a,b,c\n,2026-01-14,6,a,,c\n").rows)
    assert rows[["transaction_id", "key", "content"]].to_numpy().tolist() == [
        ["t1", 5519496053565959307, 6010374318014056262],
        ["row-ffe2270cff0b93b9-1", 7924073423311038152, -8964921963798561422],
    ]
