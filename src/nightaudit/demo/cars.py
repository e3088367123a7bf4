"""A synthetic car table with the columns and numeric codes of auto_price.csv."""

import numpy as np
import pandas as pd


def generate_cars(rows: int, seed: int) -> pd.DataFrame:
    """Return `rows` cars whose price depends on size, power and make.

    To reproduce the format of auto_price.csv, write the result with its index.
    """
    rng = np.random.default_rng(seed)

    def sample_noise(stddev: float) -> np.ndarray:
        return rng.normal(0, stddev, rows).clip(-2 * stddev, 2 * stddev)

    def sample_codes(*weights: float) -> np.ndarray:
        return rng.choice(len(weights), rows, p=np.array(weights) / sum(weights)) + 1

    make = rng.integers(1, 23, rows)
    prestige = np.sin(make * 2.4)
    size = 0.6 * prestige + sample_noise(0.7)
    fuel, aspiration = sample_codes(9, 1), sample_codes(8, 2)
    engine_size = 122 * np.exp(0.25 * size + sample_noise(0.08))
    horsepower = engine_size * 0.8 * np.exp(0.2 * (aspiration - 1) - 0.25 * (fuel - 1) + sample_noise(0.08))
    curb_weight = 2550 * np.exp(0.17 * size + sample_noise(0.04))
    city_mpg = 25 * np.exp(-0.2 * size + 0.2 * (fuel - 1) + sample_noise(0.06))
    price = (
        11_500
        * (curb_weight / 2550) ** 1.3
        * (horsepower / 100) ** 0.5
        * np.exp(0.14 * prestige + sample_noise(0.09))
    )
    columns = {
        "symboling": rng.integers(-1, 4, rows),
        "normalized-losses": (120 + sample_noise(25)).round(),
        "make": make,
        "fuel-type": fuel,
        "aspiration": aspiration,
        "num-of-doors": sample_codes(4, 6),
        "body-style": sample_codes(1, 10, 14, 4, 1),
        "drive-wheels": np.where(size > 0.4, 1, sample_codes(1, 12, 1)),
        "engine-location": sample_codes(60, 1),
        "wheel-base": (99 + 5 * size + sample_noise(1.5)).round(1),
        "length": (174 + 11 * size + sample_noise(3)).round(1),
        "width": (66 + 1.9 * size + sample_noise(0.6)).round(1),
        "height": (54 + sample_noise(2.2)).round(1),
        "curb-weight": curb_weight.astype(int),
        "engine-type": sample_codes(1, 1, 12, 1, 1),
        "num-of-cylinders": np.where(engine_size > 150, 2, 1),
        "engine-size": engine_size.astype(int),
        "fuel-system": np.where(fuel == 2, 7, sample_codes(9, 6, 1)),
        "bore": (3.33 + 0.2 * size + sample_noise(0.1)).round(2),
        "stroke": (3.25 + sample_noise(0.25)).round(2),
        "compression-ratio": (np.where(fuel == 2, 22, 9) + sample_noise(0.4)).round(1),
        "horsepower": horsepower.round(),
        "peak-rpm": (5100 + sample_noise(400)).round(-2),
        "city-mpg": city_mpg.astype(int),
        "highway-mpg": (city_mpg * 1.2 + sample_noise(1)).astype(int),
        "price": price.round(),
    }
    return pd.DataFrame(columns)
