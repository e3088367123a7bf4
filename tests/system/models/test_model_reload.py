import subprocess
import sys

import keras
import numpy as np
from custom_objects import CUSTOM_NETWORK, parse_settings, write_example_module

from nightaudit.models import layers, networks, training
from nightaudit.settings.loss import LossSettings
from nightaudit.settings.network import NetworkSettings

WINDOWS = np.random.default_rng(0).normal(size=(16, 4, 3)).astype(np.float32)
RELOAD_SCRIPT = """
import sys, numpy as np
from pathlib import Path
from nightaudit.models import networks, training
from nightaudit.settings.network import NetworkSettings
settings = NetworkSettings.model_validate_json(sys.argv[1], context={"root": Path()})
model = networks.load_model(Path("model.keras"), settings)
np.save("outputs.npy", training.predict_outputs(model, np.load("x.npy")))
"""


def test_a_model_with_every_custom_layer_reloads_in_a_new_process(tmp_path):
    write_example_module(tmp_path)
    keras.Sequential([keras.Input((1,)), layers.SimpleLinear(1, "abs")]).save(tmp_path / "f.keras")
    dense_settings = parse_settings(tmp_path, NetworkSettings, CUSTOM_NETWORK)
    lstm_settings = parse_settings(tmp_path, NetworkSettings, CUSTOM_NETWORK | {"layer": "lstm"})
    loss_settings = parse_settings(tmp_path, LossSettings, {"name": "external_model", "path": "f.keras"})
    inputs = keras.Input((4, 3))
    x = networks.build_encoder(inputs, None, lstm_settings)
    x = layers.SimpleCubic(4, "square")(layers.SimpleQuadratic(4, "abs", kernel_initializer="ones")(x))
    outputs = networks.build_head(networks.build_dense_stack(x, dense_settings, 2), dense_settings, members=2)
    model = networks.append_external_model(keras.Model(inputs, outputs), loss_settings)
    networks.save_model(model, tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", WINDOWS)
    (tmp_path / "f.keras").unlink()

    command = [sys.executable, "-c", RELOAD_SCRIPT, dense_settings.model_dump_json()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (process.returncode, process.stderr) == (0, "")
    expected = training.predict_outputs(model, WINDOWS)
    assert expected.std() > 0
    np.testing.assert_array_equal(np.load(tmp_path / "outputs.npy"), expected)
