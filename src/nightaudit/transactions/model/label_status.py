"""What the newest labels say about each row, including the rows that have none."""

import numpy as np
import pandas as pd

from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.label_events import NEVER, LabelEvents

_COMPLETE_SHARE = 0.9


def compute_label_status(rows: pd.DataFrame, labels: pd.DataFrame, maturity_days: float) -> pd.DataFrame:
    """Return four Boolean columns for `rows`, which are in time order and may have a sampling `weight`.

    - `is_fraud`, `is_labelled`: from the row's newest label.
    - `is_mature`: all frauds among these rows are known, so the others are legitimate. That holds on fully
      labelled days and, if frauds are reported whether or not they were alerted, after `maturity_days`.
    - `is_observed`: the row lies between the first and the last labelled day.
    """
    events = LabelEvents.from_labels(rows, labels)
    newest = events.take(events.reversed_at == NEVER)
    is_fraud, is_labelled, is_mature, is_observed = np.zeros((4, len(rows)), bool)
    is_fraud[newest.row_indices], is_labelled[newest.row_indices] = newest.is_fraud, True
    if is_labelled.any():
        times = to_microseconds(rows["timestamp"])
        days = (times - times[0]) // MICROSECONDS_PER_DAY
        weights = rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))
        is_complete = np.bincount(days, is_labelled * weights) >= _COMPLETE_SHARE * np.bincount(days, weights)
        is_observed = (days >= days[is_labelled].min()) & (days <= days[is_labelled].max())
        # Verdicts cover alerts and have both outcomes. A list of chargebacks names frauds among all rows.
        is_audited = is_complete & (np.bincount(days, is_labelled & ~is_fraud) > 0)
        is_alerted = rows["key"].isin(labels["key"][labels["alerted"]]).to_numpy()
        is_external = is_labelled & ~is_audited[days] & ~is_alerted
        has_chargebacks = weights[is_external & is_fraud].sum() > _COMPLETE_SHARE * weights[is_external].sum()
        is_old = is_observed & (times <= times[-1] - maturity_days * MICROSECONDS_PER_DAY)
        is_mature = (is_old & (has_chargebacks | is_complete[days])) | (is_complete[days] & is_labelled)
    columns = {"is_fraud": is_fraud, "is_labelled": is_labelled, "is_mature": is_mature}
    return pd.DataFrame(columns | {"is_observed": is_observed}, rows.index)


def has_known_outcome(status: pd.DataFrame) -> pd.Series:
    return status["is_labelled"] | status["is_mature"]


def is_priority(status: pd.DataFrame) -> pd.Series:
    """Return whether each row is a fraud or has a verdict. Those are too few to subsample."""
    return status["is_fraud"] | (status["is_labelled"] & ~status["is_mature"])


def count_cases(rows: pd.DataFrame) -> int:
    """Count the distinct pairs of account and day. A row without an account is a case of its own."""
    days = to_microseconds(rows["timestamp"]) // MICROSECONDS_PER_DAY
    pairs = pd.DataFrame({"day": days, "account": rows["account"].to_numpy()})
    return int((~pairs.duplicated() | (pairs["account"] == 0)).sum())
