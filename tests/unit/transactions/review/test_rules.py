from itertools import combinations

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.settings.rules import Rule
from nightaudit.transactions.review.rules import find_rule_hits

PAYMENT_STRATEGY = st.tuples(
    st.integers(1, 2), st.integers(1, 2), st.integers(0, 6), st.integers(1, 4), st.booleans()
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.lists(PAYMENT_STRATEGY, max_size=8),
    st.integers(0, 3),
    st.sampled_from(["duplicate", "across", "split"]),
)
def test_hits_match_brute_force_search(payments, within_days, test):
    def is_group(group):
        accounts, counterparties, dates, tenths, _ = map(set, zip(*(payments[n] for n in group), strict=True))
        is_same_window = len(counterparties) == 1 and max(dates) - min(dates) <= within_days
        if test == "split":
            return (
                is_same_window
                and len(accounts) == 1
                and max(tenths) <= 3 < sum(payments[n][3] for n in group)
            )
        return is_same_window and len(tenths) == 1 and (test == "across" or len(accounts) == 1)

    indices = range(len(payments))
    groups = [
        group for size in indices for group in combinations(indices, size + 1) if size and is_group(group)
    ]
    rows = pd.DataFrame(payments, columns=["account", "counterparty", "day", "tenths", "new"]).astype(int)
    rows = rows.assign(key=rows.index, amount=rows.tenths / 10, new=rows.new == 1)
    rows["timestamp"] = pd.to_datetime(rows.day * 24 + rows.key * 3, unit="h").dt.tz_localize("Asia/Tokyo")
    options = {"split": {"test": "split", "limit": 0.3}, "across": {"across_accounts": True}}.get(test, {})
    hits = find_rule_hits(
        Rule(**{"name": "R", "test": "duplicate", "within_days": within_days} | options), rows, None
    )
    assert sorted(hits.key) == sorted({n for group in groups for n in group if payments[n][4]})
    assert all(
        tuple(sorted([key, *others])) in groups for key, others in zip(hits.key, hits.others, strict=True)
    )
