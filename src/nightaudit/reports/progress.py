"""Display a run's progress. Each INFO record of the "nightaudit" logger ends one step and starts the next."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.text import Text

from nightaudit.privacy import mask_cards
from nightaudit.reports.formatting import replace_control_characters


@contextmanager
def show_progress(console: Console | None = None) -> Iterator[None]:
    """Show a spinner below the finished steps if `console` is interactive, and plain log lines otherwise."""
    console = console or Console(stderr=True)
    logger = logging.getLogger("nightaudit")
    original_propagate = logger.propagate
    with _run_spinner(console) if console.is_interactive else nullcontext(_LineHandler(console)) as handler:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        # Prefect adds a handler to the root logger, which would print every record a second time.
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.propagate = original_propagate


def _format_record(record: logging.LogRecord) -> str:
    """Return the message and any traceback of `record`, with card numbers masked."""
    return mask_cards(replace_control_characters(logging.Formatter().format(record)))


class _LineHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.INFO)
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        timestamp = time.strftime("%H:%M:%S", time.localtime(record.created))
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        self.console.out(f"{timestamp} {level}{_format_record(record)}", highlight=False)


class _SpinnerHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.INFO)
        self.console = console
        self.status = console.status("Starting")
        self.current_step: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        message = _format_record(record)
        if record.levelno > logging.INFO:
            self.console.print(Text.assemble(("! ", "bold yellow"), message))
            return
        self.end_step("✓", "green")
        self.current_step = record
        self.status.update(Text(message))

    def end_step(self, symbol: str, colour: str) -> None:
        if self.current_step:
            elapsed_seconds = time.time() - self.current_step.created
            duration = f"  {elapsed_seconds:.0f} s" if elapsed_seconds >= 1 else ""
            message = _format_record(self.current_step)
            self.console.print(Text.assemble((symbol, colour), " ", message, (duration, "dim")))


@contextmanager
def _run_spinner(console: Console) -> Iterator[logging.Handler]:
    handler = _SpinnerHandler(console)
    with handler.status:
        try:
            yield handler
        except BaseException:
            handler.end_step("✕", "red")
            raise
        handler.end_step("✓", "green")
