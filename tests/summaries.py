"""Factories of synthetic payments and run summaries. Queues and histograms come from the production code."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from nightaudit.prices.summary import Errors, Listing, PriceFigures, PriceSummary
from nightaudit.settings.reports import ReportSettings
from nightaudit.summary import BatchCheck, Comparison, Decision, FileOutcome, Notice
from nightaudit.transactions.history.keys import add_key_columns
from nightaudit.transactions.review.alert_context import AlertContext
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.review.queue import build_queue, sort_into_cases
from nightaudit.transactions.review.scores_file import compute_histogram
from nightaudit.transactions.summary import RunStatistics, TrackRecord, TransactionSummary

THRESHOLD = 8.0


def make_payments(row_count=4000, account_count=60, day_count=5, **columns):
    """Return payments with all the columns of an alert. `columns` override the generated ones."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(0, day_count * 86400, row_count))
    amounts = rng.lognormal(3.5, 1, row_count).round(2)
    payments = {
        "transaction_id": [f"T{number:07}" for number in range(row_count)],
        "account_id": [f"49290000{number * 7919:08}" for number in rng.integers(0, account_count, row_count)],
        "counterparty_id": rng.choice(["Corner Grocer", "Northern Rail", "Gadget Barn"], row_count),
        "type": rng.choice(["online", "chip"], row_count),
        "timestamp": pd.Timestamp("2026-06-01", tz="Europe/London") + pd.to_timedelta(seconds, "s"),
        "amount": amounts,
        "score": np.sqrt(amounts) * 0.4 + rng.exponential(0.5, row_count),
        "reasons": "The amount is 12 times this account's usual | The counterparty is new to it",
        "risk": "1 in 800",
        "probability": np.nan,
        "by_model": True,
        "rules": "",
        "others": [[]] * row_count,
        "outcome": "open",
        "shared_column": pd.array([None] * row_count, "str"),
        "shared_value": pd.array([None] * row_count, "str"),
        "file": "inbox/transactions/june.csv",
        "line": pd.array(np.arange(row_count) + 2, "Int64"),
    }
    rows = pd.DataFrame(payments | columns)
    return add_key_columns(rows.assign(expected_loss=rows["probability"] * rows["amount"].abs()))


def make_alert_context(payments, earlier_alerts=None):
    """`earlier_alerts` needs the columns `account`, `outcome` and `timestamp`."""
    no_alerts = pd.DataFrame(columns=["account", "shared_value", "outcome", "timestamp"])
    return AlertContext(
        payments, payments, no_alerts if earlier_alerts is None else earlier_alerts, no_alerts
    )


def make_common_fields(pipeline, text):
    check = BatchCheck(name="types", outcome="drift", detail=f"New this night: {text}")
    file = FileOutcome(
        name=f"inbox/{pipeline}/{text}.csv",
        inbox=pipeline,
        state="accepted",
        read=4003,
        accepted=4000,
        quarantined=3,
        quarantine_file=f"quarantine/{text}.csv",
        reasons={f"the amount is {text}": 3},
        checks=[check, BatchCheck(name="volume", outcome="ok", detail="800 rows a day, as usual.")],
    )
    decision = Decision(
        outcome="promoted",
        reason=f"The candidate ranks as well as the current model on {text}.",
        candidate="v0002",
        previous="v0001",
        figures=[Comparison(name="Average precision", candidate=0.7123, current=0.69)],
        curves={"network training": [0.9, 0.5, 0.41, 0.38], "network validation": [0.7, 0.52, 0.47, 0.46]},
    )
    return {
        "pipeline": pipeline,
        "run": "2026-06-06-020000-0012",
        "status": "ok",
        "headline": "The night went well.",
        "notices": [Notice(level="warning", text=f"3 rows of {file.name} were quarantined.")],
        "started_at": datetime(2026, 6, 6, 2, tzinfo=UTC),
        "seconds": 31.5,
        "report_dir": f"reports/{pipeline}/2026-06-06-020000-0012",
        "model_version": "v0001",
        "files": [file],
        "decision": decision,
    }


def make_transaction_summary(payments=None, text="june", threshold=THRESHOLD, queue_length=200, **overrides):
    payments = make_payments() if payments is None else payments
    alerts = payments[payments["score"] > threshold]
    earlier_alerts = payments.groupby("account")["timestamp"].min().iloc[::4] - pd.Timedelta(days=9)
    context = make_alert_context(payments, earlier_alerts.reset_index().assign(outcome="cleared"))
    settings = ReportSettings(queue_length=queue_length)
    runs = [
        RunStatistics(
            run=f"2026-06-06-020000-{number + 1:04}",
            day=date(2026, 5, 25) + timedelta(number),
            scored=4000,
            alerts=30 + number * 7 % 20,
            threshold=threshold + number // 3 % 2 / 4,
            model_version=f"v{number // 3:04}",
        )
        for number in range(12)
    ]
    counts = {"transactions": 9000, "labelled": 900, "frauds": 40, "alerts": 70, "alerts_judged": 60}
    fields = make_common_fields("transactions", text) | {
        "threshold": threshold,
        "next_threshold": threshold + 0.1,
        "scored": len(payments),
        "alerts": len(alerts),
        "accounts_alerted": alerts["account"].nunique(),
        "cases": sort_into_cases(alerts, settings.queue_order)["place"].nunique(),
        "amount_alerted": alerts["amount"].abs().sum(),
        "first_timestamp": payments["timestamp"].min(),
        "last_timestamp": payments["timestamp"].max(),
        "queue_order": settings.queue_order,
        "queue": build_queue(alerts, context, Masker(b"salt", settings), settings),
        "histogram": compute_histogram(lambda: [payments["score"]], threshold),
        "nights": runs,
        "track_record": TrackRecord(
            start=runs[0].day, end=runs[5].day, frauds_alerted=30, precision=0.5, recall=0.75, **counts
        ),
    }
    return TransactionSummary(**fields | overrides)


def make_price_summary(text="june", **overrides):
    rng = np.random.default_rng(0)
    actual_prices = rng.lognormal(9.3, 0.5, 200)
    car = Listing(
        file="cars.csv",
        line=7,
        description=text,
        price=21000,
        predicted_price=14000,
        price_low=11200,
        price_high=17500,
        outside_percent=20,
        effects={"year 2020": 0.25, text: -0.1},
    )
    figures = PriceFigures(
        rows=200,
        method="5 folds",
        currency="GBP",
        typical_miss=950,
        typical_miss_share=0.08,
        errors=[Errors(name="network", rmse=1900, mae=1300), Errors(name="ridge", rmse=2100, mae=1500)],
        interval_level=0.9,
        coverage=0.91,
        interval_width=0.42,
        points=list(zip(actual_prices, actual_prices * rng.lognormal(0, 0.12, 200), strict=True)),
        importance={"engine-size": 2100, text: 800, "doors": -3},
        above_range=9,
        below_range=0,
        overpriced=[car],
        underpriced=[],
    )
    fields = {"cars": 200, "roles": {"engine-size": "number", text: "category"}, "figures": figures}
    return PriceSummary(**make_common_fields("prices", text) | fields | overrides)


@pytest.fixture
def masker():
    return Masker(b"salt", ReportSettings())
