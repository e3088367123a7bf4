"""How a feature is declared, and how its columns are named."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from nightaudit.arrays import Flags, Floats
from nightaudit.transactions.features.profile import ACCOUNT, Entity, EntityKind
from nightaudit.transactions.features.reasons import ReasonContext

Scope = Literal["row", "account", "entity"]
"""The rows that a feature reads: the target alone, its account's, or all that share its entity."""

INPUT_SEPARATOR, FACT_SEPARATOR = "/", "#"


@dataclass(frozen=True)
class FeatureValues:
    """Named arrays with one value per target."""

    inputs: Mapping[str, Floats | Flags]
    """Model inputs. They do not depend on the currency unit."""
    facts: dict[str, np.ndarray] = field(default_factory=dict)
    """Raw values that the reason quotes, or that a model encodes for itself."""


@dataclass(frozen=True)
class FeatureDefinition:
    name: str
    """Part of the column names that a model stores."""
    kinds: tuple[EntityKind, ...]
    scope: Scope
    compute: Callable[[Any, Entity], FeatureValues]
    """Takes a RowContext if `scope` is "row", and otherwise a FeatureContext."""
    format_reason: Callable[[ReasonContext], str]
    """Returns "" if the feature has nothing notable to report."""


def define_feature(
    name: str, *kinds: EntityKind, scope: Scope, reason: Callable[[ReasonContext], str] = lambda _: ""
) -> Callable[[Callable[[Any, Entity], FeatureValues]], FeatureDefinition]:
    """Declare a feature that is computed once for each entity of one of these `kinds`."""
    return lambda compute: FeatureDefinition(name, kinds, scope, compute, reason)


@dataclass(frozen=True)
class FeatureSpec:
    """A feature definition applied to one entity."""

    definition: FeatureDefinition
    entity: Entity

    @property
    def name(self) -> str:
        return f"{self.entity.name}{INPUT_SEPARATOR}{self.definition.name}"

    @property
    def partition_entity(self) -> Entity | None:
        """The entity by whose key rows must be partitioned, or None for a feature of the row alone."""
        return {"row": None, "account": ACCOUNT, "entity": self.entity}[self.definition.scope]

    def to_columns(self, values: FeatureValues, applies: Flags | None = None) -> Mapping[str, np.ndarray]:
        """Return `values` under their column names. Inputs are NaN where the feature does not apply."""
        mask = np.float32(1) if applies is None else np.where(applies, np.float32(1), np.float32("nan"))
        inputs = {name: np.asarray(array, np.float32) * mask for name, array in values.inputs.items()}
        return {f"{self.name}{INPUT_SEPARATOR}{name}": array for name, array in inputs.items()} | {
            f"{self.name}{FACT_SEPARATOR}{name}": array for name, array in values.facts.items()
        }


def is_input_column(column: str) -> bool:
    return column.rfind(INPUT_SEPARATOR) > column.rfind(FACT_SEPARATOR)


def get_spec_name(column: str) -> str:
    """Return the name of the FeatureSpec that produced `column`."""
    return column[: max(column.rfind(INPUT_SEPARATOR), column.rfind(FACT_SEPARATOR))]
