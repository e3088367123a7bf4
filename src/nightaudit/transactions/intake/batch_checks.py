"""Does a batch look like its source's recent history?

Holding a batch back blinds the night, so only what no real spending would do counts as broken. Whatever
else has changed is drift, which is reported and nothing more.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from nightaudit.summary import BatchCheck
from nightaudit.transactions.fields import CONTENT_FIELD_NAMES, FIELDS, TEXT_FIELD_NAMES
from nightaudit.transactions.intake.plausible_dates import LEAP_DAYS

SAMPLE_ROWS = 50_000
FEWEST_ROWS = 20
"""Fewer rows than this, in the batch or in history, show no pattern."""
WRONG_SCALE = 30
"""Between a tenfold rise, which fraud can bring, and cents taken for dollars."""
ABSURD_VOLUME = 20
NOTABLE_SHARE = 0.2
STILL_THERE = 0.4
"""With this share of the rows that its days usually bring unmoved, a batch has not changed its unit."""

Measure = Callable[[pd.DataFrame, pd.DataFrame], Iterator[tuple[BatchCheck, float]]]
"""Gives a check of the amounts, and about how many of the batch's rows have not moved."""


def check_batch(batch: pd.DataFrame, recent: pd.DataFrame) -> list[BatchCheck]:
    """Both frames have the fields that identify a row."""
    if batch.empty or len(recent) < FEWEST_ROWS:
        return []
    days, recent_days = _rows_per_day(batch), _rows_per_day(recent)
    samples = _sample(batch), _sample(recent)
    checks = [
        _unless_added(check, measure, batch, recent)
        for measure in (_scale, _signs)
        for check, _ in measure(*samples)
    ]
    batch, recent = samples
    checks.append(_gaps(days, recent_days))
    if len(batch) >= FEWEST_ROWS:
        checks += [*_volume(days, recent_days), *_missing(batch, recent)]
        checks += [*_unseen_types(batch, recent), *_drift(batch, recent)]
    return checks


def _unless_added(
    check: BatchCheck, measure: Measure, batch: pd.DataFrame, recent: pd.DataFrame
) -> BatchCheck:
    """A change of unit moves every row, while an attack adds rows and must not switch the scoring off."""
    if check.outcome != "unusable":
        return check
    days, usual = _rows_per_day(batch).index, _rows_per_day(recent)
    by_weekday = usual.groupby(pd.DatetimeIndex(usual.index).day_of_week).median()
    expected = by_weekday.reindex(pd.DatetimeIndex(days).day_of_week).fillna(usual.min()).sum()
    if any(unmoved >= STILL_THERE * min(expected, len(batch)) for _, unmoved in measure(batch, recent)):
        return check.model_copy(
            update={"outcome": "drift", "detail": f"{check.detail} The usual rows are there too."}
        )
    # On a holiday they are not, but then an attack still shows as a burst on some cards or merchants.
    calm = np.ones(len(batch), bool)
    for party in "account_id", "counterparty_id":
        rate = recent[party].value_counts() * len(days) / len(usual)
        counts = batch[party].value_counts()
        calm &= ~batch[party].isin(counts.index[counts > 10 + 5 * rate.reindex(counts.index, fill_value=0)])
    if any(each.outcome == "unusable" for each, _ in measure(_sample(batch[calm]), _sample(recent))):
        return check
    return check.model_copy(update={"outcome": "broken"})


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    if len(rows) <= SAMPLE_ROWS:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE_ROWS, replace=False)))


def _rows_per_day(rows: pd.DataFrame) -> pd.Series:
    return rows["timestamp"].dt.floor("D").value_counts().sort_index()


def _magnitudes(rows: pd.DataFrame) -> pd.DataFrame:
    """Each account's different amounts once, so that a run of equal fees is one voice."""
    sizes = pd.DataFrame({"account": rows["account_id"].fillna(""), "size": rows["amount"].abs()})
    sizes = sizes[sizes["size"] > 0].value_counts(sort=False).reset_index(name="rows")
    return sizes.assign(size=np.log10(sizes["size"]))


def _scale(batch: pd.DataFrame, recent: pd.DataFrame) -> Iterator[tuple[BatchCheck, float]]:
    now, before = _magnitudes(batch), _magnitudes(recent)
    if now.empty and len(batch) >= FEWEST_ROWS and len(before) >= FEWEST_ROWS:
        yield BatchCheck(name="amount scale", outcome="unusable", detail="Every amount is zero.", value=0), 0
    if len(now) < FEWEST_ROWS / 2 or len(before) < FEWEST_ROWS / 2:
        return
    usual = now["account"].map(before.groupby("account")["size"].median()).fillna(before["size"].median())
    shifts = now["size"] - usual
    shift = float(shifts.median())
    shifts *= np.sign(shift)
    # The middle half of the rows must have moved, and by far more than so few rows would by chance.
    by_chance = 5 * before["size"].std() / np.sqrt(len(now))
    outcome = "drift" if abs(shift) > max(np.log10(2), by_chance) else "ok"
    limit = np.log10(WRONG_SCALE)
    if outcome == "drift" and abs(shift) > limit and shifts.quantile(0.25) > limit / 2:
        outcome = "unusable"
    ratio = f"{10**shift:,.1f} times" if shift > -0.5 else f"1/{10**-shift:,.0f} of"
    detail = f"A typical amount is {ratio} what its account usually pays."
    # Half of all ordinary amounts lie on the far side of their account's median, and hardly any moved one.
    unmoved = 2.0 * now.loc[shifts <= 0, "rows"].sum()
    yield BatchCheck(name="amount scale", outcome=outcome, detail=detail, value=10**shift), unmoved


def _signs(batch: pd.DataFrame, recent: pd.DataFrame) -> Iterator[tuple[BatchCheck, float]]:
    if len(batch) < FEWEST_ROWS:
        return
    now, before = float((batch["amount"] < 0).mean()), float((recent["amount"] < 0).mean())
    outcome = "drift" if abs(now - before) > NOTABLE_SHARE else "ok"
    if abs(now - before) > 0.5 and abs(now - (1 - before)) < 0.15:
        outcome = "unusable"
    detail = f"{now:.0%} of amounts are negative, against {before:.0%} lately."
    unmoved = len(batch) * (now if before > 0.5 else 1 - now)
    yield BatchCheck(name="amount signs", outcome=outcome, detail=detail, value=now), unmoved


def _volume(days: pd.Series, recent_days: pd.Series) -> Iterator[BatchCheck]:
    """The busiest day is compared, because late rows and part days make every other day look thin."""
    if len(recent_days) < 7:
        return
    busiest, most, least = int(days.max()), int(recent_days.max()), int(recent_days.quantile(0.1))
    outcome = "ok" if least / 2 <= busiest <= 2 * most else "drift"
    if busiest > ABSURD_VOLUME * max(most, FEWEST_ROWS):
        outcome = "broken"
    detail = f"The busiest day has {busiest:,} rows; recent days had {least:,} to {most:,}."
    yield BatchCheck(name="volume", outcome=outcome, detail=detail, value=busiest)


def _gaps(days: pd.Series, recent_days: pd.Series) -> BatchCheck:
    known = recent_days.index
    ahead = days[days.index > known[-1]]
    gaps = _gaps_between(known[-1:].append(ahead.index))
    gap, usual = int(gaps.max(initial=0)), int(_gaps_between(known).max(initial=0))
    # A long weekend is no gap.
    outcome = "drift" if gap > max(2 * usual, 0 if len(known) >= 7 else 3) else "ok"
    # Wrong dates would move the data's clock. After a real pause, rows come as they did before it.
    beyond = ahead[np.cumsum(gaps > max(LEAP_DAYS, 3 * usual)) > 0].sum()
    if gap > 300 or 0 < beyond < max(days.sum(), recent_days.median()) / 2:
        outcome = "broken"
    detail = (
        f"No rows came for {gap:,} days in a row."
        if gap > 1
        else f"{'One day' if gap else 'No day'} is missing."
    )
    return BatchCheck(name="gaps in the dates", outcome=outcome, detail=detail, value=gap)


def _gaps_between(days: pd.Index) -> np.ndarray:
    return np.diff(days.to_numpy("datetime64[D]")).astype(int) - 1


def _missing(batch: pd.DataFrame, recent: pd.DataFrame) -> Iterator[BatchCheck]:
    for field, word in (
        (name, FIELDS[name].display_name) for name in CONTENT_FIELD_NAMES if name in TEXT_FIELD_NAMES
    ):
        now, before = float(batch[field].isna().mean()), float(recent[field].isna().mean())
        if now == before == 1:
            continue
        outcome = "drift" if abs(now - before) > NOTABLE_SHARE else "ok"
        if now > 0.95 and before < NOTABLE_SHARE:
            outcome = "broken"
        detail = f"{now:.0%} of rows have no {word}, against {before:.0%} lately."
        yield BatchCheck(name=f"missing {word}", outcome=outcome, detail=detail, value=now)


def _unseen_types(batch: pd.DataFrame, recent: pd.DataFrame) -> Iterator[BatchCheck]:
    types, known = batch["type"].dropna(), recent["type"].dropna()
    if len(types) and len(known):
        share = float((~types.isin(known.unique())).mean())
        detail = f"{share:.1%} of rows have a type that was not seen lately."
        yield BatchCheck(
            name="unseen types", outcome="drift" if share > 0.05 else "ok", detail=detail, value=share
        )


def _drift(batch: pd.DataFrame, recent: pd.DataFrame) -> Iterator[BatchCheck]:
    """The share of rows that would have to change group to make the two look alike."""
    deciles = recent["amount"].quantile(np.arange(1, 10) / 10).to_numpy()
    common = recent["type"].value_counts().index[:15]
    groupings = {
        "amount": lambda rows: pd.Series(np.searchsorted(deciles, rows["amount"])),
        "hour": lambda rows: rows["timestamp"].dt.hour // 3,
        "type": lambda rows: pd.Series(common.get_indexer(rows["type"])),
    }
    for name, group in groupings.items():
        now, before = group(batch).value_counts(normalize=True), group(recent).value_counts(normalize=True)
        change = now.sub(before, fill_value=0)
        if len(change) > 1:
            moved = float(change.abs().sum() / 2)
            by_chance = np.sqrt(len(change) / min(len(batch), len(recent))) / 2
            outcome = "drift" if moved > NOTABLE_SHARE + by_chance else "ok"
            detail = f"By {name}, {moved:.0%} of rows lie elsewhere than they did lately."
            yield BatchCheck(name=f"{name} drift", outcome=outcome, detail=detail, value=moved)
