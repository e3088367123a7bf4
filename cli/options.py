"""The consoles and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

# Markup is disabled so that text from users' files is printed literally.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", default_factory=Path, show_default=False, help="The workspace directory."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
