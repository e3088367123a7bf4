"""The `losses` command."""

import contextlib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.table import Table

from nightaudit.errors import NightauditError, UsageError

from .options import WorkspaceOption, out

commands = typer.Typer()


@commands.command("losses")
def inspect_losses(
    workspace_path: WorkspaceOption,
    name: Annotated[str | None, typer.Argument(help="A loss to check, or your own as module:object.")] = None,
    parameters: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the loss.")
    ] = None,
    use: Annotated[
        Literal["prices", "reconstruction", "ranker"],
        typer.Option("--for", help="The model whose input shapes are used to check your own loss."),
    ] = "prices",
) -> None:
    """List the losses, or check one on simple inputs and against finite differences."""
    if name is None:
        _print_catalogue()
    else:
        _print_loss_check(
            {"name": name} | dict(map(_parse_parameter, parameters or [])), use, workspace_path.resolve()
        )


def _print_catalogue() -> None:
    from nightaudit.settings.loss_catalogue import CATALOGUE

    for name, spec in CATALOGUE.items():
        fields = spec.parameters.model_fields.items()
        defaults = ", ".join(
            key if field.is_required() else f"{key}={field.default:g}" for key, field in fields
        )
        out.print(f"{name}({defaults})" if defaults else name, style="bold", end="")
        out.print(f" for {', '.join(spec.uses)}\n    {spec.formula}")
    out.print(
        "\nŷ is the prediction and e = y - ŷ. Check a loss, or your own, with `nightaudit losses NAME`."
    )


def _parse_parameter(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise UsageError(f"--set {text} has no value. Use NAME=VALUE, as in --set delta=2.")
    # A value that is not valid TOML is kept as a string, so that a path needs no quotes.
    with contextlib.suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {value}")["value"]
    return key.strip(), value


def _print_loss_check(loss_table: dict[str, Any], use: Any, root: Path) -> None:
    from pydantic import ValidationError

    from nightaudit.settings.loss import LossSettings

    try:
        settings = LossSettings.model_validate(loss_table, context={"root": root})
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ") + ".") from None

    from nightaudit.models.losses.gradient_check import check_loss

    result = check_loss(settings, use)
    results_table = Table("Prediction", "Loss", "Value and gradient", box=None, pad_edge=False)
    for evaluation in result.evaluations:
        results_table.add_row(
            evaluation.name, f"{evaluation.value:.6g}", "finite" if evaluation.is_finite else "NOT FINITE"
        )
    out.print(results_table)
    agreement = "agrees with" if result.is_gradient_correct else "differs from"
    out.print(f"\nThe gradient {agreement} finite differences (largest error {result.gradient_error:.3%}).")
    if not result.is_finite:
        raise NightauditError(
            f"{settings.name} can stop training with NaN. Keep its roots, logs and divisors away from 0."
        )
    if settings.name == "stop_gradient":
        out.print("That is on purpose: its second term contributes to the value but not to the gradient.")
    elif not result.is_gradient_correct:
        raise NightauditError(
            f"Training would not follow {settings.name}. Look for rounding, comparisons or NumPy calls in it."
        )
