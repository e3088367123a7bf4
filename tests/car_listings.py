"""Synthetic used-car listings, and helpers for the tests of the prices pipeline."""

import numpy as np
import pandas as pd

from nightaudit.prices.ingestion.car_file import Cars, parse_cars
from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.training_data import load_cars, resolve_layout
from nightaudit.settings.prices import PriceSettings
from nightaudit.storage.ledger import open_ledger

NEW_PRICES = {"Hatch": 14_000, "Saloon": 22_000, "Coupe": 36_000}


def generate_listings(row_count, seed=0):
    """Return cars whose price depends on model, age and mileage, but not on `colour`."""
    rng = np.random.default_rng(seed)
    model, age = rng.choice(list(NEW_PRICES), row_count), rng.integers(0, 10, row_count)
    mileage = (age * 9000 + rng.uniform(500, 30_000, row_count)).astype(int)
    value = pd.Series(model).map(NEW_PRICES) * np.exp(-0.1 * age - mileage / 400_000)
    return pd.DataFrame(
        {
            "model": model,
            "year": 2025 - age,
            "mileage": mileage,
            "colour": rng.choice(["red", "blue", "grey"], row_count),
            "price": (value * np.exp(rng.normal(0, 0.05, row_count))).astype(int),
        }
    )


def generate_named_listings(row_count, seed=0):
    """Return cars with nearly unique names, so that only the words of a name predict the price."""
    cars, rng = generate_listings(row_count, seed), np.random.default_rng([seed, 1])
    trim, edition = (
        rng.choice(["Base", "Sport", "Lux"], row_count),
        rng.integers(0, 500, row_count).astype(str),
    )
    name = "Acme " + cars.pop("model") + " " + trim + " E" + edition
    return cars.assign(name=name, price=(cars.price * np.where(trim == "Lux", 1.4, 1)).astype(int))


def to_cars(frame):
    """Parse `frame` as a run does: from text, and indexed by file and line."""
    cells = frame.astype("str").fillna("")
    cars = parse_cars(cells, Layout.infer(cells, PriceSettings()))
    index = pd.MultiIndex.from_product([["cars.csv"], range(2, len(frame) + 2)], names=["file", "line"])
    return Cars(cars.features.set_axis(index), cars.price.set_axis(index), cars.layout)


def read_stored_prices(workspace):
    """Return the sorted prices of the cars that a run would train on."""
    with open_ledger(workspace) as ledger:
        return sorted(load_cars(ledger, resolve_layout(ledger, PriceSettings())).price)
