import numpy as np
import pandas as pd
import pytest
from pandera.config import ValidationDepth, config_context

from nightaudit.parsing.schema_validation import SchemaViolationError, enforce_schema
from nightaudit.schemas.tables import Features, Scores

SCORES = pd.DataFrame(
    {"transaction_id": ["4111111111111111"], "score": [1.0], "alert": [True], "more": [1]}
).assign(probability=np.nan, expected_loss=np.nan)


def test_a_valid_table_is_returned_unchanged():
    assert enforce_schema(Scores, SCORES) is SCORES


def test_the_error_names_every_invalid_column_and_quotes_no_value():
    invalid_scores = SCORES.assign(score=np.inf, transaction_id=4111111111111111).drop(columns="alert")
    with pytest.raises(SchemaViolationError) as violation:
        enforce_schema(Scores, invalid_scores)
    assert all(name in str(violation.value) for name in ("score", "transaction_id", "alert"))
    assert "4111" not in str(violation.value)
    assert violation.value.__context__ is None


@pytest.mark.parametrize("value", [-np.inf, np.inf])
def test_every_feature_value_must_be_finite_or_missing(value):
    with pytest.raises(SchemaViolationError, match="Features fails holds no infinite values"):
        enforce_schema(Features, pd.DataFrame({"first": [np.nan], "second": [value]}, dtype="float32"))


@pytest.mark.parametrize(
    "config", [{"validation_enabled": False}, {"validation_depth": ValidationDepth.SCHEMA_ONLY}]
)
def test_the_pandera_configuration_cannot_disable_validation(config):
    with config_context(**config), pytest.raises(SchemaViolationError):
        enforce_schema(Scores, SCORES.assign(score=np.inf))


@pytest.mark.parametrize(("column", "value"), [("probability", 1.5), ("expected_loss", -1.0)])
def test_estimates_must_be_in_range(column, value):
    with pytest.raises(SchemaViolationError, match=column):
        enforce_schema(Scores, SCORES.assign(**{column: value}))
