import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.transactions.history.keys import format_keys, hash_text, parse_keys
from nightaudit.transactions.history.transactions import select_lookback_parts, select_newest_days

quick_settings = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def test_ids_that_differ_only_in_spelling_have_different_keys():
    assert len(set(hash_text(pd.Series(["007", "7", "7.0", "NA", "", None])))) == 6


@quick_settings
@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_format_keys_and_parse_keys_round_trip(keys):
    assert parse_keys(format_keys(pd.Series(keys, dtype="int64"))).tolist() == keys


@quick_settings
@given(st.sets(st.integers(0, 99), min_size=1), st.sets(st.integers(0, 99)), st.integers(0, 20))
def test_select_lookback_parts_keeps_only_days_within_the_lookback(stored_days, scored_days, lookback_days):
    parts = pd.DataFrame({"day": sorted(stored_days)})
    expected = [
        day for day in sorted(stored_days) if any(0 <= end - day <= lookback_days for end in scored_days)
    ]
    assert select_lookback_parts(parts, scored_days, lookback_days).day.tolist() == expected


def test_select_newest_days_is_bounded_by_days_and_rows():
    parts = pd.DataFrame({"day": np.arange(0, 1000, 10), "rows": 100})
    assert select_newest_days(parts, max_days=3).day.tolist() == [970, 980, 990]
    assert select_newest_days(parts, max_days=50, max_rows=150).day.tolist() == [980, 990]
