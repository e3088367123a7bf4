"""Converts a cron expression to a Prefect schedule that fires when `nightaudit status` expects."""

from datetime import UTC, datetime
from itertools import islice

from cronsim import CronSim
from prefect.schedules import Cron, Schedule
from prefect.server.schemas.schedules import CronSchedule

from nightaudit.errors import UsageError

_COMPARED_RUN_COUNT = 50


async def build_schedule(expression: str, timezone: str) -> Schedule:
    """Return the Prefect schedule for `expression`, or raise `UsageError` if Prefect's times would differ.

    Prefect interprets steps and ranges differently from cron, so they are expanded to lists.
    """
    now = datetime.now(UTC)
    cron_times = CronSim(expression, now)
    field_values = (
        cron_times.minutes,
        cron_times.hours,
        cron_times.days,
        cron_times.months,
        cron_times.weekdays,
    )
    expanded = " ".join(
        ",".join(map(str, sorted(values)))
        if {"/", "-"} & set(field) and not {"L", "#"} & set(field)
        else field
        for field, values in zip(expression.upper().split(), field_values, strict=True)
    )
    try:
        prefect_times = await CronSchedule(cron=expanded, day_or=not cron_times.day_and).get_dates(
            _COMPARED_RUN_COUNT, start=now
        )
    except ValueError:
        prefect_times = []
    if prefect_times != list(islice(cron_times, _COMPARED_RUN_COUNT)):
        raise UsageError(
            f'Prefect does not support the schedule "{expression}".\n'
            "Use plain numbers under [schedule] in nightaudit.toml, or let cron call `nightaudit run`."
        )
    return Cron(expanded, timezone=timezone, day_or=not cron_times.day_and, active=True)
