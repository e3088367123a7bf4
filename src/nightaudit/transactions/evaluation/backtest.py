"""A backtest: past nights are replayed, and the scores are measured beside two simple rankings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from nightaudit.arrays import Flags, Floats
from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.dataset import TransactionDataset, subsample_rows
from nightaudit.transactions.evaluation.metrics import compute_average_precision, compute_card_precision
from nightaudit.transactions.evaluation.replay import Replay, replay_nights
from nightaudit.transactions.model.label_status import compute_label_status


class Ranking(Record):
    """The figures that need labels are None without them."""

    name: str
    alerts: int
    alerts_per_day: float
    amount_alerted: float
    average_precision: float | None = None
    roc_auc: float | None = None
    card_precision: float | None = None
    frauds_caught: int | None = None
    fraud_amount_caught: float | None = None


class ComponentResult(Record):
    """The average precision of one component of the score on its own."""

    name: str
    average_precision: float
    lowest: float
    highest: float
    """The range over its members, which differ in their seeds and in a third of their training rows."""


class RuleResult(Record):
    name: str
    hits: int
    amount: float
    judged: int
    """The number of hits whose outcome is known."""
    frauds: int
    precision: float | None


class Backtest(Record):
    transactions: int
    days: int
    judged: int
    """The number of transactions with mature labels. The figures that need labels count only these."""
    frauds: int
    fraud_amount: float
    retrains: int
    promotions: int
    ranked_by: list[str]
    """For each model that scored, its components and their shares."""
    rankings: list[Ranking]
    """nightaudit first. The others get as many alerts as it raised."""
    components: list[ComponentResult]
    notes: list[str]
    rules: list[RuleResult] = []


def run_backtest(
    dataset: TransactionDataset,
    settings: DetectorSettings,
    start: pd.Timestamp,
    retrain_days: int | None = None,
    capacity: int = 50,
) -> Backtest:
    """Train on what was known before `start`, score the rest, and measure that by the final labels."""
    replay = replay_nights(dataset, settings, start, retrain_days)
    period = EvaluationPeriod(read_labelled_rows(dataset, settings, start), capacity)
    is_alert = replay.scores["alert"].to_numpy()
    rankings = [period.measure_ranking("nightaudit", replay.scores["score"].to_numpy(), is_alert)]
    baselines = {
        "largest amount": period.rows["amount"],
        "isolation forest": replay.scores["isolation forest"],
    }
    for name, scores in baselines.items():
        is_top = scores.rank(method="first", ascending=False).to_numpy() <= is_alert.sum()
        rankings.append(period.measure_ranking(name, scores.to_numpy(), is_top))
    return Backtest(
        transactions=len(period.rows),
        days=period.day_count,
        judged=int(period.is_mature.sum()),
        frauds=int(period.is_fraud.sum()),
        fraud_amount=period.sum_amounts(period.is_fraud),
        retrains=replay.retrain_count,
        promotions=len(replay.ranked_by) - 1,
        ranked_by=replay.ranked_by,
        rankings=rankings,
        components=period.measure_components(replay),
        notes=[*period.list_notes(), *replay.warnings],
    )


def read_labelled_rows(
    dataset: TransactionDataset, settings: DetectorSettings, start: pd.Timestamp
) -> pd.DataFrame:
    """Return all rows from `start` on, with their label status. Earlier rows only show how labels arrive."""
    rows, labels = subsample_rows(dataset, settings.seed, keep_all_from=start.value // 1000)
    return rows.join(compute_label_status(rows, labels, settings.label_maturity_days))[
        rows["timestamp"] >= start
    ]


@dataclass(frozen=True)
class EvaluationPeriod:
    rows: pd.DataFrame
    capacity: int

    @property
    def day_count(self) -> int:
        return (self.rows["timestamp"].iloc[-1].date() - self.rows["timestamp"].iloc[0].date()).days + 1

    @property
    def is_mature(self) -> Flags:
        return self.rows["is_mature"].to_numpy()

    @property
    def is_fraud(self) -> Flags:
        return self.is_mature & self.rows["is_fraud"].to_numpy()

    @property
    def has_both_outcomes(self) -> bool:
        return bool(0 < self.is_fraud.sum() < self.is_mature.sum())

    def sum_amounts(self, selected: Flags) -> float:
        return float(np.abs(self.rows["amount"].to_numpy()[selected]).sum())

    def measure_ranking(self, name: str, scores: Floats, is_alert: Flags) -> Ranking:
        volume = Ranking(
            name=name,
            alerts=int(is_alert.sum()),
            alerts_per_day=is_alert.sum() / self.day_count,
            amount_alerted=self.sum_amounts(is_alert),
        )
        if not self.has_both_outcomes:
            return volume
        is_fraud, scores = self.is_fraud[self.is_mature], scores[self.is_mature]
        quality = {
            "average_precision": compute_average_precision(is_fraud, scores),
            "roc_auc": float(roc_auc_score(is_fraud, scores)),
            "card_precision": compute_card_precision(
                self.rows[self.is_mature], is_fraud, scores, self.capacity
            ),
            "frauds_caught": int((is_alert & self.is_fraud).sum()),
            "fraud_amount_caught": self.sum_amounts(is_alert & self.is_fraud),
        }
        return volume.model_copy(update=quality)

    def measure_components(self, replay: Replay) -> list[ComponentResult]:
        if not self.has_both_outcomes:
            return []
        is_fraud, results = self.is_fraud[self.is_mature], []
        for name, scores in replay.select_components().items():
            scores = scores[self.is_mature]
            mean, *members = (
                compute_average_precision(is_fraud, each) for each in (scores.mean(axis=1), *scores.T)
            )
            results.append(
                ComponentResult(name=name, average_precision=mean, lowest=min(members), highest=max(members))
            )
        return results

    def list_notes(self) -> list[str]:
        if not self.has_both_outcomes:
            return [
                "The period has no settled labels of both kinds, so only the alert volume can be given. "
                "Labels are settled on days that are fully labelled or, where frauds are reported whether "
                "alerted or not, older than label_maturity_days."
            ]
        if immature_count := int((~self.is_mature).sum()):
            return [
                f"The labels of {immature_count:,} transactions are not settled; they count as volume only."
            ]
        return []
