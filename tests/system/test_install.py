"""The Makefile's platform checks and the contents of the wheel."""

import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest
from repository import ROOT

LAYERS = ["cli", "deployments", "flows", "schemas", "tasks"]


def run_make(directory, python, target):
    for name in "Makefile", ".python-version", "pyproject.toml", "requirements.lock":
        shutil.copy(ROOT / name, directory)
    env = os.environ | {"PYTHONPATH": str(directory)}
    command = ["make", target, f"PYTHON={python}"]
    return subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("version", [None, "3.11.9", "3.15.1"])
def test_make_names_the_required_python_before_installing(tmp_path, version):
    python = tmp_path / "python"
    if version:
        python.write_text(f"#!/bin/sh\necho Python {version}\n")
        python.chmod(0o700)
    result = run_make(tmp_path, python, "demo")
    assert (result.returncode, "needs Python 3.14" in result.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()


def test_make_rejects_an_intel_mac_before_installing(tmp_path):
    platform_stub = "import platform\nplatform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'"
    (tmp_path / "sitecustomize.py").write_text(platform_stub)
    result = run_make(tmp_path, sys.executable, "demo")
    assert (result.returncode, "for an Intel Mac" in result.stderr) == (2, True)
    assert not (tmp_path / ".venv").exists()


def test_make_replaces_the_environment_of_an_older_python(tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in "bin/pip", "bin/pip3.11", "installed":
        (tmp_path / ".venv" / name).touch()
    assert run_make(tmp_path, sys.executable, ".venv/bin/pip3.14").returncode == 0
    assert {path.name for path in tmp_path.glob(".venv/bin/pip3.*")} == {"pip3.14"}
    assert not (tmp_path / ".venv/installed").exists()


def test_wheel_contains_all_source_files_and_no_stale_build_output(tmp_path):
    for name in "pyproject.toml", "setup.py", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    expected = set()
    for directory in "src/nightaudit", *LAYERS:
        copied_directory = shutil.copytree(
            ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
        files = [path for path in copied_directory.rglob("*") if path.is_file() and path.suffix != ".service"]
        expected |= {
            f"nightaudit/{path.relative_to(tmp_path)}".replace("src/nightaudit/", "") for path in files
        }
    (stale_package := tmp_path / "build/lib/nightaudit/tasks/transactions").mkdir(parents=True)
    (stale_package / "__init__.py").touch()

    build_script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build_script], cwd=tmp_path, check=True, capture_output=True)
    with ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
