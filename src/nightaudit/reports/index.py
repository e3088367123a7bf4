"""Write `reports/index.html`, which lists the runs and links to each pipeline's latest report."""

from collections.abc import Sequence
from pathlib import Path

from nightaudit.reports.rendering import render_template
from nightaudit.storage.inputs import list_held_batches
from nightaudit.storage.ledger import Ledger, RunRecord
from nightaudit.summary import Notice

MAX_LISTED_RUNS = 400


def update_index(ledger: Ledger) -> None:
    """Rewrite the workspace's index from the runs and held batches in `ledger`."""
    notices = [batch.to_notice() for batch in list_held_batches(ledger)]
    ledger.workspace.reports.mkdir(exist_ok=True)
    write_index(ledger.list_runs(), ledger.workspace.reports / "index.html", notices)


def write_index(runs: Sequence[RunRecord], path: Path, notices: Sequence[Notice] = ()) -> None:
    """Atomically write an index of the finished `runs`, which must be sorted newest first, to `path`."""
    finished_runs = [run for run in runs if run.status != "running"]
    html = render_template(
        "nightaudit.reports",
        "index.html",
        runs=finished_runs[:MAX_LISTED_RUNS],
        run_count=len(finished_runs),
        latest_runs={run.pipeline: run for run in reversed(finished_runs)},
        # A failed run has no report, so the index links to the latest run that has one.
        latest_reports={run.pipeline: run for run in reversed(finished_runs) if run.report_dir},
        notices=notices,
    )
    temporary_path = path.with_name(f".{path.name}.part")
    temporary_path.write_text(html, encoding="utf-8")
    temporary_path.replace(path)
