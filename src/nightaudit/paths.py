"""Existence checks that raise on I/O and permission errors.

`Path.exists` and `Path.is_file` return False on such errors, and a file that is wrongly considered absent may
be deleted, overwritten or skipped.
"""

from pathlib import Path
from stat import S_ISREG


def path_exists(path: Path) -> bool:
    return _get_file_mode(path) is not None


def is_file(path: Path) -> bool:
    return S_ISREG(_get_file_mode(path) or 0)


def _get_file_mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return None
