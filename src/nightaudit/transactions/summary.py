"""The summary of a transactions run."""

from datetime import date, datetime
from typing import Literal

from nightaudit.reports.formatting import (
    MISSING,
    format_date,
    format_integer,
    format_money,
    format_score,
    format_threshold,
)
from nightaudit.settings.reports import QueueOrder
from nightaudit.summary import MaskedRecord, Record, ResultTable, Summary, TextTable
from nightaudit.summary.outcome import format_count

MAX_LISTED_CASES = 20

Outcome = Literal["open", "fraud", "cleared", "legitimate"]
"""`cleared` comes from a reviewer's label, and `legitimate` from a bulk label."""


class ChartPayment(Record):
    timestamp: datetime
    amount: float
    flagged: bool


class PaymentReference(Record):
    """A payment and its location in the input file."""

    transaction_id: str
    account: str
    timestamp: datetime
    amount: float
    file: str
    line: int | None


class Alert(PaymentReference):
    alert_key: str
    counterparty: str | None
    type: str | None
    status: str | None = None
    """Set only for an attempted payment, whose amount was not spent."""
    score: float
    risk: str | None
    probability: float | None = None
    """The calibrated probability of fraud. None unless the model had enough labels."""
    expected_loss: float | None = None
    by_model: bool
    rules: list[str]
    reasons: list[str]
    others: list[PaymentReference]
    """The other payments in the groups that its rules matched."""
    outcome: Outcome
    columns: dict[str, str]
    """The first non-blank extra columns. `more_columns` counts the rest."""
    more_columns: int


class PastAlert(Record):
    outcome: Outcome
    day: date
    """The date of the newest alerted payment with this outcome."""


class QueueEntry(MaskedRecord):
    """One case: the alerts of one account, or of several accounts that share `shared_value`."""

    place: int
    account: str
    source: str
    shared_column: str | None
    shared_value: str | None
    accounts: int
    score: float
    """The highest score among its alerts."""
    expected_loss: float | None = None
    """The sum over those of its alerts that have one."""
    amount: float
    """The sum of the absolute amounts of its alerts."""
    alert_count: int
    rules: list[str]
    alerted_before: date | None
    past: list[PastAlert]
    alerts: list[Alert]
    """The alerts that the report lists, in queue order."""
    activity: list[ChartPayment]
    """The payments around its top alert, oldest first."""

    @property
    def highest_risk_alert(self) -> Alert:
        return max(self.alerts, key=lambda alert: alert.score)

    @property
    def name(self) -> str:
        if self.shared_value is None:
            return self.account
        return f"{format_count(self.accounts, 'account')}, {self.shared_column} {self.shared_value}"


class OpenRun(Record):
    """An earlier run and the number of its unreviewed alerts."""

    run: str
    started_at: datetime
    report_dir: str | None
    alerts: int


class Histogram(Record):
    """Bins of equal width. The first and last bins also count the values outside `edges`."""

    edges: list[float]
    counts: list[int]


class RunStatistics(Record):
    """The statistics of one run that the trend charts plot."""

    run: str
    day: date
    """The date of the run's newest transaction."""
    scored: int
    alerts: int
    threshold: float
    model_version: str
    is_cost_threshold: bool = False
    """Whether `threshold` applied to the expected loss, and not to the score."""


class TrackRecord(Record):
    """The precision and recall of recent alerts, according to the known labels."""

    start: date
    end: date
    transactions: int
    labelled: int
    frauds: int
    alerts: int
    alerts_judged: int
    frauds_alerted: int
    precision: float | None
    recall: float | None


class TransactionSummary(Summary):
    template = ("nightaudit.transactions", "transactions.html")

    threshold: float | None
    """The threshold that this run's scores or, if `is_cost_threshold`, expected losses were compared with."""
    is_cost_threshold: bool = False
    threshold_risk: str | None = None
    """None for a cost threshold."""
    next_threshold: float | None = None
    """The threshold of the model that is current after this run."""
    next_is_cost_threshold: bool = False
    ranked_by: str | None = None
    """The components of this run's scores, with their shares."""
    scored: int = 0
    held: int = 0
    """The number of this run's rows that were not scored because their batch is held."""
    alerts: int = 0
    accounts_alerted: int = 0
    amount_alerted: float = 0
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    cases: int = 0
    model_alerts: int = 0
    rule_hits: dict[str, int] = {}
    left_out: int = 0
    """The number of payments above the threshold that were suppressed as similar to cleared ones."""
    queue_order: QueueOrder = "risk"
    """The setting. Cases without an expected loss are ordered by risk in either case."""
    queue: list[QueueEntry] = []
    unreviewed: list[QueueEntry] = []
    """The first cases among the unreviewed alerts of earlier runs."""
    open_runs: list[OpenRun] = []
    histogram: Histogram | None = None
    """Of the values that `threshold` applies to."""
    nights: list[RunStatistics] = []
    track_record: TrackRecord | None = None

    @property
    def failed(self) -> bool:
        return super().failed or self.held > 0

    def build_result_tables(self) -> list[ResultTable]:
        return [
            ResultTable("alerts", "The top of the queue", _build_queue_table(self.queue[:MAX_LISTED_CASES])),
            ResultTable(
                "history", "Thresholds and models of past nights", _build_runs_table(self.nights[::-1])
            ),
        ]


def _build_queue_table(queue: list[QueueEntry]) -> TextTable:
    has_losses = any(entry.expected_loss is not None for entry in queue)
    numeric_headings = ["Alerts", "At stake", *(["Expected loss"] if has_losses else []), "Risk"]
    rows = [
        [
            entry.name,
            format_integer(entry.alert_count),
            format_money(entry.amount),
            *([_format_expected_loss(entry)] if has_losses else []),
            _format_risk(entry.highest_risk_alert),
            "".join(entry.alerts[0].reasons[:1]),
        ]
        for entry in queue
    ]
    return TextTable(["Account", *numeric_headings, "Main reason"], numeric_headings, rows)


def _format_expected_loss(entry: QueueEntry) -> str:
    return MISSING if entry.expected_loss is None else format_money(entry.expected_loss)


def _format_risk(alert: Alert) -> str:
    return (alert.risk or format_score(alert.score)) if alert.by_model else "by rule"


def _build_runs_table(runs: list[RunStatistics]) -> TextTable:
    numeric_headings = ["Scored", "Alerts", "Threshold"]
    rows = [
        [
            format_date(run.day),
            run.model_version,
            format_integer(run.scored),
            format_integer(run.alerts),
            format_threshold(run.threshold, run.is_cost_threshold),
        ]
        for run in runs
    ]
    return TextTable(["Day", "Model", *numeric_headings], numeric_headings, rows)
