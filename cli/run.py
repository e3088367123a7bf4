"""The `run` and `serve` commands."""

import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime
from typing import Annotated, get_args

import typer

from nightaudit.workspace import Pipeline, Workspace

from .options import JsonOption, WorkspaceOption, err, out

commands = typer.Typer()


@commands.command("run")
def run_once(
    pipeline: Annotated[Pipeline, typer.Argument(help="Which pipeline to run.")],
    workspace_path: WorkspaceOption,
    retrain: Annotated[bool, typer.Option(help="Train a new model if the data or settings changed.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Run a pipeline once, on the new files in the inbox."""
    from nightaudit.reports.formatting import replace_control_characters
    from nightaudit.reports.progress import show_progress
    from nightaudit.reports.terminal import print_summary

    from ..deployments.manual import run_pipeline

    workspace = Workspace.find(workspace_path)
    # A user's own loss or layer may print, and standard output is reserved for the result.
    with redirect_stdout(sys.stderr), show_progress(err):
        summary = run_pipeline(workspace, pipeline, retrain)
    if as_json:
        sys.stdout.buffer.write((workspace.root / summary.report_dir / "summary.json").read_bytes())
    else:
        print_summary(summary, out)
    if summary.failed:
        problems = [notice.text for notice in summary.notices if notice.level == "problem"]
        is_already_displayed = out.is_terminal and err.is_terminal and not as_json
        if not is_already_displayed:
            err.print(replace_control_characters("\n".join(problems)))
        raise typer.Exit(1)


@commands.command("serve")
def start_server(
    workspace_path: WorkspaceOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port of the UI and the API.")] = 4200,
    host: Annotated[
        str, typer.Option(help="A non-loopback address needs PREFECT_SERVER_API_AUTH_STRING.")
    ] = "127.0.0.1",
) -> None:
    """Run both pipelines every night, with the Prefect UI, until Ctrl-C."""
    from nightaudit.operations.schedule import get_next_run_time

    from ..deployments import manual, serve

    workspace = Workspace.find(workspace_path)
    settings = manual.load_validated_settings(workspace)

    def print_startup_message(ui_url: str) -> None:
        out.print(f"Serving {workspace.root}\nPrefect UI: {ui_url}")
        for pipeline in get_args(Pipeline):
            next_run = get_next_run_time(settings, pipeline, datetime.now(UTC))
            description = f"next run {next_run:%a %d %b %Y, %H:%M %Z}" if next_run else "manual runs only"
            out.print(f"{pipeline}/{settings.schedule.deployment}: {description}")

    serve.serve_workspace(workspace, settings, host, port, print_startup_message)
    out.print("Stopped.")
