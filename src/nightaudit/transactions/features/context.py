"""The window interface of features. It exposes only the past of each target row, so none can look ahead."""

from functools import cached_property

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats, Ints
from nightaudit.transactions.feature_plan import WindowPartition
from nightaudit.transactions.features.profile import ACCOUNT, Entity, Profile, compute_hours
from nightaudit.transactions.features.windows import (
    HOUR,
    INSTANT,
    WEEK,
    GroupedTimeIndex,
    TimeIndex,
    WindowBounds,
)
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds

RECENT_DAYS = 2
"""The baseline period ends this long before a target, so that a burst does not inflate its own baseline."""

_CACHED_GROUP_COUNT = 3


def get_key_column(entity: Entity) -> str:
    """Return the name of the encoded column that holds the keys of `entity`."""
    return f"{entity.name} key"


def is_repeat(times: Ints, keys: Ints, days: float) -> Flags:
    """Return whether each row has a key that an earlier row had within `days`."""
    gaps = pd.Series(times).groupby(keys, sort=False).diff().to_numpy()
    return (gaps < days * MICROSECONDS_PER_DAY) & (keys != 0)


class FeatureContext:
    """One partition of encoded rows. Arrays have a value per row unless their docstring says per target."""

    def __init__(self, partition: WindowPartition, profile: Profile, lookback_days: int, window: int) -> None:
        self.rows, self.targets = partition.rows, partition.target_indices
        self.label_events, self._all_timestamps = partition.label_events, partition.all_timestamps
        self.profile, self.lookback_days, self.sequence_length = profile, lookback_days, window
        self.times = to_microseconds(self.rows["timestamp"])
        self.target_times = self.times[self.targets]
        self.time_index = TimeIndex(self.times, self.target_times)
        self._global_index = TimeIndex(self._all_timestamps, self.target_times)
        self._groups: dict[tuple[str, ...], Group] = {}

    def group_by(self, *entities: Entity) -> Group:
        """Return, for each target, the rows that share all of `entities` with it."""
        names = tuple(entity.name for entity in entities)
        group = self._groups[names] = self._groups.pop(names, None) or Group(self, self.get_keys(*entities))
        if len(self._groups) > _CACHED_GROUP_COUNT:
            del self._groups[next(iter(self._groups))]
        return group

    def get_keys(self, *entities: Entity) -> Ints:
        """Return a combined key of `entities` for each row, which is 0 if the row lacks one of them."""
        combined = np.ones(len(self.rows), np.int64)
        for entity in entities:
            keys = self.rows[get_key_column(entity)].to_numpy()
            combined = (combined * 1_000_000_007 + keys) * ((combined != 0) & (keys != 0))
        return combined

    def count_all(self, max_age: float, min_age: float | Floats = 0) -> Ints:
        """Return, per target, the number of transactions of all accounts in that range of ages."""
        return self._global_index.count_older(min_age) - self._global_index.count_older(max_age)

    @cached_property
    def spent(self) -> Floats:
        """The amount, and 0 for a refund."""
        return np.maximum(self.rows["amount"].to_numpy(), 0)

    @cached_property
    def hours(self) -> Floats:
        return compute_hours(self.rows["timestamp"])

    @cached_property
    def history_days(self) -> Floats:
        """Per target, the age of the oldest transaction within the lookback."""
        oldest = self._all_timestamps[self._global_index.count_older(self.lookback_days)]
        return (self.target_times - oldest) / MICROSECONDS_PER_DAY

    @cached_property
    def recent_days(self) -> Floats:
        """Per target, the age at which the baseline period ends: RECENT_DAYS, or half of a short history."""
        return np.clip(self.history_days / 2, HOUR, RECENT_DAYS)

    @cached_property
    def baseline_stop(self) -> Ints:
        """Per target, the index of the first row after the baseline period."""
        return self.time_index.count_older(self.recent_days)

    @cached_property
    def warmup(self) -> Floats:
        """Per target, a factor that rises to 1 over a history's first week, when every key is new."""
        return np.minimum(self.history_days / WEEK, 1)

    @cached_property
    def volume_growth(self) -> Floats:
        """Per target, the last day's number of transactions relative to the baseline's, and at least 1."""
        baseline_days = np.maximum(self.history_days - self.recent_days, 1)
        daily_count = self.count_all(self.lookback_days, self.recent_days) / baseline_days
        return np.maximum(self.count_all(1) / (daily_count + 1), 1)

    @cached_property
    def account_means(self) -> tuple[Floats, Floats]:
        """Per target, the account's mean amount, and its logarithm shrunk towards that of all accounts."""
        account, unit = self.group_by(ACCOUNT), self.profile.amount_unit
        # The mean of square roots resists outliers, and still needs only a cumulative sum.
        [roots] = account.index.sum_windows(np.sqrt(self.spent / unit), account.baseline)
        [count] = account.index.sum_windows(np.sign(self.spent), account.baseline)
        shrunk = unit * ((roots + np.sqrt(self.profile.mean_amount / unit)) / (count + 1)) ** 2
        return unit * (roots / np.maximum(count, 1)) ** 2, self.profile.to_log_scale(shrunk)


class Group:
    """For each target, the rows with the same key. Trailing windows include the target itself."""

    def __init__(self, context: FeatureContext, keys: Ints) -> None:
        self.index = GroupedTimeIndex(keys, keys[context.targets], context.time_index)
        self.baseline = WindowBounds(
            self.index.locate_age(context.lookback_days), self.index.locate_events(context.baseline_stop)
        )
        # A reference to `context` would form a cycle, and keep partitions alive until the next collection.
        self._times, self._target_times = context.times, context.target_times
        self._lookback_days, self._recent_days = context.lookback_days, context.recent_days
        self._spent, self._unit = context.spent, context.profile.amount_unit

    def count_last(self, days: float) -> Ints:
        return self.index.get_window(days).count

    def count_attempts(self, days: float) -> Floats:
        """Like `count_last`, without simultaneous rows: charges booked together are not retries."""
        return self.index.get_window(days, INSTANT).count + 1.0

    def sum_amounts(self, *windows: WindowBounds) -> list[Floats]:
        return [total * self._unit for total in self.index.sum_windows(self._spent / self._unit, *windows)]

    def get_previous(self, values: Floats) -> Floats:
        """Return `values` at the latest earlier row within the lookback, or NaN."""
        position = self.index.locate_age(INSTANT) - 1
        return np.where(position >= self.baseline.start, values[self.index.event_indices[position]], np.nan)

    @cached_property
    def count_before_today(self) -> Ints:
        return self.index.get_window(self._lookback_days, 1).count

    @cached_property
    def age_days(self) -> Floats:
        """The age of the key's first row within the lookback."""
        first = self.index.event_indices.take(self.baseline.start, mode="clip")
        return (self._target_times - self._times[first]) / MICROSECONDS_PER_DAY

    @cached_property
    def gap_days(self) -> Floats:
        """The age of the key's latest earlier row, or the lookback."""
        gaps = (self._target_times - self.get_previous(self._times.astype(float))) / MICROSECONDS_PER_DAY
        return np.nan_to_num(gaps, nan=self._lookback_days)

    @cached_property
    def baseline_days(self) -> Floats:
        return np.maximum(self.age_days - self._recent_days, 1)

    @cached_property
    def daily_count(self) -> Floats:
        """The mean number of rows a day in the baseline period."""
        return self.baseline.count / self.baseline_days
