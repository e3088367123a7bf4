"""The schema of auto_price.csv. Its categories are numeric codes, so their roles cannot be inferred."""

from collections.abc import Iterable

from nightaudit.parsing.column_names import normalize_name

CODE_COLUMNS = (
    *("make", "fuel-type", "aspiration", "num-of-doors", "body-style", "drive-wheels"),
    *("engine-location", "engine-type", "num-of-cylinders", "fuel-system"),
)
VALID_RANGES = {
    "normalized-losses": (0, 1000),
    "wheel-base": (50, 200),
    "length": (80, 300),
    "width": (40, 100),
    "height": (30, 120),
    "curb-weight": (500, 10_000),
    "engine-size": (20, 800),
    "bore": (1, 7),
    "stroke": (1, 7),
    "compression-ratio": (4, 30),
    "horsepower": (10, 1500),
    "peak-rpm": (1500, 12_000),
    "city-mpg": (3, 150),
    "highway-mpg": (3, 150),
    "price": (100, 1_000_000),
}


def is_auto_price_header(names: Iterable[str]) -> bool:
    """Return whether `names` are exactly the columns of auto_price.csv. `symboling` is optional."""
    expected_names = set(map(normalize_name, (*CODE_COLUMNS, *VALID_RANGES)))
    return set(map(normalize_name, names)) - {"symboling"} == expected_names
