"""A run fails if its stored state is corrupt."""

import pytest
from operations_helpers import record_run

from nightaudit.deployments.manual import run_pipeline
from nightaudit.errors import NightauditError


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


@pytest.fixture
def used_workspace(unpack):
    """A format 1 workspace after one run of each pipeline. Its checksums come from the migration."""
    workspace = unpack()
    record_run(workspace)
    record_run(workspace, pipeline="prices")
    return workspace


@pytest.mark.usefixtures("prefect")
def test_corrupt_car_file_fails_the_prices_run(used_workspace):
    flip_bit(next(used_workspace.state.glob("cars/*")))
    with pytest.raises(NightauditError, match=r"cars/\d+.parquet is damaged"):
        run_pipeline(used_workspace, "prices")
