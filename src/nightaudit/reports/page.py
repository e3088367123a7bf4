"""Write a run's `report.html` and `summary.json`."""

from pathlib import Path

from nightaudit.reports.rendering import render_template
from nightaudit.storage.run import Run
from nightaudit.summary import Summary


def write_report(summary: Summary, output_directory: Path) -> None:
    html = render_template(*summary.template, summary=summary)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "report.html").write_text(html, encoding="utf-8")
    (output_directory / "summary.json").write_text(summary.model_dump_json(indent=2) + "\n", encoding="utf-8")


def publish_report[S: Summary](run: Run, summary: S) -> S:
    """Write the report to the staging directory, commit `run` and return `summary`."""
    write_report(summary, run.staged_report_directory)
    run.commit(summary)
    return summary
