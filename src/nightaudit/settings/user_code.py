"""Imports the user's code from a `module:object` reference: a workspace file or an installed module."""

import functools
import importlib.util
import pkgutil
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from nightaudit.errors import UsageError
from nightaudit.paths import is_file


def is_reference(name: str) -> bool:
    """Return whether `name` has the form `module:object`."""
    return re.fullmatch(r"\w+(\.\w+)*:\w+", name) is not None


def get_module_path(reference: str, root: Path) -> Path:
    """Return the path that the module of `reference` would have in the workspace `root`."""
    return root / f"{reference.partition(':')[0]}.py"


def can_find_module(reference: str, root: Path) -> bool:
    """Return whether the module of `reference` exists, without executing it."""
    package = re.split("[.:]", reference)[0]
    return is_file(get_module_path(reference, root)) or importlib.util.find_spec(package) is not None


def import_object(reference: str, root: Path) -> Any:
    """Return the object that `reference` names.

    `root` is never added to `sys.path`, so the workspace's other files cannot be imported.
    """
    path = get_module_path(reference, root)
    try:
        if is_file(path):
            return getattr(_execute_module(path.resolve(), path.read_bytes()), reference.partition(":")[2])
        return pkgutil.resolve_name(reference)
    except Exception as error:  # The user's module may raise anything.
        raise UsageError(
            f"{reference} cannot be imported: {type(error).__name__}: {error}\n"
            f"Correct or create {path}, or change the reference in nightaudit.toml."
        ) from None


@functools.cache
def _execute_module(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"nightaudit_workspace_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    return module
