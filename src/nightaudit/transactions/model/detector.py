"""FraudDetector, the estimator behind the nightly run, `backtest` and `explain`."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags, Floats
from nightaudit.errors import UsageError
from nightaudit.settings.detector import DetectorSettings, ThresholdSettings
from nightaudit.transactions.features.reasons import fill_reasons
from nightaudit.transactions.model.attribution import rank_features
from nightaudit.transactions.model.calibration import Calibration
from nightaudit.transactions.model.frames import FrameData
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.manifest import MANIFEST_FILE, Manifest
from nightaudit.transactions.model.ranker_data import RankerInputs
from nightaudit.transactions.model.scorer import ANOMALY, Scorer
from nightaudit.transactions.model.threshold import (
    build_validation_table,
    compute_daily_row_count,
    compute_threshold,
)
from nightaudit.transactions.model.training_set import TrainingSet

ExplainedRows = Literal["none", "alerts", "all"]

_VALIDATION_FILE = "validation.parquet"
_EXPLAINED_ROWS_PER_CHUNK = 8192


class FraudDetector:
    """Ranks transactions for fraud, with or without labels.

    Frames have the columns `timestamp` and `amount`, and optionally `transaction_id`, `account_id`,
    `counterparty_id` and `type`. Any others are extra columns. Methods that score take the earlier
    transactions as `history`, and return one result for each row of `transactions`, in its order.

        detector = FraudDetector().fit(march)
        scores = detector.decision_function(april, history=march)
    """

    manifest_: Manifest
    scorer_: Scorer
    validation_: pd.DataFrame
    """The scores of the validation rows, as `build_validation_table` returns them."""

    def __init__(
        self, settings: DetectorSettings | None = None, hyperparameters: Hyperparameters | None = None
    ) -> None:
        self.settings = settings or DetectorSettings()
        self.hyperparameters = hyperparameters or Hyperparameters()
        self.loss_curves_: dict[str, list[float]] = {}

    def fit(self, transactions: pd.DataFrame, labels: pd.DataFrame | None = None) -> Self:
        """Train on `transactions`. Labels come from their `is_fraud` column, or from `labels`.

        `labels` has `transaction_id`, `is_fraud` and optionally `known_at`.
        """
        source = FrameData.from_frames([transactions], labels)
        return self.fit_training_set(TrainingSet.from_source(source, self.settings, self.hyperparameters))

    def fit_training_set(self, data: TrainingSet) -> Self:
        """Train on rows whose features have been computed, and set the threshold."""
        frame, parameters = data.frame, self.hyperparameters
        self.scorer_, inputs, self.loss_curves_ = Scorer.fit(data, self.settings, parameters)
        scores = self.scorer_.compute_scores(inputs, frame["timestamp"])
        is_outlier = inputs.anomaly_scores > parameters.outlier_score
        if self.scorer_.ensemble:
            # Where labels are still to come, the rankers recognise frauds that look normal.
            is_outlier |= scores > 0
        self.validation_ = build_validation_table(frame, scores, is_outlier, parameters)
        self.manifest_ = Manifest(
            settings=self.settings,
            fingerprint=self.settings.compute_fingerprint(),
            profile=data.feature_set.profile,
            calibration=Calibration.fit(frame, scores, parameters),
            daily_row_count=compute_daily_row_count(frame, parameters),
        )
        return self.set_threshold(self.settings.threshold)

    def set_threshold(self, rule: ThresholdSettings) -> Self:
        """Set `threshold_` by `rule`, without training."""
        threshold = compute_threshold(self.validation_, rule, self.manifest_, self.hyperparameters)
        self.settings = self.settings.model_copy(update={"threshold": rule})
        changes = {
            "threshold": threshold.value,
            "is_cost_threshold": threshold.is_cost,
            "threshold_note": threshold.note,
        }
        self.manifest_ = self.manifest_.model_copy(update=changes | {"settings": self.settings})
        return self

    @property
    def threshold_(self) -> float:
        """A score above it is an alert. Under the cost rule it applies to the expected loss instead."""
        return self.manifest_.threshold

    @property
    def ranked_by(self) -> str:
        """The components of the score, with their shares."""
        if not self.scorer_.ensemble:
            return ANOMALY
        return ", ".join(f"{name} {share:.0%}" for name, share in self.scorer_.ensemble.state.shares.items())

    def decision_function(self, transactions: pd.DataFrame, history: pd.DataFrame | None = None) -> Floats:
        """Return scores, in which higher is more suspicious."""
        return self._score_frames(transactions, history)["score"].to_numpy()

    def predict(self, transactions: pd.DataFrame, history: pd.DataFrame | None = None) -> Flags:
        """Return whether each row is an alert."""
        return self._score_frames(transactions, history)["alert"].to_numpy()

    def predict_proba(self, transactions: pd.DataFrame, history: pd.DataFrame | None = None) -> Floats:
        """Return the probabilities of "legitimate" and "fraud", with the shape (rows, 2).

        They are NaN if training had too few labels to calibrate on.
        """
        probabilities = self._score_frames(transactions, history)["probability"].to_numpy()
        return np.column_stack([1 - probabilities, probabilities])

    def transform(self, transactions: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the point-in-time features, which are NaN where they do not apply."""
        features, _ = self._compute_features(transactions, history)
        return features[self.scorer_.state.input_columns].set_axis(transactions.index)

    def explain(self, transactions: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return each row's score, probability, expected_loss, alert and reasons."""
        return self._score_frames(transactions, history, "all")

    def score_features(self, features: pd.DataFrame, explained: ExplainedRows = "none") -> pd.DataFrame:
        """Return score, probability, expected_loss, alert and reasons for the rows of `features`.

        The reasons of the `explained` rows are templates for `fill_reasons`, and the others are empty.
        """
        inputs, calibration = self.scorer_.compute_inputs(features), self.manifest_.calibration
        scores = self.scorer_.compute_scores(inputs, features["timestamp"])
        probabilities = (
            calibration.compute_probabilities(scores) if calibration else np.full(len(scores), np.nan)
        )
        expected_losses = probabilities * np.abs(inputs.amounts)
        is_alert = (expected_losses if self.manifest_.is_cost_threshold else scores) > self.threshold_
        is_explained = is_alert if explained == "alerts" else np.full(len(scores), explained == "all")
        columns = {
            "score": scores,
            "probability": probabilities,
            "expected_loss": expected_losses,
            "alert": is_alert,
        }
        return pd.DataFrame(
            columns | {"reasons": self._format_reasons(features, inputs, scores, is_explained)}
        )

    def save(self, directory: Path | str) -> None:
        """Write the detector into `directory`, as JSON, Keras and Parquet files."""
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / MANIFEST_FILE).write_text(self.manifest_.model_dump_json(), encoding="utf-8")
        self.validation_.to_parquet(directory / _VALIDATION_FILE, index=False)
        self.scorer_.save(directory)

    @classmethod
    def load(cls, directory: Path | str, trusted_settings: DetectorSettings | None = None) -> Self:
        """Read a saved detector. Of the user's own code, only what `trusted_settings` name is imported."""
        directory = Path(directory)
        manifest = Manifest.model_validate_json((directory / MANIFEST_FILE).read_bytes())
        scorer = Scorer.load(directory, manifest.profile, trusted_settings or DetectorSettings())
        detector = cls(manifest.settings, scorer.state.parameters)
        detector.manifest_, detector.scorer_ = manifest, scorer
        detector.validation_ = pd.read_parquet(directory / _VALIDATION_FILE)
        return detector

    def _format_reasons(
        self, features: pd.DataFrame, inputs: RankerInputs, scores: Floats, selected: Flags
    ) -> np.ndarray:
        feature_set, indices = self.manifest_.create_feature_set(), np.flatnonzero(selected)
        reasons = np.full(len(features), "", object)
        for start in range(0, len(indices), _EXPLAINED_ROWS_PER_CHUNK):
            rows = indices[start : start + _EXPLAINED_ROWS_PER_CHUNK]
            chunk = features.iloc[rows]
            ranked = rank_features(
                self.scorer_, chunk, inputs.take(rows), scores[rows], list(feature_set.specs)
            )
            reasons[rows] = feature_set.format_reasons(chunk, ranked)
        return reasons

    def _compute_features(
        self, transactions: pd.DataFrame, history: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the features of `transactions` and their converted rows, both in their original order."""
        if not hasattr(self, "manifest_"):
            raise UsageError("This FraudDetector is not fitted. Call fit() or FraudDetector.load() first.")
        source = FrameData.from_frames([transactions] if history is None else [history, transactions])
        rows = source.rows[source.rows.index >= (0 if history is None else len(history))]
        features = source.compute_features(rows, self.manifest_.create_feature_set())
        order = np.argsort(rows.index)
        return features.iloc[order], rows.iloc[order]

    def _score_frames(
        self, transactions: pd.DataFrame, history: pd.DataFrame | None, explained: ExplainedRows = "none"
    ) -> pd.DataFrame:
        features, rows = self._compute_features(transactions, history)
        results = self.score_features(features, explained)
        return results.assign(reasons=fill_reasons(results["reasons"], rows)).set_axis(transactions.index)
