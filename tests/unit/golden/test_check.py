"""What `nightaudit check` reads from files of several formats and conventions."""

import re
from pathlib import Path

import pandas as pd
import pytest
from golden_files import assert_matches_golden
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.demo.transactions import generate_transactions

ROWS = generate_transactions(accounts=30, days=14, seed=2, fraud_share=0.05)


def format_german_statement():
    statement = {
        "Buchungstag": ROWS["timestamp"].dt.strftime("%d.%m.%Y"),
        "Empfänger": ROWS["counterparty_id"],
        "Betrag": (-ROWS["amount"]).map("{:.2f} €".format).str.replace(".", ","),
        "Verwendungszweck": ROWS["type"],
    }
    return pd.DataFrame(statement).to_csv(index=False, sep=";").encode("cp1252")


def format_debit_credit_export():
    export = {
        "Posting Date": ROWS["timestamp"].dt.strftime("%m/%d/%Y %I:%M %p"),
        "Account": "A" + ROWS["account_id"].str[-6:],
        "Merchant": ROWS["counterparty_id"],
        "Debit": ROWS["amount"].where(ROWS["amount"] > 0),
        "Credit": -ROWS["amount"].where(ROWS["amount"] < 0),
    }
    return pd.DataFrame(export).to_csv(index=False).encode()


FILES = {
    "plain.csv": lambda: ROWS.to_csv(index=False).encode(),
    "typed.parquet": lambda: ROWS.to_parquet(index=False),
    "german.csv": format_german_statement,
    "debit_credit.csv": format_debit_credit_export,
}


@pytest.mark.parametrize("name", FILES)
def test_check_reads_the_same_mapping_roles_and_values(name, parse_transactions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(content := FILES[name]())
    result = CliRunner().invoke(app, ["check", "transactions", name], env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    lines = [" ".join(line.split()) for line in result.output.splitlines()]
    rows = parse_transactions(content, name).rows
    actual = {
        "mapping": [line for line in lines if re.match(r'\w+ from "', line)],
        "roles": [line for line in lines if re.fullmatch(r"\w+ (identifier|category|number|ignore)", line)],
        "row_count": len(rows),
        "total_spent": round(float(rows["spent"].sum()), 2),
    }
    actual |= {
        f"column {column}": [str(value) for value in rows[column].iloc[[0, -1]]] for column in sorted(rows)
    }
    assert_matches_golden(Path(__file__).with_name(f"check_{Path(name).stem}.json"), actual)
