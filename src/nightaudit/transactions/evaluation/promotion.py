"""Whether a candidate replaces the current model.

There is one rule: both models score the candidate's validation rows as they would in a run, and the
candidate is promoted unless it finds the frauds among them clearly less well.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats
from nightaudit.summary import Comparison, Decision
from nightaudit.transactions.evaluation.metrics import compute_fraud_precisions
from nightaudit.transactions.extra_columns import normalize_column_name
from nightaudit.transactions.model.detector import FraudDetector
from nightaudit.transactions.model.label_status import count_cases, is_priority
from nightaudit.transactions.training import Candidate, DatasetSource

_MAX_ROWS, _MAX_INJECTED_ROWS = 20_000, 500
_MIN_FACTOR, _MAX_FACTOR = 3, 30
_MIN_CONFIRMED_FRAUDS = 5


@dataclass(frozen=True)
class Metric:
    """The mean of a value that each fraud has."""

    name: str
    tolerance: float
    """A loss up to this, or up to two standard errors, is no reason to keep the current model."""
    top_share: float | None = None
    """If given, a fraud's value is whether it ranks within this top share. Else it is its precision."""
    limitation: str = ""

    def compute_values(self, is_fraud: Flags, scores: Floats, weights: Floats) -> Floats:
        if self.top_share is None:
            return compute_fraud_precisions(is_fraud, scores, weights)
        others = ~is_fraud if not is_fraud.all() else is_fraud
        cutoff = np.quantile(
            scores[others], 1 - self.top_share, weights=weights[others], method="inverted_cdf"
        )
        return (scores[is_fraud] > cutoff) * 1.0


AVERAGE_PRECISION = Metric("average precision", tolerance=0.02)
# The current model chose the rows that were reviewed, so a finer metric would always favour it.
CONFIRMED_RECALL = Metric(
    "recall of confirmed frauds",
    tolerance=0.1,
    top_share=0.05,
    limitation="Too few labels are settled, so frauds that nobody has reported could not be tested.",
)
INJECTED_RECALL = Metric(
    "recall of injected anomalies",
    tolerance=0.1,
    top_share=0.01,
    limitation="Too few frauds are known, so only inflated amounts could be tested, and no real fraud.",
)


def decide_promotion(candidate: Candidate, current: FraudDetector | None) -> Decision:
    excluded_columns, figures = candidate.data.excluded_columns, []
    if not current:
        outcome, reason = "first", "There was no model to compare it with."
    elif _normalize_names(current.manifest_.profile.column_names) & _normalize_names(set(excluded_columns)):
        # A column that leaks the label makes a model look unbeatable.
        outcome, reason = "promoted", "The current model reads a column that is now left out."
    else:
        is_promoted, reason, figures = _compare_models(candidate, current)
        outcome = "promoted" if is_promoted else "kept"
    detector = candidate.detector
    sentences = [reason, f"The new model ranks by {detector.ranked_by}.", detector.manifest_.threshold_note]
    return Decision(
        outcome=outcome,
        reason=" ".join(filter(None, sentences)),
        warnings=[warning for warning in excluded_columns.values() if warning],
        figures=figures + _describe_validation_rows(candidate),
        curves=detector.loss_curves_,
    )


def apply_promotion_rule(metric: Metric, new: Floats, old: Floats, case_count: int) -> tuple[bool, str]:
    """Compare the values of the same frauds under the candidate (`new`) and the current model (`old`)."""
    loss, standard_error = old.mean() - new.mean(), np.std(new - old) / np.sqrt(case_count)
    is_promoted = bool(loss <= max(metric.tolerance, 2 * standard_error))
    if loss <= 0:
        verdict = "as good or better"
    else:
        verdict = (
            "not clearly worse, so the newer model is taken" if is_promoted else "the current model stays"
        )
    figures = f"{metric.name} is {new.mean():.3f}, against the current model's {old.mean():.3f}"
    return is_promoted, f"On held-out rows, {figures}: {verdict}. {metric.limitation}".strip()


def _compare_models(candidate: Candidate, current: FraudDetector) -> tuple[bool, str, list[Comparison]]:
    metric, rows = _choose_metric(candidate)
    dataset, features = candidate.dataset, candidate.data.features.loc[rows.index]
    if metric is INJECTED_RECALL:
        amounts = _draw_injected_amounts(rows, candidate.detector)
        rows, dataset = (
            rows.assign(is_fraud=rows["key"].isin(amounts.index)),
            replace(dataset, amount_overrides=amounts),
        )
        features = DatasetSource(dataset).compute_features(rows, candidate.data.feature_set)
    new = candidate.detector.score_features(features)
    old = current.score_features(
        DatasetSource(dataset).compute_features(rows, current.manifest_.create_feature_set())
    )

    is_fraud, weights = rows["is_fraud"].to_numpy(), rows["weight"].to_numpy()
    values = [metric.compute_values(is_fraud, each["score"].to_numpy(), weights) for each in (new, old)]
    is_promoted, reason = apply_promotion_rule(metric, *values, case_count=count_cases(rows[is_fraud]))
    rates = [weights @ (each["alert"] & ~is_fraud) / max(weights @ ~is_fraud, 1) for each in (new, old)]
    figures = [
        Comparison(name=metric.name, candidate=float(values[0].mean()), current=float(values[1].mean())),
        Comparison(name="share of ordinary rows alerted", candidate=rates[0], current=rates[1]),
    ]
    return is_promoted, reason, figures


def _choose_metric(candidate: Candidate) -> tuple[Metric, pd.DataFrame]:
    """Return the finest metric that the labels allow, and the validation rows to compute it on."""
    rows = candidate.data.frame[candidate.data.is_validation]
    if (
        count_cases(rows[rows["is_mature"] & rows["is_fraud"]])
        >= candidate.detector.hyperparameters.min_cases
    ):
        metric, rows = AVERAGE_PRECISION, rows[rows["is_mature"]]
    else:
        metric = CONFIRMED_RECALL if rows["is_fraud"].sum() >= _MIN_CONFIRMED_FRAUDS else INJECTED_RECALL
    step, is_kept = len(rows) // _MAX_ROWS + 1, is_priority(rows)
    rows = rows.assign(weight=rows["weight"].where(is_kept, step * rows["weight"]))
    return metric, rows[is_kept | (np.arange(len(rows)) % step == 0)]


def _draw_injected_amounts(rows: pd.DataFrame, detector: FraudDetector) -> pd.Series:
    """Return inflated amounts for up to a twentieth of `rows`, by key."""
    random = np.random.default_rng(detector.settings.seed)
    selected = rows.take(random.permutation(len(rows))[: np.clip(len(rows) // 20, 1, _MAX_INJECTED_ROWS)])
    factors = np.exp(random.uniform(np.log(_MIN_FACTOR), np.log(_MAX_FACTOR), len(selected)))
    return selected.set_index("key")["amount"].clip(lower=detector.manifest_.profile.median_amount) * factors


def _describe_validation_rows(candidate: Candidate) -> list[Comparison]:
    rows = candidate.data.frame[candidate.data.is_validation]
    figures = {
        "held-out rows": len(rows),
        "share of them labelled": np.average(rows["is_labelled"], weights=rows["weight"]),
        "settled cases of fraud among them": count_cases(rows[rows["is_mature"] & rows["is_fraud"]]),
    }
    return [Comparison(name=name, candidate=float(value)) for name, value in figures.items()]


def _normalize_names(names: set[str]) -> set[str]:
    return set(map(normalize_column_name, names))
