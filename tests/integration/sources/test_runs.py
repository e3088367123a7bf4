"""Complete runs against PostgreSQL and an S3 bucket, with the settings from the manual's examples."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from car_listings import generate_listings
from pipeline_runs import (
    HISTORY_DAYS,
    copy_workspace,
    read_run_scores,
    read_stored_labels,
    read_stored_transactions,
    run_flow,
    write_input_file,
)
from source_examples import CORE_SETTINGS, LABEL_SETTINGS, LAKE_SETTINGS, PAYMENT_COLUMNS, build_payments

from nightaudit.deployments.manual import run_pipeline


@pytest.fixture
def core(postgres, monkeypatch):
    monkeypatch.setenv("CORE_URL", postgres.url)
    postgres.load_table("payments", PAYMENT_COLUMNS, build_payments(HISTORY_DAYS))
    return postgres


def test_database_bucket_and_file_give_the_same_scores(initial_run, core, s3, tmp_path):
    rows, scores = build_payments(HISTORY_DAYS), []
    rows.assign(day=31).to_parquet("risk/same", filesystem=s3.open_filesystem(), partition_cols=["day"])
    for keys in "", CORE_SETTINGS.partition("\n")[2], 'url = "s3://risk/same"':
        workspace = copy_workspace(initial_run[0], tmp_path / str(len(scores)))
        workspace.settings_file.write_text(f"[transactions]\n{keys}")
        if not keys:
            write_input_file(workspace, "today.csv", rows)
        scores.append(
            read_run_scores(workspace, run_flow(workspace)).set_index("transaction_id").score.sort_index()
        )
    assert len(scores[0]) == len(rows) and scores[0].nunique() > len(rows) / 2
    assert scores[0].equals(scores[1]) and scores[0].equals(scores[2])


@pytest.mark.usefixtures("prefect")
def test_unavailable_source_fails_the_run_but_other_sources_are_ingested(
    workspace, core, s3, monkeypatch, caplog
):
    from nightaudit.tasks import sources

    monkeypatch.setattr(sources.fetch_source, "retry_delay_seconds", 0.01)
    workspace.settings_file.write_text(CORE_SETTINGS + LAKE_SETTINGS + LABEL_SETTINGS)
    first, second = build_payments(HISTORY_DAYS), build_payments(HISTORY_DAYS + 1)
    cases = pd.DataFrame(
        {"payment_id": first.transaction_id[:2], "is_fraud": True, "closed_at": "2026-02-03"}
    )
    core.load_table("cases", "payment_id uuid, is_fraud boolean, closed_at timestamptz", cases)
    s3.open_filesystem().pipe("risk/exports/day.csv", second.to_csv(index=False).encode())
    core.kill()
    try:
        summary = run_flow(workspace)
    finally:
        core.start()
    assert (summary.status, summary.failed) == ("refused", True)
    assert summary.headline.startswith("A source could not be read.")
    assert caplog.messages.count("Fetching from sources/transactions/core") == 3
    assert read_stored_transactions(workspace).source.value_counts().to_dict() == {"lake": len(second)}

    assert not run_flow(workspace).failed
    assert read_stored_transactions(workspace).source.value_counts().to_dict() == {
        "core": len(first),
        "lake": len(second),
    }
    assert list(read_stored_labels(workspace).transaction_id) == list(cases.payment_id)
    assert run_flow(workspace).status == "no_data"


@pytest.mark.usefixtures("prefect")
def test_cars_are_ingested_from_a_query_and_a_directory(workspace):
    keys = 'database = "sqlite:///cars.db"\nquery = "SELECT * FROM cars"\ncursor = "revision"'
    workspace.settings_file.write_text(f'[prices]\n{keys}\nsources.lake.url = "lake"')
    generate_listings(20, seed=1).assign(year=2020).to_parquet(
        workspace.root / "lake", partition_cols=["year"]
    )
    with closing(sqlite3.connect(workspace.root / "cars.db")) as connection:
        for revision, (added, total) in enumerate([(40, 60), (0, 60), (3, 63)]):
            cars = generate_listings(40, seed=revision + 2).head(added).assign(revision=revision)
            cars.to_sql("cars", connection, index=False, if_exists="append")
            summary = run_pipeline(workspace, "prices", retrain=False)
            assert (summary.failed, summary.cars) == (False, total)
