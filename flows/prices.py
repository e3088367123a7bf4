"""The prices flow: ingest car files, retrain the price model and publish the report."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from nightaudit.operations.retraining import retrain_if_due
from nightaudit.prices.ingestion.stored_cars import describe_cars, verify_stored_files
from nightaudit.storage.run import begin_run
from nightaudit.summary import Decision

from ..tasks import prices as tasks
from ..tasks.finalization import build_flow_options, finalize_run


@flow(**build_flow_options("prices"))
def prices(workspace: Path, retrain: bool = True) -> State[Any]:
    """Keep the car price model current.

    Args:
        workspace: The directory that contains nightaudit.toml and the inbox.
        retrain: Train a new model if the cars or the price settings have changed.
    """
    with begin_run(workspace, "prices") as run:
        results = tasks.ingest_files(run, tasks.fetch_remote_files(run))
        # One file at a time, because the first file determines the columns that later files must have.
        outcomes = [tasks.store_file(run, tasks.validate_file(run, result)) for result in results]
        verify_stored_files(run.ledger)
        training_data = describe_cars(run.ledger, run.settings.prices)

        def train_and_promote() -> Decision:
            candidate = tasks.retrain_model(run, tasks.normalize_cars(run))
            return tasks.promote_candidate(run, candidate, training_data)

        decision = retrain_if_due(run, retrain, training_data, run.settings.prices, train_and_promote)
        return finalize_run(run, tasks.publish_results(run, outcomes, decision))
