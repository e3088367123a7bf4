from datetime import UTC, datetime, timedelta

import pytest
from operations_helpers import interrupt_run, record_run
from pydantic import ValidationError

from nightaudit.operations.schedule import find_missed_run_time, get_next_run_time, needs_catch_up_run
from nightaudit.operations.serving import hold_serve_lock
from nightaudit.settings import Settings
from nightaudit.storage.ledger import open_ledger

BERLIN = Settings.model_validate({"timezone": "Europe/Berlin", "schedule": {"transactions": "30 2 * * *"}})


@pytest.mark.parametrize("expression", ["nightly", "0 2 * *", "0 0 2 * * *", "61 2 * * *", "0 2 30 2 *"])
def test_an_invalid_cron_expression_is_rejected(expression):
    with pytest.raises(ValidationError, match="not a cron schedule"):
        Settings.model_validate({"schedule": {"prices": expression}})


def test_the_next_run_is_never_in_the_past_during_a_repeated_hour():
    repeated_local_time = datetime(2026, 10, 25, 1, 10, tzinfo=UTC)
    assert get_next_run_time(BERLIN, "transactions", repeated_local_time).day == 26


def test_a_pipeline_that_never_ran_can_miss_a_run_only_after_serve_has_started(workspace):
    later = datetime.now(UTC) + timedelta(days=2)
    with open_ledger(workspace) as ledger:
        assert not find_missed_run_time(ledger, Settings(), "prices", later)
        with hold_serve_lock(workspace):
            assert find_missed_run_time(ledger, Settings(), "prices", later)
        assert not find_missed_run_time(ledger, Settings(schedule={"prices": ""}), "prices", later)


def test_an_interrupted_run_is_caught_up_only_once(workspace):
    def needs_catch_up():
        with open_ledger(workspace) as ledger:
            return needs_catch_up_run(
                ledger, Settings(), "transactions", datetime.now(UTC) - timedelta(minutes=1)
            )

    record_run(workspace)
    assert not needs_catch_up()
    interrupt_run(workspace)
    assert needs_catch_up()
    interrupt_run(workspace)
    assert not needs_catch_up()
