"""Logging for flows: progress is sent to the Prefect UI, and card numbers are masked in every record."""

import logging
import traceback
from functools import cache

from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

from nightaudit.errors import NightauditError
from nightaudit.privacy import mask_cards


@cache
def configure_logging() -> None:
    """Send nightaudit's log to the Prefect API, and mask each record before any other handler sees it."""
    for name in ("nightaudit", "prefect"):
        logging.getLogger(name).handlers.insert(0, _MaskingHandler())
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_should_log_record)
        logging.getLogger(name).addFilter(_mask_record)
    handler = APILogHandler()
    handler.addFilter(lambda _: FlowRunContext.get() is not None)
    logger = logging.getLogger("nightaudit")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)


class _MaskingHandler(logging.Handler):
    """Masks records in place. Unlike a logger's filter, a handler also receives those of child loggers."""

    def emit(self, record: logging.LogRecord) -> None:
        _mask_record(record)


def _should_log_record(record: logging.LogRecord) -> bool:
    """Drop the traceback record of a `NightauditError`, whose full message is in the run's state."""
    return not (record.exc_info and isinstance(record.exc_info[1], NightauditError))


def _mask_record(record: logging.LogRecord) -> bool:
    """Mask the message and traceback: a file name or a cell quoted by an exception can be a card number."""
    record.msg, record.args = mask_cards(record.getMessage()), None
    if record.exc_info:
        record.exc_text = mask_cards("".join(traceback.format_exception(*record.exc_info)).rstrip())
    return True
