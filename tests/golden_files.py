"""Compares values with the JSON files that were recorded beside the golden tests.

To record them again after an intended change, run this and review the diff:

    NIGHTAUDIT_RECORD_GOLDEN=1 pytest tests/unit/golden tests/model/golden
"""

import json
import os

import pytest


def assert_matches_golden(path, actual, tolerance=None):
    """With an absolute `tolerance`, `actual` maps names to numbers or to lists of numbers."""
    if os.environ.get("NIGHTAUDIT_RECORD_GOLDEN") == "1":
        path.write_text(_format_json(actual), encoding="utf-8")
    expected = json.loads(path.read_text(encoding="utf-8"))
    if tolerance is not None:
        expected = {name: pytest.approx(value, abs=tolerance) for name, value in expected.items()}
    assert actual == expected


def _format_json(values):
    """One line for each entry keeps diffs readable."""
    lines = [
        f"  {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"
