"""Runs on workspaces stored by release 0.1.0, which every later release must support.

In each archive, `given/` has the next day's input file. The archive without ids has two detectors, and a
rollback that pins the first.
"""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pipeline_runs import (
    read_run_scores,
    read_stored_labels,
    read_stored_transactions,
    run_flow,
    write_input_file,
)
from stored_workspace_helpers import (
    FORMAT_1_ARCHIVES,
    find_unalerted_id,
    get_reference_file,
    invoke_cli,
    read_published_alerts,
)

from nightaudit.deployments.manual import run_pipeline
from nightaudit.errors import UsageError


@pytest.fixture(params=FORMAT_1_ARCHIVES)
def format_1_workspace(unpack, request):
    return unpack(request.param)


@pytest.fixture(scope="module", params=FORMAT_1_ARCHIVES)
def upgraded_run(unpack, request, prefect):
    """Run with --no-retrain on a new day, copies of the stored files, and a label file."""
    workspace = unpack(request.param)
    before = read_stored_transactions(workspace)
    for path in list(workspace.get_inbox_directory("transactions").iterdir()):
        write_input_file(workspace, f"{path.stem} again.csv", path.read_text(encoding="utf-8") + "\n")
    shutil.copy(get_reference_file(workspace, "next.csv"), workspace.get_inbox_directory("transactions"))
    write_input_file(
        workspace, "alerts.csv", read_published_alerts(workspace).assign(is_fraud="yes"), "labels"
    )
    return workspace, before, run_flow(workspace, retrain=False)


def test_price_report_has_no_ranges_until_the_model_is_retrained(unpack, prefect):
    format_1_workspace = unpack()
    before, after = (run_pipeline(format_1_workspace, "prices", retrain) for retrain in (False, True))
    assert before.model_version == "prices-1"
    assert "have no range" in (format_1_workspace.root / before.report_dir / "report.html").read_text("utf-8")
    assert (after.model_version, after.cars, after.notices) == ("prices-2", before.cars, [])
    assert after.figures.overpriced[0].price_high
    assert re.match(r"make code \d+, ", after.figures.overpriced[0].description)


def test_first_run_trains_a_new_detector_scores_with_it_and_reports_that(upgraded_run):
    workspace, _, summary = upgraded_run
    assert (summary.status, summary.decision.previous) == ("ok", "transactions-1")
    assert summary.model_version == summary.decision.candidate
    assert np.isfinite(read_run_scores(workspace, summary).score).sum() == len(
        pd.read_csv(get_reference_file(workspace, "next.csv"))
    )
    assert "earlier release" in (workspace.root / summary.report_dir / "report.html").read_text("utf-8")
    assert any("earlier release" in notice.text for notice in summary.notices)


def test_resent_rows_are_duplicates_and_leave_the_history_unchanged(upgraded_run):
    workspace, before, summary = upgraded_run
    resent_files = [file for file in summary.files if "again" in file.name]
    assert sum(file.duplicate for file in resent_files) >= len(before)
    assert sum(file.accepted for file in resent_files) == 0
    after = read_stored_transactions(workspace)
    pd.testing.assert_frame_equal(after[after.key.isin(before.key)].reset_index(drop=True), before)


def test_format_1_alerts_file_is_accepted_as_labels(upgraded_run):
    workspace, _, _ = upgraded_run
    labels = read_stored_labels(workspace).drop_duplicates("transaction_id", keep="last")
    assert set(read_published_alerts(workspace).transaction_id) <= set(labels.transaction_id[labels.is_fraud])


@pytest.mark.parametrize("upgraded_run", FORMAT_1_ARCHIVES[:1], indirect=True)
def test_stored_early_label_is_attached_to_its_transaction(upgraded_run):
    workspace, before, _ = upgraded_run
    assert (~read_stored_labels(workspace).transaction_id.isin(before.transaction_id)).sum() == 1


def test_new_detector_explains_scores_and_rollback_to_the_outdated_one_fails(upgraded_run):
    workspace, _, summary = upgraded_run
    assert "transactions-1, as published" in invoke_cli(
        workspace, "explain", read_published_alerts(workspace).alert_key[0]
    )
    assert f"{summary.model_version}, recomputed" in invoke_cli(
        workspace, "explain", find_unalerted_id(workspace)
    )
    assert not any(word in invoke_cli(workspace, "status") for word in ("successor", "pins"))
    with pytest.raises(UsageError, match="earlier release"):
        invoke_cli(workspace, "rollback", "transactions")
