import keras
import numpy as np
import pytest
from custom_objects import CUSTOM_NETWORK, parse_settings, write_example_module

from nightaudit.errors import UsageError
from nightaudit.models import layers, losses, networks, training
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.network import ACTIVATIONS, NetworkSettings

X = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
WINDOWS = X.reshape(16, 4, 3)


@pytest.fixture
def root(tmp_path):
    write_example_module(tmp_path)
    return tmp_path


def build_dense_model(settings, members=None):
    training.set_seed(0)
    inputs = keras.Input((3,))
    return keras.Model(
        inputs,
        networks.build_head(networks.build_dense_stack(inputs, settings, members), settings, 1, members),
    )


@pytest.mark.parametrize("layer_class", [layers.SimpleLinear, layers.SimpleQuadratic, layers.SimpleCubic])
def test_a_layer_is_a_polynomial_of_its_inputs(layer_class):
    layer = layer_class(5, "abs", bias_initializer="ones")
    outputs = layer(X)
    kernels = np.split(layer.get_weights()[0], layer_class.degree)
    expected = abs(sum(X**power @ kernel for power, kernel in enumerate(kernels, start=1)) + 1)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


@pytest.mark.parametrize("inputs", [X, WINDOWS], ids=["shared", "per member"])
def test_members_are_independent_layers(inputs):
    layer = layers.SimpleLinear(5, members=4)
    outputs, kernels = layer(inputs), layer.get_weights()[0]
    for member in range(4):
        member_inputs = inputs if inputs.ndim == 2 else inputs[:, member]
        np.testing.assert_allclose(outputs[:, member], member_inputs @ kernels[member], atol=1e-5)
    assert not np.allclose(kernels[0], kernels[1])


def test_keras_resolves_every_activation_that_the_settings_accept():
    assert all(keras.layers.Activation(name)(X).shape == X.shape for name in ACTIVATIONS)
    np.testing.assert_allclose(keras.layers.Activation("square")(X), X**2)


def test_padding_values_do_not_affect_the_autoencoder():
    windows, mask = keras.Input((4, 3)), keras.Input((4,), dtype="bool")
    settings = NetworkSettings(layer="lstm", widths=(4,), activation="tanh")
    model = keras.Model([windows, mask], networks.build_autoencoder(windows, mask, settings))
    is_real_step = np.tile([False, False, True, True], (16, 1))
    baseline, padding_changed, all_changed = (
        training.predict_outputs(model, [WINDOWS + change, is_real_step])
        for change in (0, 9 * ~is_real_step[..., None], 9)
    )
    np.testing.assert_array_equal(baseline, padding_changed)
    assert not np.allclose(baseline, all_changed)


@pytest.mark.parametrize("loss", [{"name": "mine:pinball", "quantile": 0.8}, "mine:LogCosh"])
def test_a_user_defined_loss_layer_and_activation_train(root, loss):
    model = build_dense_model(parse_settings(root, NetworkSettings, CUSTOM_NETWORK))
    loss = losses.from_settings(parse_settings(root, LossSettings, loss))
    history = training.fit_model(model, loss, training.Dataset(X, X[:, :1]), epochs=60, learning_rate=0.03)
    assert history.training[-1] < 0.3 * history.training[0]


def test_loading_imports_nothing_that_the_settings_do_not_name(root):
    networks.save_model(
        build_dense_model(parse_settings(root, NetworkSettings, CUSTOM_NETWORK)), root / "model.keras"
    )
    (root / "mine.py").write_text("raise SystemError('imported')")
    with pytest.raises(layers.UnnamedCode, match="mine:Gated"):
        networks.load_model(root / "model.keras", parse_settings(root, NetworkSettings, "relu"))


@pytest.mark.parametrize(
    ("layer", "cause"), [("mine:Missing", "cannot be imported"), ("mine:snake", "Layer")]
)
def test_an_invalid_layer_reference_raises_an_error_that_names_it(root, layer, cause):
    with pytest.raises(UsageError, match=f"{layer}.*{cause}"):
        build_dense_model(parse_settings(root, NetworkSettings, {"layer": layer}))


def test_the_external_model_stays_frozen_and_applies_at_prediction(root):
    external_model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    external_model.set_weights([np.ones((1, 1)), np.array([3.0])])
    external_model.save(root / "f.keras")
    loss = parse_settings(root, LossSettings, {"name": "external_model", "path": "f.keras"})
    model, y = build_dense_model(NetworkSettings(widths=(8,), activation="linear")), X[:, :1]
    training.fit_model(
        model, losses.from_settings(loss), training.Dataset(X, y), epochs=200, learning_rate=0.05
    )
    np.testing.assert_allclose(training.predict_outputs(model, X), y - 3, atol=0.05)
    np.testing.assert_allclose(
        training.predict_outputs(networks.append_external_model(model, loss), X), y, atol=0.05
    )
