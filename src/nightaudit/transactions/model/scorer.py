"""The fitted components that turn features into scores."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats, Ints
from nightaudit.models import networks
from nightaudit.settings.detector import DetectorSettings
from nightaudit.summary import Record
from nightaudit.transactions.features.definition import is_input_column
from nightaudit.transactions.features.feature_set import AMOUNT_COLUMN, TYPE_CODE_COLUMN
from nightaudit.transactions.features.profile import Profile
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.model.anomaly import AnomalyScorer
from nightaudit.transactions.model.autoencoder import ERROR_COLUMNS, Autoencoder, AutoencoderState
from nightaudit.transactions.model.burst_pattern import BURST_COLUMN, PATTERN_COLUMN, BurstPattern
from nightaudit.transactions.model.ensemble import RankerEnsemble
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.label_status import is_priority
from nightaudit.transactions.model.ranker_data import RankerInputs
from nightaudit.transactions.model.sampling import FoldSplitter
from nightaudit.transactions.model.training_set import TrainingSet
from nightaudit.workers import map_chunks

ANOMALY = "anomaly score"
ANOMALY_COLUMN, CATEGORIES_COLUMN = "anomaly/score", "categories/rarity"
_STATE_FILE, _AUTOENCODER_FILE = "scorer.json", "autoencoder.keras"


class ScorerState(Record):
    parameters: Hyperparameters
    input_columns: list[str]
    """A feature that is added to the code later is not among them, so it changes no stored model."""
    key_columns: list[str]
    splitter: FoldSplitter
    autoencoder: AutoencoderState
    pattern: BurstPattern | None
    anomaly: AnomalyScorer = AnomalyScorer(terms={})
    has_ensemble: bool = False


@dataclass(frozen=True)
class Scorer:
    state: ScorerState
    profile: Profile
    autoencoder: Autoencoder
    ensemble: RankerEnsemble | None = None

    @classmethod
    def fit(
        cls, data: TrainingSet, settings: DetectorSettings, parameters: Hyperparameters
    ) -> tuple[Self, RankerInputs, dict[str, list[float]]]:
        """Return the scorer, the inputs of the rows of `data`, and the loss per epoch of each network."""
        features, profile, is_reference = data.features, data.feature_set.profile, data.is_reference
        autoencoder, history = Autoencoder.fit(data, settings, parameters)
        curves = {"autoencoder training": history.training, "autoencoder validation": history.validation}
        pattern = None
        if BURST_COLUMN in features:
            # Known frauds belong here, since they are the best examples of a burst.
            rows = data.frame["is_random"].to_numpy() & ~data.is_validation
            pattern = (
                BurstPattern.fit(features[rows], data.frame["account"].to_numpy()[rows], profile, parameters)
                if rows.any()
                else None
            )
        state = ScorerState(
            parameters=parameters,
            input_columns=[name for name in map(str, features) if is_input_column(name)],
            key_columns=[name for name in map(str, features) if name.endswith("/identity#key")],
            splitter=data.splitter,
            autoencoder=autoencoder.state,
            pattern=pattern,
        )
        numbers = cls(state, profile, autoencoder)._compute_numbers(features)
        state = state.model_copy(update={"anomaly": AnomalyScorer.fit(numbers[is_reference], parameters)})
        scorer = cls(state, profile, autoencoder)
        inputs = scorer._add_anomaly_scores(features, numbers)
        if is_priority(data.frame).any():
            ensemble, history = RankerEnsemble.fit(data.frame, inputs, settings, parameters)
            curves["ranker training"] = history.training
            scorer = replace(scorer, state=state.model_copy(update={"has_ensemble": True}), ensemble=ensemble)
        return scorer, inputs, {name: curve for name, curve in curves.items() if curve}

    def compute_inputs(self, features: pd.DataFrame) -> RankerInputs:
        return self._add_anomaly_scores(features, self._compute_numbers(features))

    def compute_scores(self, inputs: RankerInputs, timestamps: pd.Series) -> Floats:
        if not (ensemble := self.ensemble):
            return inputs.anomaly_scores
        fold_weights = self._compute_fold_weights(timestamps, inputs.amounts, ensemble.state.labelled_until)

        def score_chunk(rows: slice) -> Floats:
            logits = ensemble.predict_members(inputs.take(rows), fold_weights[rows] > 0)
            return ensemble.combine(
                (logits * fold_weights[rows, None]).sum(axis=2), inputs.anomaly_scores[rows]
            )

        return map_chunks(score_chunk, len(inputs))

    def compute_component_scores(self, inputs: RankerInputs) -> dict[str, Floats]:
        """Return the scores of each component, with a column for each of its members."""
        components = {ANOMALY: inputs.anomaly_scores[:, None]}
        if ensemble := self.ensemble:
            is_needed = np.ones((len(inputs), self.state.splitter.fold_count), bool)
            logits = map_chunks(
                lambda rows: ensemble.predict_members(inputs.take(rows), is_needed[rows]), len(inputs)
            )
            components |= zip(ensemble.state.shares, logits.swapaxes(0, 1), strict=True)
        return components

    def save(self, directory: Path) -> None:
        (directory / _STATE_FILE).write_text(self.state.model_dump_json(), encoding="utf-8")
        networks.save_model(self.autoencoder.model, directory / _AUTOENCODER_FILE)
        if self.ensemble:
            self.ensemble.save(directory)

    @classmethod
    def load(cls, directory: Path, profile: Profile, settings: DetectorSettings) -> Self:
        state = ScorerState.model_validate_json((directory / _STATE_FILE).read_bytes())
        model = networks.load_model(directory / _AUTOENCODER_FILE, settings.network)
        ensemble = RankerEnsemble.load(directory, settings, state.parameters) if state.has_ensemble else None
        return cls(state, profile, Autoencoder(model, state.autoencoder, state.parameters), ensemble)

    def _compute_numbers(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the features' inputs, followed by those that the models without labels derive from them."""
        errors = map_chunks(lambda rows: self.autoencoder.compute_errors(features.iloc[rows]), len(features))
        derived = pd.DataFrame(errors, features.index, list(ERROR_COLUMNS))
        if self.state.pattern:
            derived[PATTERN_COLUMN] = self.state.pattern.compute_log_odds(features, self.profile)
        derived[CATEGORIES_COLUMN] = select_category_rarities(features).sum(axis=1, min_count=1)
        derived["type/code"] = features[TYPE_CODE_COLUMN]
        return pd.concat([features[self.state.input_columns], derived.astype(np.float32)], axis=1)

    def _add_anomaly_scores(self, features: pd.DataFrame, numbers: pd.DataFrame) -> RankerInputs:
        terms = self.state.anomaly.compute_terms(numbers, self.state.parameters)
        scores = self.state.anomaly.sum_terms(terms)
        numbers = pd.concat([numbers, pd.Series(scores, numbers.index, np.float32, ANOMALY_COLUMN)], axis=1)
        return RankerInputs(
            numbers, features[self.state.key_columns], terms, scores, features[AMOUNT_COLUMN].to_numpy()
        )

    def _compute_fold_weights(self, timestamps: pd.Series, amounts: Floats, labelled_until: int) -> Floats:
        splitter = self.state.splitter
        folds: Ints = splitter.assign_folds(pd.DataFrame({"timestamp": timestamps.array, "amount": amounts}))
        is_later = to_microseconds(timestamps) > labelled_until
        return np.where(is_later[:, None], 1 / splitter.fold_count, np.eye(splitter.fold_count)[folds])


def select_category_rarities(features: pd.DataFrame) -> pd.DataFrame:
    return features.filter(regex="/frequency/rarity$")
