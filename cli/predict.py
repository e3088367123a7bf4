"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

from nightaudit.errors import UsageError, prefix_rejections
from nightaudit.paths import path_exists
from nightaudit.workspace import Workspace

from .options import WorkspaceOption, out

commands = typer.Typer()


@commands.command("predict")
def predict_prices(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Cars, with or without a price.")],
    output: Annotated[
        Path, typer.Option(metavar="CSV", dir_okay=False, help="Where to write the priced rows.")
    ],
    workspace_path: WorkspaceOption,
) -> None:
    """Price the cars in a file with the current model, with an interval for each."""
    from nightaudit.prices.prediction import predict_file
    from nightaudit.settings import Settings
    from nightaudit.spreadsheet import write_csv
    from nightaudit.summary.outcome import format_count

    if path_exists(output) and output.samefile(file):
        raise UsageError(f"--output would overwrite {file}. Choose another path.")
    workspace = Workspace.find(workspace_path)
    with prefix_rejections(str(file)):
        rows = predict_file(file, workspace, Settings.load(workspace.settings_file).prices)
    # The reader names an unnamed first column, such as the index of auto_price.csv, `column1`.
    write_csv(rows.rename(columns={"column1": ""}), output)
    out.print(f"Wrote {format_count(rows['predicted_price'].count(), 'price')} to {output}.")
    if unusual_count := (rows["unusual"] != "").sum():
        out.print(
            f'Unlike the training cars: {format_count(unusual_count, "row")}. The column "unusual" says how.'
        )
