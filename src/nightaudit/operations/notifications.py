"""Sends a run's result through Apprise."""

import logging
import os

from nightaudit.settings.operations import NotificationEvent, NotificationSettings
from nightaudit.summary import Status
from nightaudit.workspace import Pipeline

log = logging.getLogger(__name__)

URLS_ENV_VAR = "NIGHTAUDIT_NOTIFY"
SEND_TIMEOUT_SECONDS = 60
EVENT_AND_TYPE_BY_STATUS: dict[Status, tuple[NotificationEvent, str]] = {
    "ok": ("summary", "success"),
    "waiting": ("summary", "info"),
    "no_data": ("no_data", "warning"),
    "held": ("refused", "warning"),
    "refused": ("refused", "failure"),
    "retrain_failed": ("failure", "failure"),
    "failed": ("failure", "failure"),
}


def send_notification(settings: NotificationSettings, pipeline: Pipeline, status: Status, text: str) -> None:
    """Send `text` if `settings.on` includes the event for `status`. A delivery failure is only logged."""
    event, notify_type = EVENT_AND_TYPE_BY_STATUS[status]
    urls = os.environ.get(URLS_ENV_VAR)
    # The price table is unchanged in most runs.
    is_noteworthy = (pipeline, status) != ("prices", "no_data")
    if not (urls and is_noteworthy and {event, "summary"} & set(settings.on)):
        return

    from apprise import Apprise, OverflowMode

    # Apprise's log messages quote the URLs, which hold passwords and tokens.
    logging.getLogger("apprise").disabled = True
    services = Apprise()
    if not services.add(urls):
        log.warning("%s contains a URL that Apprise cannot parse", URLS_ENV_VAR)
    for service in services:
        if service.overflow_mode == OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.SPLIT
    title = f"nightaudit {pipeline}: {status.replace('_', ' ')}"
    for result in services.notify(
        text, title, notify_type=notify_type, body_format="text", timeout=SEND_TIMEOUT_SECONDS
    ):
        if not result:
            log.warning("The notification through %s could not be sent", result.name)
