"""Validate frames with Pandera, regardless of its global configuration and without quoting cell values."""

import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrors

Schema = pa.DataFrameSchema | type[pa.DataFrameModel]

# Pandera builds a frame and a message of all failures, so validating in chunks bounds the memory use.
_CHUNK_ROWS = 2**20


class SchemaViolationError(ValueError):
    """A table that nightaudit itself produced violates its schema."""


def enforce_schema(schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` unchanged, or raise `SchemaViolationError` if it violates `schema`."""
    if errors := _collect_errors(schema, frame):
        raise _make_violation_error(errors)
    return frame


def find_row_failures(schema: Schema, frame: pd.DataFrame) -> pd.Series:
    """Return the `error` of the first failed check of each invalid row, indexed like `frame`."""
    failures = [pd.Series(index=frame.index[:0], dtype="str")]
    for start in range(0, len(frame), _CHUNK_ROWS):
        for error in _collect_errors(schema, frame.iloc[start : start + _CHUNK_ROWS]):
            if not isinstance(error.check, pa.Check) or not isinstance(error.check_output, pd.Series):
                raise _make_violation_error([error])
            passed = error.check_output
            failures.append(pd.Series(error.check.error, passed.index[~passed.to_numpy(bool)], dtype="str"))
    reasons = pd.concat(failures)
    return reasons[~reasons.index.duplicated()].sort_index()


def _collect_errors(schema: Schema, frame: pd.DataFrame) -> list[SchemaError]:
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(frame.copy(deep=False), lazy=True, inplace=True)
        except SchemaErrors as errors:
            return errors.schema_errors
    return []


def _make_violation_error(errors: list[SchemaError]) -> SchemaViolationError:
    def describe_error(error: SchemaError) -> str:
        check = error.check
        column = error.failure_cases if check == "column_in_dataframe" else error.schema.name
        return f"{column} fails {check.error or check.name if isinstance(check, pa.Check) else check}"

    return SchemaViolationError("A table violates its schema: " + "; ".join(map(describe_error, errors)))
