"""A ranker of gradient-boosted trees, with one booster for each fold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse

from nightaudit.arrays import Flags, Floats
from nightaudit.summary import Record
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.transactions.model.ranker_data import RankerData, RankerInputs

# One thread each: the members train side by side, and OpenMP stalls while TensorFlow holds the other cores.
_FIXED_PARAMETERS = {
    "objective": "cross_entropy",
    "max_bin": 63,
    "num_leaves": 24,
    "min_data_in_leaf": 10,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
_ENCODING_BLOCKS = 5
_MIN_LOG_RATIO = 0.05


class TreeState(Record):
    booster: str
    """In LightGBM's text format."""
    base_logit: float
    fraud_rates: dict[str, dict[int, float]]
    """For each text column and key, the log ratio of observed to expected frauds. It is 0 for other keys."""


@dataclass(frozen=True)
class TreeMember:
    state: TreeState

    @classmethod
    def fit(cls, data: RankerData, name: str, parameters: Hyperparameters, seed: int) -> Self:
        keys = data.inputs.keys if name in parameters.fraud_rate_trees else data.inputs.keys.iloc[:, :0]
        blocks = np.arange(len(keys)) * _ENCODING_BLOCKS // len(keys)
        # A row's rates come from the other blocks of time. Otherwise they would contain its own label.
        rates = [
            _encode_keys(keys[blocks == block], _fit_fraud_rates(keys, data, blocks != block))
            for block in range(_ENCODING_BLOCKS)
        ]
        table = np.hstack([data.inputs.numbers.to_numpy(np.float32), np.vstack(rates)])
        initial_scores = np.full(len(table), data.base_logit)
        booster = lightgbm.train(
            _FIXED_PARAMETERS
            | parameters.tree_parameters[name]
            | {"learning_rate": parameters.tree_learning_rate, "seed": seed % 2**31},
            lightgbm.Dataset(table, data.targets * 1.0, weight=data.weights, init_score=initial_scores),
        )
        fraud_rates = _fit_fraud_rates(keys, data, np.ones(len(keys), bool))
        return cls(
            TreeState(booster=booster.model_to_string(), base_logit=data.base_logit, fraud_rates=fraud_rates)
        )

    def predict_logits(self, inputs: RankerInputs) -> Floats:
        logits = self._booster.predict(self._build_table(inputs), raw_score=True, num_threads=1)
        return self.state.base_logit + np.asarray(logits)

    def compute_contributions(self, inputs: RankerInputs) -> pd.DataFrame:
        """Credit each split on a row's paths with the change in value that it makes (Saabas's method)."""
        leaves = np.asarray(self._booster.predict(self._build_table(inputs), pred_leaf=True, num_threads=1))
        leaves = leaves.reshape(len(inputs), -1)
        leaf_indices = (leaves + np.arange(leaves.shape[1]) * _FIXED_PARAMETERS["num_leaves"]).ravel()
        row_starts = np.arange(len(leaves) + 1) * leaves.shape[1]
        shape = len(leaves), len(self._leaf_contributions)
        visited = sparse.csr_array((np.ones(leaves.size, np.float32), leaf_indices, row_starts), shape)
        return pd.DataFrame(
            visited @ self._leaf_contributions, columns=[*inputs.numbers, *self.state.fraud_rates]
        )

    def _build_table(self, inputs: RankerInputs) -> Floats:
        return np.hstack([inputs.numbers.to_numpy(np.float32), _encode_keys(inputs.keys, self._fraud_rates)])

    @cached_property
    def _fraud_rates(self) -> dict[str, pd.Series]:
        return {name: pd.Series(rates, dtype=np.float32) for name, rates in self.state.fraud_rates.items()}

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.state.booster)

    @cached_property
    def _leaf_contributions(self) -> Floats:
        """(leaves of all trees, columns)."""
        trees, leaf_count = self._booster.dump_model()["tree_info"], _FIXED_PARAMETERS["num_leaves"]
        contributions = np.zeros((len(trees) * leaf_count, self._booster.num_feature()), np.float32)

        def visit_node(node: dict[str, Any], first_leaf: int, path: Floats) -> None:
            if "split_feature" not in node:
                contributions[first_leaf + node.get("leaf_index", 0)] = path
                return
            for child in node["left_child"], node["right_child"]:
                extended = path.copy()
                extended[node["split_feature"]] += (
                    child.get("leaf_value", child.get("internal_value")) - node["internal_value"]
                )
                visit_node(child, first_leaf, extended)

        for number, tree in enumerate(trees):
            visit_node(
                tree["tree_structure"], number * leaf_count, np.zeros(contributions.shape[1], np.float32)
            )
        return contributions


@dataclass(frozen=True)
class TreeRanker:
    members: list[TreeMember]

    def predict_logits(self, inputs: RankerInputs, is_needed: Flags) -> Floats:
        """Return each member's logit where `is_needed`, and 0 elsewhere. Both are (rows, folds)."""
        logits = np.zeros(is_needed.shape)
        for fold, (member, rows) in enumerate(zip(self.members, is_needed.T, strict=True)):
            if rows.any():
                logits[rows, fold] = member.predict_logits(inputs if rows.all() else inputs.take(rows))
        return logits

    def compute_contributions(self, inputs: RankerInputs) -> pd.DataFrame:
        first, *others = (member.compute_contributions(inputs) for member in self.members)
        return sum(others, first) / len(self.members)


def _fit_fraud_rates(keys: pd.DataFrame, data: RankerData, rows: Flags) -> dict[str, dict[int, float]]:
    weights, frauds = data.weights[rows], (data.weights * data.targets)[rows]
    expected, rates = weights * frauds.sum() / max(weights.sum(), 1e-9), {}
    for name, column in keys.items():
        codes, distinct = pd.factorize(column.to_numpy()[rows])
        ratios = np.log((np.bincount(codes, frauds) + 1) / (np.bincount(codes, expected) + 1))
        is_informative = np.abs(ratios) > _MIN_LOG_RATIO
        rates[str(name)] = dict(
            zip(distinct[is_informative].tolist(), ratios[is_informative].round(4).tolist(), strict=True)
        )
    return rates


def _encode_keys(keys: pd.DataFrame, fraud_rates: dict[str, Any]) -> Floats:
    columns = {name: keys[name].map(rates) for name, rates in fraud_rates.items()}
    return pd.DataFrame(columns, keys.index).to_numpy(np.float32, na_value=0)
