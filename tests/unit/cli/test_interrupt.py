import signal
import time
from threading import Lock, Timer, main_thread

import pytest

from nightaudit.cli.interrupt import install_interrupt_handler


@pytest.fixture(autouse=True)
def interrupt_handler():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    install_interrupt_handler()
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def lock():
    lock = Lock()
    lock.acquire()
    return lock


def test_ctrl_c_at_the_moment_a_lock_is_acquired_releases_it(lock):
    def interrupt_and_release():
        # The signal is delivered to this thread, so it does not wake the thread that waits for the lock.
        signal.raise_signal(signal.SIGINT)
        lock.release()

    Timer(0.2, interrupt_and_release).start()
    with pytest.raises(KeyboardInterrupt), lock:
        time.sleep(10)
    assert not lock.locked()


def test_ctrl_c_interrupts_the_wait_for_a_lock(lock):
    (fallback_release := Timer(10, lock.release)).start()
    Timer(0.2, signal.pthread_kill, (main_thread().ident, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt), lock:
        pass
    fallback_release.cancel()
    assert lock.locked()


def test_an_ignored_ctrl_c_stays_ignored():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    install_interrupt_handler()
    assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
