import asyncio
from datetime import UTC, datetime

import pytest
from prefect.server.schemas.schedules import CronSchedule

from nightaudit.deployments.cron import build_schedule
from nightaudit.errors import UsageError


@pytest.mark.parametrize(
    ("expression", "expected_days"),
    [
        ("0 2 */2 * 1-5", [3, 5, 9, 11]),
        ("0 2 1-31/2 * 1-5", [2, 3, 4, 5]),
        ("0 2 * * 1/2", [2, 4, 6, 8]),
        ("0 2 * * 6-6", [7, 14, 21, 28]),
        ("0 2 * * sat,SUN", [7, 8, 14, 15]),
        ("0 2 L * *", [31, 30, 31, 30]),
        ("0 2 * * 1#2", [9, 13, 11, 8]),
    ],
)
def test_prefect_runs_on_the_days_that_cron_would(expression, expected_days):
    async def get_scheduled_times():
        schedule = await build_schedule(expression, "UTC")
        monday = datetime(2026, 3, 2, tzinfo=UTC)
        return await CronSchedule(cron=schedule.cron, day_or=schedule.day_or).get_dates(4, start=monday)

    assert [time.day for time in asyncio.run(get_scheduled_times())] == expected_days


def test_an_expression_that_prefect_does_not_support_is_a_usage_error():
    with pytest.raises(UsageError, match="0 2 LW"):
        asyncio.run(build_schedule("0 2 LW * *", "UTC"))
