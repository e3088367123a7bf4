"""Load a validated car file into the workspace's store, and report the outcome."""

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion import stored_cars
from nightaudit.prices.ingestion.column_names import find_column, require_price_column
from nightaudit.prices.ingestion.stored_cars import StoredCarFile
from nightaudit.prices.ingestion.validation import ValidatedCars
from nightaudit.sources.file_results import quarantine_rows
from nightaudit.sources.inbox import InputFile
from nightaudit.storage.run import Run
from nightaudit.summary import FileOutcome
from nightaudit.summary.outcome import format_count

MAX_PRICE_RATIO = 30
"""Median prices that differ by a larger factor indicate different units, such as cents or thousands."""


def load_car_file(run: Run, input_file: InputFile, validated: ValidatedCars) -> FileOutcome:
    """Store `validated` in place of any earlier rows of `input_file`, and quarantine its bad rows.

    Raises:
        FileRejectedError: The prices are in a different unit than those of all other stored files.
    """
    stored_files = stored_cars.list_stored_files(run.ledger)
    # A quarantine file has the name of its source file, and must add to that file's rows, not replace them.
    name = input_file.name + stored_cars.CORRECTED_SUFFIX if validated.is_correction else input_file.name
    _require_same_unit(validated.cars.price, [file for file in stored_files if file.name != name])
    original = next((file for file in stored_files if file.sha256 == input_file.sha256), None)
    restored_file = original if original and _has_relisted_cars(run, original, validated) else None
    stored_cars.save_layout(run.ledger, validated.inferred_layout)
    stored_cars.store_file(run, input_file, name, validated.cells, validated.cars.price)
    if restored_file:
        stored_cars.mark_as_newest(run.ledger, input_file.sha256)
    is_duplicate = original is not None and restored_file is None
    replaced_count = sum(file.cars for file in stored_files if file.name == name)
    return FileOutcome(
        name=input_file.name,
        inbox="prices",
        state="duplicate" if is_duplicate else "accepted",
        message=_format_message(input_file, validated, replaced_count, restored_file),
        read=validated.read_count,
        accepted=0 if is_duplicate else len(validated.cars),
        duplicate=len(validated.cars) if is_duplicate else 0,
        quarantined=len(validated.quarantined),
        skipped=validated.skipped_count,
        reasons=validated.reason_counts,
        quarantine_file=quarantine_rows(run, input_file, validated.quarantined),
    )


def _has_relisted_cars(run: Run, file: StoredCarFile, validated: ValidatedCars) -> bool:
    """Return whether a later file relists any car of `file`."""
    layout = validated.inferred_layout.apply_settings(run.settings.prices)
    return bool(stored_cars.find_relisted_lines(run.ledger, layout).get(file.name))


def _format_message(
    input_file: InputFile, validated: ValidatedCars, replaced_count: int, restored_file: StoredCarFile | None
) -> str:
    layout, names = validated.cars.layout, validated.cells.columns
    known_names = [require_price_column(names, layout.price), *(column.name for column in layout.columns)]
    clauses = []
    if restored_file:
        clauses.append(f"is a copy of {restored_file.name}, whose prices count again")
    if replaced_count:
        clauses.append(f"replaces its {format_count(replaced_count, 'earlier car')}")
    if validated.unpriced_count:
        clauses.append(f"has {format_count(validated.unpriced_count, 'row')} without a price, skipped")
    if validated.unparsed_counts:
        clauses.append(f"has unreadable numbers, taken as unknown: {validated.unparsed_description}")
    if new_names := [name for name in names if not find_column(known_names, name)]:
        formatted_names = format_for_message(", ".join(new_names), 200)
        clauses.append(f"has new columns, left out until `roles` names them: {formatted_names}")
    return f"{input_file.name} {'; it '.join(clauses)}." if clauses else ""


def _require_same_unit(prices: pd.Series, other_files: list[StoredCarFile]) -> None:
    ratios = [prices.median() / file.median_price for file in other_files]
    if ratios and (min(ratios) > MAX_PRICE_RATIO or max(ratios) < 1 / MAX_PRICE_RATIO):
        raise FileRejectedError(
            f"its median price is {prices.median():,.2f}, and that of {other_files[-1].name} is "
            f"{other_files[-1].median_price:,.2f}.\nUse the same unit for the prices in all files."
        )
