"""Where a file really overlaps what is stored. Only there are two equal rows one payment.

Exports that overlap share a whole stretch of time. Statements that merely follow each other share a row
now and then, when a double charge falls on both sides of the cut.
"""

import numpy as np
import pandas as pd

from nightaudit.transactions.history.keys import Keys
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.intake.pairing import EQUAL, LOOSE

ON_ONE_DATE, SCATTERED = 3, 10
"""So many shared rows are no accident, even among many that are not shared."""
_QUARTER_HOUR = 900_000_000
"""In every time zone, a date without a time is a multiple of this."""


def judge(
    rows: pd.DataFrame, stored: pd.DataFrame, partners: Keys, weights: np.ndarray, sizes: pd.Series
) -> pd.DataFrame:
    """For each paired row, whether it is the `same` payment, and whether the files make that `certain`.

    `sizes` are the numbers of rows in the stored batches. A stored row `counts` unless it is set aside.
    """
    places = np.flatnonzero(partners >= 0)
    shared = stored.iloc[partners[places]].set_axis(places)
    firm = weights[places] > LOOSE
    if not firm.any():
        return pd.DataFrame(False, places, ["same", "certain", "firm", "cut"])
    times = to_microseconds(stored["timestamp"])
    pairs = pd.DataFrame({"batch": shared["batch"], "time": times[partners[places]], "firm": firm})
    # A charge that is doubled in both files is still one coincidence.
    pairs["weight"] = np.where(rows.iloc[places].duplicated("content") & firm, 0, weights[places])

    # An export may be of some accounts only.
    expected = stored["counts"] & stored["account"].isin(pd.concat([rows["account"], shared["account"]]))
    missing = np.sort(times[expected & ~np.isin(np.arange(len(stored)), partners)])
    extra = np.sort(to_microseconds(rows["timestamp"])[partners < 0])
    moments = np.unique(pairs["time"])
    breaks = np.searchsorted(missing, moments[1:]) > np.searchsorted(missing, moments[:-1], "right")
    stretches = np.append(0, np.cumsum(breaks))[np.searchsorted(moments, pairs["time"])]
    twins = float(rows["content"].duplicated().mean())

    by_batch = _overlaps(pairs, pairs["batch"].to_numpy(), missing, extra, twins, dates=1)
    # A short overlap may run from the evening of one date into the next.
    by_stretch = _overlaps(pairs, stretches, missing, extra, twins, dates=2)
    batch_repeated = by_batch["shared"] >= pairs["batch"].map(sizes)
    file_repeated = firm.sum() == len(rows) and pairs["weight"].sum() >= EQUAL
    repeated = (batch_repeated & (by_batch["weight"] >= EQUAL)) | file_repeated
    same = by_batch["overlap"] | by_stretch["overlap"] | repeated
    # A row that differs more is a correction only where the file must have the stored payment. It need not
    # on its first or last date, which may be cut anywhere, unless nothing else is amiss there.
    time = pairs["time"]
    inside = (time > time.where(firm, time.max()).groupby(stretches).transform("min")) & (
        time < to_microseconds(rows["timestamp"]).max()
    )
    exact = time.isin(time[firm]) | (time % _QUARTER_HOUR != 0)
    agreed = exact & ~time.isin(missing) & ~time.isin(extra)
    changed = ~firm & by_stretch["overlap"] & (inside | agreed)
    cut = changed & ~inside & _may_be_cut(rows, stored, shared, firm)
    same = (same & firm) | (changed & ~cut)
    certain = by_batch["dense"] | by_stretch["dense"] | (batch_repeated & file_repeated)
    return pd.DataFrame({"same": same, "certain": same & certain & firm, "firm": firm, "cut": cut})


def _may_be_cut(
    rows: pd.DataFrame, stored: pd.DataFrame, shared: pd.DataFrame, firm: np.ndarray
) -> np.ndarray:
    """The pairs on a date where one file ends and the other begins, so that each may lack the other's row.

    Two files of that one date are rather one export twice, if the pair has the same place in both.
    """
    times, own = to_microseconds(shared["timestamp"]), to_microseconds(rows["timestamp"])
    period = (
        pd.Series(to_microseconds(stored["timestamp"]))
        .groupby(stored["batch"].to_numpy())
        .agg(["min", "max"])
    )
    begins, ends = period.loc[shared["batch"]].to_numpy().T
    follows, precedes = (times == own.min()) & (times == ends), (times == own.max()) & (times == begins)
    lines = rows["line"].to_numpy()[shared.index], shared["line"].to_numpy(float)
    here, there = (np.searchsorted(np.sort(each[firm]), each) for each in lines)
    again = follows & precedes & ((here == there) | np.isnan(lines[1]))
    return (times % _QUARTER_HOUR == 0) & (follows | precedes) & ~again


def _overlaps(
    pairs: pd.DataFrame, groups: Keys, missing: Keys, extra: Keys, twins: float, dates: int
) -> pd.DataFrame:
    """Sets what each group of pairs shares against what only one side has in the same period.

    A few pairs count for more if they lie on no more than so many `dates`.
    """
    found = pairs.groupby(groups).agg(
        first=("time", "min"),
        last=("time", "max"),
        shared=("firm", "sum"),
        weight=("weight", "sum"),
        dates=("time", "nunique"),
    )
    only_stored, only_new = (
        np.searchsorted(times, found["last"], "right") - np.searchsorted(times, found["first"])
        for times in (missing, extra)
    )
    shared, weight, lasts = found["shared"], found["weight"], found["dates"] > dates
    dense = (weight > EQUAL) & (shared > np.maximum(only_stored, only_new))
    by_chance = min(3 * twins, 0.5) * (shared + np.minimum(only_stored, only_new))
    many = (weight >= np.where(lasts, SCATTERED, ON_ONE_DATE)) & (shared > by_chance)
    proven = pairs["weight"].gt(EQUAL).groupby(groups).any()
    found = found.assign(dense=dense | proven, overlap=dense | many | proven)
    return found.loc[groups].set_axis(pairs.index)
