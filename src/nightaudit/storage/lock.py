"""The workspace lock, which every process that writes to the ledger must hold."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from nightaudit.workspace import Workspace

log = logging.getLogger(__name__)


def is_locked(workspace: Workspace) -> bool:
    """Return whether the lock is held. If it is not, a run that the ledger lists as running was killed."""
    try:
        with FileLock(workspace.state / "lock", timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def lock_workspace(workspace: Workspace) -> Iterator[None]:
    """Hold the lock for the block, waiting for it without a timeout."""
    if is_locked(workspace):
        log.warning("Another run is using this workspace. Waiting for it to end")
    with FileLock(workspace.state / "lock"):
        yield
