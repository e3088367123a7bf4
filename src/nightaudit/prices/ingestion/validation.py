"""Classify the rows of a car file as accepted, skipped or quarantined, or reject the file."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.bad_rows import check_bad_row_share
from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.file_checks import EmptyFileError
from nightaudit.parsing.quarantine import RAGGED_ROW_REASON, build_quarantine_rows
from nightaudit.parsing.schema_validation import Schema, find_row_failures
from nightaudit.prices.ingestion.car_file import (
    CarFile,
    Cars,
    find_unparsed_cells,
    is_non_data_row,
    is_unpriced_row,
    parse_cars,
    require_feature_columns,
)
from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.column_names import require_price_column
from nightaudit.settings.prices import PriceSettings


@dataclass(frozen=True)
class ValidatedCars:
    """The result of validating one file: `read_count == len(cars) + len(quarantined) + skipped_count`."""

    cars: Cars
    cells: pd.DataFrame
    """The source text of the rows of `cars` and of the rows without a price."""
    quarantined: pd.DataFrame
    reason_counts: dict[str, int]
    """The number of quarantined rows for each reason."""
    read_count: int
    inferred_layout: Layout
    """The layout before the settings are applied."""
    unparsed_counts: dict[str, int]
    """For each numeric column, the number of cells treated as missing because they could not be parsed."""
    is_correction: bool
    """Whether the file is a corrected quarantine file."""

    @property
    def unpriced_count(self) -> int:
        return len(self.cells) - len(self.cars)

    @property
    def unparsed_description(self) -> str:
        """`unparsed_counts` as text, such as "1 in year, 15 in economy"."""
        return ", ".join(
            f"{count:,} in {format_for_message(name)}" for name, count in self.unparsed_counts.items()
        )

    @property
    def skipped_count(self) -> int:
        return self.read_count - len(self.cars) - len(self.quarantined)


def validate_cars(
    file: CarFile,
    required_layout: Layout | None,
    settings: PriceSettings,
    build_schema: Callable[[Layout], Schema],
) -> ValidatedCars:
    """Validate the rows of `file`. If `required_layout` is None, the layout is inferred from `file`.

    Raises:
        FileRejectedError: `file` lacks a required column, or has too many bad rows.
        EmptyFileError: No row is a car with a price.
    """
    table = file.table
    if required_layout:
        inferred_layout = required_layout.reclassify_free_text(table.cells)
    else:
        inferred_layout = Layout.infer(table.cells, settings)
    layout = inferred_layout.apply_settings(settings)
    _require_layout(table.cells, layout)

    is_data_row = ~is_non_data_row(table.cells, layout)
    ragged_reasons = pd.Series(
        RAGGED_ROW_REASON, table.cells.index[is_data_row & table.is_ragged], dtype="str"
    )
    cells = table.cells[is_data_row & ~table.is_ragged]
    priced_cells = cells[~is_unpriced_row(cells, layout)]
    cars = parse_cars(priced_cells, layout)
    is_unparsed = find_unparsed_cells(priced_cells, cars.features, layout)
    reasons = pd.concat(
        [
            ragged_reasons,
            *_find_non_numeric_failures(is_unparsed, layout),
            find_row_failures(build_schema(layout), cars.frame),
        ]
    )
    reasons = reasons[~reasons.index.duplicated()].sort_index()
    row_count = len(cells) + len(ragged_reasons)
    check_bad_row_share(table.cells.iloc[:, :30], reasons, row_count, settings.max_bad_share)

    cars = cars[~priced_cells.index.isin(reasons.index)]
    if not len(cars):
        raise EmptyFileError(f"none of its {len(table.cells):,} rows is a car with a price.")
    unparsed_counts = is_unparsed.loc[cars.price.index].sum()
    currency = inferred_layout.currency or cars.layout.currency
    return ValidatedCars(
        cars=cars,
        cells=cells[~cells.index.isin(reasons.index)],
        quarantined=build_quarantine_rows(table, reasons, file.origin),
        reason_counts={str(reason): int(count) for reason, count in reasons.value_counts().items()},
        read_count=len(table.cells) + table.empty_row_count,
        inferred_layout=inferred_layout.model_copy(update={"currency": currency}),
        unparsed_counts={str(name): int(count) for name, count in unparsed_counts.items() if count},
        is_correction=file.is_correction,
    )


def _require_layout(cells: pd.DataFrame, layout: Layout) -> None:
    require_price_column(cells.columns, layout.price)
    if not layout.features:
        raise FileRejectedError(
            'none of its columns has the role "number" or "category".\n'
            'Assign one: roles = { NAME = "category" } under [prices] in nightaudit.toml.'
        )
    require_feature_columns(
        cells,
        layout,
        "Every file needs the columns of the first file, and those in `roles`. To exclude a column, set\n"
        'roles = { NAME = "ignore" } under [prices] in nightaudit.toml.',
    )


def _find_non_numeric_failures(is_unparsed: pd.DataFrame, layout: Layout) -> list[pd.Series]:
    """Return quarantine reasons, by line, for each numeric column in which most cells could not be parsed.

    Such a column has changed its unit or meaning. In other columns an unparsed cell is a missing value.
    """
    failures = []
    for column in layout.features:
        if column.role == "number" and is_unparsed[column.name].mean() > 0.5:
            unit_suffix = f" of {column.unit}" if column.unit else ""
            reason = f"{format_for_message(column.name)} is not a number{unit_suffix}"
            failures.append(pd.Series(reason, is_unparsed.index[is_unparsed[column.name]], dtype="str"))
    return failures
