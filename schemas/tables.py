"""Schemas of the tables that pass between tasks. Extra columns are allowed."""

import numpy as np
import pandas as pd
import pandera.pandas as pa

from nightaudit.transactions.fields import STORED_FIELDS

TEXT = pd.StringDtype(na_value=np.nan)
TIME = pd.DatetimeTZDtype("us", "UTC")
_IS_FINITE = pa.Check(np.isfinite, error="is finite")
_HAS_TIMEZONE = pa.Check(lambda times: times.dt.tz is not None, error="has a time zone")

DTYPES = {"time": TIME, "number": float, "text": TEXT, "id": TEXT}

Transactions = pa.DataFrameSchema(
    {field.name: pa.Column(DTYPES[field.type], nullable=True) for field in STORED_FIELDS}
    | {
        "transaction_id": pa.Column(TEXT),
        "timestamp": pa.Column(TIME),
        "amount": pa.Column(float, _IS_FINITE),
    },
    name="Transactions",
)
Labels = pa.DataFrameSchema(
    {"is_fraud": pa.Column(bool), "known_at": pa.Column(TIME, nullable=True)}, name="Labels"
)
Scores = pa.DataFrameSchema(
    {
        "transaction_id": pa.Column(TEXT),
        "score": pa.Column(float, _IS_FINITE),
        "probability": pa.Column(float, pa.Check.between(0, 1), nullable=True),
        "expected_loss": pa.Column(float, pa.Check.ge(0), nullable=True),
        "alert": pa.Column(bool),
    },
    name="Scores",
)
Features = pa.DataFrameSchema(
    # One check for the whole table, since there may be hundreds of columns in each of many partitions.
    checks=pa.Check(
        lambda table: not any(np.isinf(column.to_numpy()).any() for _, column in table.items()),
        error="holds no infinite values",
    ),
    name="Features",
)
RuleHits = pa.DataFrameSchema(
    {"key": pa.Column("int64"), "rule": pa.Column(TEXT), "finding": pa.Column(TEXT)},
    unique=["key", "rule"],
    name="RuleHits",
)
Alerts = Transactions.update_column("timestamp", dtype=None, checks=_HAS_TIMEZONE).add_columns(
    {"key": pa.Column("int64", unique=True), "score": pa.Column(float, _IS_FINITE)}
)
