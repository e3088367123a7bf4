"""The `nightaudit` command."""

import atexit
import gc
import io
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from nightaudit.errors import NightauditError
from nightaudit.privacy import mask_cards

from . import backtest, check, demo, losses, predict, run, status, transactions
from .interrupt import install_interrupt_handler
from .options import err, out

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (demo, check, run, status, transactions, backtest, predict, losses):
    app.add_typer(module.commands)


def _print_version(requested: bool) -> None:
    if requested:
        out.print(f"nightaudit {version('nightaudit')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    workspace_path: Annotated[
        Path | None,
        typer.Option("--workspace", "-w", help="The workspace directory, if not the current one."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check transaction files, rank fraud, price cars and publish reports, every night."""
    if workspace_path and context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"workspace_path": workspace_path}}


def main() -> None:
    os.umask(0o077)
    install_interrupt_handler()
    # These variables are meant for the user's own Pandera code, and an invalid value breaks its import.
    for name in [name for name in os.environ if name.startswith("PANDERA_")]:
        del os.environ[name]
    # Pydantic would search every installed package for plugins, and nightaudit uses none.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Importing TensorFlow and Prefect creates a million long-lived objects, so collect less often.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except NightauditError as error:
        err.print(mask_cards(str(error)))
        sys.exit(error.exit_code)
    except OSError as error:
        err.print(mask_cards(f"{error.filename or 'nightaudit'}: {error.strerror or error}"))
        sys.exit(1)
