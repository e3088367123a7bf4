"""Cross-validate the price model, with default settings, against ridge regression and boosted trees.

    python benchmarks/prices.py auto_price.csv
    python benchmarks/prices.py ford.csv --folds 2

Each fold trains as a run does, and fits its intervals on its own training rows. `worst_fifth` is the lowest
coverage among the five quintiles of predicted price, and is meaningful only for a large table.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nightaudit.prices.ingestion.car_file import Cars, read_car_file
from nightaudit.prices.ingestion.validation import validate_cars
from nightaudit.prices.model.candidate import train_candidate
from nightaudit.schemas.cars import build_car_schema
from nightaudit.settings.prices import PriceSettings


def read_cars(path: Path, settings: PriceSettings) -> Cars:
    cars = validate_cars(read_car_file(path, settings), None, settings, build_car_schema).cars
    index = pd.MultiIndex.from_product([[path.name], cars.price.index], names=["file", "line"])
    return Cars(cars.features.set_axis(index), cars.price.set_axis(index), cars.layout)


def evaluate_fold(train: Cars, test: Cars, settings: PriceSettings) -> pd.DataFrame:
    """Return the metrics on `test`, with one row per model."""
    candidate = train_candidate(train, settings)
    model = candidate.result.model
    predicted, low, high = model.predict_with_intervals(test.features, candidate.intervals).T
    train_x, test_x = (
        model.encoder.encode(cars.features)[:, model.encoder.base_input_mask].astype(float)
        for cars in (train, test)
    )
    baselines = {
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.geomspace(0.01, 1000, 16))),
        "boosted trees": LGBMRegressor(
            n_estimators=600, learning_rate=0.05, min_child_samples=5, n_jobs=1, verbose=-1
        ),
    }
    predictions = {"nightaudit": predicted} | {
        name: np.exp(baseline.fit(train_x, np.log(train.price)).predict(test_x))
        for name, baseline in baselines.items()
    }
    metrics = pd.DataFrame(
        {
            name: {
                "rmse": root_mean_squared_error(test.price, prices),
                "mae": mean_absolute_error(test.price, prices),
            }
            for name, prices in predictions.items()
        }
    ).T
    is_covered = test.price.between(low, high).to_numpy()
    quintiles = np.array_split(is_covered[np.argsort(predicted)], 5)
    metrics.loc["nightaudit", "coverage"] = is_covered.mean()
    metrics.loc["nightaudit", "worst_fifth"] = min(quintile.mean() for quintile in quintiles)
    metrics.loc["nightaudit", "width"] = np.mean((high - low) / predicted)
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--folds", type=int, default=15, help="how many of 3 x 5 folds to run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    settings = PriceSettings()
    cars = read_cars(arguments.table, settings)
    splits = RepeatedKFold(n_splits=5, n_repeats=3, random_state=arguments.seed).split(cars.features)
    fold_metrics = [
        evaluate_fold(cars[train_indices], cars[test_indices], settings)
        for train_indices, test_indices in itertools.islice(splits, arguments.folds)
    ]
    print(pd.concat(fold_metrics).groupby(level=0, sort=False).mean().round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
