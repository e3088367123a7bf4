"""The manual's commands and options exist, its settings are valid, and its links resolve."""

import re
import tomllib

import pytest
from manual import MANUAL_PAGES, find_code_blocks
from repository import ROOT
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.settings import Settings
from nightaudit.settings.template import render_settings_template


def test_settings_reference_matches_the_template():
    assert render_settings_template() in MANUAL_PAGES[ROOT / "docs/settings.md"]


def test_every_mentioned_command_and_option_exists():
    mentioned = {
        call for text in MANUAL_PAGES.values() for call in re.findall(r"`nightaudit (\w+)([^`]*)`", text)
    }
    assert len(mentioned) > 10
    for command, options in mentioned:
        result = CliRunner().invoke(app, [command, "--help"], env={"COLUMNS": "200"})
        assert result.exit_code == 0, command
        assert all(option in result.output for option in re.findall(r"--[a-z-]+", options)), options


@pytest.mark.parametrize(
    "block", [block for block in find_code_blocks("toml") if not re.search(r'"\w+:\w+"', block)]
)
def test_example_settings_are_valid(block):
    assert Settings.model_validate(tomllib.loads(block)).model_fields_set


def test_every_relative_link_resolves():
    for page, text in MANUAL_PAGES.items():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
