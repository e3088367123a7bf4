"""Chart axes. Positions are percentages, so that a chart fits any width without scaling its text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: dict[float, str]
    """Tick labels by value."""
    logarithmic: bool = False

    def __call__(self, value: float) -> float:
        """Return the position of `value`, from 0 at `low` to 100 at `high`."""
        transform = math.log1p if self.logarithmic else float
        low, high = transform(self.low), transform(self.high)
        return round(100 * (transform(value) - low) / (high - low), 2)

    def to_svg_y(self, value: float) -> float:
        """Return the position of `value` measured from `high`, since SVG's y axis points down."""
        return round(100 - self(value), 2)

    @classmethod
    def with_round_limits(cls, values: Iterable[float], min_step: float = 0) -> Self:
        """Create an axis that covers `values`, and starts and ends on a tick."""
        low, high = _compute_extent(values)
        step = max(_choose_tick_step(high - low), min_step)
        first_index = math.floor(low / step)
        last_index = max(math.ceil(high / step), first_index + 1)
        ticks = [step * index for index in range(first_index, last_index + 1)]
        return cls(ticks[0], ticks[-1], {tick: _format_tick(tick) for tick in ticks})

    @classmethod
    def with_exact_limits(cls, values: Iterable[float], min_step: float = 0) -> Self:
        """Create an axis from the minimum to the maximum of `values`, with ticks at round numbers."""
        low, high = _compute_extent(values)
        ticks = cls.with_round_limits([low, high], min_step).ticks
        return cls(low, high, {tick: label for tick, label in ticks.items() if low <= tick <= high})

    @classmethod
    def with_log_scale(cls, max_count: int) -> Self:
        """Create a logarithmic count axis, on which a count of one stays visible beside a million."""
        powers = [10**exponent for exponent in range(len(str(max_count)) + 1)]
        return cls(0, powers[-1], {tick: _format_tick(tick) for tick in (0, *powers)}, logarithmic=True)

    @classmethod
    def from_labels(cls, labels: Sequence[str]) -> Self:
        """Create an axis over the indices of `labels`, with up to four ticks, one on the last."""
        tick_indices = range(len(labels) - 1, -1, -math.ceil(len(labels) / 4))
        return cls(-0.5, len(labels) - 0.5, {index: labels[index] for index in tick_indices})


def _compute_extent(values: Iterable[float]) -> tuple[float, float]:
    """Return the minimum and maximum of `values`, widened if they are equal."""
    values = list(values) or [0]
    low, high = min(values), max(values)
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-12):
        return (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-9 else (0, 1)
    return low, high


def _choose_tick_step(span: float) -> float:
    """Return the smallest round step that divides `span` into at most five intervals."""
    power = 10 ** math.floor(math.log10(span / 5))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= span / 5)


def _format_tick(value: float) -> str:
    for magnitude, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(value) >= magnitude:
            return f"{value / magnitude:g}{suffix}"
    return f"{value:g}"
