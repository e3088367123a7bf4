"""Counts what the rules would have raised in a past period, and how much of that was fraud."""

from datetime import date

from nightaudit.settings import Settings
from nightaudit.storage.ledger import Ledger
from nightaudit.transactions.evaluation.backtest import Backtest, RuleResult, read_labelled_rows
from nightaudit.transactions.history.transactions import TRAINABLE, History
from nightaudit.transactions.review.stored_rules import apply_rules
from nightaudit.transactions.stored_datasets import open_backtest_dataset


def add_rule_results(
    result: Backtest, ledger: Ledger, settings: Settings, start: date, days: int | None
) -> Backtest:
    """Return `result` with each rule's hits in the `days` from `start`, or up to the newest row if None."""
    if not settings.rules:
        return result
    dataset, start_time = open_backtest_dataset(ledger, settings, start, days)
    selection, history = dataset.select_since(start_time), History(ledger, TRAINABLE)
    parts = history.list_parts()
    target_parts = parts[parts["day"].isin(selection.days)]
    hits = apply_rules(history, settings, target_parts, dataset.workers, selection.start)
    rows = read_labelled_rows(dataset, settings.detector, start_time)
    is_fraud, is_labelled, is_mature = (
        rows[name].to_numpy() for name in ("is_fraud", "is_labelled", "is_mature")
    )
    # Where only frauds are labelled, counting the labelled hits would give a precision of 100%.
    has_outcome = is_mature | (is_labelled & (is_labelled & ~is_fraud).any())
    rule_results = []
    for rule in settings.rules:
        is_hit = rows["key"].isin(hits.table.loc[hits.table["rule"] == rule.name, "key"]).to_numpy()
        outcome_count = int(has_outcome[is_hit].sum())
        fraud_count = int((has_outcome & is_fraud)[is_hit].sum())
        rule_results.append(
            RuleResult(
                name=rule.name,
                hits=int(is_hit.sum()),
                amount=round(rows["amount"][is_hit].sum(), 2),
                judged=outcome_count,
                frauds=fraud_count,
                precision=fraud_count / outcome_count if outcome_count else None,
            )
        )
    return result.model_copy(update={"rules": rule_results, "notes": result.notes + hits.warnings})
