"""All features of one model, as the plan that a dataset executes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from nightaudit.arrays import Flags
from nightaudit.transactions.feature_plan import WindowGroup, WindowPartition
from nightaudit.transactions.features import accounts, attributes, entities, known_frauds, pairs
from nightaudit.transactions.features.context import FeatureContext, get_key_column, is_repeat
from nightaudit.transactions.features.definition import (
    FACT_SEPARATOR,
    FeatureDefinition,
    FeatureSpec,
    get_spec_name,
    is_input_column,
)
from nightaudit.transactions.features.profile import ACCOUNT, AMOUNT, Profile, compute_hours
from nightaudit.transactions.features.reasons import NO_REASON, REASON_SEPARATOR, ReasonContext
from nightaudit.transactions.features.windows import HOUR
from nightaudit.transactions.history.microseconds import to_microseconds

DEFINITIONS: list[FeatureDefinition] = [
    value
    for module in (attributes, accounts, pairs, entities, known_frauds)
    for value in vars(module).values()
    if isinstance(value, FeatureDefinition)
]

AMOUNT_COLUMN, TYPE_CODE_COLUMN, HOUR_COLUMN = (
    "amount/size#amount",
    "amount/size#type_code",
    "amount/time_of_day#hour",
)
_HISTORY_DAYS_COLUMN = "history#days"
_MAX_WINDOWED_CATEGORIES = 8
_BULK_COUNT, _BULK_FACTOR = 100, 10
_MAX_REASONS = 3


def list_specs(profile: Profile) -> list[FeatureSpec]:
    """Return every feature that `profile` supports. Those of one entity are adjacent, and share a sort."""
    categories = [entity for entity in profile.entities if entity.kind == "category"]
    return [
        FeatureSpec(definition, entity)
        for entity in profile.entities
        for definition in DEFINITIONS
        if entity.kind in definition.kinds
        and (definition.scope != "account" or ACCOUNT in profile.entities)
        and (definition.scope == "row" or entity not in categories[_MAX_WINDOWED_CATEGORIES:])
    ]


@dataclass(frozen=True)
class FeatureSet:
    """Implements FeaturePlan."""

    profile: Profile
    lookback_days: int
    sequence_length: int

    @cached_property
    def specs(self) -> dict[str, FeatureSpec]:
        return {spec.name: spec for spec in list_specs(self.profile)}

    @property
    def extra_columns(self) -> list[str]:
        return _list_column_names(spec for spec in self.specs.values() if spec.partition_entity)

    @property
    def row_columns(self) -> list[str]:
        return _list_column_names(spec for spec in self.specs.values() if not spec.partition_entity)

    @property
    def window_groups(self) -> list[WindowGroup]:
        specs_by_key: dict[str, list[FeatureSpec]] = {}
        for spec in self.specs.values():
            if spec.partition_entity:
                specs_by_key.setdefault(get_key_column(spec.partition_entity), []).append(spec)
        return [
            WindowGroup(
                key_column, self._list_encoded_columns(specs), partial(self._compute_windows, list(specs))
            )
            for key_column, specs in specs_by_key.items()
        ]

    def encode_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Replace text with hashes and codes, so that no cell takes part in a shuffle."""
        keyed = [ACCOUNT, *(spec.entity for spec in self.specs.values() if spec.partition_entity)]
        by_column = {get_key_column(entity): entity for entity in keyed}
        is_retry = is_repeat(to_microseconds(rows["timestamp"]), rows["account"].to_numpy(), HOUR)
        columns = {name: entity.compute_keys(rows) for name, entity in by_column.items()} | {
            "amount": rows["amount"].to_numpy(),
            "type_code": self.profile.encode_types(rows),
            "is_retry": is_retry & (compute_hours(rows["timestamp"]) > 0),
        }
        return pd.DataFrame(columns, rows.index, copy=False)

    def compute_row_features(self, rows: pd.DataFrame) -> pd.DataFrame:
        context, columns = attributes.RowContext(rows, self.profile), {}
        for spec in self.specs.values():
            if not spec.partition_entity:
                columns |= spec.to_columns(spec.definition.compute(context, spec.entity))
        return pd.DataFrame(columns, rows.index, copy=False)

    def format_reasons(self, features: pd.DataFrame, ranked_specs: Iterable[Sequence[str]]) -> list[str]:
        """Return, for each row of `features`, the first notable reasons among its `ranked_specs`."""
        columns = {str(name): values.to_numpy() for name, values in features.items()}
        shared = (columns[name].tolist() for name in (AMOUNT_COLUMN, HOUR_COLUMN, _HISTORY_DAYS_COLUMN))

        def get_fact(spec_name: str, index: int, fact: str) -> float:
            return float(columns[f"{spec_name}{FACT_SEPARATOR}{fact}"][index])

        # The facts of a feature that does not apply to a row describe no real entity.
        applies = {name: np.zeros(len(features), bool) for name in self.specs}
        for name in filter(is_input_column, columns):
            applies[get_spec_name(name)] |= ~np.isnan(columns[name])

        reasons = []
        for index, (names, amount, hour, days) in enumerate(zip(ranked_specs, *shared, strict=True)):
            sentences: dict[str, None] = {}
            for spec in (self.specs[name] for name in names if applies[name][index]):
                row = ReasonContext(
                    spec.entity, self.profile, amount, hour, days, partial(get_fact, spec.name, index)
                )
                if sentence := spec.definition.format_reason(row).replace(REASON_SEPARATOR, " / "):
                    is_phrase = sentence.startswith(("this ", "the amount "))
                    sentences["T" + sentence[1:] if is_phrase else sentence] = None
                if len(sentences) == _MAX_REASONS:
                    break
            reasons.append(REASON_SEPARATOR.join(sentences) or NO_REASON)
        return reasons

    def _list_encoded_columns(self, specs: list[FeatureSpec]) -> list[str]:
        keys = [get_key_column(entity) for entity in (ACCOUNT, *(spec.entity for spec in specs))]
        others = {"account": ["type_code"], "amount": ["is_retry"]}
        assert specs[0].partition_entity
        return list(dict.fromkeys([*keys, "amount", *others.get(specs[0].partition_entity.kind, [])]))

    def _compute_windows(self, specs: list[FeatureSpec], partition: WindowPartition) -> pd.DataFrame:
        context = FeatureContext(partition, self.profile, self.lookback_days, self.sequence_length)
        entity, columns = specs[0].partition_entity, {}
        applies = _has_individual_account(context) if entity == ACCOUNT else True
        for spec in specs:
            has_entity = context.get_keys(spec.entity)[context.targets] != 0
            columns |= spec.to_columns(spec.definition.compute(context, spec.entity), applies & has_entity)
        if entity == AMOUNT:
            columns[_HISTORY_DAYS_COLUMN] = context.history_days.astype(np.float32)
        return pd.DataFrame(columns, pd.RangeIndex(len(context.targets)), copy=False)


def _list_column_names(specs: Iterable[FeatureSpec]) -> list[str]:
    return list(dict.fromkeys(spec.entity.column_name for spec in specs if spec.entity.column))


def _has_individual_account(context: FeatureContext) -> Flags:
    """Return False for targets without an account, and for those deep in an account's bulk upload.

    The first payments of such an upload raise the case. The others are compared with all accounts instead.
    """
    account = context.group_by(ACCOUNT)
    is_bulk = account.count_last(1) > _BULK_COUNT + _BULK_FACTOR * account.daily_count
    return (context.get_keys(ACCOUNT)[context.targets] != 0) & ~is_bulk
