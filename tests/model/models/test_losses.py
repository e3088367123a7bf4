import keras
import numpy as np
import pytest

from nightaudit.errors import UsageError
from nightaudit.models import losses, training
from nightaudit.models.losses import gradient_check
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.loss_catalogue import CATALOGUE


def compute_mse(y, p):
    return np.mean((y - p) ** 2)


def compute_temporal_anomaly(y, p, alpha=0.5, beta=0.5, gamma=1, limit=1):
    excess = np.maximum(abs(p) - limit, 0)
    return alpha * compute_mse(y, p) + beta * np.mean(np.diff(p, axis=1) ** 2) + gamma * np.mean(excess**2)


# NumPy implementations, in which `y` is the target and `p` the prediction.
REFERENCE_FORMULAS = {
    "amount_weighted": lambda y, p: -np.mean(y * np.log(p) + (y == 0) * np.log(1 - p)),
    "mse": compute_mse,
    "rmse": lambda y, p: np.sqrt(compute_mse(y, p)),
    "large_error_mse": lambda y, p, threshold=1, factor=2: np.mean(
        (y - p) ** 2 * np.where((y - p) ** 2 > threshold, factor, 1)
    ),
    "mse_l1": lambda y, p, weight=0.01: compute_mse(y, p) + weight * abs(p).sum() / len(p),
    "huber": lambda y, p, delta=1: np.mean(
        np.where(abs(y - p) <= delta, (y - p) ** 2 / 2, delta * (abs(y - p) - delta / 2))
    ),
    "stop_gradient": lambda y, p, weight=0.01: compute_mse(y, p) + weight * np.mean(abs(y - p)),
    "external_model": lambda y, p, path: compute_mse(y, 2 * p + 1),
    "binary_crossentropy": lambda y, p: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)),
    "dice": lambda y, p, smooth=1: 1 - (2 * (y * p).sum() + smooth) / (y.sum() + p.sum() + smooth),
    "categorical_crossentropy": lambda y, p: -np.mean((y * np.log(p)).sum(axis=-1)),
    "contrastive": lambda y, p, margin=1: np.mean(y * p**2 + (1 - y) * np.maximum(margin - p, 0) ** 2),
    "temporal_anomaly": compute_temporal_anomaly,
}
NON_DEFAULT_PARAMETERS = {
    "large_error_mse": {"threshold": 0.2, "factor": 5},
    "mse_l1": {"weight": 0.3},
    "huber": {"delta": 0.4},
    "stop_gradient": {"weight": 0.3},
    "dice": {"smooth": 3},
    "contrastive": {"margin": 0.6},
    "temporal_anomaly": {"alpha": 0.2, "beta": 0.7, "gamma": 3, "limit": 0.5},
}
for_each_loss = pytest.mark.parametrize("name", CATALOGUE)


@pytest.fixture(scope="module")
def external_model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("external") / "double_plus_one.keras"
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[2.0]]), np.array([1.0])])
    model.save(path)
    return path


@pytest.fixture
def required_parameters(name, external_model_path):
    return {"path": str(external_model_path)} if name == "external_model" else {}


@for_each_loss
def test_a_loss_matches_its_formula_has_the_correct_gradient_and_trains(name, required_parameters):
    use = CATALOGUE[name].uses[0]
    y_true, y_pred = gradient_check.generate_sample_inputs(use)
    for parameters in (required_parameters, required_parameters | NON_DEFAULT_PARAMETERS.get(name, {})):
        assert float(losses.get(name, **parameters)(y_true, y_pred)) == pytest.approx(
            REFERENCE_FORMULAS[name](y_true, y_pred, **parameters), rel=1e-5
        )

    result = gradient_check.check_loss(LossSettings(name=name, **required_parameters))
    assert result.is_finite
    assert result.is_gradient_correct == (name != "stop_gradient")

    training.set_seed(0)
    activation = {"prices": None, "reconstruction": None, "transaction type": "softmax"}.get(use, "sigmoid")
    inputs = keras.Input(y_true.shape[1:])
    model = keras.Model(
        inputs, keras.layers.Dense(y_true.shape[-1], activation, kernel_initializer="zeros")(inputs)
    )
    dataset = training.Dataset(y_true, y_true)
    history = training.fit_model(
        model, losses.get(name, **required_parameters), dataset, epochs=40, learning_rate=0.1
    )
    assert history.training[-1] < 0.9 * history.training[0]


@for_each_loss
def test_masked_samples_are_ignored(name, required_parameters):
    y_true, y_pred = gradient_check.generate_sample_inputs(CATALOGUE[name].uses[0])
    masked_y_pred = keras.ops.convert_to_tensor(y_pred)
    mask = np.ones(y_pred.shape[:-1], bool)
    mask[-1] = False
    masked_y_pred._keras_mask = keras.ops.convert_to_tensor(mask)
    expected = REFERENCE_FORMULAS[name](y_true[:-1], y_pred[:-1], **required_parameters)
    assert float(losses.get(name, **required_parameters)(y_true, masked_y_pred)) == pytest.approx(
        expected, rel=1e-5
    )


@for_each_loss
def test_weights_of_2_and_0_repeat_one_sample_and_drop_another(name, required_parameters):
    y_true, y_pred = gradient_check.generate_sample_inputs(CATALOGUE[name].uses[0])
    weights, row_indices = np.ones(len(y_true)), np.arange(len(y_true))
    weights[:2], row_indices[:2] = (2, 0), 0
    expected = REFERENCE_FORMULAS[name](y_true[row_indices], y_pred[row_indices], **required_parameters)
    assert float(losses.get(name, **required_parameters)(y_true, y_pred, weights)) == pytest.approx(
        expected, rel=1e-5
    )


@for_each_loss
def test_serialization_preserves_the_parameters(name, required_parameters):
    loss = losses.get(name, **required_parameters, **NON_DEFAULT_PARAMETERS.get(name, {}))
    y_true, y_pred = gradient_check.generate_sample_inputs(CATALOGUE[name].uses[0])
    assert float(keras.losses.deserialize(keras.losses.serialize(loss))(y_true, y_pred)) == float(
        loss(y_true, y_pred)
    )


def test_temporal_anomaly_ignores_padded_steps():
    y_true, y_pred = np.random.default_rng(0).normal(0, 2, (2, 2, 5, 3))
    is_real_step = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]])
    expected = (
        compute_temporal_anomaly(y_true[:1, 2:], y_pred[:1, 2:])
        + compute_temporal_anomaly(y_true[1:], y_pred[1:])
    ) / 2
    assert float(losses.get("temporal_anomaly")(y_true, y_pred, is_real_step)) == pytest.approx(
        expected, rel=1e-5
    )


def test_stop_gradient_has_the_gradient_of_mse():
    y_true, y_pred = gradient_check.generate_sample_inputs("prices")
    gradient, mse_gradient = (
        gradient_check.compute_value_and_gradient(losses.get(name), y_true, y_pred)[1]
        for name in ("stop_gradient", "mse")
    )
    np.testing.assert_allclose(gradient, mse_gradient, rtol=1e-5)


def test_1d_targets_are_aligned_with_2d_predictions():
    y_true, y_pred = gradient_check.generate_sample_inputs("prices")
    assert float(losses.get("rmse")(y_true[:, 0], y_pred)) == pytest.approx(
        REFERENCE_FORMULAS["rmse"](y_true, y_pred)
    )


def test_debug_prints_the_terms_to_stderr_at_each_step(capfd):
    inputs = keras.Input((3, 2))
    y_true, _ = gradient_check.generate_sample_inputs("reconstruction")
    loss = losses.get("temporal_anomaly", debug=True)
    training.fit_model(
        keras.Model(inputs, keras.layers.Dense(2)(inputs)), loss, training.Dataset(y_true, y_true), epochs=3
    )
    output = capfd.readouterr()
    assert (output.out, output.err.count("smoothness:")) == ("", 3)


def test_a_corrupt_or_mismatched_external_model_raises_a_usage_error(external_model_path, tmp_path):
    with pytest.raises(UsageError, match=r"needs one that maps \(None, 2\)"):
        losses.get("external_model", path=external_model_path)(
            *gradient_check.generate_sample_inputs("reconstruction")
        )
    (tmp_path / "junk.keras").write_text("junk")
    with pytest.raises(UsageError, match=r"junk\.keras cannot be loaded"):
        losses.get("external_model", path=tmp_path / "junk.keras")
