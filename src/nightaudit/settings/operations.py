"""Settings of unattended operation: the schedule, notifications and housekeeping."""

from datetime import datetime
from typing import Literal

from cronsim import CronSim, CronSimError
from pydantic import Field, PositiveInt, field_validator

from nightaudit.settings.section import Section

NotificationEvent = Literal["failure", "refused", "no_data", "summary"]


class ScheduleSettings(Section):
    """When `nightaudit serve` runs each pipeline, and when `nightaudit status` expects it to have run."""

    transactions: str = "0 2 * * *"
    """A cron expression (minute, hour, day, month, weekday) in the workspace's time zone; "" disables it."""

    prices: str = "0 3 * * *"
    """The cron expression of the prices pipeline."""

    deployment: str = Field(default="nightly", pattern=r"^[\w-]+$")
    """The name of both deployments. Workspaces that share one Prefect server each need their own."""

    @field_validator("transactions", "prices")
    @classmethod
    def _validate_cron_expression(cls, expression: str) -> str:
        try:
            if not expression or (
                len(expression.split()) == 5 and next(CronSim(expression, datetime.now()), None)
            ):
                return expression
        except CronSimError:
            pass
        raise ValueError(
            f'"{expression}" is not a cron schedule; use five fields, such as "30 1 * * *" for 01:30'
        )


class NotificationSettings(Section):
    """Nothing is sent until the environment variable NIGHTAUDIT_NOTIFY holds Apprise URLs."""

    on: tuple[NotificationEvent, ...] = ("failure", "refused", "no_data", "summary")
    """The events that send a notification. "refused" includes held batches, and "summary" is every run."""


class HousekeepingSettings(Section):
    """What is pruned after each run. Stored transactions, labels and alerts never are."""

    report_days: PositiveInt | None = Field(default=None, examples=[400])
    """Delete reports older than this many days, with their alerts.csv and scores. Unset: keep all."""

    models: PositiveInt | None = Field(default=None, examples=[30])
    """Keep this many of each pipeline's newest models, besides the current one. Unset: keep all."""
