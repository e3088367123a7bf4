"""Read the stored cars for training."""

import pandas as pd

from nightaudit.errors import FileRejectedError, UsageError
from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion.car_file import Cars, parse_cars
from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.column_names import find_column
from nightaudit.prices.ingestion.stored_cars import (
    StoredCarFile,
    find_relisted_lines,
    get_stored_layout,
    list_distinct_files,
    read_cells,
)
from nightaudit.settings.prices import PriceSettings
from nightaudit.storage.ledger import Ledger


def resolve_layout(ledger: Ledger, settings: PriceSettings) -> Layout:
    """Return the stored layout with `settings` applied.

    Raises:
        UsageError: `settings` leave no feature, or name a column that no file has. A misspelled name would
            otherwise be read as a blank column.
    """
    inferred_layout = get_stored_layout(ledger)
    assert inferred_layout, "the layout is stored together with the first cars"
    stored_names = [name for file in list_distinct_files(ledger) for name in read_cells(ledger, file).columns]
    known_names = [*stored_names, *(column.name for column in inferred_layout.columns)]
    layout = inferred_layout.apply_settings(settings)
    for name in (layout.price, *settings.roles):
        if not any(find_column([known_name], name) for known_name in known_names):
            raise UsageError(
                f'[prices] in nightaudit.toml names the column "{format_for_message(name)}", which no file '
                f"has.\nThe columns are {format_for_message(', '.join(dict.fromkeys(stored_names)), 600)}."
            )
    if not layout.features:
        raise UsageError('`roles` under [prices] in nightaudit.toml sets every feature column to "ignore".')
    return layout


def load_cars(ledger: Ledger, layout: Layout) -> Cars:
    """Return the latest listing of every stored car that has a price, indexed by file and line."""
    relisted_lines = find_relisted_lines(ledger, layout)
    excluded_lines = {}
    for file in list_distinct_files(ledger):
        lines = relisted_lines.get(file.name, [])
        # Skip a file whose rows are all relisted, as most are in a year of daily exports.
        if len(lines) < file.cars + file.unpriced:
            excluded_lines[file] = lines
    return _read_files(ledger, layout, excluded_lines)


def reload_cars(ledger: Ledger, cars: Cars, layout: Layout) -> Cars:
    """Parse the stored rows of `cars` again with `layout`. Rows that then have no price are dropped."""
    if layout == cars.layout:
        return cars
    file_names = cars.price.index.unique("file")
    files = [file for file in list_distinct_files(ledger) if file.name in file_names]
    all_cars = _read_files(ledger, layout, {file: [] for file in files})
    row_indices = all_cars.price.index.get_indexer(cars.price.index)
    return all_cars[row_indices[row_indices >= 0]]


def _read_files(ledger: Ledger, layout: Layout, excluded_lines: dict[StoredCarFile, list[int]]) -> Cars:
    """Return the priced cars of each file in `excluded_lines`, without the lines listed for that file."""
    cars_by_file = {}
    for file, lines in excluded_lines.items():
        try:
            cars = parse_cars(read_cells(ledger, file), layout)
        except FileRejectedError as error:
            raise UsageError(f"The stored cars of {file.name} cannot be used: {error}") from None
        cars_by_file[file.name] = cars[~cars.price.index.isin(lines)]
    all_cars = Cars(
        pd.concat({name: cars.features for name, cars in cars_by_file.items()}, names=["file", "line"]),
        pd.concat({name: cars.price for name, cars in cars_by_file.items()}, names=["file", "line"]),
        layout,
    )
    return all_cars[(all_cars.price > 0).to_numpy()]
