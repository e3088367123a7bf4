import numpy as np
import pandas as pd
from car_listings import generate_named_listings, to_cars

from nightaudit.prices.model.encoding import FeatureEncoder


def test_a_column_that_was_constant_or_blank_in_training_stays_bounded():
    encoder = FeatureEncoder.fit(pd.DataFrame({"doors": [4.0] * 50, "seats": np.nan}))
    assert np.abs(encoder.encode(pd.DataFrame({"doors": [400.0], "seats": [5.0]}))).max() <= 1


def test_only_a_name_with_an_unknown_make_or_model_is_unusual():
    training_cars = to_cars(generate_named_listings(600)).features
    encoder = FeatureEncoder.fit(training_cars)
    names = ["acme hatch lux e999", "acme tank lux e1", "other hatch", "acme coupe a b c", ""]
    messages = encoder.describe_unusual_values(training_cars[:5].assign(name=names)).name.tolist()
    assert messages == ["", "name is new", "name is new", "name is new", "name is missing"]
    assert training_cars.name.nunique() > 256
    assert (encoder.describe_unusual_values(training_cars).name == "").all()


def test_a_new_value_is_not_unusual_in_a_column_where_most_are_new():
    encoder = FeatureEncoder.fit(pd.DataFrame({"postcode": [f"x{number}" for number in range(100)]}))
    assert encoder.describe_unusual_values(pd.DataFrame({"postcode": ["y1"]})).postcode.tolist() == [""]


def test_a_price_in_a_name_is_not_encoded():
    names = [f"acme {trim} £{price},995" for trim in ("base", "lux") for price in range(5, 9)] * 3
    (column,) = FeatureEncoder.fit(pd.DataFrame({"name": names})).columns
    assert set(column.terms) == {"acme", "base", "lux"}
