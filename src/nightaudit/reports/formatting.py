"""Format numbers, dates and outcomes consistently across all views of a summary."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import takewhile
from numbers import Integral
from typing import Literal

from nightaudit.summary import FileOutcome, Notice, Status
from nightaudit.workspace import Pipeline

MISSING = "\N{EN DASH}"
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Badge:
    """An outcome as a word and a symbol, so that no view conveys the outcome by colour alone."""

    word: str
    level: Literal["good", "info", "warning", "problem"]

    @property
    def symbol(self) -> str:
        return {"good": "✓", "info": "i", "warning": "!", "problem": "✕"}[self.level]


STATUS_BADGES: dict[Status, Badge] = {
    "ok": Badge("Sound night", "good"),
    "no_data": Badge("No data", "warning"),
    "waiting": Badge("Waiting for history", "info"),
    "held": Badge("Batch held", "warning"),
    "retrain_failed": Badge("Retraining failed", "problem"),
    "refused": Badge("File refused", "problem"),
    "failed": Badge("Run failed", "problem"),
}
NOTICE_BADGES = {
    "problem": Badge("Problem", "problem"),
    "warning": Badge("Warning", "warning"),
    "info": Badge("Note", "info"),
}
"""In descending order of severity."""
FILE_BADGES = {
    "accepted": Badge("Accepted", "good"),
    "held": Badge("Held", "warning"),
    "duplicate": Badge("Seen before", "info"),
    "empty": Badge("Empty", "warning"),
    "refused": Badge("Refused", "problem"),
}
CHECK_BADGES = {
    "unusable": Badge("Unusable", "problem"),
    "broken": Badge("Broken", "problem"),
    "drift": Badge("Drift", "warning"),
    "ok": Badge("As usual", "good"),
}
DECISION_BADGES = {
    "first": Badge("First model", "good"),
    "promoted": Badge("New model promoted", "good"),
    "kept": Badge("Current model kept", "info"),
    "failed": Badge("Retraining failed", "problem"),
    "waiting": Badge("Waiting for history", "info"),
    "skipped": Badge("Not retrained", "info"),
}


def get_status_badge(pipeline: Pipeline, status: Status) -> Badge:
    # Price tables arrive irregularly, so a prices run without data is not a warning.
    if (pipeline, status) == ("prices", "no_data"):
        return Badge("Nothing new", "info")
    return STATUS_BADGES[status]


def sort_notices_by_severity(notices: list[Notice]) -> list[Notice]:
    """Return `notices` with the most severe first."""
    return sorted(notices, key=lambda notice: list(NOTICE_BADGES).index(notice.level))


def sort_files_by_severity(files: list[FileOutcome]) -> list[FileOutcome]:
    """Order `files`: refused, held or empty, with quarantined rows, with failed checks, then the rest."""

    def get_severity(file: FileOutcome) -> tuple[bool, ...]:
        has_warning = FILE_BADGES[file.state].level == "warning"
        has_failed_check = any(check.outcome != "ok" for check in file.checks)
        return file.state == "refused", has_warning, file.quarantined > 0, has_failed_check

    return sorted(files, key=get_severity, reverse=True)


def group_curves_by_network(curves: dict[str, list[float]]) -> dict[str, dict[str, list[float]]]:
    """Nest keys such as "ranker training" as `result["ranker"]["training"]`.

    Each curve is truncated at its first non-finite loss, and omitted if nothing remains.
    """
    networks: dict[str, dict[str, list[float]]] = {}
    for name, losses in curves.items():
        network, _, split = name.rpartition(" ")
        if finite_losses := list(takewhile(math.isfinite, losses)):
            networks.setdefault(network, {})[split] = finite_losses
    return networks


def format_integer(value: float) -> str:
    return f"{value:,.0f}"


def format_money(value: float) -> str:
    return f"{value:,.2f}"


def format_number(value: float | None) -> str:
    """Format `value` with four significant digits, or as an integer if its magnitude is at least 100."""
    if value is None or not math.isfinite(value):
        return MISSING
    return format_integer(value) if 100 <= abs(value) < 1e12 else f"{value:.4g}"


def format_percent(share: float | None) -> str:
    """Format `share` with extra decimals near 0 and 1, so that it is not rounded to 0% or 100%."""
    if share is None:
        return MISSING
    margin = min(share, 1 - share)
    decimals = 2 if 0 < margin < 0.01 else 1 if 0 < margin < 0.095 else 0
    return f"{share:.{decimals}%}"


def format_score(value: float) -> str:
    """Format `value` with two decimals, so that a column of scores aligns."""
    return f"{value:.2f}" if abs(value) < 1000 else format_number(value)


def format_threshold(value: float, is_cost: bool) -> str:
    """Format a threshold on the score or, if `is_cost`, on the expected loss."""
    return f"{format_money(value)} expected loss" if is_cost else format_score(value)


def format_short_date(value: date) -> str:
    return f"{value.day} {value:%b}"


def format_date(value: date) -> str:
    return f"{format_short_date(value)} {value.year}"


def format_datetime(value: datetime) -> str:
    """Format `value`, omitting a time of 00:00, which every payment of a date-only source has."""
    return format_date(value) if value.time() == time() else f"{format_date(value)}, {value:%H:%M}"


def format_date_range(start: date, end: date) -> str:
    """Format an inclusive range without repeating a shared month or year: "1 to 5 Jun 2026"."""
    if format_date(start) == format_date(end):
        return format_date(end)
    if start.year != end.year:
        return f"{format_date(start)} to {format_date(end)}"
    return f"{start.day if start.month == end.month else format_short_date(start)} to {format_date(end)}"


def format_file_location(file: str, line: object) -> str:
    """Return "`file`, line `line`". For rows stored by 0.1.0, `line` is None or `pd.NA` and is omitted."""
    return f"{file}, line {line}" if isinstance(line, Integral) and line else file


def get_risk_caption(risk: str) -> str:
    """Return the caption for a `risk` of the form "37%" or "1 in 800"."""
    return "chance of fraud" if risk.endswith("%") else "scores this high"


def replace_control_characters(text: str) -> str:
    """Replace terminal and bidirectional control characters in `text` with spaces. Newlines are kept."""
    return _CONTROL_CHARACTERS.sub(" ", text)
