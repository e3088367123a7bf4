"""The two Keras tutorials on which nightaudit is based, as written and as corrected.

python benchmarks/tutorials.py [auto_price.csv] [--terms]
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, classification_report, f1_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from nightaudit.models import losses, networks, training
from nightaudit.models.layers import SimpleLinear
from nightaudit.settings.detector import ThresholdSettings
from nightaudit.settings.network import NetworkSettings

# Imported after nightaudit, which suppresses TensorFlow's startup logging.
import keras  # isort: skip

STEP_COUNT, FEATURE_COUNT, EPOCHS, BATCH_SIZE = 50, 3, 20, 32
PRICE_EPOCHS = 150
CODE_COLUMNS = [
    *("make", "fuel-type", "aspiration", "num-of-doors", "body-style", "drive-wheels"),
    *("engine-location", "engine-type", "num-of-cylinders", "fuel-system"),
]
TERM_ABLATIONS = {
    "all three terms": {},
    "no reconstruction (alpha=0)": {"alpha": 0},
    "no smoothness (beta=0)": {"beta": 0},
    "no penalty (gamma=0)": {"gamma": 0},
    "reconstruction alone": {"beta": 0, "gamma": 0},
}


@dataclass(frozen=True)
class Sequences:
    x: np.ndarray
    is_anomalous: np.ndarray


@dataclass(frozen=True)
class Detection:
    errors: np.ndarray
    threshold: float

    @property
    def is_flagged(self) -> np.ndarray:
        return self.errors > self.threshold


def generate_sequences(seed: int = 0) -> tuple[Sequences, Sequences]:
    """Return 800 training and 300 test sequences. One in eleven is an anomaly, shifted by 3."""
    rng = np.random.default_rng(seed)
    is_anomalous = rng.permutation(1100) < 100
    x = (rng.normal(size=(1100, STEP_COUNT, FEATURE_COUNT)) + 3 * is_anomalous[:, None, None]).astype(
        np.float32
    )
    return Sequences(x[:800], is_anomalous[:800]), Sequences(x[800:], is_anomalous[800:])


def build_tutorial_autoencoder(steps: int = STEP_COUNT, features: int = FEATURE_COUNT) -> keras.Model:
    """Return the tutorial's network, compiled with its loss."""
    model = keras.Sequential(
        [
            keras.Input((steps, features)),
            keras.layers.LSTM(64, return_sequences=True),
            keras.layers.LSTM(32),
            keras.layers.RepeatVector(steps),
            keras.layers.LSTM(32, return_sequences=True),
            keras.layers.LSTM(64, return_sequences=True),
            keras.layers.TimeDistributed(keras.layers.Dense(features)),
        ]
    )
    model.compile("adam", losses.get("temporal_anomaly", gamma=0))
    return model


def fit_tutorial_model(model: keras.Model, x: np.ndarray, epochs: int = EPOCHS) -> None:
    model.fit(x, x, epochs=epochs, batch_size=BATCH_SIZE, validation_split=0.1, verbose=0)


def compute_tutorial_errors(model: keras.Model, x: np.ndarray) -> np.ndarray:
    return np.square(x - model.predict(x, verbose=0)).mean(axis=(1, 2))


def run_original_sequence_tutorial(train: Sequences, test: Sequences) -> Detection:
    """Train on all sequences, including the anomalies, and take the threshold from the test set."""
    training.set_seed(0)
    model = build_tutorial_autoencoder()
    fit_tutorial_model(model, train.x)
    errors = compute_tutorial_errors(model, test.x)
    return Detection(errors, float(np.percentile(errors, 95)))


def run_corrected_sequence_tutorial(
    train: Sequences,
    test: Sequences,
    *,
    exclude_anomalies: bool = True,
    epochs: int = EPOCHS,
    **loss_parameters: float,
) -> Detection:
    """Train, on normal sequences only if `exclude_anomalies`, and take the threshold from held-out ones."""
    train_x = train.x[:640][~train.is_anomalous[:640]] if exclude_anomalies else train.x[:640]
    validation_x = train.x[640:][~train.is_anomalous[640:]]
    training.set_seed(0)
    network, windows = NetworkSettings.model_validate("lstm"), keras.Input((STEP_COUNT, FEATURE_COUNT))
    model = keras.Model(
        windows,
        networks.build_head(networks.build_autoencoder(windows, None, network), network, FEATURE_COUNT),
    )
    loss = losses.get("temporal_anomaly", **loss_parameters)
    training.fit_model(model, loss, training.Dataset(train_x, train_x), epochs=epochs, batch_size=BATCH_SIZE)
    validation_errors, errors = (
        np.square(x - training.predict_outputs(model, x)).mean(axis=(1, 2)) for x in (validation_x, test.x)
    )
    return Detection(errors, float(np.percentile(validation_errors, ThresholdSettings().percentile)))


def split_cars(path: Path) -> list[pd.DataFrame]:
    """Return the tutorial's training, validation and test rows."""
    cars = pd.read_csv(path).drop(columns=["Unnamed: 0", "symboling"])
    train_and_validation, test = train_test_split(cars, test_size=0.2, random_state=2)
    return [*train_test_split(train_and_validation, test_size=0.2, random_state=23), test]


def run_original_price_tutorial(preset: str, splits: list[pd.DataFrame]) -> float:
    """Return the test RMSE after three epochs on unscaled prices, with codes treated as quantities.

    Only the tutorial's custom layer is fixed.
    """
    features = [split.drop(columns="price") for split in splits]
    train, validation, test = map(StandardScaler().fit(features[0]).transform, features)
    training.set_seed(0)
    first_layer, *other_layers = (
        SimpleLinear(width, preset) for width in NetworkSettings.model_validate(preset).widths
    )
    model = keras.Sequential(
        [first_layer, keras.layers.Dropout(0.2), *other_layers, keras.layers.Dense(1, preset)]
    )
    model.compile("adam", losses.get("rmse"))
    prices = [split["price"].to_numpy() for split in splits]
    model.fit(train, prices[0], validation_data=(validation, prices[1]), epochs=3, verbose=0)
    return root_mean_squared_error(prices[2], model(test))


def run_corrected_price_tutorial(preset: str, splits: list[pd.DataFrame], seed: int = 0) -> float:
    """Return the test RMSE with one-hot codes, clipped numbers, scaled prices and learning rate decay."""
    numeric_columns = splits[0].columns.drop([*CODE_COLUMNS, "price"])
    # Three squarings raise an input to the eighth power, and some test cars have a z-score of 6.
    # The range is one-sided because abs and square initially cannot distinguish x from -x.
    scaler = MinMaxScaler((0, 2), clip=True).fit(splits[0][numeric_columns])
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore").fit(splits[0][CODE_COLUMNS])
    mean_price = splits[0]["price"].mean()
    train, validation, test = (
        training.Dataset(
            np.hstack([scaler.transform(split[numeric_columns]), encoder.transform(split[CODE_COLUMNS])]),
            split[["price"]].to_numpy() / mean_price,
        )
        for split in splits
    )
    training.set_seed(seed)
    network, inputs = NetworkSettings.model_validate(preset), keras.Input(train.x.shape[1:])
    model = keras.Model(inputs, networks.build_head(networks.build_dense_stack(inputs, network), network))
    schedule = keras.optimizers.schedules.CosineDecay(1e-3, PRICE_EPOCHS * math.ceil(len(train) / BATCH_SIZE))
    loss = losses.get("rmse")
    training.fit_model(
        model,
        loss,
        train,
        validation,
        epochs=PRICE_EPOCHS,
        batch_size=BATCH_SIZE,
        learning_rate=schedule,
        seed=seed,
    )
    return mean_price * root_mean_squared_error(test.y, training.predict_outputs(model, test.x))


def print_sequence_results(train: Sequences, test: Sequences) -> None:
    variants = {
        "Sequences, as written": run_original_sequence_tutorial,
        "Sequences, corrected": run_corrected_sequence_tutorial,
    }
    class_names = ["normal", "anomalous"]
    reports = []
    for title, run_variant in variants.items():
        is_flagged = run_variant(train, test).is_flagged
        report = classification_report(test.is_anomalous, is_flagged, target_names=class_names)
        reports.append(f"{title}\n{report}")
    for left, right in zip(*map(str.splitlines, reports), strict=True):
        print(f"{left:58}{right}")


def print_term_ablations(train: Sequences, test: Sequences) -> None:
    print("\nThe terms of temporal_anomaly, with the anomalies left in the training data")
    print(f"{'':30}{'F1':>6}{'average precision':>20}{'error, anomalous / normal':>28}")
    for title, loss_parameters in TERM_ABLATIONS.items():
        detection = run_corrected_sequence_tutorial(train, test, exclude_anomalies=False, **loss_parameters)
        f1, precision = (
            f1_score(test.is_anomalous, detection.is_flagged),
            average_precision_score(test.is_anomalous, detection.errors),
        )
        ratio = detection.errors[test.is_anomalous].mean() / detection.errors[~test.is_anomalous].mean()
        print(f"{title:30}{f1:6.2f}{precision:20.2f}{ratio:28.2f}")


def print_price_results(splits: list[pd.DataFrame]) -> None:
    print(f"\nPrices, RMSE on {len(splits[2])} test rows\n{'':10}{'as written':>12}   corrected, by seed")
    for preset in ("relu", "abs", "square"):
        corrected = "".join(
            f"{run_corrected_price_tutorial(preset, splits, seed):8,.0f}" for seed in range(3)
        )
        print(f"{preset:10}{run_original_price_tutorial(preset, splits):12,.0f}{corrected}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run both tutorials, as written and as corrected.")
    parser.add_argument("prices", type=Path, nargs="?", help="auto_price.csv; without it, sequences only")
    parser.add_argument("--terms", action="store_true", help="also train without each term of the loss")
    arguments = parser.parse_args()
    cars = split_cars(arguments.prices) if arguments.prices else None
    print_sequence_results(*generate_sequences())
    if arguments.terms:
        print_term_ablations(*generate_sequences())
    if cars:
        print_price_results(cars)


if __name__ == "__main__":
    main()
