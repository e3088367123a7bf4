"""List files recursively. `Path.rglob` would skip symlinks and unreadable directories silently."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePath
from stat import S_ISDIR, S_ISREG

_TEMPORARY_SUFFIXES = (
    ".part",
    ".partial",
    ".filepart",
    ".tmp",
    ".temp",
    ".crdownload",
    ".download",
    ".swp",
    "~",
)
_SYSTEM_NAMES = (
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "lost+found",
    "$recycle.bin",
    "system volume information",
)


def is_ignored(path: PurePath) -> bool:
    """Whether this is a hidden file, a program's lock file or an unfinished download."""
    name = path.name.lower()
    return name.startswith((".", "~$")) or name.endswith(_TEMPORARY_SUFFIXES) or name in _SYSTEM_NAMES


def list_files(root: Path) -> Iterator[tuple[Path, os.stat_result | OSError]]:
    """Yield each file below `root` with its `stat`, and each inaccessible path with its error.

    Each directory is visited once, by its real path if that is below `root`.
    """
    pending, visited = deque([root]), {Path(os.path.realpath(parent)) for parent in root.parents}
    while pending:
        path = pending.popleft()
        try:
            stat = path.stat()
            if S_ISREG(stat.st_mode):
                yield path, stat
            elif S_ISDIR(stat.st_mode) and (directory := path.resolve()) not in visited:
                visited.add(directory)
                with os.scandir(path) as entries:
                    is_symlink = {Path(entry): entry.is_symlink() for entry in entries}
                for child in sorted(child for child in is_symlink if not is_ignored(child)):
                    (pending.append if is_symlink[child] else pending.appendleft)(child)
        except OSError as error:
            # Any other missing path was moved after its directory was listed.
            if not isinstance(error, FileNotFoundError) or path == root or path.is_symlink():
                yield path, error
