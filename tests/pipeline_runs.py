"""Helpers that write input files, run the transactions flow, and read what it stored and published."""

import shutil

import pandas as pd

from nightaudit.demo.transactions import generate_transactions
from nightaudit.deployments.manual import run_pipeline
from nightaudit.storage.ledger import open_ledger
from nightaudit.transactions.history.files import SCHEMA
from nightaudit.transactions.history.labels import read_labels
from nightaudit.transactions.history.transactions import STORED, History
from nightaudit.workspace import Workspace

TRANSACTIONS = generate_transactions(accounts=120, days=36, seed=3, fraud_share=0.02)
HISTORY_DAYS = 30


def select_days(first, last=None, labelled=False):
    """Return the transactions from day index `first` to `last` inclusive, with `is_fraud` if `labelled`."""
    day_indices = (TRANSACTIONS.timestamp - pd.Timestamp("2026-01-01")).dt.days
    rows = TRANSACTIONS[day_indices.between(first, last or first)]
    return rows.copy() if labelled else rows.drop(columns="is_fraud")


def with_frauds(rows, count=4):
    """Return `rows` with the amounts of the last `count` rows set to 50,000."""
    return rows.assign(amount=rows.amount.mask(rows.index.isin(rows.index[-count:]), 50_000.0))


def write_input_file(workspace, name, content, inbox="transactions"):
    text = content if isinstance(content, str) else content.to_csv(index=False)
    (workspace.get_inbox_directory(inbox) / name).write_text(text, encoding="utf-8")


def run_flow(workspace, retrain=False):
    return run_pipeline(workspace, "transactions", retrain)


def copy_workspace(workspace, root):
    return Workspace(shutil.copytree(workspace.root, root))


def read_run_scores(workspace, summary):
    return pd.read_parquet(workspace.root / summary.report_dir / "scores.parquet")


def read_published_table(workspace, name):
    """Concatenate the table `name` from the reports of all runs."""
    read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
    tables = [read(path) for path in sorted(workspace.reports.glob(f"transactions/*/{name}"))]
    return pd.concat(table for table in tables if len(table)).reset_index(drop=True)


def read_stored_transactions(workspace):
    with open_ledger(workspace) as ledger:
        history = History(ledger, STORED)
        return history.read(history.list_parts(), SCHEMA.names)


def read_stored_labels(workspace, *columns):
    with open_ledger(workspace) as ledger:
        labels = read_labels(ledger, ledger.fetch_column("SELECT day FROM label_parts"))
    transactions = read_stored_transactions(workspace)[["key", "transaction_id", *columns]]
    return labels.merge(transactions).drop(columns="key")
