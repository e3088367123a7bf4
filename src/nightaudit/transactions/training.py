"""Trains a candidate detector on a dataset of any size."""

from dataclasses import dataclass

import pandas as pd

from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.batch_scoring import compute_features
from nightaudit.transactions.dataset import RowSelection, TransactionDataset, subsample_rows
from nightaudit.transactions.feature_plan import FeaturePlan
from nightaudit.transactions.model.detector import FraudDetector
from nightaudit.transactions.model.training_set import TrainingSet


@dataclass(frozen=True)
class DatasetSource:
    """Implements TrainingSource."""

    dataset: TransactionDataset

    def list_rows(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        return subsample_rows(self.dataset, seed)

    def read_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.dataset.read_rows(
            RowSelection.from_rows(rows), self.dataset.source.read_extra_column_names()
        )

    def compute_features(self, rows: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
        features = compute_features(self.dataset, RowSelection.from_rows(rows), plan)
        # On a frame with this many blocks, `assign` would print a PerformanceWarning.
        return pd.concat([features, rows["timestamp"].set_axis(features.index)], axis=1)


@dataclass(frozen=True)
class Candidate:
    """A trained detector, with what it takes to compare it with the current one."""

    detector: FraudDetector
    dataset: TransactionDataset
    data: TrainingSet


def train_candidate(dataset: TransactionDataset, settings: DetectorSettings) -> Candidate:
    """Raises InsufficientDataError or TrainingFailedError."""
    detector = FraudDetector(settings)
    data = TrainingSet.from_source(DatasetSource(dataset), settings, detector.hyperparameters)
    return Candidate(detector.fit_training_set(data), dataset, data)
