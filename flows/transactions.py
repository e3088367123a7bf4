"""The transactions pipeline."""

from contextlib import closing
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from nightaudit.operations.retraining import is_retraining_enabled, retrain_if_due
from nightaudit.operations.training_process import TrainingProcess
from nightaudit.sources.file_results import select_valid_results
from nightaudit.storage.run import Run, begin_run
from nightaudit.summary import Decision, FileOutcome
from nightaudit.transactions.batch_scoring import ScoredPartitions
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.intake.known_formats import settle_formats
from nightaudit.transactions.review.scored import ScoringResult
from nightaudit.transactions.stored_datasets import describe_training_data, list_pending_parts
from nightaudit.transactions.stored_model import StoredModel, apply_changed_threshold_rule, load_current_model
from nightaudit.workers import Workers

from ..tasks import transactions as tasks
from ..tasks.finalization import build_flow_options, finalize_run
from ..tasks.trainer import Trainer


@flow(**build_flow_options("transactions"))
def transactions(workspace: Path, retrain: bool = True) -> State[Any]:
    """Score the new transactions, then retrain the model on them.

    Args:
        workspace: The directory that holds nightaudit.toml and the inbox.
        retrain: Train a new model if the data or the model settings have changed.
    """
    with (
        begin_run(workspace, "transactions") as run,
        Workers(run.settings.compute.dask, run.scratch_directory) as workers,
        closing(TrainingProcess(Trainer, run.settings.compute.retrain_timeout_minutes)) as process,
    ):
        if is_retraining_enabled(run, retrain):
            process.start()
        files = ingest_files(run, workers)
        if model := load_current_model(run.ledger, run.settings.detector):
            result = score_transactions(run, workers, model, in_sample=False)
            decision = retrain_model(run, workers, process, model, retrain)
        else:
            decision = retrain_model(run, workers, process, None, retrain)
            model = load_current_model(run.ledger, run.settings.detector)
            result = score_transactions(run, workers, model, in_sample=True)
        return finalize_run(run, tasks.publish_results(run, files, result, decision))


def ingest_files(run: Run, workers: Workers) -> list[FileOutcome]:
    fetched = tasks.fetch_remote_inputs(run)
    results = tasks.validate_files(run, workers, tasks.find_new_files(run, fetched, []), [])
    # One file can determine a date or number format whose ambiguity caused another to be rejected.
    while settle_formats(run.ledger, results.values()):
        valid_names = [input_file.name for input_file, _ in select_valid_results(results.values())]
        remaining = tasks.find_new_files(run, fetched, valid_names)
        results |= tasks.validate_files(run, workers, remaining, valid_names)
    return tasks.store_valid_files(run, results)


def score_transactions(
    run: Run, workers: Workers, model: StoredModel | None, in_sample: bool
) -> ScoringResult:
    scores, pending_count = ScoredPartitions(), int(list_pending_parts(History(run.ledger))["rows"].sum())
    if model and pending_count:
        partitions = tasks.partition_history(run, workers, model, pending_count)
        scores = tasks.score_features(model, tasks.plan_features(partitions))
    return tasks.raise_alerts(run, model, scores, tasks.evaluate_rules(run, workers), in_sample)


def retrain_model(
    run: Run,
    workers: Workers,
    process: TrainingProcess[Trainer],
    current: StoredModel | None,
    requested: bool,
) -> Decision:
    """Retrain if that is due, and close `process`, so that its memory is free for the next step."""
    training_data = describe_training_data(run.ledger, run.settings)

    def train_and_promote() -> Decision:
        tasks.train_candidate(run, workers, process)
        tasks.set_threshold(run, process)
        return tasks.promote_candidate(run, process, current, training_data)

    with closing(process):
        decision = retrain_if_due(run, requested, training_data, run.settings.detector, train_and_promote)
    return apply_changed_threshold_rule(run, current, decision) if current and requested else decision
