"""Metrics of a ranking."""

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats


def compute_fraud_precisions(is_fraud: Flags, scores: Floats, weights: Floats | None = None) -> Floats:
    """Return, for each fraud, the precision among the rows that score at least as high."""
    weights, order = np.ones(len(scores)) if weights is None else weights, np.argsort(-scores)
    last_ties = np.searchsorted(-scores[order], -scores[is_fraud], "right") - 1
    return np.cumsum((weights * is_fraud)[order])[last_ties] / np.cumsum(weights[order])[last_ties]


def compute_average_precision(is_fraud: Flags, scores: Floats) -> float:
    return float(compute_fraud_precisions(np.asarray(is_fraud), np.asarray(scores)).mean())


def compute_card_precision(rows: pd.DataFrame, is_fraud: Flags, scores: Floats, capacity: int) -> float:
    """Return the share of defrauded accounts among each day's `capacity` highest. Each counts only once."""
    days = rows["timestamp"].dt.tz_localize(None).dt.normalize()
    accounts = rows["account"].where(rows["account"] != 0, rows["key"])
    table = pd.DataFrame({"day": days, "account": accounts, "score": scores, "is_fraud": is_fraud})
    detected, precisions = np.zeros(0, np.int64), []
    for _, day in table.groupby(["day", "account"], as_index=False).max().groupby("day"):
        reviewed = day[~day["account"].isin(detected)].nlargest(capacity, "score")
        detected = np.append(detected, reviewed.loc[reviewed["is_fraud"], "account"])
        precisions.append(reviewed["is_fraud"].sum() / capacity)
    return float(np.mean(precisions))
