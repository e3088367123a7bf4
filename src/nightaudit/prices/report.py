"""The report tables and the summary of a prices run. Both describe the current model after the run."""

import shutil

import pandas as pd

from nightaudit.operations.reminders import build_reminders
from nightaudit.prices.ingestion.stored_cars import (
    count_relisted_cars,
    get_stored_layout,
    list_distinct_files,
)
from nightaudit.prices.model.datasheet import LISTINGS_FILE, Datasheet
from nightaudit.prices.summary import PriceFigures, PriceSummary
from nightaudit.reports.formatting import format_percent
from nightaudit.spreadsheet import write_csv
from nightaudit.storage.bundles import get_current_bundle, get_current_version, verify_bundle
from nightaudit.storage.run import Run
from nightaudit.summary import Decision, FileOutcome, Notice
from nightaudit.summary.outcome import build_headline, build_notices, derive_status, format_count


def write_tables(run: Run) -> PriceFigures | None:
    """Write listings.csv and importance.csv and return the figures, if there is a current model."""
    bundle = get_current_bundle(run.ledger, "prices")
    if not bundle:
        return None
    bundle_directory = verify_bundle(run.ledger, bundle)
    figures = Datasheet.load(bundle_directory).figures
    shutil.copyfile(bundle_directory / LISTINGS_FILE, run.staged_report_directory / LISTINGS_FILE)
    importance = pd.DataFrame(list(figures.importance.items()), columns=["column", "rise_in_rmse"])
    write_csv(importance, run.staged_report_directory / "importance.csv")
    return figures


def build_summary(
    run: Run, files: list[FileOutcome], decision: Decision, figures: PriceFigures | None
) -> PriceSummary:
    stored_files, layout = list_distinct_files(run.ledger), get_stored_layout(run.ledger)
    relisted_count = count_relisted_cars(run.ledger, run.settings.prices)
    car_count = sum(file.cars for file in stored_files) - relisted_count
    status = derive_status(files, decision, sum(file.accepted for file in files), has_model=bool(figures))
    return PriceSummary(
        pipeline="prices",
        run=run.name,
        status=status,
        headline=build_headline(status, _format_result(figures, car_count), files),
        notices=[
            *build_notices(files, decision),
            *build_reminders(run, files),
            *_build_model_warnings(decision, figures),
        ],
        started_at=run.started_at,
        seconds=run.elapsed_seconds,
        report_dir=run.report_dir,
        model_version=get_current_version(run.ledger, "prices"),
        files=files,
        decision=decision,
        cars=car_count,
        relisted=relisted_count,
        unpriced=sum(file.unpriced for file in stored_files),
        roles=layout.apply_settings(run.settings.prices).roles if layout else {},
        figures=figures,
    )


def _format_result(figures: PriceFigures | None, car_count: int) -> str:
    if not figures:
        return f"{format_count(car_count, 'car')} stored." if car_count else ""
    if figures.typical_miss is None:
        return f"Predicted prices miss by {figures.format_amount(figures.errors[0].mae)} on average."
    return (
        f"Predicted prices typically miss by {figures.format_amount(figures.typical_miss)}, or "
        f"{format_percent(figures.typical_miss_share)}. Of {format_count(figures.rows, 'car')}, "
        f"{figures.below_range:,} {'is' if figures.below_range == 1 else 'are'} listed below the fair range "
        f"and {figures.above_range:,} above."
    )


def _build_model_warnings(decision: Decision, figures: PriceFigures | None) -> list[Notice]:
    warnings = [decision.reason] if decision.outcome == "kept" else []
    if figures and figures.errors[0].rmse >= figures.errors[-1].rmse:
        warnings.append(
            "The model is no better than the mean price. Check the prices and how the columns were read."
        )
    if figures and figures.typical_miss is None:
        warnings.append(
            "The model in use is from an earlier release. Its cars to look at have no range, and it may have "
            "trained on them. The next model that is promoted fixes both."
        )
    return [Notice(level="warning", text=text) for text in warnings]
