"""Encodes the network's inputs: piecewise-linear ramps for numbers, and indicators for frequent values."""

from typing import Self

import numpy as np
import pandas as pd

from nightaudit.arrays import Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.ranker_data import RankerData, RankerInputs

_QUANTILES, _FRAUD_QUANTILES = np.linspace(0.005, 0.995, 5), [0.1, 0.5, 0.9, 0.99]
_FIT_ROWS, _MAX_VALUES = 8000, 30


class NetworkEncoder(Record):
    knots: dict[str, list[float]]
    """For each number, quantiles of all rows and of the frauds. A ramp rises by 1 between two knots."""
    nullable: list[str]
    """The numbers that get an indicator for being missing: one for each distinct pattern of blanks."""
    values: dict[str, list[int]]
    """For each text column, the keys that get an indicator."""
    means: list[float] = []

    @classmethod
    def fit(cls, data: RankerData, parameters: Hyperparameters) -> Self:
        sample = data.inputs.take(slice(None, None, len(data.inputs) // _FIT_ROWS + 1))
        frauds, knots = data.inputs.numbers[data.targets], {}
        for name, column in sample.numbers.items():
            pairs = (column.dropna(), _QUANTILES), (frauds[name].dropna(), _FRAUD_QUANTILES)
            quantiles = [np.quantile(values, levels) for values, levels in pairs if len(values)]
            if len(distinct := np.unique(np.concatenate([[], *quantiles]).round(3))) > 1:
                knots[str(name)] = distinct.tolist()
        blanks = {
            column.isna().to_numpy().tobytes(): name
            for name, column in sample.numbers.items()
            if column.hasnans
        }
        shares = {
            str(name): keys.value_counts(normalize=True).head(_MAX_VALUES)
            for name, keys in sample.keys.items()
        }
        values = {
            name: each.index[each >= parameters.min_value_share].tolist() for name, each in shares.items()
        }
        encoder = cls(knots=knots, nullable=list(map(str, blanks.values())), values=values)
        return encoder.model_copy(
            update={"means": pd.DataFrame(encoder._encode(sample)).mean().fillna(0).tolist()}
        )

    @property
    def source_columns(self) -> list[str]:
        """The column that each encoded input comes from."""
        ramps = [name for name, knots in self.knots.items() for _ in knots[1:]]
        return [*ramps, *self.nullable, *(name for name, keys in self.values.items() for _ in keys)]

    def transform(self, inputs: RankerInputs) -> Floats:
        """Return centred inputs, in which a missing number is 0."""
        encoded = self._encode(inputs)
        encoded -= np.array(self.means, np.float32)
        np.copyto(encoded, 0, where=np.isnan(encoded))
        return encoded

    def _encode(self, inputs: RankerInputs) -> Floats:
        starts = np.array([knot for knots in self.knots.values() for knot in knots[:-1]], np.float32)
        ends = np.array([knot for knots in self.knots.values() for knot in knots[1:]], np.float32)
        numbers = inputs.numbers[list(self.knots)].to_numpy(np.float32)
        ramps = np.repeat(numbers, [len(knots) - 1 for knots in self.knots.values()], axis=1)
        ramps -= starts
        ramps /= ends - starts
        indicators = [
            inputs.keys[[name]].to_numpy() == np.array(keys, np.int64) for name, keys in self.values.items()
        ]
        blanks = inputs.numbers[self.nullable].isna().to_numpy(bool)
        return np.hstack([np.clip(ramps, 0, 1, out=ramps), blanks, *indicators], dtype=np.float32)
