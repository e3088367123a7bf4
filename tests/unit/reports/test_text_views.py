"""Tests of the terminal output, the progress display, the artifacts and the notifications."""

import io
import logging
import re
from html import unescape

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from summaries import make_payments, make_price_summary, make_transaction_summary

from nightaudit.reports.artifacts import build_artifacts, format_notification
from nightaudit.reports.progress import show_progress
from nightaudit.reports.terminal import print_summary
from nightaudit.summary import Summary

log = logging.getLogger("nightaudit.example")
MARKUP_NAMES = ["[red]x", "[/bold]", "<script>x</script>", "a|b", "![x](y.png)", "*a* `b` &amp; \\"]


def make_console(is_terminal=False):
    return Console(file=io.StringIO(), width=200, force_terminal=is_terminal, force_interactive=is_terminal)


def render_terminal_output(summary):
    console = make_console()
    print_summary(summary, console)
    return console.file.getvalue()


def test_terminal_shows_headline_top_cases_and_report_path():
    summary = make_transaction_summary()
    text = render_terminal_output(summary)
    assert text.startswith(f"✓ {summary.headline}")
    assert [entry.account in text for entry in summary.queue[:6]] == [True] * 5 + [False]
    assert text.endswith(f"{summary.report_dir}/report.html\n")


def test_terminal_shows_price_errors():
    assert re.search(r"network +1,900 +1,300", render_terminal_output(make_price_summary()))


@pytest.mark.parametrize("name", MARKUP_NAMES)
def test_terminal_does_not_interpret_markup(name):
    assert (
        render_terminal_output(
            make_transaction_summary(make_payments(account_id=name, reasons=name), text=name)
        ).count(name)
        == 3
    )


def test_control_characters_are_removed_from_output():
    name = "\x1b[2J\x9b2J"
    summary = make_transaction_summary(make_payments(account_id=name, reasons=name), text=name)
    assert not re.search("[\x1b\x9b]", render_terminal_output(summary) + format_notification(summary))


@pytest.mark.parametrize("name", MARKUP_NAMES)
def test_artifacts_escape_markup(name):
    markdown = MarkdownIt().enable("table")
    summary = make_transaction_summary(make_payments(account_id=name, reasons=name), text=name)
    pages = {
        artifact.key: markdown.render(artifact.markdown)
        for artifact in build_artifacts(summary) + build_artifacts(make_price_summary(name))
    }
    tags = set(re.findall(r"<(\w+)", "".join(pages.values())))
    assert tags <= {"h2", "p", "strong", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    cells = [unescape(cell) for cell in re.findall(r"<td[^>]*>(.*)</td>", pages["transactions-alerts"])]
    assert cells[0] == cells[-1] == name


def test_artifacts_do_not_autolink_addresses():
    summary = make_transaction_summary(make_payments(reasons="http://a.example www.b.example c@d.example"))
    assert not re.search(
        r"http://|www\.|c@d", "".join(artifact.markdown for artifact in build_artifacts(summary))
    )


def test_empty_artifacts_are_omitted():
    failed_summary = Summary(
        **make_transaction_summary().model_dump(include=set(Summary.model_fields) - {"files"})
    )
    keys = [
        [artifact.key.partition("-")[2] for artifact in build_artifacts(summary)]
        for summary in (make_transaction_summary(), make_price_summary(), failed_summary)
    ]
    assert keys == [
        ["summary", "validation", "model", "alerts", "history"],
        ["summary", "validation", "model", "errors"],
        ["summary", "model"],
    ]


def test_notification_has_headline_and_notices_but_no_accounts():
    summary = make_transaction_summary()
    text = format_notification(summary)
    assert text.splitlines()[:2] == [summary.headline, f"Warning: {summary.notices[0].text}"]
    assert not any(entry.account in text for entry in summary.queue)


def test_non_interactive_progress_writes_plain_lines_to_stderr(capsys, caplog):
    with show_progress():
        log.debug("Detail")
        log.info("Reading [red]4111111111111234.csv")
        log.warning("Waiting")
    out, err = capsys.readouterr()
    assert [line[9:] for line in err.splitlines()] == ["Reading [red]****1234.csv", "warning: Waiting"]
    assert (out, caplog.records) == ("", [])


def test_interactive_progress_marks_finished_and_failed_steps():
    console = make_console(is_terminal=True)
    with pytest.raises(OSError), show_progress(console):
        log.info("Reading [red]x")
        log.info("Training")
        raise OSError
    text = re.sub(r"\x1b\[[\d;?]*\w", "", console.file.getvalue())
    assert re.findall(r"[✓✕] [^\n]*?(?=  |\n)", text) == ["✓ Reading [red]x", "✕ Training"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_traceback_with_cards_masked(is_terminal):
    console = make_console(is_terminal)
    with show_progress(console):
        log.warning("Retraining failed", exc_info=KeyError("4111111111111234"))
    assert "KeyError: '****1234'" in console.file.getvalue()


def test_progress_restores_logger_configuration():
    logger = logging.getLogger("nightaudit")
    expected = (logger.level, logger.propagate, list(logger.handlers))
    with show_progress(make_console()):
        pass
    assert (logger.level, logger.propagate, logger.handlers) == expected
