import re
from datetime import UTC, datetime

from nightaudit.reports.index import MAX_LISTED_RUNS, write_index
from nightaudit.storage.ledger import RunRecord


def make_run_record(run, pipeline="transactions", status="ok", has_report=True):
    return RunRecord(
        run=run,
        pipeline=pipeline,
        status=status,
        headline=f"Headline of <{run}>",
        started_at=datetime(2026, 6, 1, 2, tzinfo=UTC),
        seconds=1,
        report_dir=f"reports/{pipeline}/{run}" if has_report else None,
        model_version=None,
    )


def render_index(records, output_directory):
    write_index(records, output_directory / "index.html")
    assert [path.name for path in output_directory.iterdir()] == ["index.html"]
    return (output_directory / "index.html").read_text(encoding="utf-8")


def find_latest_report_links(page):
    return re.findall(r'class="button" href="([^"]*)"', page)


def test_index_links_to_latest_report_of_each_pipeline(tmp_path):
    records = [make_run_record(f"t{number}") for number in range(MAX_LISTED_RUNS + 5)] + [
        make_run_record("p", "prices")
    ]
    page = render_index(records, tmp_path)
    assert find_latest_report_links(page) == ["transactions/t0/report.html", "prices/p/report.html"]
    assert page.count('<th scope="row">') == MAX_LISTED_RUNS


def test_failed_run_is_shown_above_latest_existing_report(tmp_path):
    records = [
        make_run_record("c", status="running", has_report=False),
        make_run_record("b", status="failed", has_report=False),
    ]
    page = render_index([*records, make_run_record("a")], tmp_path)
    assert find_latest_report_links(page) == ["transactions/a/report.html"]
    assert page.index("Run failed") < page.index("Headline of &lt;b&gt;") < page.index('class="button"')
    assert "&lt;c&gt;" not in page


def test_no_data_is_a_warning_for_transactions_only(tmp_path):
    assert 'class="badge warning"' in render_index([make_run_record("t", status="no_data")], tmp_path)
    assert 'class="badge warning"' not in render_index([make_run_record("p", "prices", "no_data")], tmp_path)


def test_empty_index_shows_placeholder(tmp_path):
    assert "Nothing has run yet" in render_index([], tmp_path)
