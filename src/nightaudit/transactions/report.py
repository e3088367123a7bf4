"""Write the tables of a transactions run, and build its summary."""

from collections import Counter
from pathlib import Path

import pandas as pd

from nightaudit.operations.reminders import build_reminders
from nightaudit.reports.workbook import write_workbook
from nightaudit.settings.reports import QueueOrder
from nightaudit.spreadsheet import write_csv
from nightaudit.storage.bundles import get_current_bundle
from nightaudit.storage.run import Run
from nightaudit.summary import Decision, FileOutcome, Notice
from nightaudit.summary.outcome import build_headline, build_notices, derive_status, format_count
from nightaudit.transactions.history.alerts import LIST_SEPARATOR, list_open_runs, list_recent_run_statistics
from nightaudit.transactions.history.batches import count_unusable_rows
from nightaudit.transactions.history.track_record import compute_track_record
from nightaudit.transactions.history.transactions import History, read_corrections
from nightaudit.transactions.intake.repeats import repeats
from nightaudit.transactions.review.alert_context import AlertContext, load_unreviewed_alerts
from nightaudit.transactions.review.alerts_table import LABEL_CHOICES, build_alerts_table
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.review.queue import build_queue, sort_into_cases
from nightaudit.transactions.review.scored import ScoringResult
from nightaudit.transactions.review.scores_file import ScoresFile
from nightaudit.transactions.stored_datasets import list_pending_parts
from nightaudit.transactions.summary import TransactionSummary
from nightaudit.workers import release_memory
from nightaudit.workspace import Inbox


def build_report(
    run: Run, files: list[FileOutcome], scored: ScoringResult, decision: Decision
) -> TransactionSummary:
    """Write the run's tables to its staged report directory, and return its summary."""
    unreviewed_alerts = load_unreviewed_alerts(run)
    context = AlertContext.from_run(run, scored.alerts, unreviewed_alerts)
    masker = Masker.from_ledger(run.ledger, run.settings.reports)
    scores_path = run.staged_report_directory / "scores.parquet"
    scores_file = ScoresFile.write(scores_path, scored.scores, masker, run.settings.timezone)
    release_memory()
    _write_alert_tables(
        run.staged_report_directory, scored, context, masker, run.settings.reports.queue_order
    )
    write_change_tables(run)
    return _build_summary(run, files, scored, scores_file, decision, unreviewed_alerts, context)


def write_change_tables(run: Run) -> None:
    """Write `corrections.csv` and `repeats.csv`, which list the run's rows that matched a stored payment."""
    masker = Masker.from_ledger(run.ledger, run.settings.reports)
    if len(corrections := read_corrections(run)):
        write_csv(masker.mask_table(corrections), run.staged_report_directory / "corrections.csv")
    if len(repeated_rows := repeats(run)):
        repeated_rows["timestamp"] = repeated_rows["timestamp"].dt.tz_convert(run.settings.timezone)
        write_csv(masker.mask_table(repeated_rows), run.staged_report_directory / "repeats.csv")


def _write_alert_tables(
    output_directory: Path, scored: ScoringResult, context: AlertContext, masker: Masker, order: QueueOrder
) -> None:
    alerts = build_alerts_table(scored.alerts, context.related_payments, masker, order)
    write_csv(alerts, output_directory / "alerts.csv")
    write_workbook(alerts, output_directory / "alerts.xlsx", LABEL_CHOICES)
    if len(scored.left_out):
        suppressed_alerts = build_alerts_table(scored.left_out, context.related_payments, masker, order)
        write_csv(suppressed_alerts, output_directory / "left_out.csv")


def _build_summary(
    run: Run,
    files: list[FileOutcome],
    scored: ScoringResult,
    scores_file: ScoresFile,
    decision: Decision,
    unreviewed_alerts: pd.DataFrame,
    context: AlertContext,
) -> TransactionSummary:
    ledger, statistics, alerts = run.ledger, scored.run_statistics, scored.alerts
    masker = Masker.from_ledger(ledger, run.settings.reports)
    bundle = get_current_bundle(ledger, "transactions")
    current_version, current_threshold = (bundle.version, bundle.threshold) if bundle else (None, None)
    current_is_cost = bundle.is_cost_threshold if bundle else False
    hit_counts = Counter(name for names in alerts["rules"] for name in names.split(LIST_SEPARATOR))
    unscored_count = int(list_pending_parts(History(ledger))["rows"].sum())
    new_row_count = statistics.scored if statistics else _count_accepted_rows(files, "transactions")
    status = derive_status(files, decision, new_rows=new_row_count, has_model=not unscored_count)
    histogram = (
        scores_file.compute_histogram(statistics.threshold, statistics.is_cost_threshold)
        if statistics and scores_file.row_count
        else None
    )
    return TransactionSummary(
        pipeline="transactions",
        run=run.name,
        status=status,
        headline=build_headline(status, _describe_result(scored, unscored_count, files), files),
        notices=build_notices(files, decision) + build_reminders(run, files) + _build_scoring_notices(scored),
        started_at=run.started_at,
        report_dir=run.report_dir,
        model_version=statistics.model_version if statistics else current_version,
        threshold=statistics.threshold if statistics else current_threshold,
        is_cost_threshold=statistics.is_cost_threshold if statistics else current_is_cost,
        threshold_risk=scored.threshold_risk,
        next_threshold=current_threshold,
        next_is_cost_threshold=current_is_cost,
        ranked_by=scored.ranked_by,
        files=files,
        decision=decision,
        scored=scores_file.row_count,
        held=count_unusable_rows(run),
        alerts=len(alerts),
        accounts_alerted=alerts["account"].nunique(),
        amount_alerted=round(alerts["amount"].abs().sum(), 2),
        first_timestamp=scores_file.first_timestamp,
        last_timestamp=scores_file.last_timestamp,
        cases=sort_into_cases(alerts, "risk")["place"].nunique(),
        model_alerts=int(alerts["by_model"].sum()),
        rule_hits={rule.name: hit_counts[rule.name] for rule in run.settings.rules} if statistics else {},
        left_out=len(scored.left_out),
        queue_order=run.settings.reports.queue_order,
        queue=build_queue(alerts, context, masker, run.settings.reports),
        unreviewed=build_queue(unreviewed_alerts, context, masker, run.settings.reports),
        open_runs=list_open_runs(run),
        histogram=histogram,
        nights=list_recent_run_statistics(ledger),
        track_record=compute_track_record(ledger, run.settings.timezone),
        seconds=run.elapsed_seconds,
    )


def _describe_result(scored: ScoringResult, unscored_count: int, files: list[FileOutcome]) -> str:
    """Return the sentence that follows the status in the headline, or "" if the run produced nothing."""
    if scored.run_statistics:
        transactions = format_count(scored.run_statistics.scored, "transaction")
        if scored.alerts.empty:
            return f"No alerts among {transactions}."
        accounts = format_count(scored.alerts["account"].nunique(), "account")
        return f"{format_count(len(scored.alerts), 'alert')} on {accounts} among {transactions}."
    if unscored_count:
        return f"{format_count(unscored_count, 'transaction')} stored, to be scored once there is one."
    label_count = _count_accepted_rows(files, "labels")
    return f"Only {format_count(label_count, 'label')} did." if label_count else ""


def _count_accepted_rows(files: list[FileOutcome], inbox: Inbox) -> int:
    return sum(file.accepted for file in files if file.inbox == inbox)


def _build_scoring_notices(scored: ScoringResult) -> list[Notice]:
    notices = [Notice(level="warning", text=warning) for warning in scored.warnings]
    if scored.in_sample:
        text = (
            "There was no model to use, so one was trained first, on these rows. No ranker scored a row "
            "whose label it had learned. From the next run on, rows are scored before they are learned from."
        )
        notices.append(Notice(level="info", text=text))
    return notices
