"""Turns a run's scores and rule hits into alerts, and records them in the ledger."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nightaudit.storage.run import Run
from nightaudit.transactions.batch_scoring import ScoredPartitions
from nightaudit.transactions.features.reasons import fill_reasons
from nightaudit.transactions.history.alerts import (
    LIST_SEPARATOR,
    SCORE_COLUMNS,
    add_alerts,
    add_run_statistics,
    is_already_alerted,
)
from nightaudit.transactions.history.batches import mark_batches_scored
from nightaudit.transactions.history.outcomes import compute_initial_outcomes, update_outcomes
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import History, list_rescored_keys
from nightaudit.transactions.review.cases import assign_cases
from nightaudit.transactions.review.risk import format_risks
from nightaudit.transactions.review.rules import MAX_RELATED_PAYMENTS
from nightaudit.transactions.review.stored_rules import RuleEvaluation, apply_rules
from nightaudit.transactions.review.suppression import (
    add_weekly_totals,
    find_forced_alerts,
    is_similar_to_cleared,
)
from nightaudit.transactions.stored_datasets import list_pending_parts
from nightaudit.transactions.stored_model import StoredModel
from nightaudit.transactions.summary import RunStatistics
from nightaudit.workers import Workers, release_memory

_STORED_COLUMNS = ["transaction_id", "account_id", "source", "timestamp"]
_FLAGGED_DTYPES = {"key": "int64", "alert": "bool", "reasons": "str"} | dict.fromkeys(
    SCORE_COLUMNS, "float64"
)


@dataclass(frozen=True)
class ScoringResult:
    scores: Iterable[pd.DataFrame]
    """The transactions that were scored for the first time, in frames that can be iterated once.

    `account_id` is included only to mask their ids.
    """
    alerts: pd.DataFrame
    """Full rows with what raised them. A correction is included unless it was alerted before."""
    left_out: pd.DataFrame
    """Likewise the suppressed rows: above the threshold, similar to a cleared payment, and hit by no rule."""
    run_statistics: RunStatistics | None = None
    in_sample: bool = False
    ranked_by: str | None = None
    threshold_risk: str | None = None
    warnings: list[str] = field(default_factory=list)


def find_pending_rule_hits(run: Run, workers: Workers) -> RuleEvaluation:
    """Apply the rules to the transactions that have not been scored yet."""
    history = History(run.ledger)
    return apply_rules(history, run.settings, list_pending_parts(history), workers)


def record_scores(
    run: Run, model: StoredModel | None, scores: ScoredPartitions, hits: RuleEvaluation, in_sample: bool
) -> ScoringResult:
    """Store the alerts, and mark the pending batches as scored by `model`.

    `scores` cover all pending rows. They are empty if every such row has since been corrected.
    """
    ledger, history = run.ledger, History(run.ledger)
    pending_parts = list_pending_parts(history).iloc[: None if model else 0]
    pending_batches = pending_parts["batch"].unique().tolist()
    update_outcomes(ledger)
    flagged = _select_flagged(scores, find_forced_alerts(history, pending_parts), hits.table)
    candidates = _load_alert_candidates(run, pending_parts, flagged, hits.table)
    is_suppressed = candidates["alert"] & is_similar_to_cleared(ledger, candidates)
    detector = model.detector if model and pending_batches else None
    candidates = candidates.assign(
        by_model=candidates["alert"] & ~is_suppressed,
        left_out=is_suppressed & (candidates["rules"] == ""),
        risk=pd.array(format_risks(detector, candidates["score"]) if detector else [], "str"),
        outcome=compute_initial_outcomes(ledger, candidates),
    )
    entities = detector.manifest_.profile.entities if detector else []
    alerts = assign_cases(history, pending_parts, candidates[~candidates["left_out"]], entities)
    left_out = candidates[candidates["left_out"]].reindex(columns=alerts.columns).astype(alerts.dtypes)
    is_model_alert = flagged["alert"] & ~flagged["key"].isin(candidates.loc[is_suppressed, "key"])
    rescored_keys = list_rescored_keys(ledger, pending_batches)
    first_scores = _iter_first_scores(scores, rescored_keys, flagged.loc[is_model_alert, "key"])
    if not (model and detector):
        return ScoringResult(first_scores, alerts, left_out)

    mark_batches_scored(ledger, pending_batches, model.version, in_sample)
    release_memory()
    add_alerts(run, pd.concat([alerts, left_out]), model.version)
    statistics = RunStatistics(
        run=run.name,
        day=pd.Timestamp(pending_parts["newest"].max(), unit="us", tz=run.settings.timezone).date(),
        scored=scores.row_count,
        alerts=len(alerts),
        threshold=detector.threshold_,
        model_version=model.version,
        is_cost_threshold=detector.manifest_.is_cost_threshold,
    )
    add_run_statistics(ledger, statistics)
    # Under a cost threshold, the risk that raises an alert depends on the amount.
    [threshold_risk] = (
        [None] if statistics.is_cost_threshold else format_risks(detector, [detector.threshold_])
    )
    return ScoringResult(
        first_scores,
        alerts,
        left_out,
        statistics,
        in_sample,
        detector.ranked_by,
        threshold_risk,
        hits.warnings,
    )


def _select_flagged(
    scores: ScoredPartitions, forced_reasons: dict[int, str], hits: pd.DataFrame
) -> pd.DataFrame:
    """Return the scores and reasons of the rows above the threshold, in `forced_reasons` or in `hits`."""
    forced_keys = np.append(hits["key"], np.array(list(forced_reasons), np.int64))
    columns = list(_FLAGGED_DTYPES)
    frames = [
        frame.loc[frame["alert"] | frame["key"].isin(forced_keys), columns] for frame in scores.iter_frames()
    ]
    flagged = pd.concat([pd.DataFrame(columns=columns).astype(_FLAGGED_DTYPES), *frames], ignore_index=True)
    is_forced = flagged["key"].isin(forced_reasons)
    return flagged.astype(_FLAGGED_DTYPES).assign(
        alert=flagged["alert"] | is_forced,
        forced_reason=flagged["key"].map(forced_reasons).astype("str").fillna(""),
    )


def _load_alert_candidates(
    run: Run, pending_parts: pd.DataFrame, flagged: pd.DataFrame, hits: pd.DataFrame
) -> pd.DataFrame:
    """Return the full `flagged` rows that were not alerted before. Rule findings lead their reasons."""
    history = History(run.ledger)
    flagged = flagged[~is_already_alerted(run.ledger, flagged["key"])]
    rows = with_attempted_amounts(history.read_full_rows(pending_parts, flagged["key"].to_numpy()))
    rows = rows.merge(flagged, on="key")
    release_memory()
    hits_by_key: dict[int, list[tuple[str, str, list[int]]]] = {}
    for key, *hit in hits[["key", "rule", "finding", "others"]].itertuples(index=False):
        hits_by_key.setdefault(key, []).append(tuple(hit))
    rule_names, reasons, related_keys = [], [], []
    own_reasons = zip(rows.pop("forced_reason"), fill_reasons(rows["reasons"], rows), strict=True)
    for key, row_reasons in zip(rows["key"], own_reasons, strict=True):
        row_hits = hits_by_key.get(key, [])
        findings = [f"{rule}: {finding}" if finding else rule for rule, finding, _ in row_hits]
        rule_names.append(LIST_SEPARATOR.join(rule for rule, _, _ in row_hits))
        reasons.append(LIST_SEPARATOR.join(filter(None, [*findings, *row_reasons])))
        related = dict.fromkeys(other for _, _, others in row_hits for other in others)
        related_keys.append(list(related)[:MAX_RELATED_PAYMENTS])
    return add_weekly_totals(history, rows).assign(
        timestamp=rows["timestamp"].dt.tz_convert(run.settings.timezone),
        rules=pd.array(rule_names, "str"),
        reasons=pd.array(reasons, "str"),
        others=pd.Series(related_keys, rows.index, object),
    )


def _iter_first_scores(
    scores: ScoredPartitions, rescored_keys: list[int], alert_keys: pd.Series
) -> Iterator[pd.DataFrame]:
    """Yield the rows of scores.parquet. A corrected transaction is not published a second time."""
    for frame in scores.iter_frames(_STORED_COLUMNS):
        frame = frame.assign(alert=frame["key"].isin(alert_keys))
        yield frame.loc[~frame["key"].isin(rescored_keys), [*_STORED_COLUMNS, *SCORE_COLUMNS, "alert"]]
