"""The ingestion steps of the transactions flow, on a real ledger but without Prefect or a model."""

import pandas as pd
from pipeline_runs import write_input_file

from nightaudit.sources.remote import fetch_source, list_sources
from nightaudit.storage.run import begin_run
from nightaudit.summary import Decision, Summary
from nightaudit.tasks.validation import validate_parsed_file
from nightaudit.transactions.intake.known_formats import settle_formats
from nightaudit.transactions.intake.new_files import new_files, read_files, read_with
from nightaudit.transactions.intake.query_columns import titles
from nightaudit.transactions.intake.storing import store_files
from nightaudit.transactions.report import write_change_tables
from nightaudit.workers import Workers


def run_ingestion(workspace, files=None, labels=None, allow_rejection=False):
    """Write `files` and `labels`, as {name: content}, store all new files, and return their outcomes.

    Unlike the flow, this does not retry a rejected file with the formats inferred from the other files.
    """
    for inbox, contents in ("transactions", files), ("labels", labels):
        for name, content in (contents or {}).items():
            write_input_file(workspace, name, content, inbox)
    with begin_run(workspace.root, "transactions") as run:
        fetched = [
            input_file
            for inbox in ("transactions", "labels")
            for source in list_sources(run.settings, workspace.root, inbox, titles)
            for input_file in fetch_source(run, source, read_with(run, inbox))
        ]
        staged = read_files(run, Workers(), new_files(run, fetched), validate_parsed_file).values()
        settle_formats(run.ledger, staged)
        outcomes = store_files(run, list(staged))
        write_change_tables(run)
        summary = Summary(
            pipeline=run.pipeline,
            run=run.name,
            status="ok",
            headline="",
            started_at=run.started_at,
            seconds=run.elapsed_seconds,
            report_dir=run.report_dir,
            model_version=None,
            decision=Decision(outcome="skipped", reason=""),
        )
        run.commit(summary)
    for file in outcomes:
        assert allow_rejection or file.state != "refused", file.message
        assert file.read == file.accepted + file.duplicate + file.quarantined + file.skipped
    return outcomes


def read_report_table(workspace, name="repeats.csv"):
    """Concatenate the CSV table `name` from the reports of all runs, or return None if no report has it."""
    tables = [pd.read_csv(path) for path in sorted(workspace.reports.glob(f"transactions/*/{name}"))]
    return pd.concat(tables, ignore_index=True) if tables else None
