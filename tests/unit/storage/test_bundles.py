import json

import pytest
from rich.console import Console

from nightaudit.operations.overview import describe_model_versions, print_versions, serialize_versions
from nightaudit.storage.ledger import open_ledger


@pytest.mark.parametrize(
    ("rule", "threshold", "expected"), [("cost", 5.0, True), ("cost", 3.2, False), ("percentile", 5.0, False)]
)
def test_cost_threshold_is_distinguished_from_its_percentile_fallback(unpack, rule, threshold, expected):
    with open_ledger(unpack("format-2")) as ledger:
        version = describe_model_versions(ledger)[0]
    settings = {"threshold": {"rule": rule, "review_cost": 5.0}}
    versions = [version.model_copy(update={"settings": settings, "threshold": threshold})]
    console = Console(record=True, width=200)
    print_versions(versions, console)
    assert ("5.00 expected loss" in console.export_text()) == expected
    assert json.loads(serialize_versions(versions))[0]["is_cost_threshold"] == expected
