"""The settings that a first file calls for, and how they are added to the user's own."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.intake.mapping import Parsed


def advise(parsed: Parsed) -> dict[str, Any]:
    """The keys that make later files be read as this one was, even those too short to show their formats.

    A column that is recognised is not among them: pinned, it would refuse a file with a changed layout.
    """
    layout = parsed.settings
    advice: dict[str, Any] = {
        "columns": layout.model_dump()["columns"],
        "date_format": layout.date_format or parsed.formats.get("date_format"),
        "encoding": layout.encoding,
        "sheet": layout.sheet,
    }
    advice = {key: value for key, value in advice.items() if value}
    if isinstance(layout, SourceSettings):
        if decimal := layout.decimal or (parsed.formats.get("decimal") == "," and ","):
            advice["decimal"] = decimal
        if layout.spending_is_negative is not None:
            advice["spending_is_negative"] = layout.spending_is_negative
    return advice


def with_keys(toml: str, table: str, keys: Mapping[str, Any]) -> str:
    """`toml` with `keys` set in the table of that dotted name. Its comments and other keys stay."""
    document = tomlkit.parse(toml)
    section: Any = document
    for name in table.split(".", 2):
        section = section.setdefault(name, tomlkit.table())
    for key, value in keys.items():
        if not isinstance(value, dict):
            section[key] = value
        elif key in section or isinstance(section, InlineTable):
            section.setdefault(key, tomlkit.inline_table()).update(value)
        else:
            for name, item in value.items():
                section.add(tomlkit.key([key, name]), item)
    return tomlkit.dumps(document)
