"""The `status`, `verify`, `models`, `rollback` and `retire` commands."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from nightaudit.errors import UsageError
from nightaudit.workspace import Pipeline, Workspace

from .options import JsonOption, WorkspaceOption, out

if TYPE_CHECKING:
    from nightaudit.storage.ledger import Ledger

commands = typer.Typer()


@commands.command("status")
def show_status(workspace_path: WorkspaceOption, as_json: JsonOption = False) -> None:
    """Show the last and next runs and what needs attention. Exits 1 if anything is a problem."""
    from nightaudit.operations.health import check_health
    from nightaudit.operations.overview import print_health
    from nightaudit.settings import Settings
    from nightaudit.storage.ledger import open_ledger
    from nightaudit.transactions.fields import check_field_names

    workspace, now = Workspace.find(workspace_path), datetime.now(UTC)
    settings = check_field_names(Settings.load(workspace.settings_file), workspace.settings_file)
    with open_ledger(workspace) as ledger:
        health = check_health(ledger, settings, now)
    if as_json:
        typer.echo(health.model_dump_json(indent=2))
    else:
        print_health(health, now, out)
    raise typer.Exit(0 if health.healthy else 1)


@commands.command("verify")
def verify_state(workspace_path: WorkspaceOption) -> None:
    """Check the ledger and every stored file, as after a restore. Exits 1 if any is damaged or missing."""
    from nightaudit.operations.overview import print_notices
    from nightaudit.operations.verification import verify_workspace
    from nightaudit.settings import Settings
    from nightaudit.storage.bundles import list_model_versions
    from nightaudit.storage.checksums import NO_BACKUP_REMEDY
    from nightaudit.storage.run import edit_ledger
    from nightaudit.summary.outcome import format_count

    workspace = Workspace.find(workspace_path)
    Settings.load(workspace.settings_file)
    with edit_ledger(workspace) as ledger:
        notices = verify_workspace(ledger)
        print_notices(notices, out)
        if any(notice.level == "problem" for notice in notices):
            out.print(f"Restore these files, or all of state/, from a backup. {NO_BACKUP_REMEDY}")
            raise typer.Exit(1)
        files = format_count(len(ledger.list_stored_file_names()), "stored file")
        models = format_count(len(list_model_versions(ledger)), "model")
    out.print(f"The ledger, {files} and {models} are intact.")


@commands.command("models")
def show_models(
    workspace_path: WorkspaceOption,
    version: Annotated[str | None, typer.Argument(help="Show this version in full.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the model versions, or show one with its data, settings, metrics and decision."""
    from nightaudit.operations import overview
    from nightaudit.storage.ledger import open_ledger

    with open_ledger(Workspace.find(workspace_path)) as ledger:
        models = [
            model for model in overview.describe_model_versions(ledger) if version in (None, model.version)
        ]
    if version and not models:
        raise UsageError(f"There is no model {version}. `nightaudit models` lists the versions.")
    if as_json:
        typer.echo(overview.serialize_versions(models))
    elif version:
        overview.print_version(models[0], out)
    else:
        overview.print_versions(models, out)


@commands.command("rollback")
def roll_back_model(
    workspace_path: WorkspaceOption,
    version: Annotated[
        str | None, typer.Argument(help="A version, or a pipeline's name for its previous model.")
    ] = None,
    release: Annotated[
        bool, typer.Option("--release", help="Unpin the model, so that runs retrain again.")
    ] = False,
) -> None:
    """Switch to an earlier model and pin it, without retraining, until --release."""
    from nightaudit.storage.run import edit_ledger

    if not (version or release):
        raise UsageError("Give a version from `nightaudit models`, or a pipeline to use its previous model.")
    with edit_ledger(Workspace.find(workspace_path)) as ledger:
        message = _unpin_models(ledger, version) if release else _pin_model(ledger, str(version))
    out.print(message)


@commands.command("retire")
def retire_current_model(
    pipeline: Annotated[Pipeline, typer.Argument(help="The pipeline whose model to retire.")],
    workspace_path: WorkspaceOption,
) -> None:
    """Stop using the current model, so that the next run trains one from scratch."""
    from nightaudit.storage import bundles
    from nightaudit.storage.run import edit_ledger

    with edit_ledger(Workspace.find(workspace_path)) as ledger:
        version = bundles.get_current_version(ledger, pipeline)
        if not version:
            raise UsageError(f"The {pipeline} pipeline has no model to retire.")
        bundles.retire_model(ledger, pipeline)
    out.print(f"{version} is retired. `nightaudit run {pipeline}` trains a new model.")


def _pin_model(ledger: Ledger, target: str) -> str:
    """Pin the version `target`, or the previous model of the pipeline `target`. Return a message."""
    from nightaudit.storage import bundles

    version = target
    for pipeline in get_args(Pipeline):
        if pipeline == target:
            model = bundles.get_current_bundle(ledger, pipeline)
            if not (model and model.decision.previous):
                raise UsageError(f"The {pipeline} pipeline has no earlier model to roll back to.")
            version = model.decision.previous
    bundles.roll_back_model(ledger, version)
    return f"{version} is now in use, and is pinned until `nightaudit rollback --release`."


def _unpin_models(ledger: Ledger, target: str | None) -> str:
    """Unpin the model whose version or pipeline is `target`, or all models if None. Return a message."""
    from nightaudit.storage import bundles

    unpinned = []
    for pipeline in get_args(Pipeline):
        model = bundles.get_current_bundle(ledger, pipeline)
        if model and target in (None, pipeline, model.version) and bundles.is_pinned(ledger, pipeline):
            bundles.unpin_model(ledger, pipeline)
            unpinned.append(pipeline)
    if not unpinned:
        return "No such model is pinned."
    return f"Released {' and '.join(unpinned)}: the next run may retrain."
