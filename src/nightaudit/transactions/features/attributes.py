"""Features of the target row alone: its amount, its time of day and its extra columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import factorize_cells, format_for_message
from nightaudit.reports.formatting import format_money
from nightaudit.transactions.features.definition import FeatureValues, define_feature
from nightaudit.transactions.features.profile import Entity, Profile, compute_hours
from nightaudit.transactions.features.reasons import ReasonContext, format_rounded

_MAX_DIGITS = 8
_MIN_SHARE, _RARE_SHARE = 1e-4, 0.2


@dataclass(frozen=True)
class RowContext:
    rows: pd.DataFrame
    """The target rows, with their extra columns as text."""
    profile: Profile


def describe_multiple(amount: float, reference: float, reference_name: str) -> str:
    if not amount > 2 * reference > 0:
        return ""
    return f"{format_money(amount)} is {format_rounded(amount / reference)} times {reference_name}"


def _describe_size(row: ReasonContext) -> str:
    return describe_multiple(row.amount, row.profile.median_amount, "the typical payment")


@define_feature("size", "amount", scope="row", reason=_describe_size)
def compute_size(context: RowContext, _: Entity) -> FeatureValues:
    amounts = context.rows["amount"].to_numpy()
    magnitudes = np.where(amounts == 0, 1, np.abs(amounts))
    mantissas = np.rint(magnitudes / 10 ** np.floor(np.log10(magnitudes)) * 10 ** (_MAX_DIGITS - 1))
    inputs = {
        "log_amount": context.profile.to_log_scale(np.maximum(amounts, 0)),
        "significant_digits": 1 + np.sum([mantissas % 10**n > 0 for n in range(1, _MAX_DIGITS)], axis=0),
        "is_refund": amounts < 0,
    }
    return FeatureValues(inputs, {"amount": amounts, "type_code": context.profile.encode_types(context.rows)})


@define_feature("time_of_day", "amount", scope="row")
def compute_time_of_day(context: RowContext, _: Entity) -> FeatureValues:
    hours = compute_hours(context.rows["timestamp"])
    angles = hours * (np.pi / 12)
    return FeatureValues({"cos": np.cos(angles), "sin": np.sin(angles)}, {"hour": hours})


def _describe_number(row: ReasonContext) -> str:
    _, low, _, high, _ = row.entity.quantiles
    if not row["is_unusual"]:
        return ""
    bounds = (f"{bound:,.0f}" if abs(bound) >= 1000 else f"{bound:.4g}" for bound in sorted({low, high}))
    name = format_for_message(row.entity.column_name)
    return f"{name} is {row.cell}, where it is mostly {' to '.join(bounds)}"


@define_feature("value", "number", scope="row", reason=_describe_number)
def compute_deviation(context: RowContext, column: Entity) -> FeatureValues:
    """The distance from the column's median: linear nearby, and logarithmic in the tails."""
    lowest, low, median, high, highest = column.quantiles
    numbers = column.parse_numbers(context.rows)
    spread = max((high - low) / 2 or (highest - lowest) / 2 or 1, 1e-30)
    deviations = np.clip(np.arcsinh(np.clip(numbers - median, -1e30, 1e30) / spread), -20, 20)
    return FeatureValues({"deviation": deviations}, {"is_unusual": (numbers < low) | (numbers > high)})


def _describe_rarity(row: ReasonContext) -> str:
    if not row["share"] < _RARE_SHARE:
        return ""
    share = f"{row['share']:.0%}" if row["share"] >= 0.01 else "under 1%"
    return f"{row.subject} was on {share} of the payments that the model learned from"


@define_feature("frequency", "category", scope="row", reason=_describe_rarity)
def compute_rarity(context: RowContext, column: Entity) -> FeatureValues:
    """A value that training never saw counts as missing, since it may be a common value that was renamed."""
    values, codes = factorize_cells(column.get_cells(context.rows))
    shares = values.astype("str").map(column.shares).to_numpy(np.float32, na_value=np.nan)[codes]
    mean_rarity = -sum(share * np.log(share + _MIN_SHARE) for share in column.shares.values())
    return FeatureValues({"rarity": -np.log(shares + _MIN_SHARE) - mean_rarity}, {"share": shares})


@define_feature("identity", "counterparty", "type", "identifier", "category", scope="row")
def compute_identity(context: RowContext, entity: Entity) -> FeatureValues:
    """The hash of the value, from which the rankers learn each value's fraud rate."""
    return FeatureValues({}, {"key": entity.compute_keys(context.rows)})
