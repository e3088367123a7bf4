import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from operations_helpers import record_run

from nightaudit.operations.health import check_health
from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger

BERLIN = Settings.model_validate({"timezone": "Europe/Berlin", "schedule": {"transactions": "30 2 * * *"}})


@pytest.mark.parametrize(
    "dst_change", [datetime(2026, 3, 29, tzinfo=UTC), datetime(2026, 10, 25, tzinfo=UTC)]
)
def test_a_daylight_saving_change_has_one_run_that_is_never_reported_as_missed(workspace, dst_change):
    from prefect.server.schemas.schedules import CronSchedule

    schedule = CronSchedule(cron=BERLIN.schedule.transactions, timezone=BERLIN.timezone)
    start, end = dst_change - timedelta(hours=36), dst_change + timedelta(hours=36)
    # The scheduler plans repeatedly, including during the hour that is skipped or repeated.
    check_times = [start + timedelta(minutes=20 * step) for step in range(72 * 3)]
    planned = {
        time.astimezone(UTC)
        for check_time in check_times
        for time in asyncio.run(schedule.get_dates(start=check_time, end=end))
    }
    days = sorted(time.astimezone(ZoneInfo(BERLIN.timezone)).day for time in planned)
    assert days == [dst_change.day - 1, dst_change.day, dst_change.day + 1]

    for check_time in check_times:
        for time in [time for time in planned if time <= check_time]:
            record_run(workspace, started_at=time)
            planned.remove(time)
        with open_ledger(workspace) as ledger:
            assert check_health(ledger, BERLIN, check_time).healthy
