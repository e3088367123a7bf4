"""A run exposes no card number, and labels still match its masked ids."""

import os
import re
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from pipeline_runs import (
    HISTORY_DAYS,
    read_run_scores,
    read_stored_labels,
    run_flow,
    select_days,
    with_frauds,
    write_input_file,
)

CARD = "4012888888881881"
CARD_PATTERN = re.compile(r"\D{0,8}".join(CARD[:12]))


def dump_prefect_database():
    path = Path(os.environ["PREFECT_HOME"]) / "prefect.db"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return "\n".join(connection.iterdump())


def test_card_number_appears_in_no_report_and_no_prefect_record(trained_workspace):
    rows = with_frauds(select_days(HISTORY_DAYS)).reset_index(drop=True)
    uses_card = rows.index >= len(rows) - 2
    rows = rows.assign(
        account_id=rows.account_id.mask(uses_card, CARD),
        transaction_id=[
            f"{CARD}{index}" if uses_card[index] else f"TX-{CARD}-{index}" for index in rows.index
        ],
        counterparty_id=rows.counterparty_id.mask(uses_card, "to 4012.8888.8888.1881"),
        **{f"note {CARD}": "4012\u00a08888  8888 1881 12/27", "track": f"{CARD}0327101"},
    )
    rows.loc[0, "transaction_id"] = "9000000000000000001"
    write_input_file(trained_workspace, f"{CARD}0327.csv", rows)
    trained_workspace.settings_file.write_text(
        '[[rules]]\nname = "Twice"\ntest = "duplicate"\nacross_accounts = true\nmin_amount = 1000'
    )
    write_input_file(trained_workspace, "broken.csv", f"{CARD},b\n1,2\n")
    summary = run_flow(trained_workspace)

    published_ids = read_run_scores(trained_workspace, summary).transaction_id
    assert (published_ids.is_unique, len(published_ids)) == (True, len(rows))
    assert "9000000000000000001" in set(published_ids)
    alerts = pd.read_csv(trained_workspace.root / summary.report_dir / "alerts.csv", dtype="str")
    assert set(alerts.transaction_id) <= set(published_ids)
    assert alerts.transaction_id.str.contains("•••• 1881").any()

    write_input_file(trained_workspace, "verdicts.csv", alerts.assign(is_fraud="1"), "labels")
    write_input_file(trained_workspace, "corrected.csv", rows.tail(1).assign(amount=7.0))
    corrected = run_flow(trained_workspace)
    assert (trained_workspace.root / corrected.report_dir / "corrections.csv").exists()
    assert read_stored_labels(trained_workspace).transaction_id.isin(rows.transaction_id).sum() == len(alerts)

    for path in filter(Path.is_file, trained_workspace.reports.rglob("*")):
        read_workbook = partial(pd.read_excel, dtype="str", engine="calamine")
        read = {".parquet": pd.read_parquet, ".xlsx": read_workbook}.get(path.suffix)
        text = read(path).to_csv() if read else path.read_text("utf-8")
        assert not CARD_PATTERN.search(text), path.name
    database = dump_prefect_database()
    assert "1881" in database
    assert not CARD_PATTERN.search(database)


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("error", [KeyError(int(CARD)), PermissionError(13, "Denied", f"{CARD}.csv")])
def test_failed_task_state_masks_card_numbers(error):
    from prefect import flow

    from nightaudit.tasks.decorators import define_task

    def raise_error():
        raise error

    @flow
    def failing_flow():
        return define_task("fail")(raise_error)(return_state=True).message

    message = failing_flow()
    assert ("****1881" in message, CARD in message) == (True, False)
