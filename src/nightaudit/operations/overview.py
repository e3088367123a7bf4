"""Terminal output of `nightaudit status` and `nightaudit models`."""

from datetime import datetime
from typing import get_args

from pydantic import Field, TypeAdapter, computed_field
from rich.console import Console
from rich.table import Table

from nightaudit.operations.health import Health, PipelineHealth
from nightaudit.reports.formatting import (
    DECISION_BADGES,
    NOTICE_BADGES,
    format_datetime,
    format_integer,
    format_number,
    format_threshold,
    replace_control_characters,
)
from nightaudit.storage.bundles import Bundle, get_current_version, is_pinned, list_bundles
from nightaudit.storage.ledger import Ledger
from nightaudit.summary import Notice
from nightaudit.summary.outcome import format_count
from nightaudit.workspace import Pipeline


class ModelVersion(Bundle):
    current: bool
    pinned: bool = Field(serialization_alias="rollback_holds")

    @computed_field
    @property
    def is_cost_threshold(self) -> bool:
        """Redeclared so that `models --json` includes it."""
        return super().is_cost_threshold

    @property
    def status_label(self) -> str:
        if self.is_outdated:
            return "outdated"
        return "pinned" if self.pinned else "current" if self.current else ""


def describe_model_versions(ledger: Ledger) -> list[ModelVersion]:
    """Return all model versions, grouped by pipeline and newest first."""
    versions = []
    for pipeline in get_args(Pipeline):
        current_version, pinned = get_current_version(ledger, pipeline), is_pinned(ledger, pipeline)
        for bundle in list_bundles(ledger, pipeline):
            current = bundle.version == current_version and not bundle.is_outdated
            versions.append(ModelVersion(**dict(bundle), current=current, pinned=current and pinned))
    return versions


def serialize_versions(versions: list[ModelVersion]) -> str:
    return TypeAdapter(list[ModelVersion]).dump_json(versions, indent=2).decode()


def print_health(health: Health, now: datetime, console: Console) -> None:
    console.print(f"nightaudit serve is {'running' if health.serving else 'not running'}.")
    for pipeline in health.pipelines:
        entries = _describe_pipeline(pipeline)
        if pipeline.pipeline == "transactions" and (newest := health.newest_transaction):
            entries["Data up to"] = (
                f"{format_datetime(newest)} ({format_count(max((now - newest).days, 0), 'day')} old)"
            )
        _print_section(f"\n{pipeline.pipeline}", entries, console)
    console.print("\nNeeds attention" if health.attention else "\nNothing needs attention.", style="bold")
    print_notices(health.attention, console)


def print_notices(notices: list[Notice], console: Console) -> None:
    for notice in notices:
        console.print(
            replace_control_characters(
                f"{NOTICE_BADGES[notice.level].word}: {notice.text}".replace("\n", "\n  ")
            )
        )


def print_versions(versions: list[ModelVersion], console: Console) -> None:
    if not versions:
        console.print("There is no model yet. `nightaudit run` trains one.")
        return
    table = Table("Version", "", "Trained", "Rows", "Threshold", "Decision", box=None, pad_edge=False)
    for version in versions:
        trained, decision = (
            f"{version.created_at:%Y-%m-%d %H:%M}",
            DECISION_BADGES[version.decision.outcome].word,
        )
        table.add_row(
            version.version,
            version.status_label,
            trained,
            format_integer(version.data.rows),
            _describe_threshold(version.threshold, version.is_cost_threshold),
            decision,
        )
    console.print(table)


def print_version(version: ModelVersion, console: Console) -> None:
    decision = version.decision
    entries = {
        "Trained": f"{format_datetime(version.created_at)}, in run {version.run}",
        "Data": version.data.description,
        "Threshold": _describe_threshold(version.threshold, version.is_cost_threshold),
        "Decision": f"{DECISION_BADGES[decision.outcome].word}. {decision.reason}",
    }
    _print_section(f"{version.version} {version.status_label}", entries, console)
    if decision.figures:
        table = Table(
            "\nOn held-out rows", "\nThis model", f"\n{decision.previous or ''}", box=None, pad_edge=False
        )
        for metric in decision.figures:
            table.add_row(metric.name, format_number(metric.candidate), format_number(metric.current))
        console.print(table)
    console.print("\nSettings", style="bold")
    console.print_json(data=version.settings, highlight=False)


def _describe_threshold(threshold: float | None, is_cost: bool) -> str:
    return format_threshold(threshold, is_cost) if threshold and is_cost else format_number(threshold)


def _describe_pipeline(health: PipelineHealth) -> dict[str, str]:
    run, model = health.last_run, health.model_version or "none yet"
    if health.threshold is not None:
        model += f", threshold {_describe_threshold(health.threshold, health.is_cost_threshold)}"
    entries = {
        "Last run": f"{format_datetime(run.started_at)}: {run.status}. {run.headline}" if run else "never",
        "Next run": f"{health.next_run:%a %d %b, %H:%M %Z}" if health.next_run else "not scheduled",
        "Model": model,
    }
    if run and run.report_dir:
        entries["Report"] = f"{run.report_dir}/report.html"
    return entries


def _print_section(title: str, entries: dict[str, str], console: Console) -> None:
    console.print(title, style="bold")
    for name, text in entries.items():
        console.print(replace_control_characters(f"  {name:<11} {text}"))
