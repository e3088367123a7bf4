"""Which features raised a row's score most. Each component's contributions cost about one prediction."""

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats
from nightaudit.transactions.features.definition import get_spec_name
from nightaudit.transactions.model.autoencoder import COLUMN_ERROR, SEQUENCE_ERROR
from nightaudit.transactions.model.burst_pattern import PATTERN_COLUMN
from nightaudit.transactions.model.ensemble import LINEAR, NETWORK
from nightaudit.transactions.model.ranker_data import RankerInputs
from nightaudit.transactions.model.scorer import (
    ANOMALY_COLUMN,
    CATEGORIES_COLUMN,
    Scorer,
    select_category_rarities,
)

_MAX_FEATURES = 8
_MIN_RELATIVE_CONTRIBUTION = 0.03
_SOURCE_FEATURES = {SEQUENCE_ERROR: "account/amount", PATTERN_COLUMN: "account/daily_amount"}
"""The feature whose reason stands for an input that a model derives."""


def rank_features(
    scorer: Scorer, features: pd.DataFrame, inputs: RankerInputs, scores: Floats, spec_names: list[str]
) -> list[list[str]]:
    """Return, for each row, those of `spec_names` that raised its score notably, the strongest first."""
    term_weights, direct = _compute_input_contributions(scorer, inputs, scores)
    positions, totals = pd.Index(spec_names), np.zeros((len(inputs), len(spec_names) + 1), np.float32)
    rows = np.arange(len(inputs))
    sources = _find_source_columns(scorer, features)

    def add_contributions(columns: np.ndarray, values: Floats) -> None:
        for derived_column, source_columns in sources.items():
            if (columns == derived_column).any():
                columns = np.where(columns == derived_column, source_columns, columns)
        codes, names = pd.factorize(columns)
        specs = [
            _SOURCE_FEATURES.get(name) or get_spec_name(name).replace("/identity", "/frequency")
            for name in names
        ]
        # A name that is no feature gets the position -1, which is the spare last column.
        totals[rows, positions.get_indexer(pd.Index(specs))[codes]] += values

    term_columns = scorer.state.anomaly.find_term_columns(inputs.numbers)
    for columns, values in zip(term_columns.T, (inputs.anomaly_terms * term_weights).T, strict=True):
        add_contributions(columns, values)
    for name, values in direct.items():
        add_contributions(np.array([name], object), values.to_numpy())

    totals = totals[:, :-1]
    order = np.argsort(-totals, axis=1)[:, :_MAX_FEATURES]
    ordered = np.take_along_axis(totals, order, axis=1)
    counts = (ordered > _MIN_RELATIVE_CONTRIBUTION * np.maximum(ordered[:, :1], 0)).sum(axis=1)
    return [
        [spec_names[index] for index in row[:count]]
        for row, count in zip(order.tolist(), counts, strict=True)
    ]


def _find_source_columns(scorer: Scorer, features: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each input that aggregates extra columns, return the column that adds most to it in each row."""
    sources, rarities = {}, select_category_rarities(features)
    if scorer.state.autoencoder.columns:
        sources[COLUMN_ERROR] = scorer.autoencoder.find_worst_columns(features)
    if len(rarities.columns):
        sources[CATEGORIES_COLUMN] = rarities.fillna(-np.inf).idxmax(axis=1).to_numpy(object)
    return sources


def _compute_input_contributions(
    scorer: Scorer, inputs: RankerInputs, scores: Floats
) -> tuple[Floats, pd.DataFrame]:
    """Return the weight of each anomaly term in each row's score, and the rankers' other contributions."""
    if not (ensemble := scorer.ensemble):
        return np.ones(inputs.anomaly_terms.shape), pd.DataFrame()
    shares = ensemble.state.shares
    rankers = {NETWORK: ensemble.network, **ensemble.trees}
    parts = [shares[name] * ranker.compute_contributions(inputs) for name, ranker in rankers.items()]
    direct = pd.concat(parts, axis=1).T.groupby(level=0).sum().T
    # The anomaly score is one of the rankers' inputs. Its terms share its contribution.
    per_unit = np.maximum(direct.pop(ANOMALY_COLUMN), 0).to_numpy() / np.maximum(
        inputs.anomaly_terms.sum(axis=1), 1
    )
    term_weights = shares[LINEAR] * np.mean(ensemble.state.linear.coefficients, axis=0) + per_unit[:, None]
    novel_share = np.exp(np.minimum(ensemble.compute_novel_logits(inputs.anomaly_scores) - scores, 0))[
        :, None
    ]
    return (1 - novel_share) * term_weights + novel_share, direct * (1 - novel_share)
