"""Measures the fraud ranking on labelled public data sets, in one process and without a workspace.

DIRECTORY holds each data set as NAME.parquet, with nightaudit's field names.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nightaudit import FraudDetector
from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.evaluation.metrics import compute_average_precision
from nightaudit.transactions.model.frames import FrameData
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.training_set import TrainingSet

DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Period:
    """A label arrives with the first batch that starts `label_days` full days after its transaction."""

    start: str
    batch_count: int
    batch_days: float
    label_days: int = 7
    excludes_known_cards: bool = False
    """As in the Fraud Detection Handbook, cards with a recent known fraud are not evaluated."""


PERIODS = {
    "ieee": (Period("2017-12-16", 3, 2, 4), Period("2017-12-22", 4, 2)),
    "stone": (Period("2015-05-10", 3, 3, 1), Period("2015-05-19", 4, 3)),
    "forte": (Period("2025-06-25", 3, 7, 3), Period("2025-07-16", 3, 15)),
    "featurespace": (Period("2017-05-04", 4, 30), Period("2017-09-01", 5, 30)),
    "mercado_libre": (Period("2020-03-31", 2, 4), Period("2020-04-08", 3, 4)),
    "adyen": (Period("2015-08-23", 2, 14, 14), Period("2015-09-20", 3, 14, 14)),
    "ulb": (Period("2013-09-01 14:00", 1, 10 / 24, 0), Period("2013-09-02", 1, 1, 0)),
    "handbook": (Period("2018-07-18", 7, 1, 7, True), Period("2018-08-08", 7, 1, 7, True)),
    "sparkov": (Period("2020-03-27", 4, 7), Period("2020-05-01", 4, 7)),
    "pcard": (Period("2010-06-02", 3, 30), Period("2010-09-01", 4, 30)),
    "banksim": (Period("2013-03-02", 2, 30), Period("2013-05-01", 2, 30)),
}
"""For each data set, a period for tuning and the later test period."""


class Experiment:
    """One data set and period. Rows are indexed by their position in the file."""

    def __init__(self, rows: pd.DataFrame, period: Period, detector: FraudDetector) -> None:
        self.start, length = pd.Timestamp(period.start, tz="UTC"), period.batch_days * DAY
        times = rows["timestamp"].dt.tz_localize("UTC")
        self.rows = rows = rows.assign(timestamp=times)[times < self.start + period.batch_count * length]
        self.rows.index = pd.RangeIndex(len(rows))
        times, self.detector = rows["timestamp"], detector
        self.batch_starts = self.start + (times - self.start) // length * length
        known_at = self.start + ((times + period.label_days * DAY - self.start) // length + 1) * length
        self.labels = rows[["transaction_id", "is_fraud"]].assign(known_at=known_at)
        self.is_tested = times >= self.start
        if period.excludes_known_cards:
            is_recent_fraud = (rows["is_fraud"] == 1) & (times >= self.start - 14 * DAY)
            self.is_tested &= ~(
                known_at.where(is_recent_fraud).groupby(rows["account_id"]).transform("min") <= times
            )

    def fit_until(self, end: pd.Timestamp, labels: pd.DataFrame | None) -> FrameData:
        data = FrameData.from_frames([self.rows.drop(columns="is_fraud")], labels)
        history = FrameData(
            data.rows[data.rows["timestamp"] < end], data.labels[data.labels["known_at"] <= end]
        )
        detector = self.detector
        detector.fit_training_set(
            TrainingSet.from_source(history, detector.settings, detector.hyperparameters)
        )
        return data

    def compute_features(self, data: FrameData, selected: pd.Series) -> pd.DataFrame:
        rows = data.rows[selected[data.rows.index].to_numpy()]
        return data.compute_features(rows, self.detector.manifest_.create_feature_set()).set_axis(rows.index)

    def iter_metrics(self, labels: pd.DataFrame | None) -> Iterator[tuple[str, float]]:
        """Train once before the period, and measure the score and each of its components."""
        features = self.compute_features(self.fit_until(self.start, labels), self.is_tested)
        rows, scorer = self.rows.loc[features.index], self.detector.scorer_
        is_fraud, results = rows["is_fraud"].to_numpy() == 1, self.detector.score_features(features)
        yield "average precision", compute_average_precision(is_fraud, results["score"].to_numpy())
        inputs = scorer.compute_inputs(features)
        if labels is None:
            is_kept = [not name.startswith("autoencoder") for name in scorer.state.anomaly.terms]
            yield (
                "without the autoencoder",
                compute_average_precision(is_fraud, inputs.anomaly_terms @ is_kept),
            )
            return
        for name, scores in scorer.compute_component_scores(inputs).items():
            yield f"{name} alone", compute_average_precision(is_fraud, scores.mean(axis=1))
        fraud_amounts = rows["amount"].abs().to_numpy() * is_fraud
        yield (
            "value recall",
            fraud_amounts[select_reviewed(results["expected_loss"])].sum() / fraud_amounts.sum(),
        )
        yield "probabilities / frauds", results["probability"].sum() / is_fraud.sum()

    def measure_with_verdicts(self) -> float:
        """The top of each batch is labelled at once and retrained on. Each batch is ranked by itself."""
        data, is_batch = self.fit_until(self.start, None), self.rows["timestamp"] < self.start
        scores, verdicts = pd.Series(0.0, self.rows.index), []
        for batch_start in [None, *self.batch_starts[self.is_tested].drop_duplicates().sort_values()]:
            if batch_start:
                verdicts.append(
                    self.labels.loc[select_reviewed(scores[is_batch])].assign(
                        known_at=batch_start, alerted=True
                    )
                )
                data, is_batch = (
                    self.fit_until(batch_start, pd.concat(verdicts)),
                    self.batch_starts == batch_start,
                )
            features = self.compute_features(data, is_batch)
            scores[features.index] = self.detector.score_features(features)["score"].to_numpy()
        ranks = scores.groupby(self.batch_starts).rank(pct=True)[self.is_tested]
        return compute_average_precision(
            self.rows["is_fraud"][self.is_tested].to_numpy() == 1, ranks.to_numpy()
        )


def select_reviewed(scores: pd.Series) -> pd.Index:
    """Return the top 1% of `scores`, and at least 20 rows."""
    return scores.nlargest(max(20, len(scores) // 100)).index


def add_noise_columns(rows: pd.DataFrame) -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = {f"noise{n}": random.normal(size=len(rows)).round(3) for n in range(12)}
    words = {
        f"word{n}": np.strings.add("w", random.integers(3**n, size=len(rows)).astype(str))
        for n in range(1, 9)
    }
    return rows.assign(**numbers, **words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("mode", choices=["none", "verdicts", "labels"])
    parser.add_argument("names", nargs="*", choices=PERIODS, help="default: all")
    parser.add_argument("--earlier", action="store_true", help="use the periods for tuning")
    parser.add_argument("--noise", action="store_true", help="add twenty columns of noise")
    parser.add_argument("--settings", type=json.loads, default={}, help="keys of [detector], as JSON")
    parser.add_argument("--hyperparameters", type=json.loads, default={}, help="as JSON")
    args = parser.parse_args()

    results = {}
    for name in args.names or PERIODS:
        rows = pd.read_parquet(args.directory / f"{name}.parquet")
        detector = FraudDetector(DetectorSettings(**args.settings), Hyperparameters(**args.hyperparameters))
        experiment = Experiment(
            add_noise_columns(rows) if args.noise else rows, PERIODS[name][not args.earlier], detector
        )
        if args.mode == "verdicts":
            results[name] = {"average precision": experiment.measure_with_verdicts()}
        else:
            results[name] = dict(
                experiment.iter_metrics(experiment.labels if args.mode == "labels" else None)
            )
        print(name, {metric: round(float(value), 4) for metric, value in results[name].items()}, flush=True)
    table = pd.DataFrame(results)
    print(table.assign(**{"geometric mean": np.exp(np.log(table).mean(axis=1))}).round(3).to_string())


if __name__ == "__main__":
    main()
