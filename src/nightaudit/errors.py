"""Errors that the user can correct. Each message names the file, the cause and the remedy."""

import errno
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeGuard

from nightaudit.privacy import mask_cards

log = logging.getLogger(__name__)

_TRANSIENT_ERRNOS = {
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ETIMEDOUT),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET),
    *(errno.ENOTCONN, errno.ECONNRESET, errno.ECONNABORTED, errno.ECONNREFUSED),
}


def is_transient(error: object) -> bool:
    """Return whether `error` is an `OSError` that a retry may resolve, as from a network drive outage."""
    return isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS


def describe_failure(error: object) -> str:
    """Return a message for `error` that is safe to publish.

    Only `NightauditError` and `OSError` messages are known to quote no input cell, so others are reduced to
    their type.
    """
    cause = error if isinstance(error, NightauditError | OSError) else type(error).__name__
    return mask_cards(f"The run failed: {cause}")


class NightauditError(Exception):
    """Base class of the errors that are shown without a traceback."""

    exit_code = 1


class UsageError(NightauditError):
    """The command line or the settings are invalid."""

    exit_code = 2


class FileRejectedError(NightauditError):
    """A file cannot be read reliably. The message completes the sentence "FILE was refused: "."""

    verb = "was refused"

    def format_message(self, file: object) -> str:
        return mask_cards(f"{file} {self.verb}: {self}")


@contextmanager
def prefix_rejections(file: str) -> Iterator[None]:
    """Prefix the message of a `FileRejectedError` raised in the block with the name `file`."""
    try:
        yield
    except FileRejectedError as error:
        raise FileRejectedError(error.format_message(file)) from None


class FileAccessError(FileRejectedError):
    """A system error, unrelated to the file's content. It is not recorded, so every run retries the file."""

    remedy = "Check its drive and permissions."

    def __init__(self, system_error: OSError | MemoryError) -> None:
        super().__init__(system_error)
        self.system_error = system_error.with_traceback(None)

    def __str__(self) -> str:
        cause = self.system_error.strerror if isinstance(self.system_error, OSError) else "out of memory"
        return f"it cannot be read: {cause or type(self.system_error).__name__}."


def is_unavailable(error: object) -> TypeGuard[FileAccessError]:
    """Return whether `error` is a `FileAccessError` with a transient cause."""
    return isinstance(error, FileAccessError) and is_transient(error.system_error)


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert system errors in the block to `FileAccessError`, and reader bugs to `FileRejectedError`."""
    try:
        yield
    except NightauditError:
        raise
    except (OSError, MemoryError) as system_error:
        raise FileAccessError(system_error) from None
    except BaseException as error:
        # A panic in a Rust library does not derive from Exception, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        # Masked here, because a worker's log does not pass through the run's masking filter.
        log.warning("The reader failed\n%s", mask_cards(traceback.format_exc().rstrip()))
        raise FileRejectedError(
            f"nightaudit's reader failed on it ({type(error).__name__}). The file itself may be valid.\n"
            "Please report this. The next release retries the file; until then, try another format."
        ) from None


class TrainingFailedError(NightauditError):
    """Training produced no usable model."""


class InsufficientDataError(NightauditError):
    """There is not enough data to train on. The message states how much more is needed."""
