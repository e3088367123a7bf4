"""The Prefect tasks of the prices flow."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from nightaudit.parsing.schema_validation import enforce_schema
from nightaudit.prices.ingestion.car_file import CarFile, Cars, read_car_file
from nightaudit.prices.ingestion.loading import load_car_file
from nightaudit.prices.ingestion.stored_cars import get_required_layout, remove_replaced_files
from nightaudit.prices.ingestion.training_data import load_cars, resolve_layout
from nightaudit.prices.ingestion.validation import ValidatedCars, validate_cars
from nightaudit.prices.report import build_summary, write_tables
from nightaudit.prices.summary import PriceSummary
from nightaudit.reports.page import publish_report
from nightaudit.sources.file_results import FileResult, finalize_file, read_input_file, select_inbox_contents
from nightaudit.sources.inbox import InputFile, find_input_files
from nightaudit.storage.bundles import TrainingData, save_bundle
from nightaudit.storage.run import Run
from nightaudit.summary import Decision, FileOutcome
from nightaudit.summary.outcome import format_count

from ..schemas.cars import build_car_schema
from .decorators import define_task, retry_if_unavailable
from .sources import fetch_sources

if TYPE_CHECKING:
    from nightaudit.prices.model.candidate import Candidate

log = logging.getLogger(__name__)


def fetch_remote_files(run: Run) -> list[InputFile]:
    return fetch_sources(run, "prices", run.settings.prices.compute_fingerprint())


@define_task("ingest", retries=2)
def ingest_files(run: Run, remote_files: list[InputFile]) -> list[FileResult[CarFile]]:
    """Read the new inbox files and `remote_files`, oldest first."""
    settings = run.settings.prices
    remove_replaced_files(run.ledger)
    input_files = find_input_files(run.ledger, "prices", settings.compute_fingerprint()) + remote_files
    # The last file that lists a car determines its price.
    input_files.sort(key=lambda file: file.modified_at)
    results = [read_input_file(file, partial(read_car_file, settings=settings)) for file in input_files]
    retry_if_unavailable(select_inbox_contents(results))
    return results


@define_task("validate")
def validate_file(run: Run, result: FileResult[CarFile]) -> FileResult[ValidatedCars]:
    layout = get_required_layout(run.ledger)
    return result.map(lambda file: validate_cars(file, layout, run.settings.prices, build_car_schema))


@define_task("store")
def store_file(run: Run, result: FileResult[ValidatedCars]) -> FileOutcome:
    return finalize_file(run, result, load_car_file, run.settings.prices.compute_fingerprint())


@define_task("normalize")
def normalize_cars(run: Run) -> Cars:
    """Parse the stored text into numbers and categories. Z-scores are computed later, in training."""
    cars = load_cars(run.ledger, resolve_layout(run.ledger, run.settings.prices))
    enforce_schema(build_car_schema(cars.layout), cars.frame.reset_index(drop=True))
    return cars


@define_task("retrain")
def retrain_model(run: Run, cars: Cars) -> "Candidate":
    log.info("Training a new model on %s", format_count(len(cars), "car"))
    from nightaudit.prices.model.candidate import train_candidate

    return train_candidate(cars, run.settings.prices)


@define_task("promote")
def promote_candidate(run: Run, candidate: "Candidate", training_data: TrainingData) -> Decision:
    from nightaudit.prices.model.candidate import evaluate_candidate

    settings = run.settings.prices
    decision = evaluate_candidate(candidate, run.ledger, settings)
    return save_bundle(run, candidate.save, training_data, settings, decision)


@define_task("publish")
def publish_results(run: Run, outcomes: list[FileOutcome], decision: Decision) -> PriceSummary:
    log.info("Writing the report")
    return publish_report(run, build_summary(run, outcomes, decision, write_tables(run)))
