"""The schema of `nightaudit.toml`: one table per concern, and a working default for every key."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import ValidationError, field_validator
from pydantic_core import ErrorDetails

from nightaudit.errors import UsageError
from nightaudit.settings.compute import ComputeSettings
from nightaudit.settings.detector import DetectorSettings
from nightaudit.settings.operations import HousekeepingSettings, NotificationSettings, ScheduleSettings
from nightaudit.settings.prices import PriceSettings
from nightaudit.settings.reports import ReportSettings
from nightaudit.settings.rules import Rule
from nightaudit.settings.section import Section
from nightaudit.settings.sources import LabelSettings, TransactionSettings


class Settings(Section):
    timezone: str = "UTC"
    """The time zone of timestamps without an offset, of times in reports, and of the schedule."""

    transactions: TransactionSettings = TransactionSettings()
    labels: LabelSettings = LabelSettings()
    detector: DetectorSettings = DetectorSettings()
    prices: PriceSettings = PriceSettings()
    reports: ReportSettings = ReportSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    notifications: NotificationSettings = NotificationSettings()
    housekeeping: HousekeepingSettings = HousekeepingSettings()
    compute: ComputeSettings = ComputeSettings()
    rules: list[Rule] = []

    @field_validator("rules")
    @classmethod
    def _validate_unique_names(cls, rules: list[Rule]) -> list[Rule]:
        names = [rule.name for rule in rules]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f'two rules have name = "{duplicates[0]}"; give each a unique name')
        return rules

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError(f'"{name}" is not a time zone; use a name such as "Europe/London"') from None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Parse and validate the TOML file at `path`. Raise a `UsageError` that lists every invalid key."""
        try:
            document = tomllib.loads(read_settings(path))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} cannot be read as TOML: {error}") from None
        try:
            return cls.model_validate(document, context={"root": path.resolve().parent})
        except ValidationError as error:
            messages = "\n".join(_format_error(details, document) for details in error.errors())
            raise UsageError(f"{path} has invalid settings:\n{messages}") from None


def read_settings(path: Path) -> str:
    """Return the text of the settings file, without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 text: {error}") from None


def _format_error(details: ErrorDetails, document: dict[str, Any]) -> str:
    """Return one line that names the invalid key of `document` and the cause."""
    location = details["loc"]
    key = ".".join(map(str, location))
    match location:
        case ("rules", int(index), *subkeys):
            rule = document["rules"][index]
            name = rule.get("name") if isinstance(rule, dict) else None
            key = ", ".join([f'rule "{name}"' if name else f"rule {index + 1}", *map(str, subkeys[:1])])
        case ("rules",) if details["type"] == "list_type":
            return "  rules: begin each rule with [[rules]], in double brackets"
    if details["type"] != "extra_forbidden":
        return f"  {key}: {details['msg'].removeprefix('Value error, ')}"
    suggestions = difflib.get_close_matches(str(location[-1]), _list_valid_keys(location[:-1]), n=1)
    return f"  {key}: no such setting." + "".join(f" Did you mean {name}?" for name in suggestions)


def _list_valid_keys(table_path: tuple[int | str, ...]) -> list[str]:
    if table_path[:1] == ("rules",):
        return list(Rule.model_fields)
    section: Any = Settings()
    for name in table_path:
        section = getattr(section, str(name), None)
    return list(getattr(type(section), "model_fields", {}))
