"""Which extra columns a detector reads. Columns that leak the label are excluded."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags
from nightaudit.parsing.cells import format_for_message
from nightaudit.settings.sources import Role
from nightaudit.transactions.extra_columns import (
    EXTRA_PREFIX,
    ExtraColumn,
    encode_categories,
    infer_columns,
    normalize_column_name,
    parse_numeric_column,
)
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.model.label_status import has_known_outcome

MAX_COLUMNS: dict[Role, int] = {"identifier": 12, "number": 300, "category": 100}
"""Each identifier costs a shuffle of the history. The columns with the fewest blanks are taken."""

_MIN_FRAUDS, _MIN_LEGITIMATE_ROWS = 5, 20


def select_columns(
    rows: pd.DataFrame, frame: pd.DataFrame, roles: Mapping[str, Role]
) -> tuple[list[ExtraColumn], dict[str, str]]:
    """Return the columns to read, and the excluded ones with a warning for those that `check` cannot foresee.

    `rows` are the rows of the training `frame`, with their extra columns as categoricals.
    """
    configured = set(map(normalize_column_name, roles))
    inferred = infer_columns(rows, roles)
    excluded = {column.name: "" for column in inferred if column.role == "ignore" and column.why != "empty"}
    candidates = sorted(
        (column for column in inferred if column.role != "ignore"),
        key=lambda each: (
            normalize_column_name(each.name) not in configured,
            -rows[EXTRA_PREFIX + each.name].count(),
        ),
    )
    selected, counts = [], Counter[Role]()
    for column in candidates:
        prefix = f'The column "{format_for_message(column.name)}" is left out:'
        is_configured = normalize_column_name(column.name) in configured
        if not is_configured and _leaks_label(rows[EXTRA_PREFIX + column.name], column, frame):
            excluded[column.name] = (
                f"{prefix} it gives the frauds away, so it seems to be filled in after the fact. "
                "If it is known at the time of payment, name it in `roles` under [detector]."
            )
        elif counts[column.role] >= MAX_COLUMNS[column.role]:
            excluded[column.name] = (
                f"{prefix} only {MAX_COLUMNS[column.role]} can be read in the role {column.role}."
            )
        else:
            selected.append(column)
            counts[column.role] += 1
    return selected, excluded


def _leaks_label(cells: pd.Series, column: ExtraColumn, frame: pd.DataFrame) -> bool:
    """Return whether being filled, being blank or having some value predicts fraud implausibly well."""
    is_fraud, weights, is_random = (frame[name].to_numpy() for name in ("is_fraud", "weight", "is_random"))
    if is_fraud.sum() < _MIN_FRAUDS:
        return False
    is_counted = has_known_outcome(frame).to_numpy()
    if np.count_nonzero(is_counted & ~is_fraud) < _MIN_LEGITIMATE_ROWS:
        is_counted = frame["is_observed"].to_numpy()
    times, codes = to_microseconds(frame["timestamp"]), encode_categories(cells)
    is_newest = times >= np.quantile(times, 0.95)

    def predicts_fraud(condition: Flags, min_precision: float, min_recall: float) -> bool:
        recall = np.mean(condition[is_fraud])
        if recall < max(_MIN_FRAUDS / is_fraud.sum(), 0.1) or np.average(condition, weights=weights) > 0.25:
            return False
        precision, other_rate = (
            weights[mask & is_fraud].sum() / max(weights[mask & is_counted].sum(), 1)
            for mask in (condition, ~condition)
        )
        # A value that is filled in later is still missing from the newest rows.
        expected_count = condition[is_random & ~is_newest].mean() * np.count_nonzero(is_random & is_newest)
        is_late = expected_count >= 5 and condition[is_random & is_newest].sum() <= expected_count / 5
        is_accurate = precision >= min_precision and recall >= min_recall and precision > 2 * other_rate
        return bool(is_accurate or (is_late and precision > 10 * other_rate))

    if predicts_fraud(codes > 0, 0.5, 0.25) or predicts_fraud(codes == 0, 0.8, 0.5):
        return True
    if column.role == "number":
        codes, _ = pd.factorize(parse_numeric_column(cells, column) + 0.0, use_na_sentinel=False)
        return predicts_fraud(codes != np.bincount(codes).argmax(), 0.8, 0.5)
    fraud_counts, counts = (np.bincount(codes, weights * mask) for mask in (is_fraud, is_counted))
    return column.role == "category" and predicts_fraud((fraud_counts > 0.8 * counts)[codes], 0.8, 0.5)
