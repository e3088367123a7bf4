import os

import pandas as pd
import pytest
from car_listings import generate_listings, read_stored_prices
from conftest import create_workspace
from pipeline_runs import copy_workspace, write_input_file
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.deployments.manual import run_pipeline
from nightaudit.errors import NightauditError
from nightaudit.storage.run import Run

CARS = generate_listings(200)
CARS.loc[7, "price"] *= 2
CARS.loc[8, "price"] //= 2


def run_prices_flow(workspace, files=None, retrain=False):
    for name, content in (files or {}).items():
        write_input_file(workspace, name, content, "prices")
    return run_pipeline(workspace, "prices", retrain)


def run_predict_command(workspace, cars, output="priced.csv"):
    (input_path := workspace.root / "input.csv").write_text(cars.to_csv(index=False), encoding="utf-8")
    arguments = ["predict", input_path, "--output", workspace.root / output, "--workspace", workspace.root]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return pd.read_csv(workspace.root / output, dtype={"stock": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def first_price_run(prefect, tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("prices"))
    return workspace, run_prices_flow(workspace, {"cars.csv": CARS}, retrain=True)


@pytest.fixture
def price_workspace(first_price_run, tmp_path):
    """A copy of the workspace of `first_price_run`, with its trained model."""
    return copy_workspace(first_price_run[0], tmp_path / "copy")


def test_the_first_run_trains_and_reports_out_of_fold_metrics(first_price_run):
    workspace, summary = first_price_run
    figures, (network, _, mean) = summary.figures, summary.figures.errors
    assert (summary.status, summary.model_version, summary.cars, figures.rows) == ("ok", "prices-1", 200, 200)
    assert network.rmse < mean.rmse / 2
    assert 0.85 <= figures.coverage <= 0.96
    assert (next(iter(figures.importance)), list(figures.importance)[-1]) == ("model", "colour")
    assert (figures.overpriced[0].line, figures.underpriced[0].line) == (9, 10)
    report_directory = workspace.root / summary.report_dir
    assert pd.read_csv(report_directory / "listings.csv").line.iloc[[0, -1]].tolist() == [9, 10]
    assert pd.read_csv(report_directory / "importance.csv").column.tolist() == list(figures.importance)


def test_the_report_has_the_median_error_and_an_interval_for_every_car(first_price_run):
    workspace, summary = first_price_run
    figures, cars = summary.figures, pd.read_csv(workspace.root / summary.report_dir / "listings.csv")
    assert figures.typical_miss == pytest.approx((cars.price - cars.predicted_price).abs().median(), abs=0.01)
    assert f"typically miss by {figures.typical_miss:,.0f}, or" in summary.headline
    assert (len(cars), cars.held_out.all(), cars.outside_percent.is_monotonic_decreasing) == (200, True, True)
    assert (figures.above_range, figures.below_range) == (
        (cars.price > cars.price_high).sum(),
        (cars.price < cars.price_low).sum(),
    )
    assert all(car.price < car.price_low for car in figures.underpriced)


def test_the_most_recently_modified_file_sets_the_price(price_workspace):
    for age_seconds, name, discount in (20, "b.csv", 100), (10, "a.csv", 200):
        write_input_file(price_workspace, name, CARS.assign(price=CARS.price - discount), "prices")
        os.utime(
            path := price_workspace.get_inbox_directory("prices") / name,
            (path.stat().st_mtime - age_seconds,) * 2,
        )
    summary = run_prices_flow(price_workspace, retrain=True)
    assert (summary.cars, summary.relisted, summary.figures.rows) == (200, 400, 200)
    assert read_stored_prices(price_workspace) == sorted(CARS.price - 200)


def test_a_run_without_new_data_does_not_retrain(first_price_run, price_workspace):
    summary = run_prices_flow(price_workspace, {"copy.csv": CARS}, retrain=True)
    assert (summary.status, summary.decision.outcome, summary.cars) == ("no_data", "skipped", 200)
    assert (summary.files[0].duplicate, summary.figures) == (200, first_price_run[1].figures)


def test_a_run_that_fails_before_its_commit_loses_no_cars(price_workspace, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Run, "commit", raise_disk_full)
        run_prices_flow(price_workspace, {"cars.csv": CARS[:50]})
    assert read_stored_prices(price_workspace) == sorted(CARS.price)
    assert run_prices_flow(price_workspace).cars == 50


def test_a_candidate_is_compared_on_the_new_cars(price_workspace):
    summary = run_prices_flow(price_workspace, {"more.csv": generate_listings(200, seed=2)}, retrain=True)
    assert (summary.decision.outcome, summary.model_version) == ("promoted", "prices-2")
    assert "neither trained on" in summary.decision.reason


def test_a_significantly_worse_candidate_is_not_promoted(price_workspace):
    price_workspace.settings_file.write_text('[prices]\nnetwork = { output_activation = "sigmoid" }\n')
    summary = run_prices_flow(price_workspace, retrain=True)
    assert (summary.decision.outcome, summary.model_version) == ("kept", "prices-1")
    assert "both held out" in summary.decision.reason


def test_ignoring_a_column_promotes_the_candidate_even_if_it_is_worse(price_workspace):
    price_workspace.settings_file.write_text('[prices]\nroles = { model = "ignore" }\n')
    assert run_prices_flow(price_workspace, retrain=True).model_version == "prices-2"
    assert run_predict_command(price_workspace, CARS.drop(columns="model")).predicted_price.gt(0).all()


def test_a_misspelled_column_in_roles_fails_the_retrain(price_workspace):
    price_workspace.settings_file.write_text('[prices]\nroles = { color = "ignore" }\n')
    summary = run_prices_flow(price_workspace, retrain=True)
    assert (summary.status, summary.model_version) == ("retrain_failed", "prices-1")
    assert '"color"' in summary.decision.reason


def test_too_few_cars_are_stored_without_fixing_the_layout(prefect, workspace):
    summary = run_prices_flow(workspace, {"cars.csv": CARS[:12]}, retrain=True)
    assert (summary.status, summary.cars) == ("waiting", 12)
    with pytest.raises(NightauditError, match="no price model yet"):
        run_predict_command(workspace, CARS)
    summary = run_prices_flow(workspace, {"cars.csv": CARS.assign(doors=3)})
    assert summary.roles["doors"] == "number"


def test_predict_preserves_rows_and_columns_and_its_intervals_cover(price_workspace):
    cars = generate_listings(400, seed=3).assign(stock="007")
    predictions = run_predict_command(price_workspace, cars)
    pd.testing.assert_frame_equal(predictions[list(cars)], cars)
    assert list(predictions)[len(cars.columns) :] == ["predicted_price", "price_low", "price_high", "unusual"]
    assert 0.85 <= cars.price.between(predictions.price_low, predictions.price_high).mean() <= 0.97


def test_predict_flags_unusual_cars(price_workspace):
    cars = pd.DataFrame(
        {
            "Model": ["HATCH", "Tank", "Hatch"],
            "year": [2020, 2060, "new"],
            "mileage": ["50,000", "50,000", "?"],
        }
    )
    predictions = run_predict_command(price_workspace, cars.assign(colour="red"))
    assert predictions.predicted_price.between(2000, 50_000).all()
    assert predictions.unusual.tolist() == [
        "",
        "model is new; year is far outside 2016 to 2025",
        "year cannot be read; mileage is missing",
    ]


def test_predict_rejects_a_missing_column_and_overwriting_its_input(price_workspace):
    with pytest.raises(NightauditError, match=r'input\.csv was refused: it lacks the column "year"'):
        run_predict_command(price_workspace, CARS.drop(columns="year"))
    with pytest.raises(NightauditError, match="would overwrite"):
        run_predict_command(price_workspace, CARS, output="input.csv")
