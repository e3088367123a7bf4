import math
import re
from html import unescape
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from summaries import make_payments, make_price_summary, make_transaction_summary

from nightaudit.prices.summary import PriceSummary
from nightaudit.reports.axes import Axis
from nightaudit.reports.formatting import STATUS_BADGES, format_percent
from nightaudit.reports.page import write_report
from nightaudit.summary import Decision, FileOutcome, Notice, Status, Summary
from nightaudit.transactions.summary import TransactionSummary


@pytest.fixture
def render_text(tmp_path):
    def render_text(summary):
        write_report(summary, tmp_path)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b(?!\.)", page)
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())

    return render_text


@pytest.mark.parametrize("status", get_args(Status))
@pytest.mark.parametrize("summary_class", [Summary, PriceSummary, TransactionSummary])
def test_run_without_results_renders_a_page(render_text, summary_class, status):
    fields = make_transaction_summary().model_dump(
        include={"pipeline", "run", "started_at", "seconds", "report_dir"}
    )
    fields |= {"threshold": None} if summary_class is TransactionSummary else {}
    decision = Decision(outcome="waiting", reason="800 more rows are needed.")
    text = render_text(
        summary_class(status=status, headline="So it went.", model_version=None, decision=decision, **fields)
    )
    assert f"{STATUS_BADGES[status].word} So it went." in text
    assert "800 more rows are needed." in text
    assert "Queue" not in text


def test_summary_json_round_trips(tmp_path):
    for summary in (make_transaction_summary(), make_price_summary()):
        write_report(summary, tmp_path)
        assert type(summary).model_validate_json((tmp_path / "summary.json").read_bytes()) == summary


def test_page_shows_run_statistics(render_text):
    summary = make_transaction_summary()
    text = render_text(summary)
    assert f"Cases to review {summary.cases} " in text
    assert f"At stake {summary.amount_alerted:,.2f} in {summary.alerts} alerted payments" in text
    assert "Precision 50% 30 of 60 judged alerts" in text
    assert "900 of 9,000 transactions have a label" in text
    assert "Average precision 0.7123 0.69" in text


def test_prices_page_shows_listings_before_accuracy_metrics(render_text):
    text = render_text(make_price_summary())
    expected_fragments = [
        "Typical miss 950 GBP 8.0% of the price",
        "listings.csv",
        "21,000 14,000 11,200 to 17,500 20%",
        "Raises it year 2020 +25% Lowers it june -10%",
        "RMSE",
        "network 1,900 1,300 ridge 2,100 1,500",
        "Measured 91.0% Wanted 90%",
    ]
    assert sorted(expected_fragments, key=text.index) == expected_fragments


def test_recall_is_unknown_when_only_alerts_are_labelled(render_text):
    record = make_transaction_summary().track_record.model_copy(
        update={"labelled": 60, "frauds": 30, "recall": 1.0}
    )
    text = render_text(make_transaction_summary(track_record=record))
    assert "unknown while only alerts have labels" in text
    assert "Recall 100%" not in text


def test_run_without_alerts_shows_placeholder(render_text):
    assert "Nobody to review" in render_text(make_transaction_summary(threshold=1000))


def test_large_first_run_is_clipped_in_trend_chart(render_text):
    first_run, *other_runs = make_transaction_summary().nights
    first_run = first_run.model_copy(update={"scored": 400_000, "alerts": 2345})
    text = render_text(make_transaction_summary(nights=[first_run, *other_runs]))
    assert "newest transaction. 0 10 20 30 40 50 " in text
    assert "↑ 2,345" in text


def test_notices_and_files_are_sorted_by_severity(render_text):
    notices = [Notice(level="info", text="A note.")] * 40 + [Notice(level="problem", text="It was refused.")]
    files = [FileOutcome(name="good.csv", inbox="transactions", state="accepted", read=2)] * 40
    files.append(FileOutcome(name="bad.csv", inbox="transactions", state="refused"))
    text = render_text(make_transaction_summary(notices=notices, files=files))
    assert text.index("It was refused.") < text.index("A note.")
    assert text.index("bad.csv") < text.index("good.csv")
    assert re.search(r"All 41 files\D* 80 ", text)


def test_diverged_loss_is_plotted_up_to_last_finite_value(render_text):
    curves = {"ranker training": [0.5, math.inf, math.nan], "ranker validation": [math.nan]}
    decision = Decision(outcome="failed", reason="The loss diverged.", curves=curves)
    assert "Ranker loss training" in render_text(make_transaction_summary(decision=decision))


def test_page_with_largest_queue_is_under_three_megabytes(tmp_path):
    long_text = "Lorem ipsum " * 100
    rows = make_payments(
        30_000,
        account_count=1000,
        day_count=200,
        counterparty_id=long_text,
        type=long_text,
        reasons=long_text,
    )
    summary = make_transaction_summary(rows, threshold=0, queue_length=500)
    write_report(summary, tmp_path)
    assert len(summary.queue) == 500
    assert (tmp_path / "report.html").stat().st_size < 3_000_000


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-1e15, 1e15), min_size=1, max_size=5))
def test_axis_covers_its_values_with_two_to_eight_ticks(values):
    axis = Axis.with_round_limits(values)
    assert all(0 <= axis(value) <= 100 for value in values if abs(value) > 1e-9)
    assert 2 <= len(axis.ticks) <= 8


def test_format_percent_adds_decimals_near_zero_and_one():
    assert [format_percent(share) for share in (0, 0.0004, 0.5, 0.998, 1)] == [
        "0%",
        "0.04%",
        "50%",
        "99.80%",
        "100%",
    ]


def test_expected_loss_is_shown_only_with_probabilities(render_text):
    summary = make_transaction_summary(make_payments(probability=0.5))
    text, top_loss = render_text(summary), f"{summary.queue[0].expected_loss:,.2f}"
    assert f"{top_loss} expected loss" in text
    assert "By expected loss By risk" in text
    assert top_loss in summary.build_result_tables()[0].table.rows[0]
    assert "By risk By expected loss" in render_text(summary.model_copy(update={"queue_order": "risk"}))
    assert "expected loss" not in render_text(make_transaction_summary())


def test_cost_threshold_is_described_as_an_expected_loss(render_text, tmp_path):
    runs = make_transaction_summary().nights
    runs[-3:] = [run.model_copy(update={"threshold": 8.0, "is_cost_threshold": True}) for run in runs[-3:]]
    text = render_text(
        make_transaction_summary(is_cost_threshold=True, next_is_cost_threshold=True, nights=runs)
    )
    assert "above an expected loss of 8.00" in text
    assert "Tonight's expected losses" in text
    assert "Next threshold 8.10 expected loss" in text
    assert "The threshold of the last 3 nights" in (tmp_path / "report.html").read_text(encoding="utf-8")
