"""Plain-text parts of a summary, shared by the terminal output and the artifacts."""

from nightaudit.reports.formatting import (
    CHECK_BADGES,
    DECISION_BADGES,
    FILE_BADGES,
    format_integer,
    format_number,
)
from nightaudit.summary import Decision, FileOutcome, Summary, TextTable


def describe_model(summary: Summary) -> str:
    """Return the model version and the retraining outcome, such as "v0003 (current model kept)"."""
    decision = summary.decision
    outcome = DECISION_BADGES[decision.outcome].word.lower()
    if decision.outcome == "promoted" and decision.candidate not in (None, summary.model_version):
        outcome = f"{decision.candidate} takes over from the next run"
    return f"{summary.model_version or 'none'} ({outcome})"


def build_files_table(files: list[FileOutcome]) -> TextTable:
    """Tabulate the state and the row counts of each of `files`."""
    count_headings = ["Read", "Accepted", "Duplicate", "Quarantined", "Skipped"]
    rows = []
    for file in files:
        counts = [file.read, file.accepted, file.duplicate, file.quarantined, file.skipped]
        rows.append([file.name, FILE_BADGES[file.state].word, *map(format_integer, counts)])
    return TextTable(["File", "Outcome", *count_headings], count_headings, rows)


def build_findings_table(files: list[FileOutcome]) -> TextTable:
    """Tabulate the quarantine reasons and the failed batch checks of `files`."""
    rows = []
    for file in files:
        rows += [[file.name, f"{count:,} quarantined", reason] for reason, count in file.reasons.items()]
        rows += [
            [file.name, f"{CHECK_BADGES[check.outcome].word}: {check.name}", check.detail]
            for check in file.checks
            if check.outcome != "ok"
        ]
    return TextTable(["File", "Finding", "Detail"], [], rows)


def build_comparison_table(decision: Decision) -> TextTable:
    """Tabulate the held-out metrics of the candidate and of the current model."""
    numeric_headings = ["Candidate", "Current"]
    rows = [
        [metric.name, format_number(metric.candidate), format_number(metric.current)]
        for metric in decision.figures
    ]
    return TextTable(["On the same held-out rows", *numeric_headings], numeric_headings, rows)
