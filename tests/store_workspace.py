"""Archives a small workspace of the current format, from generated data, for later releases to open.

Next to it, `given/` has the next day's input file and some cars, with their scores and predicted prices.
"""

import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from conftest import create_workspace
from pipeline_runs import (
    copy_workspace,
    read_run_scores,
    run_flow,
    select_days,
    with_frauds,
    write_input_file,
)
from repository import STORED_WORKSPACES

from nightaudit.demo.cars import generate_cars
from nightaudit.demo.inbox import DUPLICATE_RULE_TOML
from nightaudit.deployments.manual import run_pipeline
from nightaudit.deployments.session import open_prefect_session
from nightaudit.prices.prediction import predict_file
from nightaudit.settings import Settings
from nightaudit.storage.migrations import FORMAT_VERSION

ARCHIVE = STORED_WORKSPACES / f"format-{FORMAT_VERSION}.tar.xz"


def populate_workspace(workspace):
    workspace.settings_file.write_text(f"[prices]\nnetwork = {{ widths = [16] }}\n{DUPLICATE_RULE_TOML}")
    write_input_file(workspace, "history.csv", select_days(0, 13, labelled=True))
    run_flow(workspace, retrain=True)
    corrected = select_days(12).head(1).assign(amount=9000.0)
    write_input_file(workspace, "day.csv", pd.concat([with_frauds(select_days(14)), corrected]))
    alerts = pd.read_csv(workspace.root / run_flow(workspace).report_dir / "alerts.csv")
    write_input_file(
        workspace, "verdicts.csv", alerts.head(2).assign(is_fraud=["fraud", "false alarm"]), "labels"
    )
    run_flow(workspace)
    write_input_file(workspace, "cars.csv", generate_cars(60, seed=1), "prices")
    run_pipeline(workspace, "prices")


def write_reference_files(workspace, output_directory):
    output_directory.mkdir()
    select_days(15).to_csv(output_directory / "next.csv", index=False)
    write_input_file(workspace, "next.csv", select_days(15))
    read_run_scores(workspace, run_flow(workspace)).to_csv(output_directory / "scores.csv", index=False)
    generate_cars(5, seed=2).drop(columns="price").to_csv(output_directory / "cars.csv", index=False)
    predictions = predict_file(
        output_directory / "cars.csv", workspace, Settings.load(workspace.settings_file).prices
    )
    predictions[["predicted_price", "price_low", "price_high"]].to_csv(
        output_directory / "prices.csv", index=False
    )


def write_archive(root):
    def strip_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in "workspace", "given":
            archive.add(root / name, name, filter=strip_owner)


if __name__ == "__main__":
    with (
        TemporaryDirectory() as directory,
        open_prefect_session(create_workspace(Path(directory) / "prefect")),
    ):
        root = Path(directory)
        populate_workspace(workspace := create_workspace(root / "workspace"))
        write_reference_files(copy_workspace(workspace, root / "later"), root / "given")
        write_archive(root)
    print(f"Stored {ARCHIVE.name}")
