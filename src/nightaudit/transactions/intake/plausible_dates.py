"""Which of a file's dates can be believed."""

import pandas as pd

from nightaudit.parsing.dates import MIN_YEAR

EARLIEST = pd.Timestamp(MIN_YEAR, 1, 1, tz="UTC")
_WEEK, _MONTH, YEAR = (pd.Timedelta(days=days) for days in (7, 31, 366))
LEAP_DAYS = 90
"""A few rows after a pause this long have wrong dates, unless such pauses are usual."""
_BULK = 20
"""A file needs this many rows before one of them can be called far from the rest."""


def latest_plausible(times: pd.Series) -> pd.Timestamp:
    """Where the file's dates end, but for strays: a mistyped year must not move the data's clock."""
    now = pd.Timestamp.now("UTC")
    times = times[times.between(EARLIEST, now + YEAR)]
    if len(times) < 2:
        return now + YEAR
    strays = max(1, len(times) // 20)
    # Not nlargest, which takes quadratic time on a sorted file with a few late rows.
    times = times.sort_values(kind="stable")
    first, tail = times.iloc[strays], times.iloc[-strays - 1 :]
    latest = min(max(tail.iloc[0], now) + _WEEK, now + YEAR)
    span, pause = tail.iloc[0] - first, times.iloc[strays:-strays].diff().max()
    longest = max(_MONTH, min(3 * span, pd.Timedelta(days=LEAP_DAYS)), 3 * pause)
    leaps = tail.shift(-1) - tail > min(longest, YEAR - _WEEK)
    return min(latest, tail[leaps].iloc[0]) if len(times) >= _BULK and leaps.any() else latest
