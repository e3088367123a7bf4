"""Schema checks that run on workers. They import this module, so it must not import Prefect."""

import pandas as pd

from nightaudit.parsing.schema_validation import enforce_schema
from nightaudit.transactions.intake.mapping import Parsed
from nightaudit.transactions.intake.validation import Checked, validate_rows
from nightaudit.transactions.stored_model import StoredModel

from ..schemas.input_rows import build_file_schema
from ..schemas.tables import Features, Labels, Transactions


def validate_parsed_file(parsed: Parsed) -> Checked:
    checked = validate_rows(parsed, build_file_schema(parsed))
    enforce_schema(Transactions if "amount" in checked.rows else Labels, checked.rows)
    return checked


def score_valid_features(model: StoredModel, features: pd.DataFrame) -> pd.DataFrame:
    enforce_schema(Features, features.select_dtypes("number"))
    return model.score_features(features)
