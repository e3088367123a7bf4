import keras
import numpy as np
import pandas as pd
import pytest
from car_listings import generate_listings, generate_named_listings, to_cars
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nightaudit.demo.cars import generate_cars
from nightaudit.errors import InsufficientDataError
from nightaudit.prices.model.attribution import compute_effects
from nightaudit.prices.model.candidate import train_candidate
from nightaudit.prices.model.ensemble import PriceModel, assign_folds, train_model
from nightaudit.prices.model.network import TrainingConfig
from nightaudit.settings.prices import PriceSettings

TRAINING_CARS, TEST_CARS = to_cars(generate_listings(150)), to_cars(generate_listings(200, seed=1))
DEFAULT_SETTINGS = PriceSettings()


def compute_relative_rmse(model):
    """Return the RMSE on the test cars, relative to that of predicting the mean price."""
    return root_mean_squared_error(TEST_CARS.price, model.predict(TEST_CARS.features)) / TEST_CARS.price.std()


@pytest.fixture(scope="module")
def result():
    return train_model(TRAINING_CARS, DEFAULT_SETTINGS)


@pytest.fixture
def model(result):
    return result.model


def test_the_default_model_approaches_the_noise_floor(model):
    assert compute_relative_rmse(model) < 0.2


def test_training_does_not_depend_on_row_order(model):
    reversed_model = train_model(TRAINING_CARS[np.arange(len(TRAINING_CARS))[::-1]], DEFAULT_SETTINGS).model
    np.testing.assert_allclose(
        reversed_model.predict(TEST_CARS.features), model.predict(TEST_CARS.features), rtol=1e-4
    )


def test_a_saved_model_gives_the_same_prices(model, tmp_path):
    model.save(tmp_path)
    loaded = PriceModel.load(tmp_path, DEFAULT_SETTINGS)
    np.testing.assert_array_equal(loaded.predict(TEST_CARS.features), model.predict(TEST_CARS.features))


def test_extreme_values_give_bounded_prices(model):
    extreme_features = pd.DataFrame(
        {"model": ["tank", ""], "year": [2060.0, np.nan], "mileage": [-1e14, 1e14], "colour": ["red", "pink"]}
    )
    assert (
        pd.Series(model.predict(extreme_features))
        .between(TRAINING_CARS.price.min() / 2, TRAINING_CARS.price.max() * 2)
        .all()
    )


def test_a_linear_table_is_predicted_about_as_well_as_by_ridge():
    training_cars, test_cars = to_cars(generate_cars(200, 7)), to_cars(generate_cars(500, 1))
    predicted = train_model(training_cars, DEFAULT_SETTINGS).model.predict(test_cars.features)
    x = pd.get_dummies(training_cars.features)
    ridge_model = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(0.01, 1000, 16))).fit(
        x, np.log(training_cars.price)
    )
    ridge = np.exp(
        ridge_model.predict(pd.get_dummies(test_cars.features).reindex(columns=x.columns, fill_value=False))
    )
    assert root_mean_squared_error(test_cars.price, predicted) < 1.05 * root_mean_squared_error(
        test_cars.price, ridge
    )


def test_training_is_robust_to_mistyped_prices():
    cars = generate_listings(150)
    cars.loc[:2, "price"] *= 100
    assert compute_relative_rmse(train_model(to_cars(cars), DEFAULT_SETTINGS).model) < 0.3


@pytest.mark.parametrize(
    "overrides",
    [
        {"network": "relu"},
        {"network": "abs"},
        {"network": "square"},
        {"loss": "huber", "network": {"layer": "cubic"}},
    ],
)
def test_other_networks_and_losses_train_to_a_useful_model(overrides):
    assert compute_relative_rmse(train_model(TRAINING_CARS, PriceSettings(**overrides)).model) < 0.35


def test_an_external_model_is_saved_with_the_price_model(tmp_path):
    halving_model = keras.Sequential([keras.Input((1,)), keras.layers.Rescaling(0.5)])
    halving_model.save(external_path := tmp_path / "half.keras")
    train_model(
        TRAINING_CARS, PriceSettings(loss={"name": "external_model", "path": str(external_path)})
    ).model.save(tmp_path)
    external_path.unlink()
    assert compute_relative_rmse(PriceModel.load(tmp_path, DEFAULT_SETTINGS)) < 0.25


def test_training_cost_is_sublinear_in_the_row_count():
    configs = {
        row_count: TrainingConfig.from_row_count(row_count, DEFAULT_SETTINGS.network)
        for row_count in (200, 20_000, 200_000)
    }
    small, large, huge = (
        row_count * config.member_count * config.epochs for row_count, config in configs.items()
    )
    assert large < 10 * small
    assert huge < 50 * small


def test_cars_with_equal_features_share_one_fold_regardless_of_price():
    cars = generate_listings(200)
    first, second = np.split(assign_folds(to_cars(pd.concat([cars, cars.assign(price=1)])), 19), 2)
    assert (first == second).all()
    assert (first.sum(axis=1) == 1).all()
    assert first.any(axis=0).all()


def test_out_of_fold_predictions_come_from_the_served_members(result):
    served = result.model.predict(result.cars.features, result.holdout_mask)
    np.testing.assert_allclose(served, result.predictions, rtol=1e-5)


def test_a_cars_price_affects_the_ensemble_but_not_its_out_of_fold_prediction(result):
    cars = generate_listings(150)
    cars.loc[0, "price"] *= 2
    results = result, train_model(to_cars(cars), DEFAULT_SETTINGS)
    out_of_fold_prices = [
        variant.predictions[variant.cars.price.index.get_loc(("cars.csv", 2))] for variant in results
    ]
    served = [variant.model.predict(TRAINING_CARS.features[:1])[0] for variant in results]
    assert abs(np.log(out_of_fold_prices[1] / out_of_fold_prices[0])) < 0.01 < np.log(served[1] / served[0])


def test_out_of_fold_errors_do_not_leak_through_duplicates():
    random_prices = generate_listings(150).assign(price=generate_listings(150, seed=9).price)
    candidate = train_candidate(
        to_cars(pd.concat([random_prices, random_prices], ignore_index=True)), DEFAULT_SETTINGS
    )
    network, ridge, mean = candidate.datasheet.figures.errors
    assert min(network.rmse, ridge.rmse) > 0.95 * mean.rmse


def test_too_few_cars_raise_an_error_with_the_missing_count():
    with pytest.raises(InsufficientDataError, match="10 more"):
        train_model(to_cars(generate_listings(20)), DEFAULT_SETTINGS)


@pytest.mark.parametrize(
    "cars",
    [generate_listings(30), generate_listings(40).assign(price=5000)],
    ids=["minimum car count", "constant price"],
)
def test_a_degenerate_table_still_gives_every_car_an_interval(cars):
    candidate = train_candidate(to_cars(cars), DEFAULT_SETTINGS)
    price, low, high = candidate.result.model.predict_with_intervals(
        TEST_CARS.features, candidate.intervals
    ).T
    assert ((low > 0) & (low <= price) & (price <= high) & (high < 3 * price)).all()
    assert (candidate.listings.outside_percent == 0).mean() >= 0.9


def test_effects_have_the_expected_signs(result):
    features = result.cars.features
    row_indices = np.flatnonzero((features.model == "coupe") & (features.year <= 2017))
    effects = compute_effects(result, row_indices)
    assert len(row_indices)
    assert (effects.model > 0.3).all()
    assert (effects.year < -0.1).all()
    assert (effects.colour.abs() < 0.06).all()


def test_the_tokens_of_an_unseen_name_predict_its_price():
    training_cars, test_cars = (
        to_cars(generate_named_listings(300)),
        to_cars(generate_named_listings(200, seed=1)),
    )
    predicted = train_model(training_cars, DEFAULT_SETTINGS).model.predict(test_cars.features)
    assert test_cars.features.name.isin(training_cars.features.name).mean() < 0.2
    assert root_mean_squared_error(test_cars.price, predicted) < 0.25 * test_cars.price.std()
