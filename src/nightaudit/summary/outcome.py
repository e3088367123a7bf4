"""Derive a run's status, headline and notices from its file outcomes and its retraining decision."""

import re

from nightaudit.summary import Decision, FileOutcome, Notice, Status

HEADLINES: dict[Status, str] = {
    "ok": "",
    "no_data": "No new data came.",
    "waiting": "There is no model yet.",
    "held": "A batch looks broken and is held.",
    "retrain_failed": "Retraining failed.",
    "refused": "A file was refused.",
    "failed": "Training failed, and there is no model.",
}
_SOURCE_NAME_PATTERN = "sources/[^/]+/[^/]+"
"""Matches the name of an outcome that refers to a remote source itself, not to one of its files."""


def format_count(number: int, noun: str) -> str:
    """Return `number` with the singular or plural of `noun`: "1 row", "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def derive_status(files: list[FileOutcome], decision: Decision, new_rows: int, has_model: bool) -> Status:
    """Return the most severe status that applies."""
    states = {file.state for file in files}
    if decision.outcome == "failed" and not has_model:
        return "failed"
    if "refused" in states:
        return "refused"
    if decision.outcome == "failed":
        return "retrain_failed"
    if "held" in states:
        return "held"
    if not new_rows:
        return "no_data"
    return "ok" if has_model else "waiting"


def build_headline(status: Status, result: str, files: list[FileOutcome]) -> str:
    """Return the sentence for `status` followed by `result`, which describes the run's output or is empty."""
    refused_names = (file.name for file in files if file.state == "refused")
    if status == "refused" and any(re.fullmatch(_SOURCE_NAME_PATTERN, name) for name in refused_names):
        return f"A source could not be read. {result}".strip()
    return f"{HEADLINES[status]} {result}".strip()


def build_notices(files: list[FileOutcome], decision: Decision) -> list[Notice]:
    """Return the notices for each of `files`, followed by those for `decision`."""
    return [notice for file in files for notice in _build_file_notices(file)] + _build_decision_notices(
        decision
    )


def _build_file_notices(file: FileOutcome) -> list[Notice]:
    notices = []
    if file.state in ("refused", "held"):
        notices.append(Notice(level="problem", text=file.message))
    elif file.message:
        notices.append(Notice(level="warning" if file.state == "empty" else "info", text=file.message))
    if file.quarantined and file.quarantine_file:
        text = (
            f"{format_count(file.quarantined, 'row')} of {file.name} went to {file.quarantine_file}, "
            f"with the reasons. Correct them, and save that file under a new name in inbox/{file.inbox}/."
        )
        notices.append(Notice(level="warning", text=text))
    if drifted_checks := [check.name for check in file.checks if check.outcome == "drift"]:
        text = f"{file.name} differs from recent history in: {', '.join(drifted_checks)}."
        notices.append(Notice(level="info", text=text))
    return notices


def _build_decision_notices(decision: Decision) -> list[Notice]:
    notices = []
    match decision.outcome:
        case "failed":
            notices.append(Notice(level="problem", text=decision.reason))
        case "waiting":
            notices.append(Notice(level="warning", text=decision.reason))
        case "first" if decision.previous:
            notices.append(Notice(level="info", text=decision.reason))
    return notices + [Notice(level="warning", text=text) for text in decision.warnings]
