"""Workspaces stored by release 0.1.0 can be read and added to.

The archive without ids has two detectors, and a rollback that pins the first.
"""

import json

import pytest
from ingestion import run_ingestion
from pipeline_runs import (
    read_stored_labels,
    read_stored_transactions,
)
from stored_workspace_helpers import FORMAT_1_ARCHIVES, invoke_cli, read_published_alerts

from nightaudit.errors import UsageError
from nightaudit.storage.run import edit_ledger
from nightaudit.transactions.history.outcomes import update_outcomes
from nightaudit.transactions.review.suppression import is_similar_to_cleared


@pytest.fixture(params=FORMAT_1_ARCHIVES)
def format_1_workspace(unpack, request):
    return unpack(request.param)


def test_stored_transactions_and_labels_are_complete(unpack):
    format_1_workspace = unpack()
    assert (
        len(read_stored_transactions(format_1_workspace)),
        len(read_stored_labels(format_1_workspace)),
    ) == (3370, 3288)


def test_outdated_detector_is_listed_but_neither_current_nor_pinned(format_1_workspace):
    assert "outdated" in invoke_cli(format_1_workspace, "models", "transactions-1")
    models = json.loads(invoke_cli(format_1_workspace, "models", "--json"))
    assert [item["version"] for item in models if item["current"]] == ["prices-1"]
    status = invoke_cli(format_1_workspace, "status")
    assert "The next run trains its successor" in status
    assert "pins" not in status
    with pytest.raises(UsageError, match="transactions-1 was trained by an earlier release"):
        invoke_cli(format_1_workspace, "rollback", "transactions-1")


def test_migrated_alerts_are_cleared_by_a_review_but_not_by_bulk_labels(unpack):
    def find_suppressed_ids():
        with edit_ledger(format_1_workspace) as ledger:
            update_outcomes(ledger)
            rows = read_stored_transactions(format_1_workspace)[
                lambda rows: rows.key.isin(ledger.fetch_column("SELECT key FROM alerts"))
            ]
            similar_rows = rows.assign(key=0, week_count=1, week_amount=0.0)
            return set(rows.transaction_id[is_similar_to_cleared(ledger, similar_rows)])

    format_1_workspace = unpack()
    assert find_suppressed_ids() == set()
    run_ingestion(
        format_1_workspace,
        labels={"alerts.csv": read_published_alerts(format_1_workspace).assign(is_fraud="0")},
    )
    assert find_suppressed_ids() & set(read_published_alerts(format_1_workspace).transaction_id)


@pytest.mark.parametrize(
    ("mapping", "edit"),
    [
        ('columns.account_id = "account_id+type"', ""),
        ('columns.counterparty_id = "type"\ncolumns.type = "counterparty_id"', "online"),
        ("", "groceries"),
    ],
)
def test_generated_ids_survive_a_changed_mapping_or_category(unpack, mapping, edit):
    format_1_workspace = unpack("format-1-without-ids")
    before, export = (
        read_stored_transactions(format_1_workspace),
        (format_1_workspace.get_inbox_directory("transactions") / "day.csv").read_bytes().decode(),
    )
    settings = format_1_workspace.settings_file.read_text("utf-8")
    format_1_workspace.settings_file.write_text(
        settings.replace("[transactions]\n", f"[transactions]\n{mapping}\n"), "utf-8"
    )
    (format_1_workspace.get_inbox_directory("transactions") / "again.csv").write_bytes(
        export.replace(edit, edit.upper()).encode()
    )
    (file,) = run_ingestion(format_1_workspace)
    assert file.accepted == file.corrected > 0
    assert set(read_stored_transactions(format_1_workspace).transaction_id) == set(before.transaction_id)


def test_resubmitted_identical_row_is_a_second_payment(unpack):
    format_1_workspace = unpack("format-1-without-ids")
    header, row, *_ = (
        (format_1_workspace.get_inbox_directory("transactions") / "day.csv").read_text("utf-8").splitlines()
    )
    files = run_ingestion(
        format_1_workspace, {"resubmitted.csv": f"file,line,reason,read_as,{header}\nday.csv,3,bad,,{row}\n"}
    )
    (file,) = (item for item in files if item.state != "duplicate")
    assert (file.accepted, file.corrected) == (1, 0)
