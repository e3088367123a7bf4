"""`nightaudit explain` on workspaces stored by release 0.1.0."""

import pytest
from stored_workspace_helpers import FORMAT_1_ARCHIVES, find_unalerted_id, invoke_cli, read_published_alerts


@pytest.fixture(params=FORMAT_1_ARCHIVES)
def format_1_workspace(unpack, request):
    return unpack(request.param)


def test_explain_before_the_first_run_shows_only_published_scores(format_1_workspace):
    alert = read_published_alerts(format_1_workspace).iloc[0]
    output = " ".join(invoke_cli(format_1_workspace, "explain", alert.alert_key).split())
    assert all(text in output for text in ("as published", alert.account_id, alert.reasons.split(" | ")[0]))
    assert "No score to show" in invoke_cli(
        format_1_workspace, "explain", find_unalerted_id(format_1_workspace)
    )
