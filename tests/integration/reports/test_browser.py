"""Test the reports in headless Chromium. Any console message or network request fails the test."""

import os
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pipeline_runs
import pytest
from playwright.sync_api import sync_playwright
from summaries import make_payments, make_price_summary, make_transaction_summary
from typer.testing import CliRunner

from nightaudit.cli.app import app
from nightaudit.reports.index import write_index
from nightaudit.reports.page import write_report
from nightaudit.storage.ledger import RunRecord

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
VISIBLE_CASES = ".queue li:visible"


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        fail_or_skip = pytest.fail if os.environ.get("NIGHTAUDIT_REQUIRE_BROWSER") == "1" else pytest.skip
        fail_or_skip("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def open_page(browser):
    errors, pages = [], []

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.is_navigation_request() or errors.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture
def open_report(open_page, tmp_path):
    def open_report(summary, **options):
        write_report(summary, tmp_path / summary.report_dir)
        return open_page(tmp_path / summary.report_dir / "report.html", **options)

    return open_report


def get_visible_accounts(page):
    return page.locator(f"{VISIBLE_CASES} .who b").all_inner_texts()


def run_flow_in_thread(workspace):
    """Playwright runs an event loop in the main thread, which Prefect would treat as an async caller's."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(pipeline_runs.run_flow, workspace).result()


def test_verdicts_saved_from_the_page_appear_in_later_reports(open_page, trained_workspace):
    def run_and_open_report(rows=None, name=""):
        if rows is not None:
            pipeline_runs.write_input_file(trained_workspace, name, rows)
        return open_page(
            trained_workspace.root / run_flow_in_thread(trained_workspace).report_dir / "report.html"
        )

    def find_case(page, card):
        return page.locator(".queue li", has=page.locator(".who", has_text=card[-4:])).first

    today, tomorrow = (pipeline_runs.select_days(pipeline_runs.HISTORY_DAYS + n) for n in (0, 1))
    large_payments = today.drop_duplicates("account_id").tail(3).assign(amount=50_000.0)
    fraud_card, cleared_card, unreviewed_card = large_payments.account_id
    page = run_and_open_report(pd.concat([today.drop(large_payments.index), large_payments]), "today.csv")
    for card, verdict in (fraud_card, "Fraud"), (cleared_card, "Fraud"), (cleared_card, "False alarm"):
        page.get_by_label("Search the queue").fill("50000.00")
        find_case(page, card).get_by_role("button", name=verdict, exact=True).first.click()
    page.reload()
    assert page.locator("#marked").inner_text() == "2 verdicts marked, and not yet saved."
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the labels file").click()
    download.value.save_as(
        trained_workspace.get_inbox_directory("labels") / download.value.suggested_filename
    )

    page = run_and_open_report()
    page.get_by_label("Search the queue").fill("50000.00")
    unreviewed_alerts = page.locator(".payment:visible .what", has_text="50,000.00")
    assert unreviewed_alerts.count() == 1
    assert large_payments.transaction_id.iloc[2] in find_case(page, unreviewed_card).inner_text()

    new_payments = large_payments.assign(
        transaction_id=list("abc"), timestamp=tomorrow.timestamp.max(), amount=900_000.0
    )
    page = run_and_open_report(pd.concat([tomorrow, new_payments]), "tomorrow.csv")
    case_titles = [
        find_case(page, card).locator(".who").inner_text()
        for card in (fraud_card, cleared_card, unreviewed_card)
    ]
    for case_title, expected in zip(
        case_titles, ["Confirmed fraud 31 Jan", "Cleared 31 Jan", "31 Jan, not yet reviewed"], strict=True
    ):
        assert expected in case_title


def test_held_batch_notice_contains_a_runnable_command(open_page, trained_workspace):
    rows = pipeline_runs.select_days(pipeline_runs.HISTORY_DAYS)
    pipeline_runs.write_input_file(
        trained_workspace, "Ann's  export.csv", rows.assign(amount=(rows.amount * 100).round())
    )
    page = open_page(
        trained_workspace.root / run_flow_in_thread(trained_workspace).report_dir / "report.html"
    )
    assert page.locator("h1").inner_text() == "A batch looks broken and is held."
    _, *arguments = shlex.split(page.locator(".notices code").first.inner_text())
    CliRunner().invoke(app, [*arguments, "-w", str(trained_workspace.root)], catch_exceptions=False)
    assert run_flow_in_thread(trained_workspace).scored == len(rows)


def test_queue_can_be_expanded_sorted_and_searched(open_report):
    summary = make_transaction_summary()
    page = open_report(summary)
    queued_accounts = [entry.account for entry in summary.queue]
    assert get_visible_accounts(page) == queued_accounts[:15]

    last = summary.queue[-1]
    page.get_by_label("Search the queue").fill(last.alerts[-1].transaction_id.lower())
    assert get_visible_accounts(page) == [last.account]
    page.get_by_label("Search the queue").fill("no such thing")
    assert page.get_by_role("status").inner_text() == "No case on this page matches."
    page.get_by_label("Search the queue").fill("")

    page.get_by_role("button", name="Show all").click()
    assert get_visible_accounts(page) == queued_accounts
    page.get_by_label("Sort the queue").select_option("amount")
    by_amount = [entry.account for entry in sorted(summary.queue, key=lambda entry: -entry.amount)]
    assert get_visible_accounts(page) == by_amount

    page.get_by_role("link", name="summary.json").click()
    page.go_back()
    assert (page.get_by_label("Sort the queue").input_value(), get_visible_accounts(page)) == (
        "amount",
        by_amount[:15],
    )


def test_search_matches_a_phrase_within_one_value_and_highlights_it(open_report):
    merchants = ["Elm Coffee 12", "Elm Market 1", "Oak Coffee 1", "Elm Fuel 2", "Elm Coffee 1"]
    page = open_report(
        make_transaction_summary(
            make_payments(5, account_id=list("abbcc"), score=[13, 12, 11, 10, 9], counterparty_id=merchants)
        )
    )
    page.get_by_label("Search the queue").fill("elm coffee 1")
    assert get_visible_accounts(page) == ["c"]
    assert page.locator(".hit:visible").all_inner_texts() == ["Elm Coffee 1"]
    assert page.locator(".payment:visible").count() == 1


def test_rule_filter_shows_hits_with_related_payments_and_source_rows(open_report):
    rows = make_payments(
        3, account_id=list("abb"), score=[9, 9, 1], rules=["", "Twice", ""], by_model=[True, False, False]
    )
    rows["others"], rows["row Cost centre"] = [[], [rows["key"].iloc[2]], []], "Parks"
    page = open_report(make_transaction_summary(rows))
    page.get_by_label("Raised by").select_option("Twice")
    assert get_visible_accounts(page) == ["b"]
    page.locator(f"{VISIBLE_CASES} summary").click()
    text = page.locator(".payment:visible").inner_text()
    assert re.search(
        r"With .*june.csv, line 4 · T0000002\s+june.csv, line 3 · T0000001 · Cost centre Parks", text
    )
    page.get_by_label("Raised by").select_option(label="The model's")
    assert get_visible_accounts(page) == ["a"]


def test_related_payments_in_the_same_case_are_abbreviated(open_report):
    rows = make_payments(3, account_id="a", score=[11, 10, 9], amount=[300.0, 200, 100], rules="Split")
    rows["others"] = [rows["key"].drop(index).tolist() for index in rows.index]
    others = open_report(make_transaction_summary(rows)).locator(".payment").first.locator(".other")
    assert others.all_inner_texts() == ["With 200.00 · 100.00, also in this case"]


def test_queue_is_operable_by_keyboard(open_report):
    summary = make_transaction_summary()
    page, entry = open_report(summary), summary.queue[3]
    page.keyboard.press("/")
    page.keyboard.type(entry.account[-6:])
    transaction = page.get_by_text(entry.alerts[0].transaction_id)
    assert not transaction.is_visible()
    for key in ("Tab", "Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert transaction.is_visible()
    assert page.locator("#marked").inner_text().startswith(f"{entry.alert_count} verdict")


def test_full_queue_is_shown_in_print_and_without_javascript(open_report):
    summary = make_transaction_summary()
    page = open_report(summary, color_scheme="dark")
    background_script = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background_script) == "rgb(16, 18, 25)"
    page.emulate_media(media="print")
    assert page.evaluate(background_script) == "rgb(255, 255, 255)"
    assert page.locator(".payment code:visible").count() == summary.alerts
    font_size_script = "node => parseFloat(getComputedStyle(node).fontSize) * node.currentCSSZoom"
    assert page.locator(".about small").first.evaluate(font_size_script) >= 12
    assert open_report(summary, java_script_enabled=False).locator(VISIBLE_CASES).count() == len(
        summary.queue
    )


def test_printed_page_names_the_active_filter(open_report):
    page = open_report(make_transaction_summary())
    page.get_by_label("Search the queue").fill("Gadget Barn")
    page.emulate_media(media="print")
    assert page.get_by_text("Filtered: only alerts that match “Gadget Barn”").is_visible()


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_markup_is_escaped_and_page_fits_the_viewport(open_report, width):
    name = '"><script>console.log(1)</script><img src=x>' + "W" * 50
    fields = [
        "transaction_id",
        "account_id",
        "counterparty_id",
        "type",
        "reasons",
        "rules",
        "file",
        f"row {name}",
    ]
    rows = make_payments(1, score=9.0, **dict.fromkeys(fields, name))
    for summary in (
        make_transaction_summary(rows, text=name, headline=name),
        make_price_summary(name, headline=name),
    ):
        page = open_report(summary, viewport={"width": width, "height": 800})
        assert page.locator("h1").inner_text() == name
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_prices_page_plots_every_car_in_both_charts(open_report):
    assert open_report(make_price_summary()).locator(".cloud circle").count() == 400


def test_report_and_index_link_to_each_other(open_report, tmp_path):
    summary = make_transaction_summary()
    page = open_report(summary)
    record = RunRecord(**summary.model_dump(by_alias=False, include=set(RunRecord.model_fields)))
    write_index([record], tmp_path / "reports" / "index.html")
    page.get_by_role("link", name="All runs").click()
    page.get_by_role("link", name="Open the report").click()
    page.wait_for_url("**/report.html")
    assert page.locator("h1").inner_text() == summary.headline
