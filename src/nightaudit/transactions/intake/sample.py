"""What one column of a file holds and what its name says, as far as a sample shows it."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import count_top_values, is_blank, match_pattern, sample_evenly, strip_cells
from nightaudit.parsing.column_names import fold_name, normalize_name, split_name_words
from nightaudit.parsing.numbers import is_number, parse_numbers_per_cell
from nightaudit.parsing.roles import MAX_CATEGORY_COUNT
from nightaudit.transactions.fields import FIELDS, FLAG_COLUMNS, FRAUD_PATTERN, LEGITIMATE_PATTERN
from nightaudit.transactions.intake.words import (
    DIRECTIONS,
    by_contrast,
    known,
    meaning,
)

SAMPLE_ROWS = 500
ENOUGH_ROWS = 10
"""In fewer rows, a column can be constant by chance."""
_PLACEHOLDER = r"(?i)^(?:\W*|#?n/?a|nan|null|none|unknown|.*redacted.*|withheld|xxx+)$"
MONEY = r"\d[.,]\d\d(?:$|[^\d.,/:eE-]|-$)|\p{Sc}"
OTHER_DIRECTION = (
    "card|kart|carte|tarjeta|funding|method|mode|tender|product|account|country|payment|instrument"
)


@dataclass(frozen=True)
class Sample:
    """A column, judged by an even share of the cells that say something."""

    name: str
    file: pd.DataFrame
    own_words: Mapping[str, str]

    @cached_property
    def filled(self) -> pd.Series:
        column = self.file[self.name]
        some = sample_evenly(column, SAMPLE_ROWS)
        if 10 * (~is_blank(some)).sum() < len(some):
            some = column[~is_blank(column)]
        return strip_cells(sample_evenly(some, SAMPLE_ROWS))

    @cached_property
    def cells(self) -> pd.Series:
        return self.filled[~match_pattern(self.filled, _PLACEHOLDER)]

    @cached_property
    def words(self) -> dict[str, float]:
        """The share of each value in the whole column, if it has few. A rare word may be the telling one."""
        if self.filled.nunique() > MAX_CATEGORY_COUNT or self.share(r"\d[-.,/]\d") > 0.5:
            return {}
        counts: Counter[str] = Counter()
        for word, count in count_top_values(self.file[self.name], 2 * MAX_CATEGORY_COUNT).items():
            counts[word.strip()] += count
        del counts[""], counts[self.name]
        return {word: count / counts.total() for word, count in counts.items()}

    @cached_property
    def is_constant(self) -> bool:
        return len(self.cells) >= ENOUGH_ROWS and self.cells.nunique() == 1 and len(self.words) == 1

    @cached_property
    def is_numeric(self) -> bool:
        return len(self.cells) > 0 and bool(is_number(self.cells).mean() > 0.6)

    @property
    def is_money(self) -> bool:
        return self.share(MONEY) > 0.5 and self.is_numeric

    @cached_property
    def sums(self) -> np.ndarray:
        """Of the same rows in every column, and 0 where there is none."""
        return np.nan_to_num(parse_numbers_per_cell(sample_evenly(self.file[self.name], SAMPLE_ROWS), "."))

    @cached_property
    def sides(self) -> set[str]:
        """Whether its name speaks of debits, of credits or of both."""
        words = re.findall(r"\w\w+", re.sub(r"\bin (?=\w{3}\b|$)", "", split_name_words(self.name)))
        return set(known([normalize_name(self.name)] * (len(self.name) > 1) + words, DIRECTIONS))

    @property
    def names_direction(self) -> bool:
        flags = self.flag is not None and self.flag[1] == "credit"
        return (
            flags
            or FIELDS["direction"].matches_column(self.name)
            or (len(self.sides) == 2 and not self.says(OTHER_DIRECTION))
        )

    @property
    def flag(self) -> tuple[str, str] | None:
        """If its name is a word that holds in some rows: a pattern for their cells, and the word."""
        flag = next(
            (FLAG_COLUMNS[name] for name in FLAG_COLUMNS if re.fullmatch(name, normalize_name(self.name))),
            None,
        )
        if flag and flag[0] in (FRAUD_PATTERN, LEGITIMATE_PATTERN):
            return flag if self.share(f"{FRAUD_PATTERN}|{LEGITIMATE_PATTERN}") > 0.9 else None
        return flag if flag and is_blank(self.file[self.name]).any() else None

    @cached_property
    def legend(self) -> Mapping[str, str]:
        """The words whose side the column shows, and the user's. As a status, Pago is "paid"."""
        return {
            **({} if FIELDS["status"].matches_column(self.name) else by_contrast(self.words)),
            **self.own_words,
        }

    @cached_property
    def _has_words(self) -> bool:
        return bool(match_pattern(self.filled, r"^\D+$|[A-Za-z]{4}").any())

    def share(self, pattern: str) -> float:
        return float(match_pattern(self.cells, pattern).mean()) if len(self.cells) else 0.0

    def says(self, pattern: str) -> bool:
        """Whether its name does."""
        return bool(re.search(pattern, fold_name(self.name)))

    def shares(self, vocabulary: Mapping[str, str]) -> dict[str, float]:
        words = self.words if self.own_words or self._has_words else {}
        found = [(meaning(word, vocabulary, self.legend), share) for word, share in words.items()]
        return {kind: sum(share for each, share in found if each == kind) for kind in vocabulary}
