"""A SIGINT handler that prevents Ctrl-C from leaving a lock held.

Python 3.14 can raise KeyboardInterrupt after `with lock:` has taken the lock and before the block is
guarded. Prefect would then wait for that lock forever. Python 3.15 does not need this module.
"""

import dis
import os
import signal
from threading import Timer
from types import FrameType


def install_interrupt_handler() -> None:
    # A background job starts with SIGINT ignored, and must keep ignoring it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    if not (frame and _is_entering_with_block(frame)):
        raise KeyboardInterrupt
    # Defer the interrupt only once, since the lock may never be acquired.
    signal.signal(signal_number, signal.default_int_handler)
    timer = Timer(0.1, os.kill, (os.getpid(), signal_number))
    timer.daemon = True
    timer.start()


def _is_entering_with_block(frame: FrameType) -> bool:
    """Return whether the instruction before the current one loaded the `__enter__` of a `with`."""
    return frame.f_code.co_code[frame.f_lasti - 2] == dis.opmap["LOAD_SPECIAL"]
