"""The keys, types and defaults of summary.json and nightaudit.toml are public."""

from pathlib import Path

import pytest
from golden_files import assert_matches_golden

from nightaudit.prices.summary import PriceSummary
from nightaudit.settings import Settings
from nightaudit.transactions.summary import TransactionSummary


def flatten_schema(node, definitions, path=""):
    """Return each key's path with its constraints. Class names and docstrings are no part of a format."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | {k: v for k, v in node.items() if k != "$ref"}
    children = {f"{path}.{name}".lstrip("."): child for name, child in node.get("properties", {}).items()}
    nested = {"properties", "$defs", "title", "description"}
    for keyword, value in node.items():
        if keyword in ("items", "additionalProperties", "propertyNames") and isinstance(value, dict):
            children[f"{path}[{keyword}]"] = value
            nested.add(keyword)
        elif keyword in ("anyOf", "oneOf", "prefixItems"):
            children |= {f"{path}[{keyword} {index}]": child for index, child in enumerate(value)}
            nested.add(keyword)
    constraints = {keyword: value for keyword, value in node.items() if keyword not in nested}
    if "required" in constraints:
        constraints["required"] = sorted(constraints["required"])
    flattened = {path: constraints} if constraints else {}
    for child_path, child in sorted(children.items()):
        flattened |= flatten_schema(child, definitions, child_path)
    return flattened


@pytest.mark.parametrize(
    ("name", "model", "mode"),
    [
        ("transactions_summary", TransactionSummary, "serialization"),
        ("prices_summary", PriceSummary, "serialization"),
        ("settings", Settings, "validation"),
    ],
)
def test_schema_is_unchanged(name, model, mode):
    schema = model.model_json_schema(mode=mode)
    assert_matches_golden(Path(__file__).with_name(f"{name}.json"), flatten_schema(schema, schema["$defs"]))
