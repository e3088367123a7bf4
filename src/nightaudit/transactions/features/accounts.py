"""Features that compare a transaction with its account's own history."""

import numpy as np

from nightaudit.arrays import Floats
from nightaudit.parsing.cells import format_for_message
from nightaudit.reports.formatting import format_money
from nightaudit.transactions.features.attributes import describe_multiple
from nightaudit.transactions.features.context import FeatureContext, Group
from nightaudit.transactions.features.definition import FeatureValues, define_feature
from nightaudit.transactions.features.profile import Entity
from nightaudit.transactions.features.reasons import ReasonContext, format_rounded
from nightaudit.transactions.features.windows import HOUR, WEEK
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY

_MAX_RELATIVE_AMOUNT = 1e4


def compute_excess(context: FeatureContext, amounts: Floats, usual_amounts: Floats) -> Floats:
    """Return a log ratio. One mean payment is added to `usual_amounts`, so that a first one is no burst."""
    return np.log(amounts / (usual_amounts + context.profile.mean_amount) + 0.05)


def get_baseline_facts(group: Group) -> dict[str, np.ndarray]:
    return {
        "daily_count": group.daily_count.astype(np.float32),
        "count_before_today": group.count_before_today,
    }


def _describe_amount(row: ReasonContext) -> str:
    return describe_multiple(row.amount, row["mean"], "this account's usual amount")


@define_feature("amount", "account", scope="account", reason=_describe_amount)
def compute_relative_amount(context: FeatureContext, account: Entity) -> FeatureValues:
    (mean, log_mean), log_amounts = context.account_means, context.profile.to_log_scale(context.spent)
    inputs = {
        "to_mean": np.where(mean > 0, log_amounts[context.targets] - log_mean, np.nan),
        "to_previous": log_amounts[context.targets] - context.group_by(account).get_previous(log_amounts),
    }
    return FeatureValues(inputs, {"mean": mean})


def _describe_weekly_peak(row: ReasonContext) -> str:
    if not row["peak"] > 2 * row["mean"] > 0:
        return ""
    peak, mean = format_money(row["peak"]), format_money(row["mean"])
    return f"The account also paid {peak} or more this week, usually {mean}"


@define_feature("weekly_peak", "account", scope="account", reason=_describe_weekly_peak)
def compute_weekly_peak(context: FeatureContext, account: Entity) -> FeatureValues:
    """The root mean square of the week's other amounts, which is a lower bound of their maximum."""
    index, median = context.group_by(account).index, context.profile.median_amount
    squares, week = (
        (np.minimum(context.spent, _MAX_RELATIVE_AMOUNT * median) / median) ** 2,
        index.get_window(WEEK),
    )
    [total] = index.sum_windows(squares, week)
    peak = median * np.sqrt(np.maximum(total - squares[context.targets], 0) / np.maximum(week.count - 1, 1))
    mean, log_mean = context.account_means
    return FeatureValues(
        {"to_mean": context.profile.to_log_scale(peak) - log_mean}, {"peak": peak, "mean": mean}
    )


def _describe_payer(row: ReasonContext) -> str:
    return f" with this {format_for_message(row.entity.column_name)}" if row.entity.column else ""


def _describe_daily_amount(row: ReasonContext) -> str:
    if not row["total"] > 2 * row["usual"]:
        return ""
    spent = f"{format_money(row['total'])} spent{_describe_payer(row)} {row.describe_window()}"
    return f"{spent}, {row.describe_baseline(format_money(row['usual']))}"


@define_feature("daily_amount", "account", "holder", scope="account", reason=_describe_daily_amount)
def compute_daily_amount(context: FeatureContext, payer: Entity) -> FeatureValues:
    group = context.group_by(payer)
    total, baseline_total = group.sum_amounts(group.index.get_window(1), group.baseline)
    usual = baseline_total / group.baseline_days
    inputs = {
        "to_usual": compute_excess(context, total, usual),
        "others_to_usual": compute_excess(
            context, np.maximum(total - context.spent[context.targets], 0), usual
        ),
    }
    return FeatureValues(inputs, {"total": total, "usual": usual} | get_baseline_facts(group))


def _describe_velocity(row: ReasonContext) -> str:
    count, length = (row["hour"], "an hour") if 2 * row["hour"] > row["day"] else (row["day"], "24 hours")
    if not count > max(2 * row["daily_count"], 1):
        return ""
    payments = f"{count:,.0f} payments{_describe_payer(row)} {row.describe_window(length)}"
    return f"{payments}, {row.describe_baseline(format_rounded(row['daily_count']))}"


@define_feature("velocity", "account", "holder", scope="account", reason=_describe_velocity)
def compute_velocity(context: FeatureContext, payer: Entity) -> FeatureValues:
    group = context.group_by(payer)
    lengths = {"10min": HOUR / 6, "1h": HOUR, "24h": 1, "7d": WEEK}
    inputs = {
        f"count_{name}": np.log(group.count_last(days) / (group.daily_count * days + 1))
        for name, days in lengths.items()
    }
    inputs |= {"usual_count": np.log(group.daily_count + 0.05), "gap": np.log(group.gap_days + 1e-4)}
    facts = {"hour": group.count_last(HOUR), "day": group.count_last(1)}
    return FeatureValues(inputs, facts | get_baseline_facts(group))


def _describe_age(row: ReasonContext) -> str:
    is_notable = row["is_new"] and row.history_days >= WEEK
    return f"This account has no payment older than two days {row.history_period}" if is_notable else ""


@define_feature("age", "account", scope="account", reason=_describe_age)
def compute_account_age(context: FeatureContext, account: Entity) -> FeatureValues:
    group = context.group_by(account)
    is_new = group.baseline.count == 0
    return FeatureValues({"is_new": is_new, "log_days": np.log(group.age_days + 1e-3)}, {"is_new": is_new})


def _describe_unusual_hour(row: ReasonContext) -> str:
    hours, minutes = divmod(int(row.hour * 60 + 1e-3), 60)
    is_notable = row["is_unusual"] and row.has_time_of_day
    return f"{hours:02}:{minutes:02} is an unusual time for this account" if is_notable else ""


@define_feature("time_of_day", "account", scope="account", reason=_describe_unusual_hour)
def compute_unusual_hour(context: FeatureContext, account: Entity) -> FeatureValues:
    """0 at the account's circular mean time of day, or if it has none, and up to 2 opposite to it."""
    group, angles = context.group_by(account), context.hours * (np.pi / 12)
    cos, sin, count = np.cos(angles), np.sin(angles), group.baseline.count
    mean_cos, mean_sin = (
        (group.index.sum_windows(values + 1, group.baseline)[0] - count) / (count + 5)
        for values in (cos, sin)
    )
    distance = (
        np.hypot(mean_cos, mean_sin) - mean_cos * cos[context.targets] - mean_sin * sin[context.targets]
    )
    return FeatureValues({"distance": distance}, {"is_unusual": distance > 0.8})


@define_feature("sequence", "account", scope="account")
def compute_sequence(context: FeatureContext, account: Entity) -> FeatureValues:
    """The account's latest transactions, oldest first, for the autoencoder. Padding has the type code -1."""
    index = context.group_by(account).index
    events, last = index.event_indices, index.locate_events(context.targets)
    gap_days = np.minimum(np.diff(context.times[events], prepend=0) / MICROSECONDS_PER_DAY, WEEK)
    gap_days[np.diff(context.get_keys(account)[events], prepend=0) != 0] = WEEK
    steps = {
        "amount": context.profile.to_log_scale(np.abs(context.rows["amount"].to_numpy()[events])),
        "gap": np.log(gap_days * 24 + 0.05),
    }
    # The gap of the first step reaches back by up to a week, which must lie within the lookback too.
    first, type_codes = index.locate_age(context.lookback_days - WEEK), context.rows["type_code"].to_numpy()
    facts = {"log_mean": context.account_means[1].astype(np.float32)}
    for step in range(context.sequence_length):
        positions = last - (context.sequence_length - 1 - step)
        exists, positions = positions >= first, np.maximum(positions, 0)
        facts |= {
            f"{name}_{step}": (exists * each[positions]).astype(np.float32) for name, each in steps.items()
        }
        facts[f"type_{step}"] = np.where(exists, type_codes[events[positions]], np.int8(-1))
    return FeatureValues({}, facts)
