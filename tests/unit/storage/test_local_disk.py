from types import SimpleNamespace

import psutil
import pytest
from operations_helpers import record_run
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.deployments.server import start_prefect_server
from nightaudit.errors import UsageError


@pytest.fixture
def add_mount(monkeypatch):
    mounts = psutil.disk_partitions(all=True)
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    return lambda directory, file_system: mounts.append(
        SimpleNamespace(mountpoint=str(directory.resolve()), fstype=file_system)
    )


@pytest.mark.parametrize("file_system", ["nfs4", "cifs", "smbfs", "fuse.sshfs"])
def test_no_database_is_created_on_a_network_drive(workspace, add_mount, file_system):
    add_mount(workspace.root, "autofs")
    add_mount(workspace.root, file_system)
    result = CliRunner().invoke(app, ["run", "transactions", "-w", str(workspace.root)])
    assert isinstance(result.exception, UsageError)
    assert f"{workspace.state} is on a network drive ({file_system})" in str(result.exception)
    with pytest.raises(UsageError, match="network drive"), start_prefect_server(workspace, None, {}):
        pass
    assert list(workspace.state.iterdir()) == []


def test_workspace_may_be_on_a_network_drive_if_state_links_to_a_local_disk(workspace, add_mount, tmp_path):
    record_run(workspace)
    add_mount(workspace.root, "nfs")
    workspace.state.symlink_to(workspace.state.rename(tmp_path / "workspace-state"))
    assert record_run(workspace).run.endswith("-0002")


def test_state_link_to_a_network_drive_is_rejected(workspace, add_mount, tmp_path):
    workspace.state.symlink_to(share := workspace.state.rename(tmp_path / "share"))
    add_mount(share, "nfs")
    with pytest.raises(UsageError, match="network drive"):
        record_run(workspace)
