"""Fixtures shared by all tiers. Those that need TensorFlow or Prefect import it when they are requested."""

import gc
import os
import tarfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from detector_examples import create_labels, generate_rows, get_day, train_until
from repository import STORED_WORKSPACES
from servers import Postgres, Seaweed, find_program

import nightaudit  # noqa: F401  Switches Prefect's telemetry off before any test imports Prefect.
from nightaudit.schemas.input_rows import build_file_schema
from nightaudit.settings.sources import LabelSettings, TransactionSettings
from nightaudit.settings.template import render_settings_template
from nightaudit.transactions.intake.label_file import read_label_file
from nightaudit.transactions.intake.transaction_file import read_transactions
from nightaudit.transactions.intake.validation import validate_rows
from nightaudit.workspace import Workspace

pytest_plugins = ["summaries"]

# As in the CLI: the frameworks create a million long-lived objects, which are slow to traverse repeatedly.
gc.set_threshold(200_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()


def create_workspace(root):
    workspace = Workspace(root)
    workspace.create_directories()
    workspace.settings_file.write_text(render_settings_template(), encoding="utf-8")
    return workspace


@pytest.fixture
def workspace(tmp_path):
    return create_workspace(tmp_path / "workspace")


@pytest.fixture(scope="session")
def public_data():
    directory = os.environ.get("NIGHTAUDIT_DATA")
    if not directory:
        pytest.skip("NIGHTAUDIT_DATA does not name a directory with the public data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def prefect(tmp_path_factory):
    """One real Prefect server for all tests that run flows in this process."""
    from nightaudit.deployments.session import open_prefect_session

    with open_prefect_session(create_workspace(tmp_path_factory.mktemp("prefect"))):
        # If Prefect is first imported while a test redirects stderr, TensorFlow's logger closes pytest's.
        import prefect.main  # noqa: F401

        yield


@pytest.fixture(scope="session")
def initial_run(prefect, tmp_path_factory):
    """A workspace with 30 days of history and its first model, and that run's summary. Read-only."""
    import pipeline_runs

    workspace = create_workspace(tmp_path_factory.mktemp("trained"))
    pipeline_runs.write_input_file(
        workspace, "history.csv", pipeline_runs.select_days(0, pipeline_runs.HISTORY_DAYS - 1)
    )
    return workspace, pipeline_runs.run_flow(workspace, retrain=True)


@pytest.fixture
def trained_workspace(initial_run, tmp_path):
    """A writable copy of the workspace of `initial_run`."""
    import pipeline_runs

    return pipeline_runs.copy_workspace(initial_run[0], tmp_path / "trained")


def validate_parsed_file(parsed):
    return validate_rows(parsed, build_file_schema(parsed))


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")

    def write_file(content, name="file.csv"):
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    return write_file


@pytest.fixture(scope="session")
def parse_transactions(write_file):
    """A function that parses and validates `content` as a transaction file under `settings`."""

    def parse_transactions(content, name="file.csv", timezone="UTC", known=None, **settings):
        path = write_file(content, name)
        return validate_parsed_file(
            read_transactions(path, TransactionSettings(**settings), timezone, known or {})
        )

    return parse_transactions


@pytest.fixture(scope="session")
def parse_labels(write_file):
    def parse_labels(content, **settings):
        return validate_parsed_file(
            read_label_file(write_file(content), LabelSettings(**settings), "UTC", {})
        )

    return parse_labels


def run_server(server_class, driver):
    if not (find_program(server_class.program) and find_spec(driver)):
        skip_or_fail = pytest.fail if os.environ.get("NIGHTAUDIT_REQUIRE_SERVERS") else pytest.skip
        skip_or_fail(f"requires the program {server_class.program} and the library {driver}")
    with server_class() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    yield from run_server(Postgres, "psycopg")


@pytest.fixture(scope="session")
def seaweed():
    yield from run_server(Seaweed, "s3fs")


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in seaweed.environment.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    """A function that extracts a new copy of the workspace `name` from tests/stored_workspaces."""

    def unpack(name="format-1"):
        directory = tmp_path_factory.mktemp(name)
        with tarfile.open(STORED_WORKSPACES / f"{name}.tar.xz") as archive:
            archive.extractall(directory, filter="data")
        return Workspace(directory / "workspace")

    return unpack


@pytest.fixture(scope="session")
def rows():
    """70 days of transactions. The models train on the first 60."""
    return generate_rows(account_count=400, day_count=70, seed=5, fraud_share=0.012)


@pytest.fixture(scope="session")
def labels(rows):
    return create_labels(rows)


@pytest.fixture(scope="session")
def unlabelled_candidate(rows):
    return train_until(rows, get_day(60))


@pytest.fixture(scope="session")
def labelled_candidate(rows, labels):
    return train_until(rows, get_day(60), labels)


@pytest.fixture(params=["unlabelled_candidate", "labelled_candidate"])
def detector(request):
    return request.getfixturevalue(request.param).detector


@pytest.fixture(scope="session")
def is_at_skimmed_shop(rows):
    """Mask of legitimate payments at recently skimmed shops, which are alerted until their labels arrive."""
    recent_frauds = rows[rows["is_fraud"] & (rows["timestamp"] >= get_day(45))]
    card_counts = recent_frauds.groupby("counterparty_id")["account_id"].nunique()
    return ~rows["is_fraud"] & rows["counterparty_id"].isin(card_counts.index[card_counts > 4])
