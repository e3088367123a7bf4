"""Schemas of the rows in an input file. Each check's `error` is the reason recorded in the quarantine."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pandera.pandas as pa

from nightaudit.parsing.dates import MIN_YEAR
from nightaudit.parsing.quarantine import RAGGED_ROW_REASON
from nightaudit.settings.sources import SourceSettings
from nightaudit.transactions.fields import FIELDS, TEXT_FIELD_NAMES
from nightaudit.transactions.intake.mapping import Parsed
from nightaudit.transactions.intake.plausible_dates import EARLIEST, YEAR, latest_plausible
from nightaudit.transactions.intake.validation import ROUNDED_ID

from .tables import DTYPES, TEXT, TIME

MAX_AMOUNT = 1e13

_REASON_BY_FLAG = {
    "ragged": RAGGED_ROW_REASON,
    "rounded_id": ROUNDED_ID,
    "no_verdict": "is_fraud is neither yes nor no",
    "no_direction": "direction is no known word for debit or credit",
    "unreadable_known_at": "known_at is not a date",
}


def _build_check(predicate: Callable[[pd.Series], object], reason: str) -> pa.Check:
    # Which rows failed is read from the check's output, so Pandera need not collect their values.
    return pa.Check(predicate, error=reason, ignore_na=False, n_failure_cases=1)


def _build_flag_columns(error_flags: pd.DataFrame) -> dict[str, pa.Column]:
    return {
        name: pa.Column(bool, _build_check(np.logical_not, _REASON_BY_FLAG[name]))
        for name in error_flags.columns
    }


def _build_date_range_checks(name: str, latest: pd.Timestamp) -> list[pa.Check]:
    return [
        _build_check(lambda times: ~(times < EARLIEST), f"{name} is before {MIN_YEAR}"),
        _build_check(
            lambda times: ~(times > latest),
            f"{name} is in the future, or far after the file's other dates",
        ),
    ]


def build_file_schema(parsed: Parsed) -> pa.DataFrameSchema:
    if isinstance(parsed.settings, SourceSettings):
        return build_transaction_schema(
            parsed.settings, parsed.faults, latest_plausible(parsed.fields["timestamp"])
        )
    return build_label_schema(parsed.faults)


def build_transaction_schema(
    settings: SourceSettings, error_flags: pd.DataFrame, latest: pd.Timestamp
) -> pa.DataFrameSchema:
    amount_checks = [
        _build_check(np.isfinite, "amount is not a number"),
        _build_check(lambda amounts: amounts.abs() < MAX_AMOUNT, "amount is implausibly large"),
    ]
    if (min_amount := settings.min_amount) is not None:
        amount_checks.append(
            _build_check(lambda amounts: amounts >= min_amount, "amount is below min_amount")
        )
    if (max_amount := settings.max_amount) is not None:
        amount_checks.append(
            _build_check(lambda amounts: amounts <= max_amount, "amount is above max_amount")
        )
    checks = {name: [_build_check(pd.notna, f"{name} is missing")] for name in settings.required}
    if allowed_types := settings.allowed_types:
        is_allowed = _build_check(
            lambda types: types.isna() | types.isin(allowed_types), "type is not in allowed_types"
        )
        checks.setdefault("type", []).append(is_allowed)
    timestamp_checks = [
        _build_check(pd.notna, "timestamp is not a date"),
        *_build_date_range_checks("timestamp", latest),
    ]
    # A row's reason is the first check that it fails, so the most informative checks come first.
    checks = {"timestamp": timestamp_checks, "amount": amount_checks} | {
        name: checks.get(name, []) for name in TEXT_FIELD_NAMES
    }
    columns = {
        name: pa.Column(DTYPES[FIELDS[name].type], column_checks, nullable=True)
        for name, column_checks in checks.items()
    }
    return pa.DataFrameSchema(
        _build_flag_columns(error_flags) | columns | {"is_fraud": pa.Column("boolean", nullable=True)}
    )


def build_label_schema(error_flags: pd.DataFrame) -> pa.DataFrameSchema:
    latest = pd.Timestamp.now("UTC") + YEAR
    key_check = _build_check(
        lambda keys: keys.isna() | keys.str.fullmatch("k[0-9a-f]{16}"), "alert_key has been altered"
    )
    has_transaction_reference = pa.Check(
        lambda rows: rows["transaction_id"].notna() | rows["key"].notna(),
        error="transaction_id is missing",
        ignore_na=False,
        n_failure_cases=1,
    )
    return pa.DataFrameSchema(
        {
            **_build_flag_columns(error_flags),
            "key": pa.Column(TEXT, key_check, nullable=True),
            "transaction_id": pa.Column(TEXT, nullable=True),
            "source": pa.Column(TEXT, nullable=True),
            "is_fraud": pa.Column("boolean", nullable=True),
            "known_at": pa.Column(TIME, _build_date_range_checks("known_at", latest), nullable=True),
        },
        has_transaction_reference,
    )
