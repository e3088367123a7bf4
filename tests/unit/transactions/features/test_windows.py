import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.transactions.features.profile import compute_hours
from nightaudit.transactions.features.windows import GroupedTimeIndex, TimeIndex, WindowBounds
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY

EVENTS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6), st.integers(0, 10**6)), min_size=1)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(EVENTS, st.integers(1, 4))
def test_a_window_holds_exactly_the_events_of_its_key_and_days(events, day_count):
    keys, days, values = np.array(sorted(events, key=lambda event: event[1])).T
    times = days * MICROSECONDS_PER_DAY
    index = GroupedTimeIndex(keys, keys[::2], TimeIndex(times, times[::2]))
    ages = days[::2, None] - days
    expected = (keys[::2, None] == keys) & (ages >= 0) & (ages < day_count)
    window = index.get_window(day_count)
    assert window.count.tolist() == expected.sum(axis=1).tolist()
    assert index.sum_windows(values, window)[0].tolist() == list(expected @ values)


def test_huge_earlier_values_do_not_change_a_sum():
    values, zeros = np.append(np.full(50_000, 1e300), 0.07), np.zeros(50_001, np.int64)
    index = GroupedTimeIndex(zeros, zeros[:1], TimeIndex(zeros, zeros[:1]))
    assert index.sum_windows(values, WindowBounds(np.array([50_000]), np.array([50_001]))) == [0.07]


def test_hours_are_local_and_stay_below_24():
    timestamps = pd.Series(pd.to_datetime(["2026-07-01 21:59:59.999"], utc=True))
    assert 23.99 < compute_hours(timestamps.dt.tz_convert("Europe/Paris"))[0] < 24
