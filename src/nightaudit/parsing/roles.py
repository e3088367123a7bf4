"""Infer a column's role in a model (number, category, identifier or ignore) from its values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import match_pattern
from nightaudit.settings.sources import Role
from nightaudit.summary import Record

MAX_CATEGORY_COUNT = 30

# A fourth dotted part makes it an IP address.
_DATE = r"^\s*(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{2,4}\.?(?:$|[^.\d]))"


class ColumnRole(Record):
    name: str
    role: Role
    why: str = ""
    """The reason why the column is ignored."""

    def with_override(self, role: Role) -> Self:
        return self.model_copy(update={"role": role, "why": "set in nightaudit.toml"})

    def describe_role(self) -> str:
        return f"left out ({self.why})" if self.role == "ignore" else self.role


@dataclass(frozen=True)
class ColumnProfile:
    """Statistics of a column's non-blank cells."""

    name: str
    sample: pd.Series
    """All cells, or an evenly spaced sample of a large column."""
    count: int
    distinct_count: int

    def is_numeric(self, values: np.ndarray) -> bool:
        """Return whether nearly all `values`, the parsed sample, are finite."""
        # A low-cardinality column can fall back to a category. A high-cardinality one would be dropped, so
        # its threshold is lower.
        return bool(np.isfinite(values).mean() >= (0.8 if self.sample.nunique() > 20 else 0.95))

    def infer_role(self, values: np.ndarray | None, max_distinct_share: float) -> tuple[Role, str]:
        """Return the role and, for "ignore", the reason. `values` is None unless the column is numeric.

        A text column is ignored if its share of distinct values exceeds `max_distinct_share`.
        """
        if values is not None:
            return ("ignore", "an id") if self._is_row_id(values[np.isfinite(values)]) else ("number", "")
        if match_pattern(self.sample, _DATE).mean() > 0.5:
            return "ignore", "dates"
        if (
            self.distinct_count > max(20, max_distinct_share * self.count)
            or match_pattern(self.sample, "(?s).{61}").mean() > 0.5
        ):
            return "ignore", "ids or free text"
        return "category" if self.distinct_count <= MAX_CATEGORY_COUNT else "identifier", ""

    def _is_row_id(self, numbers: np.ndarray) -> bool:
        if not (self.distinct_count == self.count >= 20 and (numbers % 1 == 0).all()):
            return False
        return bool(np.ptp(numbers) < 2 * self.count or self.name == "column1" or numbers.min() >= 1e7)
