import subprocess
import sys
from pathlib import Path

import pandas as pd
from car_listings import generate_listings
from pipeline_runs import write_input_file

from nightaudit.deployments.manual import run_pipeline
from nightaudit.prices.prediction import predict_file
from nightaudit.settings.prices import PriceSettings


def test_predict_gives_the_same_prices_in_a_new_process_without_prefect(prefect, workspace):
    write_input_file(workspace, "cars.csv", generate_listings(60), "prices")
    run_pipeline(workspace, "prices", retrain=True)
    input_path = workspace.get_inbox_directory("prices") / "cars.csv"
    command = [Path(sys.executable).with_name("nightaudit"), "predict", input_path, "--output", "output.csv"]

    process = subprocess.run(
        [sys.executable, "-X", "importtime", *command],
        cwd=workspace.root,
        capture_output=True,
        text=True,
        check=True,
    )

    assert " tensorflow\n" in process.stderr
    assert " prefect\n" not in process.stderr
    expected = predict_file(input_path, workspace, PriceSettings()).predicted_price
    assert pd.read_csv(workspace.root / "output.csv").predicted_price.tolist() == expected.tolist()
