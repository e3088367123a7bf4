"""The window kernel: counts and sums over trailing time windows, grouped by key."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats, Ints
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY

HOUR, WEEK = 1 / 24, 7
INSTANT = 1 / MICROSECONDS_PER_DAY
"""Window lengths are in days. A window that ends an INSTANT ago excludes simultaneous events."""

_INDEX_BITS = 32
_INDEX_MASK = 2**_INDEX_BITS - 1
_FIXED_POINT_SCALE = 1e6
_MAX_SUMMAND = 1e9


@dataclass(frozen=True)
class WindowBounds:
    """For each target, a half-open range of positions in a GroupedTimeIndex."""

    start: Ints
    stop: Ints

    @cached_property
    def count(self) -> Ints:
        return self.stop - self.start


class TimeIndex:
    """Sorted event times and sorted target times. Grouped indexes share its searches."""

    def __init__(self, event_times: Ints, target_times: Ints) -> None:
        self._event_times, self._target_times = event_times, target_times
        self._cache: dict[float, Ints] = {}

    def count_older(self, days: float | Floats) -> Ints:
        """Return, for each target, the number of events that are at least `days` old."""
        if isinstance(days, np.ndarray):
            cutoffs = self._target_times - np.rint(days * MICROSECONDS_PER_DAY).astype(np.int64)
            return np.searchsorted(self._event_times, cutoffs, "right")
        if days not in self._cache:
            self._cache[days] = self.count_older(np.array(days))
        return self._cache[days]


class GroupedTimeIndex:
    """Events sorted by key and then by time. Keys that no target has are left out."""

    def __init__(self, event_keys: Ints, target_keys: Ints, times: TimeIndex) -> None:
        target_codes, distinct_keys = pd.factorize(target_keys)
        self._events = _pack_and_sort(pd.Index(distinct_keys).get_indexer(pd.Index(event_keys, copy=False)))
        self._targets = _pack_and_sort(target_codes)
        self._target_order, self._times = self._targets & _INDEX_MASK, times
        self._positions: dict[float, Ints] = {}
        self.event_indices: Ints = self._events & _INDEX_MASK
        """The original index of the event at each position."""

    def get_window(self, max_age: float, min_age: float = 0) -> WindowBounds:
        """Return the events of each target's key with `min_age` <= age < `max_age`, in days."""
        return WindowBounds(self.locate_age(max_age), self.locate_age(min_age))

    def locate_age(self, days: float) -> Ints:
        """Return the position after the last event of each target's key that is at least `days` old."""
        if days not in self._positions:
            self._positions[days] = self.locate_events(self._times.count_older(days))
        return self._positions[days]

    def locate_events(self, event_indices: Ints) -> Ints:
        """Return the position of the first event of each target's key from `event_indices` on."""
        # Searching in sorted order reads memory sequentially, which is several times faster.
        order = self._target_order
        positions = np.empty(len(order), np.int32)
        positions[order] = np.searchsorted(self._events, self._targets - order + event_indices[order])
        return positions

    def sum_windows(self, values: Floats, *windows: WindowBounds) -> list[Floats]:
        """Sum the non-negative `values`, one per event, over each of `windows`.

        Fixed-point arithmetic makes a sum independent of the preceding rows, and so of the partitioning.
        Overflow of the cumulative sum cancels out in the difference.
        """
        summands = np.rint(np.clip(values[self.event_indices], 0, _MAX_SUMMAND) * _FIXED_POINT_SCALE)
        cumulative = np.zeros(len(summands) + 1, np.uint64)
        np.cumsum(summands.astype(np.uint64), out=cumulative[1:])
        return [(cumulative[each.stop] - cumulative[each.start]) / _FIXED_POINT_SCALE for each in windows]


def _pack_and_sort(codes: Ints) -> Ints:
    """Pack each non-negative code above its index, and sort. This is faster than a stable argsort."""
    indices = np.flatnonzero(codes >= 0)
    packed = (codes[indices].astype(np.int64) << _INDEX_BITS) | indices
    packed.sort()
    return packed
