from functools import partial

import pytest
from car_listings import generate_listings, read_stored_prices

from nightaudit.prices.ingestion.car_file import read_car_file
from nightaudit.prices.ingestion.loading import load_car_file
from nightaudit.prices.ingestion.stored_cars import get_required_layout, remove_replaced_files
from nightaudit.prices.ingestion.validation import validate_cars
from nightaudit.prices.report import build_summary
from nightaudit.schemas.cars import build_car_schema
from nightaudit.sources.file_results import finalize_file, read_input_file
from nightaudit.sources.inbox import find_input_files
from nightaudit.storage.run import begin_run
from nightaudit.summary import Decision

CARS = generate_listings(200)


def ingest_files(workspace, files):
    """Write `files` to the inbox, run the flow's ingestion steps without Prefect, and return the summary."""
    for name, content in files.items():
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (workspace.get_inbox_directory("prices") / name).write_text(text, encoding="utf-8")
    with begin_run(workspace.root, "prices") as run:
        settings, outcomes = run.settings.prices, []
        remove_replaced_files(run.ledger)
        for input_file in find_input_files(run.ledger, "prices", settings.compute_fingerprint()):
            result = read_input_file(input_file, partial(read_car_file, settings=settings)).map(
                lambda file: validate_cars(file, get_required_layout(run.ledger), settings, build_car_schema)
            )
            outcomes.append(finalize_file(run, result, load_car_file, settings.compute_fingerprint()))
        summary = build_summary(run, outcomes, Decision(outcome="skipped", reason=""), None)
        run.commit(summary)
    return summary


@pytest.fixture(autouse=True)
def initial_cars(workspace):
    ingest_files(workspace, {"cars.csv": CARS})


def test_a_copy_of_a_superseded_file_restores_its_prices(workspace):
    ingest_files(workspace, {"sale.csv": CARS.assign(price=CARS.price - 100)})
    summary = ingest_files(workspace, {"copy.csv": CARS})
    assert (summary.files[0].state, summary.files[0].accepted, summary.cars) == ("accepted", 200, 200)
    assert "copy of inbox/prices/cars.csv" in summary.files[0].message
    assert read_stored_prices(workspace) == sorted(CARS.price)


def test_a_changed_file_replaces_its_rows_and_a_new_name_adds_rows(workspace):
    new_cars = generate_listings(20, seed=1)
    ingest_files(workspace, {"cars.csv": CARS[:50], "more.csv": new_cars})
    assert read_stored_prices(workspace) == sorted([*CARS.price[:50], *new_cars.price])


def test_a_rejected_or_empty_file_leaves_the_stored_cars_unchanged(workspace):
    files = {
        "cars.csv": CARS.drop(columns="year"),
        "cents.csv": CARS.assign(price=CARS.price * 100),
        "none.csv": "",
    }
    summary = ingest_files(workspace, files)
    assert [file.state for file in summary.files] == ["refused", "refused", "empty"]
    assert (summary.status, read_stored_prices(workspace)) == ("refused", sorted(CARS.price))


def test_corrected_quarantine_rows_are_added_to_the_file_of_the_same_name(workspace):
    invalid_cars = CARS.astype({"price": str})
    invalid_cars.loc[0, "price"] = "abc"
    summary = ingest_files(workspace, {"cars.csv": invalid_cars})
    quarantine_path = workspace.root / summary.files[0].quarantine_file
    corrected_text = quarantine_path.read_text(encoding="utf-8").replace("abc", "777")
    ingest_files(workspace, {quarantine_path.name: corrected_text})
    assert read_stored_prices(workspace) == sorted([777, *CARS.price[1:]])
