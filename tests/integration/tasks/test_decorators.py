import errno

import pytest


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize(
    ("errors", "expected_call_count", "expected_completed"),
    [
        ([OSError(errno.ESTALE, "stale")] * 2, 3, True),
        ([OSError(errno.ESTALE, "stale")] * 3, 3, False),
        ([OSError(errno.ETIMEDOUT, "silent"), OSError(errno.EACCES, "denied")], 2, False),
        ([OSError(errno.ENOSPC, "full")], 1, False),
        ([ValueError("wrong")], 1, False),
    ],
)
def test_a_task_is_retried_only_after_a_transient_error(errors, expected_call_count, expected_completed):
    from prefect import flow

    from nightaudit.tasks.decorators import define_task

    calls = []

    def read_file():
        calls.append(True)
        if len(calls) <= len(errors):
            raise errors[len(calls) - 1]

    @flow
    def stub_flow():
        task = define_task("read", retries=2)(read_file).with_options(retry_delay_seconds=0.01)
        return task(return_state=True).is_completed()

    assert (stub_flow(), len(calls)) == (expected_completed, expected_call_count)
