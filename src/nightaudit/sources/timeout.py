"""A uniform timeout for all drivers. Their own options differ, and few cover a server that hangs."""

from collections.abc import Generator, Iterator
from contextlib import closing
from queue import Empty, SimpleQueue
from threading import Thread

from nightaudit.sources.source import Source

CONNECT_TIMEOUT_SECONDS = 20


def iter_with_timeout[T](source: Source, items: Generator[T], connecting: bool = True) -> Iterator[T]:
    """Yield `items`, raising `SourceError` if one takes longer than the source's `timeout_seconds`.

    If `connecting`, the first item is also limited to `CONNECT_TIMEOUT_SECONDS`. The generator runs in a
    thread that is abandoned on timeout, so it must not use the ledger.
    """
    requests: SimpleQueue[bool] = SimpleQueue()
    responses: SimpleQueue[T | BaseException] = SimpleQueue()

    def produce_items() -> None:
        try:
            with closing(items):
                while requests.get():
                    responses.put(next(items))
        except BaseException as error:
            responses.put(error)

    Thread(target=produce_items, daemon=True).start()
    read_timeout = source.settings.timeout_seconds
    try:
        while True:
            timeout = min(CONNECT_TIMEOUT_SECONDS, read_timeout) if connecting else read_timeout
            requests.put(True)
            try:
                response = responses.get(timeout=timeout)
            except Empty:
                cause = f"it did not respond within {timeout:g} seconds"
                if connecting:
                    raise source.make_connection_error(cause) from None
                setting = source.describe_setting("timeout_seconds")
                remedy = f"Check that it is up. If it is only slow, increase {setting}."
                raise source.make_error(cause, remedy, is_transient=True) from None
            if isinstance(response, StopIteration):
                return
            if isinstance(response, BaseException):
                raise response
            yield response
            connecting = False
    finally:
        requests.put(False)
