"""The price model of each stored workspace reproduces the predictions in the archive's `given/`."""

import pandas as pd
import pytest
from stored_workspace_helpers import get_reference_file, parametrize_formats

from nightaudit.prices.prediction import predict_file
from nightaudit.settings import Settings
from nightaudit.storage.bundles import MIN_RUNNABLE_FORMAT


@parametrize_formats(MIN_RUNNABLE_FORMAT["prices"])
def test_stored_price_model_reproduces_its_predictions(unpack, name):
    stored_workspace = unpack(name)
    expected = pd.read_csv(get_reference_file(stored_workspace, "prices.csv"))
    predictions = predict_file(
        get_reference_file(stored_workspace, "cars.csv"),
        stored_workspace,
        Settings.load(stored_workspace.settings_file).prices,
    )
    assert predictions[expected.columns].to_numpy(float) == pytest.approx(expected.to_numpy(), rel=1e-5)
