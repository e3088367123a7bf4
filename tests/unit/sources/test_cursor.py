"""The reread window of a cursor, and the detection of rows that were already read."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import array, uint64

from nightaudit.sources.cursor import SeenRows, compute_window_start


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_epoch_cursor_rereads_one_day(unit):
    now = int(datetime.now().timestamp())
    assert compute_window_start("number", str(now * unit), None) == (now - 86_400) * unit
    assert compute_window_start("number", str(50_000 * unit), None) == 50_000 * unit - 10_000


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 4)), st.lists(st.lists(st.integers(0, 5))))
def test_each_seen_row_matches_exactly_one_duplicate(before, chunks):
    seen, unmatched = SeenRows(array(before, uint64)), list(before)
    for chunk in chunks:
        expected = [not (row in unmatched and not unmatched.remove(row)) for row in chunk]
        assert list(seen.mark_new_rows(array(chunk, uint64))) == expected
