"""Statistics of the training rows that features need, and the entities that they are computed for."""

from typing import Literal, Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats, Ints
from nightaudit.parsing.cells import factorize_cells
from nightaudit.summary import Record
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, ExtraColumn, is_known, parse_numeric_column
from nightaudit.transactions.history.keys import hash_text
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds

EntityKind = Literal[
    "account", "counterparty", "amount", "type", "identifier", "holder", "number", "category"
]
"""A holder is an account together with a start date, such as the day on which its card was first seen."""

_MAX_CATEGORY_VALUES = 200
_MAX_TYPES = 30
_MAX_HOLDERS = 2
_OTHER_TYPE, _REFUND_TYPE, _FIRST_TYPE = range(3)


class Entity(Record):
    """A field or an extra column that features are computed for."""

    kind: EntityKind
    column: ExtraColumn | None = None
    quantiles: list[float] = []
    """For a number: its 1st, 10th, 50th, 90th and 99th percentiles."""
    shares: dict[str, float] = {}
    """For a category: the relative frequencies of its most frequent values."""

    @property
    def column_name(self) -> str:
        return self.column.name if self.column else ""

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.column_name}" if self.column else self.kind

    def get_cells(self, rows: pd.DataFrame) -> pd.Series:
        return rows[EXTRA_PREFIX + self.column_name if self.column else self.kind]

    def parse_numbers(self, rows: pd.DataFrame) -> Floats:
        assert self.column
        return parse_numeric_column(self.get_cells(rows), self.column)

    def compute_keys(self, rows: pd.DataFrame) -> Ints:
        """Return a 64-bit key for each row, which is 0 if the row lacks this entity."""
        if self.kind in ("account", "counterparty"):
            return rows[self.kind].to_numpy()
        if self.kind == "amount":
            # Adding 0.0 makes -0.0 and 0.0 the same amount.
            return (rows["amount"].to_numpy() + 0.0).view(np.int64) | 1
        if self.kind == "holder":
            return _compute_holder_keys(rows, self.parse_numbers(rows))
        values, codes = factorize_cells(self.get_cells(rows))
        return (hash_text(values) * is_known(values))[codes]


ACCOUNT, COUNTERPARTY = Entity(kind="account"), Entity(kind="counterparty")
AMOUNT, TYPE = Entity(kind="amount"), Entity(kind="type")


class Profile(Record):
    entities: list[Entity]
    median_amount: float
    mean_amount: float
    types: list[str]
    """The most frequent transaction types. All others share one code, and refunds have their own."""
    has_dates_only: bool
    """Whether a timestamp at midnight means that the time of day is unknown."""

    @classmethod
    def fit(cls, rows: pd.DataFrame, columns: list[ExtraColumn]) -> Self:
        extras = [_fit_entity(rows, column) for column in columns if column.role != "ignore"]
        ages = [entity for entity in extras if entity.kind == "number" and _is_age_in_days(rows, entity)]
        holders = [Entity(kind="holder", column=entity.column) for entity in ages[:_MAX_HOLDERS]]
        fields = [
            entity for entity in (ACCOUNT, COUNTERPARTY, AMOUNT, TYPE) if entity.compute_keys(rows).any()
        ]
        amounts = np.abs(rows["amount"].to_numpy())
        amounts = amounts[amounts > 0] if amounts.any() else np.ones(1)
        return cls(
            entities=[*fields, *holders, *extras],
            median_amount=np.median(amounts),
            mean_amount=np.minimum(amounts, np.quantile(amounts, 0.99)).mean(),
            types=_count_values(rows["type"]).nlargest(_MAX_TYPES).index.tolist(),
            has_dates_only=np.mean(compute_hours(rows["timestamp"]) == 0) > 0.05,
        )

    @property
    def column_names(self) -> set[str]:
        """The extra columns that features read."""
        return {entity.column_name for entity in self.entities if entity.column}

    @property
    def amount_unit(self) -> float:
        """A power of ten near the median amount. Windows sum in this unit, whatever the currency."""
        return 10.0 ** np.floor(np.log10(self.median_amount))

    @property
    def type_count(self) -> int:
        return _FIRST_TYPE + len(self.types)

    def to_log_scale(self, amounts: Floats) -> Floats:
        """Return the logarithm of non-negative `amounts` relative to the median. It is finite at 0."""
        return np.log(np.minimum(amounts, 1e12 * self.median_amount) / self.median_amount + 0.1)

    def encode_types(self, rows: pd.DataFrame) -> Ints:
        values, codes = factorize_cells(rows["type"])
        positions = pd.Index(self.types, dtype="str").get_indexer(pd.Index(values.astype("str")))
        type_codes = np.where(positions < 0, _OTHER_TYPE, positions + _FIRST_TYPE)[codes]
        return np.where(rows["amount"].to_numpy() < 0, _REFUND_TYPE, type_codes).astype(np.int8)


def compute_hours(timestamps: pd.Series) -> Floats:
    """Return the local time of day, truncated to seconds so that float32 cannot round it up to 24."""
    seconds = to_microseconds(timestamps.dt.tz_localize(None)) % MICROSECONDS_PER_DAY // 1_000_000
    return (seconds / 3600).astype(np.float32)


def _count_values(cells: pd.Series) -> pd.Series:
    """Return counts sorted by value, so that ties do not depend on the order of the rows."""
    counts = cells.value_counts()
    return counts[counts > 0].rename(str).sort_index()


def _fit_entity(rows: pd.DataFrame, column: ExtraColumn) -> Entity:
    cells = rows[EXTRA_PREFIX + column.name]
    if column.role == "number":
        numbers = parse_numeric_column(cells, column)
        finite = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
        quantiles = np.quantile(finite, [0.01, 0.1, 0.5, 0.9, 0.99], method="nearest")
        return Entity(kind="number", column=column, quantiles=quantiles.tolist())
    if column.role == "category":
        shares = _count_values(cells).nlargest(_MAX_CATEGORY_VALUES) / max(cells.count(), 1)
        return Entity(kind="category", column=column, shares={str(k): v for k, v in shares.items()})
    return Entity(kind="identifier", column=column)


def _compute_holder_keys(rows: pd.DataFrame, age_days: Floats) -> Ints:
    days = to_microseconds(rows["timestamp"]) // MICROSECONDS_PER_DAY
    start_days = days - np.clip(np.nan_to_num(age_days), -1e9, 1e9).astype(np.int64)
    accounts = rows["account"].to_numpy()
    return (accounts * 1_000_003 + start_days) * (np.isfinite(age_days) & (accounts != 0))


def _is_age_in_days(rows: pd.DataFrame, number: Entity) -> bool:
    """Return whether the column rises by one a day within accounts far more often than it falls so."""
    days = number.parse_numbers(rows)
    if (days % 1 > 0).any():
        return False
    keys = pd.DataFrame({sign: _compute_holder_keys(rows, sign * days) for sign in (1, -1)})
    keys = keys[np.isfinite(days)].drop_duplicates()
    rising, falling = (keys[sign].duplicated().sum() for sign in keys)
    is_significant = rising * (len(keys) - falling) > 2.5 * falling * (len(keys) - rising)
    return bool(is_significant and rising > max(len(keys) / 20, 50))
