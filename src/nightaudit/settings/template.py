"""Generates the commented `nightaudit.toml` from the settings classes."""

import textwrap
from collections.abc import Iterator
from typing import Any

import tomlkit

from nightaudit.settings import Settings
from nightaudit.settings.rules import EXAMPLES
from nightaudit.settings.section import Section

HEADING = "# nightaudit's settings. Every key shows its default: remove its # to change it."


def render_settings_template() -> str:
    """Return a settings file in which every key is commented out and shows its default."""
    return "\n".join([HEADING, *_render_section(Settings(), ()), "", "", EXAMPLES]) + "\n"


def _render_section(section: Section, table_path: tuple[str, ...]) -> Iterator[str]:
    """Yield the lines of the keys of `section`, then those of its subtables."""
    defaults = section.model_dump(mode="json")
    subtables: dict[str, Section] = {}
    for name, field in type(section).model_fields.items():
        if (*table_path, name) == ("rules",):
            continue
        value = getattr(section, name)
        # An empty table selects the class's defaults, so a default that overrides them is written inline.
        if isinstance(value, Section) and not value.model_fields_set:
            subtables[name] = value
            continue
        yield ""
        yield from _wrap_comment(field.description)
        if defaults[name] is not None:
            yield f"# {name} = {_format_toml_value(defaults[name])}"
        else:
            example = (
                f" For example: {name} = {_format_toml_value(field.examples[0])}" if field.examples else ""
            )
            yield f"## {name} is not set.{example}"
    for name, subtable in subtables.items():
        yield from ("", "", f"[{'.'.join((*table_path, name))}]")
        yield from _wrap_comment(type(section).model_fields[name].description or subtable.__doc__)
        yield from _render_section(subtable, (*table_path, name))


def _wrap_comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 100, initial_indent="## ", subsequent_indent="## ")


def _format_toml_value(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: item for key, item in value.items() if item is not None})
        return table.as_string()
    return tomlkit.item(value).as_string()
