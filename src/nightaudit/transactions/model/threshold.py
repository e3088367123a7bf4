"""The alert threshold. It comes from validation rows, and never from the batch that is being scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats
from nightaudit.settings.detector import ThresholdSettings
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import has_known_outcome
from nightaudit.transactions.model.manifest import Manifest
from nightaudit.transactions.model.sampling import VALIDATION_FOLD

_MARGIN = 1e-4
"""Keeps rounding from tipping the many rows that may share one score over the threshold."""


@dataclass(frozen=True)
class Threshold:
    value: float
    is_cost: bool = False
    note: str = ""
    """Why the rule could not be followed, if it could not."""


def build_validation_table(
    frame: pd.DataFrame, scores: Floats, is_outlier: Flags, parameters: Hyperparameters
) -> pd.DataFrame:
    """Return the validation rows of a training `frame`, from which any rule can set the threshold.

    `is_recent` marks the newer ones, and `is_inlier` the random sample of those without presumed frauds.
    """
    is_fraud = frame["is_fraud"].where(has_known_outcome(frame), is_outlier)
    table = frame[["weight", "is_fraud", "is_mature"]].assign(
        score=scores, is_inlier=frame["is_random"] & ~is_fraud
    )
    table = table[frame["fold"] == VALIDATION_FOLD].reset_index(drop=True)
    is_recent = table.index >= min(len(table) // 2, len(table) - parameters.min_threshold_rows)
    is_inlier = is_recent & table["is_inlier"]
    # Where nearly every row is a presumed fraud, the others cannot say what is normal.
    return table.assign(is_recent=is_recent, is_inlier=is_inlier if is_inlier.mean() > 0.05 else is_recent)


def compute_daily_row_count(frame: pd.DataFrame, parameters: Hyperparameters) -> float:
    """Return the mean number of transactions a day over the last `min_days` of a training `frame`."""
    times = to_microseconds(frame["timestamp"])
    ages = (times[-1] - times) // MICROSECONDS_PER_DAY
    is_recent = ages < parameters.min_days
    return float(frame["weight"][is_recent].sum() / min(ages[0] + 1, parameters.min_days))


def compute_threshold(
    validation: pd.DataFrame, rule: ThresholdSettings, manifest: Manifest, parameters: Hyperparameters
) -> Threshold:
    """Apply `rule`. One that needs more labels than there are falls back to the percentile."""
    if rule.rule == "alerts_per_day":
        recent = validation[validation["is_recent"]].sort_values("score", ascending=False)
        shares = recent["weight"].cumsum() / recent["weight"].sum()
        position = min(
            shares.searchsorted(rule.alerts_per_day / manifest.daily_row_count, "right"), len(recent) - 1
        )
        return Threshold(recent["score"].iloc[position] + _MARGIN)
    if rule.rule == "cost" and manifest.calibration:
        return Threshold(rule.review_cost, is_cost=True)
    if rule.rule == "precision":
        score = _find_score_at_precision(
            validation[validation["is_mature"]], rule.precision, parameters.min_cases
        )
        if score is not None:
            return Threshold(score - _MARGIN)

    causes = {
        "cost": "There are too few labels to calibrate probabilities for the cost rule",
        "precision": f"The held-out labels show no threshold with a precision of {rule.precision:g}",
    }
    note = f"{causes[rule.rule]}, so it is at percentile {rule.percentile:g}." if rule.rule in causes else ""
    # With this method the share of new rows above the percentile is unbiased, however few the scores are.
    score = np.percentile(validation["score"][validation["is_inlier"]], rule.percentile, method="weibull")
    return Threshold(float(score) + _MARGIN, note=note)


def _find_score_at_precision(rows: pd.DataFrame, precision: float, min_frauds: int) -> float | None:
    """Return the lowest score from which on `rows` reach `precision`, with enough frauds to be believed."""
    if rows["is_fraud"].sum() < min_frauds:
        return None
    counts = rows.assign(fraud_weight=rows["weight"] * rows["is_fraud"]).groupby("score").sum()[::-1].cumsum()
    is_reached = (counts["fraud_weight"] >= precision * counts["weight"]) & (
        counts["is_fraud"] >= min_frauds / 2
    )
    return float(counts.index[is_reached][-1]) if is_reached.any() else None
