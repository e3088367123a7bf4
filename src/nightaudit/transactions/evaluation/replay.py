"""Replays past nights through the nightly run's own training, promotion and scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from nightaudit.arrays import Floats
from nightaudit.errors import InsufficientDataError, UsageError
from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.batch_scoring import score_rows
from nightaudit.transactions.dataset import TransactionDataset
from nightaudit.transactions.evaluation.promotion import decide_promotion
from nightaudit.transactions.model.detector import FraudDetector
from nightaudit.transactions.training import train_candidate

_FOREST_INPUTS = "^(?:amount/size|account/(?:amount|daily_amount|velocity))/"
_MEMBER_SEPARATOR = " #"


@dataclass(frozen=True)
class Replay:
    scores: pd.DataFrame
    """For every row from the start on: score, alert, the isolation forest's score, and each member's."""
    retrain_count: int
    ranked_by: list[str]
    """Of each model that was promoted."""
    warnings: list[str]

    def select_components(self) -> dict[str, Floats]:
        """Return the scores (rows, members) of each component that all promoted models had."""
        members = self.scores.filter(like=_MEMBER_SEPARATOR).dropna(axis=1)
        names = dict.fromkeys(str(column).partition(_MEMBER_SEPARATOR)[0] for column in members)
        return {name: members.filter(regex=f"^{name}{_MEMBER_SEPARATOR}").to_numpy() for name in names}


def replay_nights(
    dataset: TransactionDataset, settings: DetectorSettings, start: pd.Timestamp, retrain_days: int | None
) -> Replay:
    """A score depends on no later row or label, so all the nights of one model are scored at once."""
    if (newest := dataset.find_newest_timestamp()) is None or newest < start:
        raise UsageError(f"There are no transactions from {start:%Y-%m-%d} on. Choose an earlier start.")
    step = pd.Timedelta(days=retrain_days or (newest - start).days + 1)
    current: FraudDetector | None = None
    score_baseline, scores, ranked_by, warnings = None, [], [], []
    for period_start in pd.date_range(start, newest, freq=step):
        period = dataset.truncate_at(period_start + step)
        if (last := period.find_newest_timestamp()) is None or last < period_start:
            continue
        try:
            candidate = train_candidate(dataset.truncate_at(period_start).exclude_future_labels(), settings)
        except InsufficientDataError as error:
            if not current:
                raise InsufficientDataError(
                    f"Before {start:%Y-%m-%d}: {error} Choose a later start."
                ) from None
        else:
            decision = decide_promotion(candidate, current)
            warnings += decision.warnings
            score_baseline = score_baseline or _fit_baseline(
                candidate.data.features[candidate.data.is_reference], settings
            )
            if not current or decision.outcome == "promoted":
                current = candidate.detector
                ranked_by.append(current.ranked_by)
            del candidate
        assert score_baseline
        plan, score = (
            current.manifest_.create_feature_set(),
            partial(_score_partition, current, score_baseline),
        )
        scores.append(score_rows(period, period.select_since(period_start), plan, score).to_frame())
    return Replay(pd.concat(scores), len(scores) - 1, ranked_by, list(dict.fromkeys(warnings)))


def _fit_baseline(features: pd.DataFrame, settings: DetectorSettings) -> Callable[[pd.DataFrame], Floats]:
    """Fit an isolation forest on the amount and the account's velocity, and return its score function."""
    inputs = features.filter(regex=_FOREST_INPUTS).fillna(0)
    forest, columns = IsolationForest(random_state=settings.seed).fit(inputs), inputs.columns
    return lambda rows: -forest.score_samples(rows.reindex(columns=columns).fillna(0))


def _score_partition(
    detector: FraudDetector, score_baseline: Callable[[pd.DataFrame], Floats], features: pd.DataFrame
) -> pd.DataFrame:
    components = detector.scorer_.compute_component_scores(detector.scorer_.compute_inputs(features))
    members = {
        f"{name}{_MEMBER_SEPARATOR}{number}": values.astype(np.float32)
        for name, scores in components.items()
        for number, values in enumerate(scores.T)
    }
    results = detector.score_features(features)[["score", "alert"]]
    return results.assign(**members, **{"isolation forest": score_baseline(features)})
