"""Predict the prices of the cars in a file with the current model."""

from pathlib import Path

import numpy as np
import pandas as pd

from nightaudit.errors import NightauditError
from nightaudit.parsing.cells import format_for_message
from nightaudit.parsing.quarantine import RAGGED_ROW_REASON
from nightaudit.prices.ingestion.car_file import (
    find_unparsed_cells,
    parse_features,
    read_car_file,
    require_feature_columns,
)
from nightaudit.prices.ingestion.car_layout import PREDICTION_COLUMNS
from nightaudit.prices.ingestion.cell_parsing import join_columns
from nightaudit.prices.model.datasheet import Datasheet
from nightaudit.settings.prices import PriceSettings
from nightaudit.storage.bundles import get_current_bundle, verify_bundle
from nightaudit.storage.ledger import open_ledger
from nightaudit.workspace import Workspace


def predict_file(path: Path, workspace: Workspace, settings: PriceSettings) -> pd.DataFrame:
    """Return the unchanged cells of the file at `path`, with `PREDICTION_COLUMNS` appended."""
    directory = _get_current_model_directory(workspace)
    datasheet, table = Datasheet.load(directory), read_car_file(path, settings).table
    cells, layout = table.cells, datasheet.layout
    require_feature_columns(
        cells, layout, "The model needs all its training columns. Leave unknown cells blank."
    )
    features = parse_features(cells, layout)

    # Imported late, so that an invalid file is rejected without waiting for TensorFlow to load.
    from nightaudit.prices.model.ensemble import PriceModel
    from nightaudit.prices.model.intervals import Intervals

    model = PriceModel.load(directory, settings)
    intervals = (
        Intervals.from_constant_factor(datasheet.margin) if datasheet.margin else Intervals.load(directory)
    )
    predictions = model.predict_with_intervals(features, intervals)
    predictions = np.where(table.is_ragged[:, None], np.nan, predictions).round(2)
    warnings = model.encoder.describe_unusual_values(features)
    for name, is_unparsed in find_unparsed_cells(cells, features, layout).items():
        warnings.loc[is_unparsed, name] = f"{format_for_message(str(name))} cannot be read"
    columns = (*predictions.T, join_columns(warnings, "; ").mask(table.is_ragged, RAGGED_ROW_REASON))
    return cells.assign(**dict(zip(PREDICTION_COLUMNS, columns, strict=True)))


def _get_current_model_directory(workspace: Workspace) -> Path:
    with open_ledger(workspace) as ledger:
        if bundle := get_current_bundle(ledger, "prices"):
            return verify_bundle(ledger, bundle)
    raise NightauditError(
        f"{workspace.root} has no price model yet.\n"
        "Put a table of cars with prices in inbox/prices and run `nightaudit run prices`."
    )
