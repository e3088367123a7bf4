"""Parse timestamps: a date with an optional time and zone, or a number of units since an epoch."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import (
    extract_groups,
    factorize_cells,
    match_pattern,
    replace_pattern,
    sample_evenly,
    to_float,
)
from nightaudit.parsing.dates import YEAR_DAY_MONTH, get_date_order, parse_dates
from nightaudit.parsing.timezones import UTC_OFFSET_HOURS, parse_timezone

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_NOON = 12 * 3600
_DAYS_TO_1904 = 1462
_DAY_FRACTION = r"^(?:0?[.,]\d+|\d(?:[.,]\d+)?[eE]-\d+)$"
_NAT = np.datetime64("NaT", "us")

# Matches only valid dates, because one invalid date makes Arrow fail the whole cast. Leap days take the slow
# path.
_ISO = (
    r"^[12]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"[ T](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
)
_ISO_OFFSET = r"(?:Z|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)"
_ZONE = rf"(?:(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|{'|'.join(UTC_OFFSET_HOURS)})"
_TIME_OF_DAY = (
    r"(?P<minute>(?:[01]?\d|2[0-4]):[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,:]\d+)?))?"
    r"(?: ?(?i:(?P<half>[ap])\.?m\b\.?))?"
)
_DATE_AND_TIME = (
    rf"^(?:(?P<day>.*?)(?: at |[ T_,:-]+))??{_TIME_OF_DAY}(?: Uhr)?"
    rf"(?: ?(?P<zone>{_ZONE}))?(?P<rest>(?:[ ,].*)?)$"
)
_FULL_DATE = r"(\d{8}|\d{6}|\d+[-/.]\w+[-/.]\d+)"
_REPLACEMENTS = (
    (r"[\x{a0}\x{202f}]", " "),
    (r"^(\d{8})T?(\d\d)(\d\d)(\d\d)(\D.*)?$", r"\1 \2:\3:\4\5"),
    (rf"^{_FULL_DATE}[ T_-](\d\d?)\.?(\d\d)\.?(\d\d)(\D.*)?$", r"\1 \2:\3:\4\5"),
    (rf"^{_FULL_DATE}[ T_](\d\d?)[.h]?(\d\d)$", r"\1 \2:\3"),
    # Of two joined columns, the time may have been stored on a placeholder day, and the date with a time.
    (r" (?:1899-12-3[01]|1900-01-01|1970-01-01) (\d\d?:\d)", r" \1"),
    (r"[ T]\d\d?:[\d:.]+(?: [AP]M)? (\d\d?:\d)", r" \1"),
)
_SERIAL_AND_TIME = r"^(?P<day>[2-6]\d{4})(?:\.0)? (?P<clock>\d\d?:\d.*)"
# Each entry is (pattern, microseconds per unit, epoch).
_EPOCH_FORMATS = (
    (r"^[2-6]\d{4}(?:[.,]\d+)?$", _DAY, "1899-12-30"),
    (r"^(?:\d{9}|1\d{9}|[24]\d{9})(?:[.,]\d+)?$", _SECOND, "1970-01-01"),
    (r"^(?:[6-9]\d{11}|1\d{12})$", 1_000, "1970-01-01"),
    (r"^1\d{15}$", 1, "1970-01-01"),
    (r"^1\d{18}$", 0.001, "1970-01-01"),
)


@dataclass(frozen=True)
class ParsedTimestamps:
    values: pd.Series
    """In UTC; NaT where a cell is not a date."""
    date_format: str
    """The date order inferred from the column, or "" if it is inconclusive."""


def parse_timestamps(
    cells: pd.Series,
    timezone: str,
    date_format: str = "",
    fallback_format: str = "",
    zones: pd.Series | None = None,
) -> ParsedTimestamps:
    """Parse a column. A time without an offset is in its row's entry of `zones`, or else in `timezone`.

    `date_format` always applies; `fallback_format` applies only if the date order is ambiguous.
    """
    local, utc = np.full(len(cells), _NAT), np.full(len(cells), _NAT)
    inferred_order = ""
    if _is_majority_match(cells, _SERIAL_AND_TIME):
        parts = extract_groups(cells, _SERIAL_AND_TIME)
        days = pd.DatetimeIndex(_parse_epoch_offsets(parts["day"], *_EPOCH_FORMATS[0])).strftime("%Y-%m-%d ")
        cells = (pd.Series(days, cells.index) + parts["clock"]).fillna(cells)
    if epoch_format := next(
        (epoch_format for epoch_format in _EPOCH_FORMATS if _is_majority_match(cells, epoch_format[0])), None
    ):
        (local if epoch_format[1] == _DAY else utc)[:] = _parse_epoch_offsets(cells, *epoch_format)
    elif get_date_order(date_format) != YEAR_DAY_MONTH:
        for times, suffix, zone in ((local, "$", None), (utc, f"{_ISO_OFFSET}$", "UTC")):
            if (is_iso := match_pattern(cells, _ISO + suffix)).any():
                text = pa.array(cells if is_iso.all() else cells[is_iso])
                times[is_iso] = text.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
    is_unparsed = np.isnat(local) & np.isnat(utc)
    if is_unparsed.any() and (is_unparsed := is_unparsed & match_pattern(cells, r"\d")).any():
        local[is_unparsed], utc[is_unparsed], inferred_order = _parse_free_form(
            cells[is_unparsed], date_format, fallback_format
        )
    if inferred_order:
        _reject_swapped_dates(cells, local)
    if zones is not None:
        names, zone_indices = factorize_cells(zones)
        for zone_index, name in names[names != ""].items():
            rows, zone = (zone_indices == zone_index) & ~np.isnat(local), parse_timezone(name)
            utc[rows], local[rows] = _to_utc(local[rows], zone) if zone else _NAT, _NAT
    np.copyto(utc, _to_utc(local, timezone), where=np.isnat(utc))
    return ParsedTimestamps(pd.Series(utc, cells.index, copy=False).dt.tz_localize("UTC"), inferred_order)


def convert_day_fractions(cells: pd.Series) -> pd.Series:
    """Convert spreadsheet day fractions to times: 0.25 becomes 06:00:00.

    If any cell looks like hours and minutes, such as 1.25, then 0.25 means 00:25 and `cells` is returned
    unchanged.
    """
    if not match_pattern(cells, _DAY_FRACTION).any() or match_pattern(cells, r"^0*[1-9]\d*[.,]\d\d$").any():
        return cells
    fractions = to_float(cells.where(match_pattern(cells, f"{_DAY_FRACTION}|^0$")).str.replace(",", "."))
    times = pd.to_datetime(np.minimum(np.round(fractions * 86_400), 86_399), unit="s")
    return pd.Series(times.strftime("%H:%M:%S"), cells.index, dtype="str").fillna(cells)


def convert_1904_serials(cells: pd.Series) -> pd.Series:
    """Convert serial dates from the 1904 date system to the 1900 date system."""
    serials = pd.to_numeric(cells.where(match_pattern(cells, _EPOCH_FORMATS[0][0])), errors="coerce")
    return (serials + _DAYS_TO_1904).astype("str").fillna(cells)


def _is_majority_match(cells: pd.Series, pattern: str) -> bool:
    sample = sample_evenly(cells, 1000)
    return 2 * match_pattern(sample, pattern).sum() > match_pattern(sample, r"\d").sum()


def _parse_epoch_offsets(cells: pd.Series, pattern: str, unit_microseconds: float, epoch: str) -> np.ndarray:
    elapsed = to_float(cells.where(match_pattern(cells, pattern)).str.replace(",", ".")) * unit_microseconds
    precision = _SECOND if unit_microseconds == _DAY else 1
    return np.datetime64(epoch, "us") + (np.round(elapsed / precision) * precision).astype("timedelta64[us]")


def _parse_free_form(
    cells: pd.Series, date_format: str, fallback_format: str
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return local times (cells without a zone), UTC times (cells with one) and the inferred date order."""
    distinct_cells, value_indices = factorize_cells(cells)
    for pattern, replacement in _REPLACEMENTS:
        if match_pattern(distinct_cells, pattern).any():
            distinct_cells = replace_pattern(distinct_cells, pattern, replacement)
    parts = extract_groups(distinct_cells, _DATE_AND_TIME)
    days, day_indices = factorize_cells((parts["day"] + parts["rest"]).fillna(distinct_cells))
    dates, inferred_order = parse_dates(days, day_indices[value_indices], cells, date_format, fallback_format)
    times = dates[day_indices] + _parse_time_of_day(parts)
    offsets = _parse_utc_offsets(parts["zone"])
    return (
        np.where(np.isnat(offsets), times, _NAT)[value_indices],
        (times - offsets)[value_indices],
        inferred_order,
    )


def _parse_time_of_day(parts: pd.DataFrame) -> np.ndarray:
    minutes, value_indices = factorize_cells(parts["minute"].fillna("0:00"))
    seconds = pd.to_timedelta(minutes + ":00").dt.total_seconds().to_numpy()[value_indices]
    is_afternoon = match_pattern(parts["half"], "[pP]") & (seconds < _NOON)
    is_midnight_hour = match_pattern(parts["half"], "[aA]") & (seconds // 3600 == 12)
    seconds += _NOON * is_afternoon - _NOON * is_midnight_hour
    seconds += to_float("0" + replace_pattern(parts["second"].fillna(""), "[,:]", "."))
    return np.where(seconds * _SECOND <= _DAY, np.round(seconds * _SECOND), np.nan).astype("timedelta64[us]")


def _parse_utc_offsets(zones: pd.Series) -> np.ndarray:
    zones, value_indices = factorize_cells(zones)
    numeric_offsets = replace_pattern(zones, r"^.*?([+-]\d\d??):?(\d\d)?$", r"\1:0\2:00").where(
        match_pattern(zones, r"\d")
    )
    offsets = pd.to_timedelta(numeric_offsets).fillna(pd.to_timedelta(zones.map(UTC_OFFSET_HOURS), unit="h"))
    return offsets.to_numpy("timedelta64[us]")[value_indices]


def _to_utc(local: np.ndarray, timezone: str | tzinfo) -> np.ndarray:
    """Convert `local` times in `timezone` to UTC.

    At a daylight saving change, an ambiguous time is its first occurrence, and a nonexistent time is shifted
    forward by an hour.
    """
    if timezone == "UTC":
        return local
    # Times outside these years are quarantined anyway, and zones have no rules for them.
    is_in_range = (local > np.datetime64("1900")) & (local < np.datetime64("2200"))
    localized = pd.DatetimeIndex(np.where(is_in_range, local, _NAT)).tz_localize(
        timezone, ambiguous=np.ones(len(local), dtype=bool), nonexistent=pd.Timedelta(hours=1)
    )
    return np.where(is_in_range, localized.tz_convert(None).to_numpy(), local)


def _reject_swapped_dates(cells: pd.Series, local: np.ndarray) -> None:
    """Reject a column in which a spreadsheet has swapped day and month.

    A spreadsheet with the opposite date order converts the dates that are valid in that order, and leaves the
    others as text.
    """
    has_date = ~np.isnat(local)
    is_converted = match_pattern(cells, r"^\d{4}-") & has_date
    if not is_converted.any():
        return
    converted_dates, other_dates = (
        pd.DatetimeIndex(local[is_converted]),
        pd.DatetimeIndex(local[has_date & ~is_converted]),
    )
    if converted_dates.day.max() <= 12 < other_dates.day.min() and np.ptp(
        converted_dates.day.union(other_dates.month)
    ) < np.ptp(converted_dates.month):
        row_index = int(is_converted.argmax())
        raise FileRejectedError(
            "a spreadsheet has swapped day and month in some of its dates, "
            f"as on line {cells.index[row_index]}.\n"
            "Use the original export, before a spreadsheet saved it."
        )
