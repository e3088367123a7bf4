"""Print a summary to the terminal. Strings are wrapped in `Text`, so that Rich parses no input as markup."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nightaudit.reports.formatting import (
    NOTICE_BADGES,
    Badge,
    get_status_badge,
    replace_control_characters,
    sort_notices_by_severity,
)
from nightaudit.reports.tables import describe_model
from nightaudit.summary import Summary, TextTable

MAX_TABLE_ROWS = 5
_LEVEL_COLOURS = {"good": "green", "info": "blue", "warning": "yellow", "problem": "red"}


def print_summary(summary: Summary, console: Console) -> None:
    """Print the headline, the notices, the top of the first result table, the model and the report's path."""
    badge = get_status_badge(summary.pipeline, summary.status)
    # Soft wrapping inserts no line breaks, so paths and settings keys can be copied or searched for.
    console.print(_format_message(badge, summary.headline, "bold"), soft_wrap=True)
    for notice in sort_notices_by_severity(summary.notices):
        console.print(_format_message(NOTICE_BADGES[notice.level], notice.text), soft_wrap=True)
    console.line()
    if (results := summary.build_result_tables()) and results[0].table.rows:
        console.print(_to_rich_table(results[0].table))
        console.line()
    console.print(_format_field("Model ", describe_model(summary)), soft_wrap=True)
    if summary.report_dir:
        console.print(_format_field("Report", f"{summary.report_dir}/report.html"), soft_wrap=True)


def _format_message(badge: Badge, text: str, style: str = "") -> Text:
    indented_text = replace_control_characters(text).replace("\n", "\n  ")
    return Text.assemble((badge.symbol, f"bold {_LEVEL_COLOURS[badge.level]}"), " ", (indented_text, style))


def _format_field(name: str, value: str) -> Text:
    return Text.assemble((f"  {name}  ", "dim"), replace_control_characters(value))


def _to_rich_table(table: TextTable) -> Table:
    rich_table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    for heading in table.headings:
        rich_table.add_column(
            heading, justify="right" if heading in table.numeric else "left", overflow="fold"
        )
    for row in table.rows[:MAX_TABLE_ROWS]:
        rich_table.add_row(*(Text(replace_control_characters(cell)) for cell in row))
    return rich_table
