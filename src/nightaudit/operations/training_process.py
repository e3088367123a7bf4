"""Runs training in a child process, so that the run survives if it is killed for memory or hangs."""

import gc
import logging
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Concatenate

from nightaudit.errors import InsufficientDataError, NightauditError, TrainingFailedError

log = logging.getLogger(__name__)

# Unlike multiprocessing, this does not import the parent's __main__.
_CHILD_SCRIPT = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as child; child.serve_calls()"
# Kills its process group once the parent's end of its stdin closes. A thread of the child would need the GIL.
_WATCHDOG_COMMAND = "/bin/sh", "-c", "read line; kill -s KILL 0"
_EXIT_TIMEOUT_SECONDS = 30


class TrainingProcess[T]:
    """A child process with one instance of `trainer_class`. `timeout_minutes` covers all calls together."""

    def __init__(self, trainer_class: type[T], timeout_minutes: float) -> None:
        self._trainer_reference = f"{trainer_class.__module__}:{trainer_class.__qualname__}"
        self._timeout_minutes = timeout_minutes
        self._deadline: float | None = None
        self._resources = ExitStack()

    def start(self) -> None:
        """Start the child ahead of the first `call`, which tries again and raises if this fails."""
        with suppress(OSError):
            _ = self._child

    def close(self) -> None:
        """Kill the child and any processes that it has started."""
        self._resources.close()

    def call[**P, R](self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Return the result of `method` in the child. Raises InsufficientDataError or TrainingFailedError."""
        process, connection = self._child
        request = pickle.dumps((method, args, kwargs))
        self._deadline = self._deadline or time.monotonic() + 60 * self._timeout_minutes
        try:
            _set_deadline(connection, self._deadline)
            connection.sendall(request)
            with connection.makefile("rb") as replies:
                while isinstance(reply := pickle.load(replies), logging.LogRecord):
                    logging.getLogger(reply.name).handle(reply)
                    _set_deadline(connection, self._deadline)
        except TimeoutError:
            raise TrainingFailedError(
                f"it timed out (compute.retrain_timeout_minutes = {self._timeout_minutes:g}). "
                "Raise that setting, or check whether a custom loss or layer hangs."
            ) from None
        except EOFError, ConnectionError, pickle.UnpicklingError:
            raise TrainingFailedError(_describe_exit(process.wait(_EXIT_TIMEOUT_SECONDS))) from None
        if isinstance(reply, NightauditError):
            raise reply
        return reply

    @cached_property
    def _child(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        # In a process group of its own, the child does not receive Ctrl-C and print a traceback.
        watchdog = subprocess.Popen(_WATCHDOG_COMMAND, stdin=subprocess.PIPE, process_group=0)
        self._resources.enter_context(watchdog)
        connection, child_connection = socket.socketpair()
        self._resources.enter_context(connection)
        with child_connection:
            descriptor = child_connection.fileno()
            arguments = [str(descriptor), self._trainer_reference, *sys.path]
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _CHILD_SCRIPT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=2,  # A custom loss may print, and standard output is reserved for the run's result.
                pass_fds=[descriptor],  # All others are closed, including that of the workspace lock.
                process_group=watchdog.pid,
            )
        self._resources.callback(_kill_process, process)
        return process, connection


def _set_deadline(connection: socket.socket, deadline: float) -> None:
    if (remaining_seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    connection.settimeout(remaining_seconds)


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    # A process that is blocked on an unresponsive drive may not exit.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_TIMEOUT_SECONDS)


def _describe_exit(return_code: int) -> str:
    if return_code == -signal.SIGKILL:
        return (
            "its process was killed (SIGKILL), most likely for lack of memory. "
            "Add memory, or lower detector.training_rows."
        )
    if return_code < 0:
        return f"its process was ended by signal {-return_code} ({signal.strsignal(-return_code)})."
    return f"its process exited with status {return_code}."


class _ParentHandler(QueueHandler):
    """Sends log records to the parent, whose handlers mask and display them."""

    def __init__(self, connection: socket.socket) -> None:
        logging.Handler.__init__(self)
        self._connection = connection

    def enqueue(self, record: logging.LogRecord) -> None:
        self._connection.sendall(pickle.dumps(record))


def serve_calls() -> None:
    """The child's entry point. Its arguments are the socket's file descriptor and the trainer's class."""
    with suppress(OSError):  # Makes this process the first choice of Linux's OOM killer.
        Path("/proc/self/oom_score_adj").write_text("1000", encoding="ascii")
    # Importing TensorFlow creates a million long-lived objects, so collect less often.
    gc.set_threshold(200_000, 20, 20)
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.setblocking(True)
    connection.set_inheritable(False)
    logger = logging.getLogger("nightaudit")
    logger.handlers, logger.propagate = [_ParentHandler(connection)], False
    logger.setLevel(logging.INFO)
    trainer, requests = pkgutil.resolve_name(sys.argv[2])(), connection.makefile("rb")
    while requests.peek(1):
        try:
            method, args, kwargs = pickle.load(requests)
            reply = method(trainer, *args, **kwargs)
        except InsufficientDataError as error:
            reply = error
        except NightauditError as error:
            reply = TrainingFailedError(str(error))
        except Exception as error:
            # A custom loss can raise anything. Its message may quote a cell, so only the log shows it.
            log.warning("Training raised an exception", exc_info=True)
            reply = TrainingFailedError(f"{type(error).__name__}; see the log.")
        connection.sendall(pickle.dumps(reply))
