"""Group the alerts of several accounts into one case when they share a value.

The value is a counterparty, an identifier, or a category that the model has not seen, such as a renamed
department.
"""

import numpy as np
import pandas as pd

from nightaudit.transactions.extra_columns import (
    EXTRA_PREFIX,
    encode_categories,
    list_extra_columns,
    normalize_column_name,
)
from nightaudit.transactions.features.profile import Entity
from nightaudit.transactions.history.transactions import History

MIN_CASE_ACCOUNTS = 5
CASE_WINDOW = pd.Timedelta(days=7)
_MIN_ALERT_RATE_LIFT, _SUFFICIENT_ALERT_RATE = 5, 0.2


def assign_cases(
    history: History, scored_parts: pd.DataFrame, alerts: pd.DataFrame, entities: list[Entity]
) -> pd.DataFrame:
    """Add `shared_column` and `shared_value` to `alerts`. Both are null outside a multi-account case.

    `scored_parts` are the history parts that this run scored, and `entities` come from the model's profile.
    """
    candidates = _find_candidate_columns(alerts, entities)
    cases = pd.DataFrame(index=alerts.index, columns=["shared_column", "shared_value"], dtype="str")
    if not (candidates or _is_in_cluster(alerts, alerts["counterparty_id"]).any()):
        return alerts.join(cases)

    names, alerted_values = ["counterparty", *candidates], [alerts["counterparty_id"], *candidates.values()]
    payment_counts, row_count = np.zeros((len(names), len(alerts))), 0
    for files in history.get_files(scored_parts).split_into_chunks():
        rows = files.read(["counterparty_id"], extra_columns=list(candidates))
        row_count += len(rows)
        for counts, values, (_, all_values) in zip(payment_counts, alerted_values, rows.items(), strict=True):
            counts += values.map(all_values.value_counts()).fillna(0).to_numpy(float)
    columns = {
        name: _mask_low_alert_rates(values, counts, row_count)
        for name, values, counts in zip(names, alerted_values, payment_counts, strict=True)
    }
    # Fraud from one device may span several counterparties, so the column with the largest cluster is first.
    for name, values in sorted(columns.items(), key=lambda item: -_get_max_cluster_size(alerts, item[1])):
        unassigned_values = values.where(cases["shared_value"].isna())
        is_member = _is_in_cluster(alerts, unassigned_values)
        cases.loc[is_member, "shared_column"] = name
        cases.loc[is_member, "shared_value"] = unassigned_values[is_member]
    return alerts.join(cases)


def _find_candidate_columns(alerts: pd.DataFrame, entities: list[Entity]) -> dict[str, pd.Series]:
    """Return the identifier and category columns that contain a cluster, with known categories masked."""
    extra_cells = {normalize_column_name(name): alerts[name] for name in list_extra_columns(alerts.columns)}
    columns = {
        entity.column_name: cells.mask(cells.isin(entity.shares))
        for entity in entities
        if entity.kind in ("identifier", "category")
        and (cells := extra_cells.get(normalize_column_name(EXTRA_PREFIX + entity.column_name))) is not None
    }
    return {name: cells for name, cells in columns.items() if _is_in_cluster(alerts, cells).any()}


def _get_max_cluster_size(alerts: pd.DataFrame, values: pd.Series) -> int:
    return max(values[_is_in_cluster(alerts, values)].value_counts(), default=0)


def _is_in_cluster(alerts: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Mark the `values` on which `MIN_CASE_ACCOUNTS` accounts had their first alert within `CASE_WINDOW`.

    Without the window, any counterparty would reach that count in a run that covers several months.
    """
    codes = pd.Series(encode_categories(values.astype("category")), alerts.index)
    first_alerts = alerts[["account", "timestamp"]].assign(code=codes)[codes > 0]
    first_alerts = first_alerts.sort_values("timestamp").drop_duplicates(["code", "account"])
    window_starts = first_alerts.groupby("code")["timestamp"].shift(MIN_CASE_ACCOUNTS - 1)
    return codes.isin(first_alerts.loc[first_alerts["timestamp"] - window_starts <= CASE_WINDOW, "code"])


def _mask_low_alert_rates(values: pd.Series, payment_counts: np.ndarray, row_count: int) -> pd.Series:
    """Set to null the `values` whose alert count is explained by their volume, as at a large merchant.

    `payment_counts` has, for each alert, how many of the `row_count` scored rows share its value.
    """
    alert_rates = values.map(values.value_counts()) / payment_counts
    min_alert_rate = min(_MIN_ALERT_RATE_LIFT * len(values) / row_count, _SUFFICIENT_ALERT_RATE)
    return values.where(alert_rates >= min_alert_rate)
