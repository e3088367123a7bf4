"""Features of a counterparty, an identifier such as a device, or an amount, across all accounts.

Baselines are scaled by the growth of the day's total volume, so a busy day makes no entity unusual.
"""

import numpy as np

from nightaudit.reports.formatting import format_money
from nightaudit.transactions.features.accounts import compute_excess, get_baseline_facts
from nightaudit.transactions.features.context import FeatureContext, is_repeat
from nightaudit.transactions.features.definition import FeatureValues, define_feature
from nightaudit.transactions.features.pairs import compute_surge
from nightaudit.transactions.features.profile import ACCOUNT, Entity
from nightaudit.transactions.features.reasons import ReasonContext, format_rounded
from nightaudit.transactions.features.windows import HOUR, INSTANT, WEEK


def _describe_novelty(row: ReasonContext) -> str:
    if not row["is_new"] or row.history_days < WEEK:
        return ""
    absence = "has no other payment" if row["is_only"] else "has no payment older than two days"
    return f"{row.subject} {absence} {row.history_period}"


@define_feature("novelty", "counterparty", "identifier", scope="entity", reason=_describe_novelty)
def compute_novelty(context: FeatureContext, entity: Entity) -> FeatureValues:
    group = context.group_by(entity)
    count, is_new = group.count_last(context.lookback_days), group.baseline.count == 0
    inputs = {
        "is_new": is_new * context.warmup,
        "rarity": np.log(context.count_all(context.lookback_days) / count),
        "log_days": np.log(group.age_days + 1e-3),
    }
    return FeatureValues(inputs, {"is_new": is_new, "is_only": count == 1})


def _describe_volume(row: ReasonContext) -> str:
    if row["count"] > max(3 * row["daily_count"], 10):
        payments = f"{row.subject} had {row['count']:,.0f} payments {row.describe_window()}"
        return f"{payments}, {row.describe_baseline(format_rounded(row['daily_count']))}"
    if row["total"] > 2 * row["usual"] and row["count"] > 1:
        verb = "went to" if row.entity.kind == "counterparty" else "was paid with"
        total = f"{format_money(row['total'])} {verb} {row.subject} {row.describe_window()}"
        return f"{total}, {row.describe_baseline(format_money(row['usual']))}"
    return ""


@define_feature("volume", "counterparty", "identifier", scope="entity", reason=_describe_volume)
def compute_volume(context: FeatureContext, entity: Entity) -> FeatureValues:
    group = context.group_by(entity)
    total, baseline_total = group.sum_amounts(group.index.get_window(1), group.baseline)
    usual, growth = baseline_total / group.baseline_days, context.volume_growth
    inputs = {
        "amount_24h": compute_excess(context, total, usual * growth),
        "count_1h": np.log(group.count_last(HOUR) / (group.daily_count * growth * HOUR + 1)),
    }
    facts = {"total": total, "usual": usual, "count": group.count_last(1)}
    return FeatureValues(inputs, facts | get_baseline_facts(group))


def _describe_accounts(row: ReasonContext) -> str:
    verb = "paid" if row.entity.kind == "counterparty" else "used"
    sentence = f"{row.subject} was {verb} by at least {row['count']:,.0f} accounts {row.describe_window()}"
    return sentence if row["is_notable"] else ""


@define_feature("accounts", "counterparty", "identifier", scope="entity", reason=_describe_accounts)
def compute_account_count(context: FeatureContext, entity: Entity) -> FeatureValues:
    """The number of accounts that used this entity within a day, against its usual number of rows."""
    group, pairs = context.group_by(entity), context.get_keys(ACCOUNT, entity)
    # An account counts only where it had no use in the preceding day, so the sum is a lower bound.
    is_first_use = ~is_repeat(context.times, pairs, 1) & (pairs != 0)
    count = np.maximum(group.index.sum_windows(is_first_use * 1.0, group.index.get_window(1))[0], 1)
    usual = group.daily_count * context.volume_growth
    # An export often begins with a few stray dates, so the history is also measured in days like this one.
    other_count = np.maximum(context.count_all(1) - group.count_last(1), 1)
    equivalent_weeks = context.count_all(context.lookback_days, context.recent_days) / other_count / WEEK
    # The square root allows for Poisson noise, which dominates where an entity is used less than daily.
    excess = np.clip(np.log2(np.maximum(count - 1, 1) / (3 * usual + 4 * np.sqrt(usual) + 1)), 0, 8)
    excess *= np.minimum(context.warmup, equivalent_weeks)
    # Stolen cards are tested by the hundred, once each, with amounts far below the median.
    amounts = context.rows["amount"].to_numpy()[context.targets]
    smallness = np.clip(-1 - context.profile.to_log_scale(np.abs(amounts)), 0, 1) * (amounts >= 0)
    inputs = {
        "excess": excess,
        "small_amount_excess": excess * smallness,
        "to_usual": np.log(count / (usual + 1)),
        "rows_per_account": np.log(group.count_last(1) / count),
    }
    return FeatureValues(inputs, {"count": count.astype(np.int32), "is_notable": count > 2 * usual + 1})


def _describe_amount_volume(row: ReasonContext) -> str:
    count, earlier = int(row["count"]), int(row["count_before_today"])
    if not row["is_notable"]:
        return ""
    before = f"{earlier:,} times" if earlier > 1 else "once" if earlier else "never"
    paid = f"{format_money(row.amount)} was paid {count:,} times {row.describe_window()}"
    return f"{paid}, and {before} before that {row.history_period}"


@define_feature("volume", "amount", scope="entity", reason=_describe_amount_volume)
def compute_amount_volume(context: FeatureContext, amount: Entity) -> FeatureValues:
    group = context.group_by(amount)
    usual = group.daily_count * context.volume_growth
    inputs = {
        "surge": compute_surge(context, group, 1),
        "rarity": np.log(context.count_all(context.lookback_days) / group.count_last(context.lookback_days)),
        "count_1h": np.log(group.count_attempts(HOUR) / (usual * HOUR + 1)),
        "count_24h": np.log(group.count_attempts(1) / (usual + 1)),
    }
    facts = {
        "count": group.count_last(1),
        "count_before_today": group.count_before_today,
        "is_notable": group.count_attempts(1) > group.count_before_today + 2,
    }
    return FeatureValues(inputs, facts)


def _describe_retry_rate(row: ReasonContext) -> str:
    if not row["retry_count"] >= 0.4 * (row["count"] + 2):
        return ""
    payments = (
        f"{row['retry_count']:,.0f} of the {row['count']:,.0f} earlier payments of {format_money(row.amount)}"
    )
    return f"{payments} in 24 hours came within an hour of their account's last"


@define_feature("retry_rate", "amount", scope="entity", reason=_describe_retry_rate)
def compute_retry_rate(context: FeatureContext, amount: Entity) -> FeatureValues:
    """The share of earlier payments of this amount that were retries. It can flag a card's first payment."""
    index, lengths = context.group_by(amount).index, {"1h": HOUR, "24h": 1, "all": context.lookback_days - 1}
    windows = {name: index.get_window(days, INSTANT) for name, days in lengths.items()}
    totals = index.sum_windows(context.rows["is_retry"].to_numpy(float), *windows.values())
    retries = dict(zip(windows, totals, strict=True))
    return FeatureValues(
        {name: retries[name] / (window.count + 2) for name, window in windows.items()},
        {"retry_count": retries["24h"].astype(np.int32), "count": windows["24h"].count},
    )
