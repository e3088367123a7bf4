"""Verification of stored files against the checksums in the ledger, before they are read."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nightaudit.errors import NightauditError
from nightaudit.paths import path_exists

NO_BACKUP_REMEDY = (
    "Without a backup, move state/ and reports/ out of the workspace: "
    "the next run then starts afresh from the files in the inbox."
)


class CorruptStateError(NightauditError):
    """A stored file is missing or has changed. The arguments are its path and a phrase like "is missing"."""

    def __str__(self) -> str:
        path, problem = self.args
        return (
            f"{path} {problem}.\n"
            f"Restore it from a backup, and check with `nightaudit verify`. {NO_BACKUP_REMEDY}"
        )


def compute_checksum(path: Path) -> str | None:
    """Return the hexadecimal SHA-256 digest of the file at `path`, or None if it does not exist."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def verify_checksum(path: Path, expected: str | None) -> None:
    """Raise `CorruptStateError` if `path` is missing or its checksum is not `expected`.

    `expected` is None for a file that was missing during the migration. Any content then passes.
    """
    actual = compute_checksum(path)
    if not actual:
        raise CorruptStateError(path, "is missing")
    if expected and actual != expected:
        raise CorruptStateError(path, "is damaged: it has changed since it was stored")


@dataclass(frozen=True)
class StoredFile:
    """A path and its expected checksum, so that a process without a ledger can verify the file."""

    path: Path
    sha256: str | None

    def verify(self) -> Path:
        """Verify the checksum and return the path. Success is cached until the file's ctime changes."""
        _verify_cached(self, self.path.stat().st_ctime_ns if path_exists(self.path) else None)
        return self.path


def verify_files(files: Iterable[StoredFile]) -> list[Path]:
    """Verify `files` and return their paths. Threads help, since hashing can cost more than the read."""
    with ThreadPoolExecutor() as executor:
        return list(executor.map(StoredFile.verify, files))


@lru_cache(maxsize=2**14)
def _verify_cached(file: StoredFile, _ctime_ns: int | None) -> None:
    verify_checksum(file.path, file.sha256)


@contextmanager
def translate_parquet_errors(path: Path) -> Iterator[None]:
    """Raise `CorruptStateError` if Arrow cannot decode `path`.

    A matching checksum does not rule that out: the file may have been corrupt before the migration
    computed the checksum.
    """
    try:
        yield
    except (ValueError, OSError) as error:
        # Errors of the operating system have an errno, and Arrow's decoding errors do not.
        if getattr(error, "errno", None):
            raise
        raise CorruptStateError(path, "holds damaged Parquet data") from None
