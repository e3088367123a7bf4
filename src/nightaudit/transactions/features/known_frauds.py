"""Features of the labels known at a transaction's time. New labels change them without retraining."""

import numpy as np

from nightaudit.arrays import Flags, Floats, Ints
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.features.context import FeatureContext
from nightaudit.transactions.features.definition import FeatureValues, define_feature
from nightaudit.transactions.features.profile import ACCOUNT, Entity
from nightaudit.transactions.features.reasons import ReasonContext
from nightaudit.transactions.features.windows import WEEK, GroupedTimeIndex, TimeIndex
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY


def _count_labels(context: FeatureContext, keys: Ints, is_fraud: bool) -> Ints:
    """Count each key's labels. One counts until it is reversed or its transaction leaves the lookback."""
    events = context.label_events
    expiry = context.times[events.row_indices] + context.lookback_days * MICROSECONDS_PER_DAY
    ends_at = np.minimum(events.reversed_at, expiry)
    selected = (events.is_fraud == is_fraud) & (events.known_at < ends_at)
    if not selected.any():
        return np.zeros(len(context.targets), np.int32)
    event_keys, target_keys = keys[events.row_indices[selected]], keys[context.targets]

    def count_elapsed(times: Ints) -> Ints:
        order = np.argsort(times, kind="stable")
        time_index = TimeIndex(times[order], context.target_times)
        return GroupedTimeIndex(event_keys[order], target_keys, time_index).locate_age(0)

    return count_elapsed(events.known_at[selected]) - count_elapsed(ends_at[selected])


def _describe_frauds(row: ReasonContext) -> str:
    count = int(row["count"])
    return f"{row.subject} had {format_count(count, 'known fraud')} {row.history_period}" if count else ""


@define_feature("known_frauds", "account", "holder", scope="account", reason=_describe_frauds)
def compute_account_frauds(context: FeatureContext, payer: Entity) -> FeatureValues:
    frauds, cleared = (_count_labels(context, context.get_keys(payer), label) for label in (True, False))
    inputs = {
        "count": np.minimum(np.log1p(frauds), 2),
        "share": frauds / (frauds + cleared + 2),
        "cleared_count": np.minimum(np.log1p(cleared), 2),
    }
    return FeatureValues(inputs, {"count": frauds})


@define_feature(
    "known_frauds", "counterparty", "identifier", "amount", scope="entity", reason=_describe_frauds
)
def compute_entity_frauds(context: FeatureContext, entity: Entity) -> FeatureValues:
    frauds = _count_labels(context, context.get_keys(entity), is_fraud=True)
    pairs = context.get_keys(ACCOUNT, entity)
    account_frauds = _count_labels(context, pairs, is_fraud=True) * (pairs[context.targets] != 0)
    share = np.minimum(frauds / (context.group_by(entity).baseline.count + 3), 1)
    inputs = {
        "share": np.sqrt(share),
        "count": np.minimum(np.log1p(frauds), 3),
        "account_count": np.minimum(np.log1p(account_frauds), 2),
    }
    return FeatureValues(inputs, {"count": frauds * (share > 0.01)})


def _describe_streak(row: ReasonContext) -> str:
    length = row["length"]
    return f"This counterparty's last {length:,.0f} labelled payments were all frauds" if length > 1 else ""


@define_feature("fraud_streak", "counterparty", scope="entity", reason=_describe_streak)
def compute_fraud_streak(context: FeatureContext, counterparty: Entity) -> FeatureValues:
    """The latest run of consecutive fraud labels, and the legitimate labels on either side of it.

    A compromised terminal shows a run that no later label interrupts. A stolen card that passes by does not.
    """
    keys = context.get_keys(counterparty)
    has_frauds = _count_labels(context, keys, is_fraud=True) > 0
    length, start_age, end_age, cleared_age, cleared_since, amount = _find_streak(context, keys) * has_frauds
    open_length = length * (cleared_since == 0)
    inputs = {
        "is_open": open_length > 0,
        "length": np.log1p(length),
        "start_age": start_age / WEEK,
        "end_age": end_age / WEEK,
        "cleared_age": cleared_age / WEEK,
        "cleared_since": np.log1p(cleared_since),
        "amount": np.log1p(amount / context.profile.median_amount),
    }
    return FeatureValues(inputs, {"length": open_length.astype(np.int32)})


def _find_streak(context: FeatureContext, keys: Ints) -> Floats:
    """Return the six statistics of `compute_fraud_streak`, with the shape (6, targets)."""
    # Half of the lookback is allowed for a label to arrive, and half for it to be remembered.
    events, max_days = context.label_events, context.lookback_days / 2
    event_keys = keys[events.row_indices]
    is_timely = events.known_at - context.times[events.row_indices] <= max_days * MICROSECONDS_PER_DAY
    selected = is_timely & np.isin(event_keys, event_keys[events.is_fraud]) & (event_keys != 0)
    time_index = TimeIndex(events.known_at[selected], context.target_times)
    index = GroupedTimeIndex(event_keys[selected], keys[context.targets], time_index)
    if not len(index.event_indices):
        return np.zeros((6, len(context.targets)))
    rows = events.row_indices[selected][index.event_indices]
    is_fraud = events.is_fraud[selected][index.event_indices]
    window = index.get_window(max_days)

    def find_last(flags: Flags, stop: Ints) -> Ints:
        return np.append(-1, np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1)))[stop]

    def get_age(positions: Ints) -> Floats:
        return (
            context.target_times - context.times[rows.take(positions, mode="clip")]
        ) / MICROSECONDS_PER_DAY

    last = find_last(is_fraud, window.stop)
    first = np.maximum(find_last(~is_fraud, last + 1) + 1, window.start)
    cleared_age = np.where(first > window.start, get_age(first - 1), context.lookback_days)
    ages = get_age(first), get_age(last), cleared_age
    statistics = [last + 1 - first, *ages, window.stop - 1 - last, context.spent[rows[last]]]
    return np.where(last >= window.start, statistics, 0.0)
