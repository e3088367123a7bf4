"""Record linkage across car files: find the rows whose car a later file lists again.

Only the latest listing of a car is used. Rows are matched by an id column where there is one, and otherwise
by their features.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.prices.ingestion.car_file import (
    get_column_cells,
    get_price_cells,
    hash_features,
    parse_features,
)
from nightaudit.prices.ingestion.car_layout import FREE_TEXT_REASON, ID_REASON, MAX_DISTINCT_SHARE, Layout
from nightaudit.prices.ingestion.cell_parsing import is_unknown, parse_categories, parse_prices
from nightaudit.prices.ingestion.column_names import (
    find_column,
    is_id_column,
    is_row_number_column,
    is_time_dependent_column,
)

MIN_OVERLAP_SHARE = 0.5
"""Two files overlap if at least this share of the rows of either file is matched."""
MIN_PRICE_PAIR_COUNT = 10
"""The number of pairs with an unchanged price that is needed to detect volatile columns."""

Pairs = np.ndarray
"""Row indices with shape (2, pair count): the earlier row and the later row of each pair."""
_NO_PAIRS = np.empty((2, 0), int)


@dataclass(frozen=True)
class FileListings:
    """The rows of one file that have a price."""

    features: pd.DataFrame
    prices: np.ndarray
    ids: pd.DataFrame
    """The columns that may identify a car."""
    is_correction: bool
    """Corrected quarantine rows belong to an earlier file, so they are not matched by their features."""

    @classmethod
    def from_cells(
        cls, cells: pd.DataFrame, inferred_layout: Layout, layout: Layout, is_correction: bool
    ) -> Self:
        """Parse `cells`. `layout` is `inferred_layout` with the settings applied."""
        prices = parse_prices(get_price_cells(cells, layout))
        cells = cells[prices > 0]
        id_names = _find_id_columns(cells, inferred_layout, layout)
        ids = {name: parse_categories(get_column_cells(cells, name)) for name in id_names}
        features = parse_features(cells, layout)
        return cls(features, prices[prices > 0], pd.DataFrame(ids, cells.index), is_correction)


def _find_id_columns(cells: pd.DataFrame, inferred_layout: Layout, layout: Layout) -> list[str]:
    """Return the non-feature columns that may identify a car, with the spelling of the first file."""
    ignore_reasons = {column.name: column.why for column in inferred_layout.columns}
    model_columns = [layout.price, *(column.name for column in layout.features)]
    id_names = []
    for header, column in cells.items():
        name = find_column(ignore_reasons, str(header)) or str(header)
        known_cells = column[~is_unknown(column)]
        is_candidate = is_id_column(name) or (
            ignore_reasons.get(name) in (ID_REASON, FREE_TEXT_REASON) and _contains_unique_codes(known_cells)
        )
        is_excluded = find_column(model_columns, name) or is_row_number_column(name)
        if is_candidate and not is_excluded and known_cells.nunique() > MAX_DISTINCT_SHARE * len(known_cells):
            id_names.append(name)
    return id_names


def _contains_unique_codes(cells: pd.Series) -> bool:
    """Return whether `cells` are nearly unique and have at most two words, as license plates do.

    This excludes car names: different cars can share a name, and then also share most features.
    """
    return cells.nunique() >= 0.95 * len(cells) and cells.str.count(" ").median() <= 1


def find_superseded_lines(files: list[FileListings]) -> list[pd.Index]:
    """Return, for each of `files` (oldest first), the lines whose car a later file lists again."""
    matcher = _ListingMatcher(files)
    file_indices = matcher.file_indices
    is_superseded = np.zeros(len(file_indices), bool)
    for index, file in enumerate(files[1:], start=1):
        # Newest first, so that a new row pairs with the latest listing of its car.
        old_rows = np.flatnonzero((file_indices < index) & ~is_superseded)[::-1]
        new_rows = np.flatnonzero(file_indices == index)
        is_superseded[matcher.match_rows(old_rows, new_rows, match_features=not file.is_correction)] = True
    return [file.features.index[is_superseded[file_indices == index]] for index, file in enumerate(files)]


class _ListingMatcher:
    """The concatenated rows of all files. The methods take and return indices into these rows."""

    def __init__(self, files: list[FileListings]) -> None:
        features = pd.concat([file.features for file in files], ignore_index=True)
        ids = pd.concat([file.ids for file in files], ignore_index=True)
        self.row_counts = np.array([len(file.prices) for file in files])
        self.file_indices = np.repeat(np.arange(len(files)), self.row_counts)
        self.prices = np.concatenate([file.prices for file in files])
        # A blank id has the code -1.
        self.id_codes = {
            str(name): pd.factorize(column.mask(column == ""))[0] for name, column in ids.items()
        }
        self.is_time_dependent = np.array([is_time_dependent_column(str(name)) for name in features])
        self.feature_codes = np.column_stack(
            [pd.factorize(column, use_na_sentinel=False)[0] for _, column in features.items()]
        )
        # The Gini impurity of a column is the probability that two random rows differ in it.
        self.impurities = np.array(
            [1 - ((np.bincount(codes) / len(codes)) ** 2).sum() for codes in self.feature_codes.T]
        )
        self._hash_cache: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def match_rows(self, old_rows: np.ndarray, new_rows: np.ndarray, match_features: bool) -> np.ndarray:
        """Return the `old_rows` whose car is in `new_rows`. Without `match_features`, only ids are used."""
        id_pairs, has_id = self._pair_by_id(old_rows, new_rows)
        if not match_features:
            return id_pairs[0]
        is_volatile = self.is_time_dependent | self._find_volatile_columns(old_rows, new_rows)
        hashes, has_duplicate = self._hash_rows(is_volatile)
        # Two rows with different ids are different cars, so at least one row of each pair must lack an id.
        pairs = np.hstack([id_pairs, _pair_rows(hashes, old_rows[~has_id[old_rows]], new_rows, id_pairs)])
        pairs = np.hstack([pairs, _pair_rows(hashes, old_rows, new_rows[~has_id[new_rows]], pairs)])
        is_id_pair = np.arange(pairs.shape[1]) < id_pairs.shape[1]
        # With few columns, many cars have equal features. Such a pair needs an equal price as evidence too.
        has_same_price = self.prices[pairs[0]] == self.prices[pairs[1]]
        is_evidence = is_id_pair | ~has_duplicate[pairs].any(axis=0) | has_same_price
        return pairs[0, is_id_pair | self._is_in_overlapping_file(pairs, is_evidence, len(new_rows))]

    def _pair_by_id(self, old_rows: np.ndarray, new_rows: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """Return the similar pairs that have an equal id, and a mask of the rows that have a reliable id."""
        id_pairs, has_id = _NO_PAIRS, np.zeros(len(self.file_indices), bool)
        for name, codes in self.id_codes.items():
            pairs = _pair_rows(
                codes, old_rows[codes[old_rows] >= 0], new_rows[codes[new_rows] >= 0], id_pairs
            )
            is_similar = self._is_similar(pairs)
            id_pairs = np.hstack([id_pairs, pairs[:, is_similar]])
            # A column that pairs only dissimilar cars is unreliable: it may be a per-file row number.
            if is_id_column(name) and (is_similar.any() or not len(is_similar)):
                has_id |= codes >= 0
        return id_pairs, has_id

    def _find_volatile_columns(self, old_rows: np.ndarray, new_rows: np.ndarray) -> np.ndarray:
        """Return a mask of the columns that change in every export, such as page views.

        They are detected on the rows that pair by an unchanged price, if most of those pairs are similar.
        """
        has_unique_price = ~pd.Index(self.prices[new_rows]).duplicated(keep=False)
        pairs = _pair_rows(self.prices, old_rows, new_rows[has_unique_price], _NO_PAIRS)
        if pairs.shape[1] < MIN_PRICE_PAIR_COUNT or self._is_similar(pairs).mean() < 0.5:
            return np.zeros_like(self.is_time_dependent)
        return self._find_differences(pairs).mean(axis=0) > 0.5

    def _hash_rows(self, is_excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's feature hash, and a mask of the rows whose hash is repeated within their file.

        The columns in `is_excluded` are not hashed, unless that would exclude all columns.
        """
        if (key := is_excluded.tobytes()) not in self._hash_cache:
            hashes = hash_features(pd.DataFrame(self.feature_codes[:, is_excluded.all() | ~is_excluded]))
            has_duplicate = pd.DataFrame({"file": self.file_indices, "hash": hashes}).duplicated(keep=False)
            self._hash_cache[key] = hashes, has_duplicate.to_numpy()
        return self._hash_cache[key]

    def _find_differences(self, pairs: Pairs) -> np.ndarray:
        """Return a mask with shape (pairs, columns) that is true where the two rows differ."""
        return self.feature_codes[pairs[0]] != self.feature_codes[pairs[1]]

    def _is_similar(self, pairs: Pairs) -> np.ndarray:
        """Return a mask of the `pairs`, matched by id or price, that are similar enough to be one car.

        Columns such as mileage may differ, but the stable columns must hold enough of the total impurity.
        """
        if not pairs.size:
            return np.zeros(0, bool)
        differences = self._find_differences(pairs)
        is_stable = differences.mean(axis=0) <= 0.2
        stable_impurity = self.impurities[is_stable].sum()
        # The threshold is higher for few pairs, which can agree by chance.
        if stable_impurity < (0.4 + 0.3 / np.sqrt(len(differences))) * self.impurities.sum():
            return np.zeros(len(differences), bool)
        return differences[:, is_stable].sum(axis=1) <= stable_impurity / 3

    def _is_in_overlapping_file(
        self, pairs: Pairs, is_evidence: np.ndarray, new_row_count: int
    ) -> np.ndarray:
        """Return a mask of the `pairs` whose files overlap, counting only the pairs in `is_evidence`."""
        match_counts = np.bincount(self.file_indices[pairs[0, is_evidence]], minlength=len(self.row_counts))
        covers_old_file = match_counts >= MIN_OVERLAP_SHARE * self.row_counts
        covers_new_file = match_counts.sum() >= MIN_OVERLAP_SHARE * new_row_count
        return (covers_old_file | covers_new_file)[self.file_indices[pairs[0]]]


def _pair_rows(keys: np.ndarray, old_rows: np.ndarray, new_rows: np.ndarray, existing_pairs: Pairs) -> Pairs:
    """Pair `old_rows` and `new_rows` one to one on equal `keys`, skipping the rows of `existing_pairs`."""

    def enumerate_occurrences(rows: np.ndarray) -> pd.DataFrame:
        rows = rows[~np.isin(rows, existing_pairs)]
        frame = pd.DataFrame({"row": rows, "key": keys[rows]})
        return frame.assign(occurrence=frame.groupby("key").cumcount())

    matches = enumerate_occurrences(old_rows).merge(enumerate_occurrences(new_rows), on=["key", "occurrence"])
    return matches[["row_x", "row_y"]].to_numpy(int).T
