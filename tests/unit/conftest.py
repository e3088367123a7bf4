"""Fails any unit test that imports TensorFlow or Prefect."""

import sys
from pathlib import Path

import pytest

FORBIDDEN_PACKAGES = {"keras", "prefect", "tensorflow"}


class ForbiddenImportFinder:
    """A `sys.meta_path` entry, so that the traceback of the failure shows the import statement."""

    def find_spec(self, name, path=None, target=None):
        if name in FORBIDDEN_PACKAGES:
            pytest.fail(f"A unit test imports {name}. Move it to tests/model or tests/integration.")


def pytest_configure(config):
    # The other tiers import these packages during collection, so the check needs a process without them.
    paths = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    if not paths or not all(path.is_relative_to(Path(__file__).resolve().parent) for path in paths):
        return
    if imported := sorted(FORBIDDEN_PACKAGES & sys.modules.keys()):
        raise pytest.UsageError(f"tests/conftest.py or a pytest plugin imports {', '.join(imported)}.")
    sys.meta_path.insert(0, ForbiddenImportFinder())
