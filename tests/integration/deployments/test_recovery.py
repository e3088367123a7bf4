import asyncio
from functools import partialmethod

import pytest

from nightaudit.settings import Settings


@pytest.mark.usefixtures("prefect")
def test_crashed_runs_are_found_across_pages_of_flow_runs(workspace, monkeypatch):
    from prefect import flow, get_client
    from prefect.client.orchestration import PrefectClient
    from prefect.states import Running

    from nightaudit.deployments import recovery

    monkeypatch.setattr(recovery, "RECHECK_DELAY_SECONDS", 0)
    monkeypatch.setattr(PrefectClient, "read_flow_runs", partialmethod(PrefectClient.read_flow_runs, limit=2))
    stub_flow = flow(lambda workspace: None, name="prices")
    with get_client(sync_client=True) as client:
        runs = [
            client.create_flow_run(stub_flow, parameters={"workspace": directory}, state=Running())
            for directory in [str(workspace.root)] * 5 + ["another workspace"]
        ]
        asyncio.run(recovery.mark_crashed_runs(workspace, Settings()))
        states = [client.read_flow_run(run.id).state_name for run in runs]
    assert states == ["Crashed"] * 5 + ["Running"]
