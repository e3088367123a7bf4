import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.errors import FileRejectedError, UsageError
from nightaudit.settings import Settings

BANK_STATEMENT = (
    "Statement\n\nWann;Wert;Card Number;Payee\n"
    "13.07.2024 00:30;-1.234,50 €;4111111111111111;[red]x\n"
    "14.07.2024 10:00;-2,00 €;4111111111111111;=1+1\n"
    "14.07.2024 11:00;abc;4111111111111111;Shop\n"
)
COLUMN_OPTIONS = ["--column", "timestamp=Wann", "--column", "amount=Wert"]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bank.csv").write_text(BANK_STATEMENT, encoding="utf-8")
    return tmp_path


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False, env={"COLUMNS": "120"})
    assert result.exit_code == 0, result.output
    return result.output


def test_check_shows_how_the_file_was_parsed_and_stores_nothing(working_directory):
    output = invoke_cli("check", "transactions", "bank.csv", *COLUMN_OPTIONS)
    for expected in (
        "2 accepted",
        "13 to 14 Jul 2024",
        "-1,236.50",
        "[red]x",
        "not a number (line 6)",
        "****1111",
        "1,236.50. Spending is negative",
    ):
        assert expected in output
    assert "4111111111111111" not in output
    advice = tomllib.loads(output[output.index("[transactions]") :])["transactions"]
    assert advice["columns"] == {"timestamp": "Wann", "amount": "Wert"}
    assert [path.name for path in working_directory.iterdir()] == ["bank.csv"]


def test_the_output_has_field_names_local_iso_times_and_plain_numbers(working_directory):
    (working_directory / "nightaudit.toml").write_text('timezone = "Europe/Berlin"\n')
    invoke_cli("check", "transactions", "bank.csv", *COLUMN_OPTIONS, "--output", "rows.csv")
    rows = pd.read_csv("rows.csv", dtype="str")
    assert rows.loc[0, ["timestamp", "amount"]].tolist() == ["2024-07-13T00:30:00+02:00", "-1234.5"]
    assert rows.loc[1, "counterparty_id"] == "'=1+1"


def test_labels_and_prices_can_be_checked_too(working_directory):
    (working_directory / "labels.csv").write_text("transaction_id,is_fraud\na,yes\nb,no\n")
    assert "2, with 1 fraud" in invoke_cli("check", "labels", "labels.csv", "--output", "rows.csv")
    (working_directory / "cars.csv").write_text(
        'year,price\n2016,"£8,000"\n2017,"£9,500"\n', encoding="utf-8"
    )
    invoke_cli("check", "prices", "cars.csv", "--output", "rows.csv")
    assert pd.read_csv("rows.csv")["price"].tolist() == [8000, 9500]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "amount"], "FIELD=NAME"),
        (["--column", "sum=Wert"], "--column sum"),
        (["--date-format", "dmy"], "--date-format"),
        (["--output", "bank.csv"], "would overwrite"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(working_directory, options, message):
    with pytest.raises(UsageError, match=message):
        invoke_cli("check", "transactions", "bank.csv", *options)


def test_init_creates_a_workspace_and_keeps_existing_settings(working_directory):
    invoke_cli("init")
    assert Settings.load(working_directory / "nightaudit.toml") == Settings()
    assert (working_directory / "inbox/labels").is_dir()
    (working_directory / "nightaudit.toml").write_text("# mine\n")
    invoke_cli("init")
    assert (working_directory / "nightaudit.toml").read_text() == "# mine\n"


@pytest.mark.parametrize(
    "existing_settings",
    [
        None,
        '# mine\ntimezone = "Europe/Berlin"\n',
        '[transactions]\ncolumns = { type = "" }  # mine\n\n[labels]\ndelay_days = 3\n',
        '[transactions]\ncolumns.type = ""  # mine\ncolumns.is_fraud = ""\n',
        '# mine\n[transactions.sources.bank]\nfiles = "bank*"\n',
        '# mine\n[transactions]\nsources = { bank = { files = "bank*" } }\n',
    ],
)
def test_init_from_a_file_adds_what_it_needs_to_the_settings(working_directory, existing_settings):
    if existing_settings:
        (working_directory / "nightaudit.toml").write_text(existing_settings)
    invoke_cli("init", "--from", "bank.csv", *COLUMN_OPTIONS, "--spending", "negative")
    _, layout = Settings.load(working_directory / "nightaudit.toml").transactions.resolve_source("bank.csv")
    assert (layout.date_format, layout.decimal, layout.spending_is_negative) == ("%d/%m/%Y", ",", True)
    assert ("# mine" in (working_directory / "nightaudit.toml").read_text()) == bool(existing_settings)
    assert "add this" not in invoke_cli("check", "transactions", "bank.csv")


def test_init_from_a_changed_layout_adds_its_names_to_the_old_ones(working_directory):
    (working_directory / "nightaudit.toml").write_text('[transactions]\ncolumns.account_id = "Karte"\n')
    invoke_cli("init", "--from", "bank.csv", "--column", "account_id=Card Number")
    assert Settings.load(working_directory / "nightaudit.toml").transactions.columns == {
        "account_id": ["Card Number", "Karte"]
    }


def test_init_from_a_file_that_is_refused_writes_nothing(working_directory):
    (working_directory / "bank.csv").write_text("Wann,Wert\nMontag,5\n")
    with pytest.raises(FileRejectedError, match=r"bank\.csv was refused: it has no column for timestamp"):
        invoke_cli("init", "--from", "bank.csv")
    assert not (working_directory / "nightaudit.toml").exists()


def test_extra_columns_are_shown_with_their_roles_and_written_under_their_original_names(working_directory):
    (working_directory / "nightaudit.toml").write_text(
        '[detector]\nroles = { DEVICE = "identifier" }\n'
        '[transactions]\ncolumns = { type = "", is_fraud = "" }\n'
    )
    (working_directory / "day.csv").write_text(
        "date,amount,device,age,Type,fraud\n2026-01-13,5,007,40,web,1\n"
    )
    output = " ".join(invoke_cli("check", "transactions", "day.csv", "--output", "rows.csv").split())
    assert "device identifier age left out (a person's age) Type category" in output
    assert "Not used fraud" in output
    row = pd.read_csv("rows.csv", dtype="str").iloc[0]
    assert row.iloc[-3:].to_dict() == {"device": "007", "age": "40", "row Type": "web"}
