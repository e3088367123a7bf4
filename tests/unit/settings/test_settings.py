import re

import pytest

from nightaudit.errors import UsageError
from nightaudit.settings import Settings
from nightaudit.settings.template import render_settings_template

RULE = '[[rules]]\nname = "Mine"\n'


def load_settings(tmp_path, text):
    path = tmp_path / "nightaudit.toml"
    path.write_text(text, encoding="utf-8")
    return Settings.load(path)


def test_the_file_that_init_writes_states_the_defaults(tmp_path):
    uncommented_template = re.sub(r"(?m)^# (?=\w+ = )", "", render_settings_template())
    assert uncommented_template != render_settings_template()
    assert load_settings(tmp_path, render_settings_template()).model_dump() == Settings().model_dump()
    assert load_settings(tmp_path, uncommented_template).model_dump() == Settings().model_dump()


def test_the_examples_of_rules_that_init_writes_are_valid(tmp_path):
    rules = load_settings(tmp_path, re.sub(r"(?m)^#(?=[^# ])", "", render_settings_template())).rules
    assert {rule.test for rule in rules} == {None, "duplicate", "split", "new_counterparty"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detector]\nwindw = 4", "detector.windw: no such setting. Did you mean window"),
        ("[detector.threshold]\npercentile = 101", "detector.threshold.percentile"),
        ('timezone = "Mars/Olympus"', "timezone: .*Mars/Olympus"),
        ("[compute]\ndask = -1", "compute.dask"),
        ("[detector\n", "line 1"),
        (RULE + 'test = "split"', 'rule "Mine": .*needs a limit'),
        (RULE + 'test = "twice"', 'rule "Mine", test: .*duplicate'),
        (RULE + "limit = 5", 'rule "Mine": limit needs test = "split"'),
        (RULE + "min_amont = 5", 'rule "Mine", min_amont: no such setting. Did you mean min_amount'),
        (RULE + 'weekdays = ["Samstag"]', 'rule "Mine", weekdays: .*Sat'),
        (RULE + 'matches = { type = "(a" }', 'rule "Mine", matches: "\\(a" is not a regular expression'),
        (RULE + "unless = { type = '(a+)\\1' }", 'rule "Mine", unless: .*back-references'),
        (RULE + RULE, 'two rules have name = "Mine"'),
        (RULE + "[[rules]]", "rule 2, name"),
        ('[rules]\nname = "Mine"', "double brackets"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load_settings(tmp_path, text)
