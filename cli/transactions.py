"""The `explain`, `accept` and `dismiss` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from nightaudit.workspace import Workspace

from .options import WorkspaceOption, out

if TYPE_CHECKING:
    from nightaudit.transactions.history.batches import BatchStatus

commands = typer.Typer()

BatchFileArgument = Annotated[str, typer.Argument(help="The name of the file that the batch came from.")]


@commands.command("explain")
def explain_score(
    transaction: Annotated[str, typer.Argument(metavar="ID", help="A transaction id, or an alert key.")],
    workspace_path: WorkspaceOption,
) -> None:
    """Show why a stored transaction scored as it did, with its account's recent payments."""
    from nightaudit.settings import Settings
    from nightaudit.storage.ledger import open_ledger
    from nightaudit.transactions.review.explanation import explain_transaction
    from nightaudit.transactions.review.masking import Masker

    from .explain_output import print_explanation

    workspace = Workspace.find(workspace_path)
    settings = Settings.load(workspace.settings_file)
    with open_ledger(workspace) as ledger:
        for explanation in explain_transaction(ledger, settings, transaction):
            print_explanation(explanation, Masker.from_ledger(ledger, settings.reports))


@commands.command("accept")
def accept_batch(file: BatchFileArgument, workspace_path: WorkspaceOption) -> None:
    """Accept a held batch: the next run scores it, if it is unscored, and trains on it."""
    _update_batch_status(Workspace.find(workspace_path), file, "sound")
    out.print(f"Accepted. The next run treats {file} like any other batch.")


@commands.command("dismiss")
def dismiss_batch(file: BatchFileArgument, workspace_path: WorkspaceOption) -> None:
    """Exclude a file's batch, as if it had never been ingested. `accept` restores it."""
    _update_batch_status(Workspace.find(workspace_path), file, "dismissed")
    out.print(f"Dismissed. A corrected export of {file} can be put in the inbox.")


def _update_batch_status(workspace: Workspace, file: str, status: BatchStatus) -> None:
    from nightaudit.reports.index import update_index
    from nightaudit.storage.run import edit_ledger
    from nightaudit.transactions.history.batches import set_file_status

    with edit_ledger(workspace) as ledger:
        set_file_status(ledger, file, status)
        update_index(ledger)
