"""Parse the time zone names and offsets that occur in exports."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

UTC_OFFSET_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "BST": 1,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
}
UTC_OFFSET_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
UTC_OFFSET_HOURS |= {
    "EET": 2,
    "EEST": 3,
    "JST": 9,
    "SGT": 8,
    "HKT": 8,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
UTC_OFFSET_HOURS |= {"AKST": -9, "AKDT": -8, "HST": -10, "BRT": -3, "MSK": 3, "KST": 9, "SAST": 2, "AWST": 8}

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-]?)(?!\d{3}$)(0?\d|1[0-4])(?::?([0-5]\d))?")
_DISPLAY_AFFIX = re.compile(r"^\(.*?\) *| (?:standard |daylight |summer )?time\b.*|,.*")


def parse_timezone(name: str) -> tzinfo | None:
    """Parse PDT, +02:00, Europe/Berlin, Amsterdam or "Pacific Time (US & Canada)"; None if unknown."""
    if name.upper() in UTC_OFFSET_HOURS:
        return timezone(timedelta(hours=UTC_OFFSET_HOURS[name.upper()]))
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    key = _build_zone_index().get(_DISPLAY_AFFIX.sub("", name.lower()).replace(" ", "_"))
    return ZoneInfo(key) if key else None


@cache
def _build_zone_index() -> dict[str, str]:
    """Map lowercase zone, city and region names to IANA keys."""
    keys = sorted(available_timezones())
    iana_names = {spelling.lower(): key for key in keys for spelling in (key, key.rpartition("/")[2])}
    us_zones = {"pacific": "Los_Angeles", "mountain": "Denver", "central": "Chicago", "eastern": "New_York"}
    berlin = dict.fromkeys(["w._europe", "central_europe", "central_european", "romance"], "Europe/Berlin")
    regions = berlin | {"gmt": "Europe/London", "india": "Asia/Kolkata", "china": "Asia/Shanghai"}
    return iana_names | regions | {coast: f"America/{city}" for coast, city in us_zones.items()}
