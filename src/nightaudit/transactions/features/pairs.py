"""Features of an account's history with one counterparty, identifier, category or amount."""

import numpy as np

from nightaudit.arrays import Floats
from nightaudit.reports.formatting import format_money
from nightaudit.transactions.features.accounts import compute_excess
from nightaudit.transactions.features.context import FeatureContext, Group
from nightaudit.transactions.features.definition import FeatureValues, define_feature
from nightaudit.transactions.features.profile import ACCOUNT, COUNTERPARTY, Entity
from nightaudit.transactions.features.reasons import ReasonContext
from nightaudit.transactions.features.windows import HOUR, WEEK

_MIN_ESTABLISHED_COUNT = 5


def compute_surge(context: FeatureContext, group: Group, days: float) -> Floats:
    """Return the log ratio of the attempts within `days` to all those of the baseline period."""
    return np.clip(np.log(group.count_attempts(days) / (group.baseline.count + 1)), 0, 3) * context.warmup


def _describe_retries(row: ReasonContext) -> str:
    if not row["is_surge"]:
        return ""
    recipient = " to this counterparty" if COUNTERPARTY in row.profile.entities else ""
    payments = f"{row['count']:,.0f} payments{recipient} {row.describe_window()}"
    return f"{payments}, after {int(row['count_before_today']) or 'none'} before"


@define_feature("retries", "account", scope="account", reason=_describe_retries)
def compute_retries(context: FeatureContext, account: Entity) -> FeatureValues:
    """Repeated payments to a counterparty that the account has seldom paid before."""
    # In a merchant's own export there is no counterparty column, and all rows have the same recipient.
    entities = [account, COUNTERPARTY] if COUNTERPARTY in context.profile.entities else [account]
    pair, has_pair = context.group_by(*entities), context.get_keys(*entities)[context.targets] != 0
    surge = np.where(
        has_pair, (compute_surge(context, pair, HOUR) + compute_surge(context, pair, 1)) / 2, np.nan
    )
    facts = {
        "is_surge": surge > 0,
        "count": pair.count_last(1),
        "count_before_today": pair.count_before_today,
    }
    return FeatureValues({"surge": surge}, facts)


def _describe_repeated_amount(row: ReasonContext) -> str:
    payments = (
        f"The account paid {format_money(row.amount)} {row['count']:,.0f} times {row.describe_window()}"
    )
    return payments if row["is_repeat"] else ""


@define_feature("account_repeats", "amount", scope="account", reason=_describe_repeated_amount)
def compute_repeated_amount(context: FeatureContext, amount: Entity) -> FeatureValues:
    pair = context.group_by(ACCOUNT, amount)
    inputs = {"surge": compute_surge(context, pair, 1), "usual_count": np.log1p(pair.daily_count * WEEK)}
    return FeatureValues(inputs, {"count": pair.count_last(1), "is_repeat": pair.count_attempts(1) > 1})


def _describe_first_use(row: ReasonContext) -> str:
    preposition = {"counterparty": "to", "type": "of"}.get(row.entity.kind, "with")
    sentence = f"The account's first payment {preposition} {row.subject} {row.history_period}"
    return sentence if row["is_first"] else ""


@define_feature(
    "account_use",
    "counterparty",
    "identifier",
    "type",
    "category",
    scope="account",
    reason=_describe_first_use,
)
def compute_account_use(context: FeatureContext, entity: Entity) -> FeatureValues:
    """How rare this value of `entity` is among the account's transactions."""
    account_count, pair = context.group_by(ACCOUNT).baseline.count, context.group_by(ACCOUNT, entity)
    inputs = {"rarity": np.log((account_count + 1) / (pair.baseline.count + 0.5))}
    if entity.kind in ("counterparty", "identifier"):
        inputs |= {
            "is_new": pair.baseline.count == 0,
            "count_24h": np.log(pair.count_attempts(1) / (pair.daily_count + 1)),
            "gap": np.log(pair.gap_days + 1e-4),
        }
    is_first = (pair.count_last(context.lookback_days) == 1) & (account_count >= _MIN_ESTABLISHED_COUNT)
    return FeatureValues(inputs, {"is_first": is_first})


def _describe_weekly_amount(row: ReasonContext) -> str:
    if not row["is_notable"]:
        return ""
    payments = f"{row['count']:,.0f} payments"
    recent = f"{format_money(row['total'])} to this counterparty in {payments} within {WEEK} days"
    earlier = format_money(row["earlier_total"]) if row["earlier_total"] else "nothing"
    return f"{recent}, {earlier} before that {row.history_period}" if row.history_days > WEEK + 1 else recent


@define_feature("account_weekly_amount", "counterparty", scope="account", reason=_describe_weekly_amount)
def compute_weekly_amount(context: FeatureContext, counterparty: Entity) -> FeatureValues:
    weeks, pair = context.group_by(ACCOUNT).baseline_days / WEEK, context.group_by(ACCOUNT, counterparty)
    week = pair.index.get_window(WEEK)
    total, earlier_total = pair.sum_amounts(week, pair.index.get_window(context.lookback_days, WEEK))
    inputs = {"to_usual": compute_excess(context, total, earlier_total / weeks), "count": np.log(week.count)}
    is_notable = (week.count > 1) & (total > 2 * earlier_total / weeks)
    facts = {"total": total, "earlier_total": earlier_total, "count": week.count, "is_notable": is_notable}
    return FeatureValues(inputs, facts)
