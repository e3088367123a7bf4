"""The training frame together with its features, built from any source of transactions."""

from dataclasses import dataclass
from typing import Protocol, Self

import pandas as pd

from nightaudit.arrays import Flags
from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.feature_plan import FeaturePlan
from nightaudit.transactions.features.feature_set import FeatureSet
from nightaudit.transactions.features.profile import Profile
from nightaudit.transactions.model.column_selection import select_columns
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.sampling import VALIDATION_FOLD, FoldSplitter, sample_training_frame


class TrainingSource(Protocol):
    """Transactions and labels, in memory or stored. `rows` arguments are in time order."""

    def list_rows(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a sample that fits in memory (key, account, timestamp, amount, weight), and their labels."""
        ...

    def read_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with all fields, and with their extra columns as categoricals."""
        ...

    def compute_features(self, rows: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
        """Return the features of `rows` and their `timestamp`, computed on the whole history."""
        ...


@dataclass(frozen=True)
class TrainingSet:
    frame: pd.DataFrame
    """It has TRAINING_SCHEMA."""
    features: pd.DataFrame
    feature_set: FeatureSet
    splitter: FoldSplitter
    excluded_columns: dict[str, str]
    """The extra columns that must not be read, each with a warning or ""."""

    @classmethod
    def from_source(
        cls, source: TrainingSource, settings: DetectorSettings, parameters: Hyperparameters
    ) -> Self:
        frame, splitter = sample_training_frame(*source.list_rows(settings.seed), settings, parameters)
        rows = source.read_rows(frame)
        columns, excluded_columns = select_columns(rows, frame, settings.roles)
        profile = Profile.fit(rows[_select_reference_rows(frame)], columns)
        del rows
        feature_set = FeatureSet(profile, settings.lookback_days, settings.window)
        return cls(
            frame, source.compute_features(frame, feature_set), feature_set, splitter, excluded_columns
        )

    @property
    def is_validation(self) -> Flags:
        return self.frame["fold"].to_numpy() == VALIDATION_FOLD

    @property
    def is_reference(self) -> Flags:
        """The rows from which the models without labels learn what is normal."""
        return _select_reference_rows(self.frame)


def _select_reference_rows(frame: pd.DataFrame) -> Flags:
    is_training = frame["is_random"] & (frame["fold"] != VALIDATION_FOLD)
    # Identical rows all fall into one fold, and a file may hold nothing but frauds.
    for selected in (is_training & ~frame["is_fraud"], is_training):
        if selected.mean() > 0.05:
            return selected.to_numpy()
    return frame["is_random"].to_numpy()
