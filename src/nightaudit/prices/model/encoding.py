"""Encode car features as a numeric input matrix. The encoders never use the price."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion.tokenization import (
    MIN_TERM_COUNT,
    count_terms,
    extract_terms,
    is_out_of_vocabulary,
)
from nightaudit.summary import Record

BIN_COUNT = 8
MAX_LEVELS = 256
"""Only this many of a column's most frequent values get an indicator input."""
MAX_TERMS = 384
MAX_SINGLETON_SHARE = 0.02
"""If a larger share of the training cars have a unique value, new values are checked word by word."""
MAX_OUT_OF_VOCABULARY_SHARE = 0.2
"""If a larger share of the training cars also have unique leading words, new values are never flagged."""

# All inputs get the same weight decay and noise, so a smaller scale means stronger regularization.
Z_SCORE_SCALE, BIN_SCALE, LEVEL_SCALE, TERM_SCALE = 0.5, 1.0, 1.5, 0.7


class NumericEncoder(Record):
    """Encodes a number as a z-score, a piecewise linear input per quantile bin, and value indicators.

    The indicators capture versions: the cars of one make with exactly 60.1 mpg have a price of their own.
    """

    name: str
    mean: float
    deviation: float
    """The standard deviation."""
    edges: list[float]
    """The edges of the quantile bins."""
    recurring: list[float]
    """The frequent values, each of which has an indicator."""
    has_gaps: bool
    """Whether the training data has missing values, which then have an indicator."""

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        values = column.dropna() if column.notna().any() else pd.Series([0.0])
        counts = _count_values(values)
        frequent_values = counts[counts >= 3].index[:MAX_LEVELS] if len(counts) < len(values) / 20 else []
        # Without winsorizing, one mistyped mileage would compress all other z-scores.
        winsorized = values.clip(*values.quantile([0.001, 0.999], interpolation="nearest"))
        return cls(
            name=str(column.name),
            mean=winsorized.mean(),
            deviation=winsorized.std(ddof=0) or 1.0,
            edges=np.unique(np.quantile(winsorized, np.linspace(0, 1, BIN_COUNT + 1))).tolist(),
            recurring=list(frequent_values),
            has_gaps=bool(column.isna().any()),
        )

    @property
    def base_input_mask(self) -> list[bool]:
        """True for the z-score and the missing-value indicator."""
        return [True] + [False] * (len(self.edges) - 1 + len(self.recurring)) + [True] * self.has_gaps

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return shape (rows, inputs). Values are mean-imputed and clipped to the training range."""
        edges, values = np.array(self.edges), column.to_numpy()[:, None]
        clipped_values = column.fillna(self.mean).to_numpy().clip(self.edges[0], self.edges[-1])[:, None]
        bin_fractions = ((clipped_values - edges[:-1]) / np.diff(edges)).clip(0, 1)
        return np.hstack(
            [
                Z_SCORE_SCALE * ((clipped_values - self.mean) / self.deviation).clip(-5, 5),
                BIN_SCALE * 2 * bin_fractions / np.sqrt(max(len(edges) - 1, 1)),
                values == np.array(self.recurring),
                np.isnan(values)[:, : self.has_gaps],
            ],
            dtype=np.float32,
        )

    def describe_unusual_values(self, column: pd.Series) -> pd.Series:
        name, low, high = format_for_message(self.name), self.edges[0], self.edges[-1]
        margin = (high - low) / 10
        is_out_of_range = (column < low - margin) | (column > high + margin)
        is_unexpectedly_missing = column.isna() & (not self.has_gaps)
        messages = [f"{name} is far outside {low:.7g} to {high:.7g}", f"{name} is missing"]
        return pd.Series(np.select([is_out_of_range, is_unexpectedly_missing], messages, ""), column.index)


class CategoricalEncoder(Record):
    """Encodes a category as a one-hot level, and an indicator for each term that several levels share.

    The missing value "" is a level like any other.
    """

    name: str
    levels: list[str]
    """In descending order of frequency."""
    terms: list[str] = []
    vocabulary: list[str] = []
    """All training terms, if new values are so frequent that only new words make a value unusual."""
    routinely_new: bool = False
    """Whether new words are frequent too, as with postcodes, so that no new value is unusual."""

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        counts = _count_values(column)
        car_counts, level_counts = count_terms(column), count_terms(counts.index.to_series())
        shared_terms = [
            term for term in car_counts if car_counts[term] >= MIN_TERM_COUNT and level_counts[term] > 1
        ]
        singletons = counts.index[counts == 1]
        max_singleton_count = max(MAX_SINGLETON_SHARE * len(column), 10)
        is_open_ended = len(counts) > MAX_LEVELS or len(singletons) > max_singleton_count
        repeated_terms = {term for term in car_counts if car_counts[term] > 1}
        out_of_vocabulary_count = sum(is_out_of_vocabulary(value, repeated_terms) for value in singletons)
        return cls(
            name=str(column.name),
            levels=list(counts.index[:MAX_LEVELS]),
            terms=sorted(shared_terms, key=lambda term: (-car_counts[term], term))[:MAX_TERMS],
            vocabulary=sorted(car_counts) if is_open_ended else [],
            routinely_new=is_open_ended
            and out_of_vocabulary_count > MAX_OUT_OF_VOCABULARY_SHARE * len(column),
        )

    @property
    def base_input_mask(self) -> list[bool]:
        return [True] * (len(self.levels) + len(self.terms))

    def encode(self, column: pd.Series) -> np.ndarray:
        codes, values = pd.factorize(column)
        level_indices = {level: index for index, level in enumerate(self.levels)}
        term_indices = {term: index for index, term in enumerate(self.terms, len(level_indices))}
        indicators = np.zeros((len(values), len(level_indices) + len(term_indices)), np.float32)
        for row, value in zip(indicators, values, strict=True):
            row[[term_indices[term] for term in extract_terms(value) if term in term_indices]] = TERM_SCALE
            if value in level_indices:
                row[level_indices[value]] = LEVEL_SCALE
        return indicators[codes]

    def describe_unusual_values(self, column: pd.Series) -> pd.Series:
        name, vocabulary, levels = format_for_message(self.name), set(self.vocabulary), set(self.levels)

        def describe_value(value: str) -> str:
            if value in levels:
                return ""
            if not value:
                return f"{name} is missing"
            is_expected = self.routinely_new or (vocabulary and not is_out_of_vocabulary(value, vocabulary))
            return "" if is_expected else f"{name} is new"

        return column.map({value: describe_value(value) for value in column.unique()})


class FeatureEncoder(Record):
    """Concatenates the inputs of one encoder per feature column."""

    columns: list[NumericEncoder | CategoricalEncoder]

    @classmethod
    def fit(cls, features: pd.DataFrame) -> Self:
        encoders = [
            NumericEncoder.fit(column) if column.dtype == float else CategoricalEncoder.fit(column)
            for _, column in features.items()
        ]
        return cls(columns=encoders)

    def encode(self, features: pd.DataFrame) -> np.ndarray:
        """Return a float32 matrix with shape (rows, inputs)."""
        return np.hstack([encoder.encode(features[encoder.name]) for encoder in self.columns])

    @cached_property
    def base_input_mask(self) -> np.ndarray:
        """True for all inputs except the bins and value indicators of numbers, which trees do not need."""
        return np.concatenate([encoder.base_input_mask for encoder in self.columns])

    @property
    def input_slices(self) -> dict[str, slice]:
        """The inputs of each feature column, as a slice of the second axis of the encoded matrix."""
        offsets = accumulate((len(encoder.base_input_mask) for encoder in self.columns), initial=0)
        return {
            encoder.name: slice(start, stop)
            for encoder, (start, stop) in zip(self.columns, pairwise(offsets), strict=True)
        }

    def describe_unusual_values(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return, for each cell of `features`, how it differs from the training data, or ""."""
        return pd.DataFrame(
            {
                encoder.name: encoder.describe_unusual_values(features[encoder.name])
                for encoder in self.columns
            }
        )


def _count_values(column: pd.Series) -> pd.Series:
    """Return the value counts in descending order, with ties ordered by value."""
    return column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
