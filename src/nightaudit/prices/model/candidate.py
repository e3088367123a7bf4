"""Train a candidate price model, compute its metrics, and compare it with the current model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from nightaudit.models.layers import UnnamedCode
from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion.car_file import Cars
from nightaudit.prices.ingestion.training_data import reload_cars
from nightaudit.prices.model.attribution import compute_permutation_importance
from nightaudit.prices.model.datasheet import LISTINGS_FILE, Datasheet
from nightaudit.prices.model.ensemble import PriceModel, TrainingResult, assign_folds, train_model
from nightaudit.prices.model.intervals import Intervals
from nightaudit.prices.model.listings import build_listings, explain_top_listings
from nightaudit.prices.model.promotion import decide_promotion
from nightaudit.prices.summary import Errors, PriceFigures
from nightaudit.settings.prices import PriceSettings
from nightaudit.spreadsheet import write_csv
from nightaudit.storage.bundles import get_current_bundle, verify_bundle
from nightaudit.storage.ledger import Ledger
from nightaudit.summary import Decision

MAX_PLOT_POINTS = 1000

# The out-of-fold prices by feature hash, with which the next candidate is compared.
_PREDICTIONS_FILE = "cars.parquet"
_HASH_COLUMN, _PREDICTION_COLUMN = "identity", "held_out_price"


@dataclass(frozen=True)
class Candidate:
    """The contents of a price model bundle, before the promotion decision."""

    result: TrainingResult
    intervals: Intervals
    datasheet: Datasheet
    listings: pd.DataFrame

    def save(self, directory: Path) -> None:
        self.result.model.save(directory)
        self.intervals.save(directory)
        self.datasheet.save(directory)
        write_csv(self.listings, directory / LISTINGS_FILE)
        predictions = pd.DataFrame(
            {_HASH_COLUMN: self.result.cars.feature_hashes, _PREDICTION_COLUMN: self.result.predictions}
        )
        predictions.drop_duplicates(_HASH_COLUMN).to_parquet(directory / _PREDICTIONS_FILE, index=False)


def train_candidate(cars: Cars, settings: PriceSettings) -> Candidate:
    result, level = train_model(cars, settings), settings.interval
    actual, predicted = result.cars.price.to_numpy(), result.predictions
    base_x = result.x[:, result.model.encoder.base_input_mask]
    intervals = Intervals.fit(base_x, actual, predicted, result.holdout_mask, level)
    factors = intervals.predict_factors(base_x, predicted, result.holdout_mask)
    importance = compute_permutation_importance(result)
    listings = build_listings(result, factors, importance)
    coverage = intervals.estimate_coverage(actual, predicted, factors, level)
    figures = _compute_figures(result, listings, importance, level, coverage)
    return Candidate(result, intervals, Datasheet(layout=cars.layout, figures=figures), listings)


def evaluate_candidate(candidate: Candidate, ledger: Ledger, settings: PriceSettings) -> Decision:
    """Return the promotion decision for `candidate`, with its loss curves."""
    history = candidate.result.loss_history
    curves = {"price training": history.training, "price validation": history.validation}
    return _compare_with_current_model(candidate.result, ledger, settings).model_copy(
        update={"curves": curves}
    )


def _compute_figures(
    result: TrainingResult, listings: pd.DataFrame, importance: pd.Series, level: float, coverage: float
) -> PriceFigures:
    actual, predicted, holdout_mask = result.cars.price.to_numpy(), result.predictions, result.holdout_mask
    training_means = actual @ ~holdout_mask / (~holdout_mask).sum(axis=0)
    predictions = {
        "network": predicted,
        "ridge": result.ridge_predictions,
        "mean": holdout_mask @ training_means,
    }
    plot_indices = np.random.default_rng(0).permutation(len(actual))[:MAX_PLOT_POINTS]
    price, low, high = listings["price"], listings["price_low"], listings["price_high"]
    return PriceFigures(
        rows=len(actual),
        method=f"{result.model.member_count}-fold cross-validation",
        currency=format_for_message(result.cars.layout.currency),
        typical_miss=np.median(np.abs(actual - predicted)),
        typical_miss_share=np.median(np.abs(predicted / actual - 1)),
        errors=[
            Errors(
                name=name,
                rmse=root_mean_squared_error(actual, prices),
                mae=mean_absolute_error(actual, prices),
            )
            for name, prices in predictions.items()
        ],
        interval_level=level,
        coverage=coverage,
        interval_width=((high - low) / listings["predicted_price"]).mean(),
        points=list(zip(actual[plot_indices], predicted[plot_indices].round(2), strict=True)),
        importance={format_for_message(str(name)): round(value, 2) for name, value in importance.items()},
        above_range=(price > high).sum(),
        below_range=(price < low).sum(),
        overpriced=explain_top_listings(listings[price > high], result),
        underpriced=explain_top_listings(listings[price < low][::-1], result),
    )


def _compare_with_current_model(result: TrainingResult, ledger: Ledger, settings: PriceSettings) -> Decision:
    bundle = get_current_bundle(ledger, "prices")
    if not bundle:
        return Decision(outcome="first", reason="This is the first price model.")
    directory = verify_bundle(ledger, bundle)
    layout = Datasheet.load(directory).layout
    # Skip the comparison if a column was removed: a model that uses a leaking column would always win it.
    if layout.price != result.cars.layout.price or any(
        column.name not in result.cars.features for column in layout.features
    ):
        return Decision(outcome="promoted", reason="The current model uses a column that is now left out.")
    try:
        model = PriceModel.load(directory, settings)
    except UnnamedCode:
        return Decision(
            outcome="promoted", reason="The current model needs code that the settings do not name."
        )
    # The current model's layout can give the columns other roles than the candidate's.
    cars = reload_cars(ledger, result.cars, layout)
    candidate_prices = result.predictions[result.cars.price.index.isin(cars.price.index)]
    stored_prices = pd.read_parquet(directory / _PREDICTIONS_FILE).set_index(_HASH_COLUMN)[_PREDICTION_COLUMN]
    is_new = ~np.isin(cars.feature_hashes, stored_prices.index)
    # Use one member per car, as the candidate's out-of-fold prices do. The full ensemble would be favored.
    member_prices = model.predict(cars.features, assign_folds(cars, model.member_count))
    current_prices = np.where(is_new, member_prices, stored_prices.reindex(cars.feature_hashes))
    return decide_promotion(cars.price.to_numpy(), candidate_prices, current_prices, is_new)
