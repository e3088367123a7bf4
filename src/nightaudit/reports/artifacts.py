"""Render a summary as Markdown artifacts for the Prefect UI, and as plain text for notifications."""

import re
from typing import NamedTuple

from nightaudit.reports import tables
from nightaudit.reports.formatting import (
    DECISION_BADGES,
    NOTICE_BADGES,
    get_status_badge,
    replace_control_characters,
    sort_notices_by_severity,
)
from nightaudit.summary import Decision, Summary, TextTable

MAX_ARTIFACT_ROWS = 100
MAX_NOTIFICATION_NOTICES = 10
# Markdown syntax, and the characters that make a renderer autolink a URL or an email address.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]()<>|&~#!$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


class Artifact(NamedTuple):
    key: str
    description: str
    markdown: str


def build_artifacts(summary: Summary, linked: bool = False) -> list[Artifact]:
    """Return the non-empty artifacts of `summary`.

    Keys are the same in every run, so that the UI keeps each artifact's history. Set `linked` to link to
    the report, which works only if the Prefect server also serves the workspace's reports.
    """
    file_tables = [tables.build_files_table(summary.files), tables.build_findings_table(summary.files)]
    sections = [
        ("summary", "The night in brief", _format_overview(summary, linked)),
        ("validation", "What became of each file", [_format_table(table) for table in file_tables]),
        ("model", "The model decision", _format_decision(summary.decision)),
        *(
            (result.key, result.description, [_format_table(result.table), result.note])
            for result in summary.build_result_tables()
        ),
    ]
    return [
        Artifact(f"{summary.pipeline}-{key}", description, "\n\n".join(filter(None, blocks)))
        for key, description, blocks in sections
        if any(blocks)
    ]


def format_notification(summary: Summary) -> str:
    """Return `summary` as plain text. The queue is omitted, because a notification leaves the machine."""
    notices = sort_notices_by_severity(summary.notices)
    lines = [summary.headline]
    lines += [
        f"{NOTICE_BADGES[notice.level].word}: {notice.text}" for notice in notices[:MAX_NOTIFICATION_NOTICES]
    ]
    if omitted_notices := notices[MAX_NOTIFICATION_NOTICES:]:
        lines.append(f"And {len(omitted_notices):,} more in the report.")
    lines.append(f"Model: {tables.describe_model(summary)}")
    if summary.report_dir:
        lines.append(f"Report: {summary.report_dir}/report.html")
    return replace_control_characters("\n".join(lines))


def _format_overview(summary: Summary, linked: bool) -> list[str]:
    path = f"{_escape_markdown(summary.report_dir)}/report.html"
    # The URL has no host, so that it also resolves through an SSH tunnel.
    report = f"[{path}](/{summary.report_dir}/report.html)" if linked else path
    notices = sort_notices_by_severity(summary.notices)[:MAX_ARTIFACT_ROWS]
    return [
        f"## {get_status_badge(summary.pipeline, summary.status).word}",
        f"**{_escape_markdown(summary.headline)}**",
        *(f"- **{NOTICE_BADGES[notice.level].word}:** {_escape_markdown(notice.text)}" for notice in notices),
        f"Model: {_escape_markdown(tables.describe_model(summary))}",
        summary.report_dir and f"Report: {report}",
    ]


def _format_decision(decision: Decision) -> list[str]:
    return [
        f"**{DECISION_BADGES[decision.outcome].word}.** {_escape_markdown(decision.reason)}",
        _format_table(tables.build_comparison_table(decision)),
    ]


def _format_table(table: TextTable) -> str:
    if not table.rows:
        return ""
    alignment = ["--:" if heading in table.numeric else ":--" for heading in table.headings]
    body = [map(_escape_markdown, row) for row in table.rows[:MAX_ARTIFACT_ROWS]]
    markdown = "\n".join(f"| {' | '.join(row)} |" for row in [table.headings, alignment, *body])
    omitted_count = len(table.rows) - MAX_ARTIFACT_ROWS
    return f"{markdown}\n\nAnd {omitted_count:,} more in the report." if omitted_count > 0 else markdown


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(replace_control_characters(text).split()))
