"""The `init` and `check` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nightaudit.errors import UsageError, prefix_rejections
from nightaudit.paths import path_exists
from nightaudit.workspace import Workspace

from .options import WorkspaceOption, out

commands = typer.Typer()

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="Your column for a field, as in timestamp=Date+Time. May be repeated.",
    ),
]
DateFormatOption = Annotated[
    str, typer.Option(metavar="PATTERN", help="The format of ambiguous dates, such as %d/%m/%Y.")
]
DecimalOption = Annotated[
    str, typer.Option(metavar="MARK", help="The decimal mark, if every amount looks like 1,234.")
]
SpendingOption = Annotated[
    Literal["negative", "positive"] | None,
    typer.Option(help="The sign of money spent, if the file does not show it."),
]


@commands.command("init")
def init_workspace(
    workspace_path: WorkspaceOption,
    sample_path: Annotated[
        Path | None,
        typer.Option(
            "--from", exists=True, dir_okay=False, help="A transaction file to take the settings from."
        ),
    ] = None,
    columns: ColumnOption = None,
    date_format: DateFormatOption = "",
    decimal: DecimalOption = "",
    spending: SpendingOption = None,
) -> None:
    """Create the settings file and the directories. Existing settings are kept."""
    from nightaudit.settings import read_settings
    from nightaudit.settings.template import render_settings_template

    workspace = Workspace(workspace_path)
    settings_path = workspace.settings_file
    previous_text = read_settings(settings_path) if path_exists(settings_path) else None
    text = render_settings_template() if previous_text is None else previous_text
    if sample_path:
        from nightaudit.transactions.intake.advice import advise, with_keys

        from .check_file import Overrides, parse_and_validate_file

        overrides = Overrides(columns or [], date_format, decimal, spending)
        with prefix_rejections(str(sample_path)):
            parsed, _ = parse_and_validate_file("transactions", sample_path, workspace, overrides)
        text = with_keys(text, parsed.settings_table, advice := advise(parsed))
        out.print(with_keys("", parsed.settings_table, advice) if advice else "This file needs no settings.")
    elif columns or date_format or decimal or spending:
        raise UsageError(
            "--column, --date-format, --decimal and --spending describe a file: name it with --from."
        )
    workspace.create_directories()
    if text != previous_text:
        settings_path.write_text(text, encoding="utf-8")
    action = "Created" if previous_text is None else "Kept" if text == previous_text else "Added to"
    out.print(f"{action} {settings_path}.")
    inbox_directory = workspace.get_inbox_directory("transactions")
    out.print(f"Put your files in {inbox_directory}, then run `nightaudit run transactions`.")
    if not sample_path:
        out.print(f"For cars, it is {workspace.get_inbox_directory('prices')} and `nightaudit run prices`.")


@commands.command("check")
def check_input(
    kind: Annotated[
        Literal["transactions", "labels", "prices"], typer.Argument(help="The kind of data in the file.")
    ],
    file: Annotated[
        Path,
        typer.Argument(
            help="CSV, xlsx, Parquet or JSON Lines, optionally compressed; or the name of a source."
        ),
    ],
    workspace_path: WorkspaceOption,
    columns: ColumnOption = None,
    date_format: DateFormatOption = "",
    decimal: DecimalOption = "",
    spending: SpendingOption = None,
    output: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write the accepted rows as parsed.")
    ] = None,
) -> None:
    """Read and validate a file as a run would, show how it was parsed, and store nothing."""
    from .check_file import Overrides, check_file

    workspace, overrides = Workspace(workspace_path), Overrides(columns or [], date_format, decimal, spending)
    if file.is_dir() or not path_exists(file):
        from .check_source import fetch_source_sample

        with fetch_source_sample(kind, str(file), workspace, overrides) as (name, local_path):
            check_file(kind, name, local_path, workspace, overrides, output)
    elif output and path_exists(output) and output.samefile(file):
        raise UsageError(f"--output would overwrite {file}. Choose another path.")
    else:
        check_file(kind, str(file), file, workspace, overrides, output)
