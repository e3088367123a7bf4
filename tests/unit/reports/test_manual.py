import re
from typing import get_args, get_origin

import pytest
from repository import DOCS

from nightaudit.prices.summary import PriceSummary
from nightaudit.summary import Record
from nightaudit.transactions.summary import TransactionSummary

MANUAL = DOCS / "reports.md"


def iter_documented_fields(section):
    text = MANUAL.read_text(encoding="utf-8").split(f"### {section}\n")[1].split("\n#")[0]
    for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE):
        parent, _, names = cell.replace("`", "").rpartition(": ")
        yield from (f"{parent}.{name}".lstrip(".") for name in names.split(", "))


def iter_model_fields(model, prefix=""):
    for attribute, field in model.model_fields.items():
        name = field.serialization_alias or attribute
        types = (field.annotation, *get_args(field.annotation))
        nested_models = [
            field_type
            for field_type in types
            if isinstance(field_type, type) and issubclass(field_type, Record)
        ]
        list_suffix = "[]" if get_origin(field.annotation) is list else ""
        # The manual documents the entries of `unreviewed` under `queue`.
        is_expanded = nested_models and name != "unreviewed"
        yield from (
            iter_model_fields(nested_models[0], f"{prefix}{name}{list_suffix}.")
            if is_expanded
            else [prefix + name]
        )


@pytest.mark.parametrize(
    ("model", "section"), [(TransactionSummary, "Transactions"), (PriceSummary, "Prices")]
)
def test_manual_lists_exactly_the_fields_of_summary_json(model, section):
    assert {*iter_documented_fields("Every run"), *iter_documented_fields(section)} == set(
        iter_model_fields(model)
    )
