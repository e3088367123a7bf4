"""The `demo` command."""

from datetime import date
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from nightaudit.errors import UsageError
from nightaudit.paths import path_exists
from nightaudit.workspace import Pipeline, Workspace

from .options import err, out

commands = typer.Typer()


@commands.command("demo")
def run_demo(
    directory: Annotated[
        Path | None, typer.Argument(help="A new or empty directory.", show_default="nightaudit-demo")
    ] = None,
) -> None:
    """Create a workspace with generated data, and run both pipelines on it for a few nights."""
    from nightaudit.demo.inbox import DUPLICATE_RULE_TOML, write_car_file, write_transaction_files
    from nightaudit.reports.progress import show_progress
    from nightaudit.settings.template import render_settings_template

    from ..deployments.manual import run_pipeline
    from ..deployments.session import open_prefect_session

    workspace = Workspace((directory or _find_unused_directory()).resolve())
    if path_exists(workspace.root) and any(workspace.root.iterdir()):
        raise UsageError(f"{workspace.root} is not empty. Give a new or empty directory for the demo.")
    workspace.create_directories()
    workspace.settings_file.write_text(render_settings_template() + DUPLICATE_RULE_TOML, encoding="utf-8")
    out.print(f"Demo in {workspace.root}. All of its data is generated: no card, shop or car is real.")
    report_paths: dict[Pipeline, Path] = {}

    def run_and_print(pipeline: Pipeline, heading: str) -> None:
        out.print(f"\n{heading}", style="bold")
        with show_progress(err):
            summary = run_pipeline(workspace, pipeline)
        out.print(summary.headline)
        report_paths[pipeline] = workspace.root / summary.report_dir / "report.html"
        if summary.status != "ok":
            err.print(f"The demo stops here. See {report_paths[pipeline]}")
            raise typer.Exit(1)

    with open_prefect_session(workspace):
        for number, description in enumerate(write_transaction_files(workspace, date.today()), 1):
            run_and_print("transactions", f"Night {number}: {description}")
        run_and_print("prices", f"Prices: {write_car_file(workspace)}")

    out.print("\nReports", style="bold")
    for name, path in (report_paths | {"all runs": workspace.reports / "index.html"}).items():
        out.print(f"  {name:<13}{path}")
    out.print(f"\nTo see these runs in the Prefect UI: nightaudit serve --workspace {workspace.root}")


def _find_unused_directory() -> Path:
    paths = (Path("nightaudit-demo" if number == 1 else f"nightaudit-demo-{number}") for number in count(1))
    return next(path for path in paths if not path_exists(path))
