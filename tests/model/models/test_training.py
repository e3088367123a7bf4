import gc
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
from repository import ROOT

from nightaudit.errors import TrainingFailedError
from nightaudit.models import losses, training
from nightaudit.models.training import Dataset, LossHistory

X = np.random.default_rng(0).normal(size=(50, 2))
Y = X[:, :1]


def build_linear_model(seed=0, dropout=0.0, initializer="glorot_uniform"):
    training.set_seed(seed)
    inputs = keras.Input((2,))
    return keras.Model(
        inputs, keras.layers.Dense(1, kernel_initializer=initializer)(keras.layers.Dropout(dropout)(inputs))
    )


def test_training_is_deterministic_for_a_seed():
    first, repeated, other = (
        training.fit_model(
            build_linear_model(seed, 0.5), losses.get("mse"), Dataset(X, Y), epochs=3, batch_size=8, seed=seed
        )
        for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_training_stops_when_validation_worsens_and_keeps_the_best_weights():
    model, validation = build_linear_model(initializer="zeros"), Dataset(X, Y / 2)
    history = training.fit_model(
        model, losses.get("mse"), Dataset(X, Y), validation, epochs=99, learning_rate=0.05, patience=4
    )
    assert 1 < history.best_epoch == len(history.validation) - 4
    assert np.mean((training.predict_outputs(model, X) - Y / 2) ** 2) == pytest.approx(
        min(history.validation), 1e-3
    )


def test_within_the_tolerance_the_later_epoch_wins():
    assert [LossHistory([], [3, 1, 1.04, 2], tolerance).best_epoch for tolerance in (0, 0.05)] == [2, 3]


@pytest.mark.parametrize(
    "loss",
    [lambda y, p, _: tf.reduce_mean(p) * np.nan, lambda y, p, _: tf.sqrt(tf.reduce_mean(p * 0))],
    ids=["nan loss", "nan final gradient"],
)
def test_nan_stops_training(loss):
    with pytest.raises(TrainingFailedError, match="epoch 1"):
        training.fit_model(build_linear_model(), loss, Dataset(X, Y), epochs=1)


@pytest.mark.parametrize("row_count", [0, 1, 50])
def test_batched_predictions_equal_a_direct_call(row_count):
    model = build_linear_model(dropout=0.5)
    np.testing.assert_allclose(
        training.predict_outputs(model, X[:row_count], batch_size=7), model(X)[:row_count], atol=1e-6
    )


def test_training_and_prediction_leak_no_graph():
    def count_graphs_after_training():
        model = build_linear_model()
        training.fit_model(model, losses.get("mse"), Dataset(X, Y), Dataset(X, Y), epochs=1)
        training.predict_outputs(model, X)
        del model
        # A collected model releases its graph, which the next pass collects.
        for _ in range(3):
            gc.collect()
        return sum(issubclass(type(instance), tf.Graph) for instance in gc.get_objects())

    assert count_graphs_after_training() >= count_graphs_after_training()


def test_the_siamese_example_distinguishes_accounts():
    untrained_auc, trained_auc = runpy.run_path(str(ROOT / "examples" / "siamese.py"))["main"]()
    assert trained_auc > max(0.9, untrained_auc + 0.15)


@pytest.fixture(scope="module")
def tutorials():
    return runpy.run_path(str(ROOT / "benchmarks" / "tutorials.py"))


def test_the_corrected_sequence_tutorial_detects_the_anomalies(tutorials):
    train, test = tutorials["generate_sequences"]()
    detection = tutorials["run_corrected_sequence_tutorial"](train, test, epochs=2)
    assert tutorials["f1_score"](test.is_anomalous, detection.is_flagged) >= 0.9


# The tutorial's best RMSE is 3,795. "abs" only ties with it: 3,690 on average, ± 180 between seeds.
@pytest.mark.parametrize(("preset", "max_rmse"), [("relu", 3795), ("square", 3795), ("abs", 4000)])
def test_a_price_preset_matches_the_best_tutorial_rmse(tutorials, public_data, preset, max_rmse):
    splits = tutorials["split_cars"](public_data / "prices" / "auto_price.csv")
    assert (
        np.mean([tutorials["run_corrected_price_tutorial"](preset, splits, seed) for seed in range(5)])
        < max_rmse
    )
