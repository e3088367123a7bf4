"""The tasks of the transactions pipeline. Those that need TensorFlow import it when they run."""

import logging
from dataclasses import replace
from functools import partial

from nightaudit.operations.training_process import TrainingProcess
from nightaudit.parsing.schema_validation import enforce_schema
from nightaudit.reports.page import publish_report
from nightaudit.sources.file_results import FileResults
from nightaudit.sources.inbox import InputFile
from nightaudit.storage.bundles import TrainingData, save_bundle
from nightaudit.storage.run import Run
from nightaudit.summary import Decision, FileOutcome
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.batch_scoring import (
    FeatureGraph,
    PartitionedDataset,
    ScoredPartitions,
    build_feature_graph,
    partition_dataset,
    score_partitions,
)
from nightaudit.transactions.intake.new_files import new_files, read_files, read_with
from nightaudit.transactions.intake.query_columns import titles
from nightaudit.transactions.intake.staging import Staged
from nightaudit.transactions.intake.storing import store_files
from nightaudit.transactions.report import build_report
from nightaudit.transactions.review.scored import ScoringResult, find_pending_rule_hits, record_scores
from nightaudit.transactions.review.stored_rules import RuleEvaluation
from nightaudit.transactions.stored_datasets import open_scoring_dataset, open_training_dataset
from nightaudit.transactions.stored_model import StoredModel
from nightaudit.transactions.summary import TransactionSummary
from nightaudit.workers import Workers, release_memory
from nightaudit.workspace import Inbox

from ..schemas.tables import Alerts, RuleHits, Scores
from .decorators import define_task, retry_if_unavailable
from .sources import fetch_sources
from .trainer import Trainer
from .validation import score_valid_features, validate_parsed_file

log = logging.getLogger(__name__)


def fetch_remote_inputs(run: Run) -> list[InputFile]:
    inboxes: list[Inbox] = ["transactions", "labels"]
    return [file for inbox in inboxes for file in fetch_sources(run, inbox, read_with(run, inbox), titles)]


@define_task("ingest", retries=2)
def find_new_files(run: Run, fetched: list[InputFile], excluded_names: list[str]) -> list[InputFile]:
    files = new_files(run, fetched, but=set(excluded_names))
    retry_if_unavailable(file.error for file in files if file.name.startswith("inbox/"))
    return files


@define_task("validate", retries=2)
def validate_files(
    run: Run, workers: Workers, files: list[InputFile], excluded_names: list[str]
) -> FileResults[Staged]:
    results = read_files(run, workers, files, validate_parsed_file, excluded_names)
    retry_if_unavailable(result.content for result in results.values() if not result.input_file.error)
    return results


@define_task("store")
def store_valid_files(run: Run, results: FileResults[Staged]) -> list[FileOutcome]:
    if results:
        log.info("Storing")
    return store_files(run, list(results.values()))


@define_task("partition")
def partition_history(
    run: Run, workers: Workers, model: StoredModel, pending_count: int
) -> PartitionedDataset:
    log.info("Scoring %s with %s", format_count(pending_count, "transaction"), model.version)
    if workers.uses_threads:
        model.start_loading()
    plan = model.manifest.create_feature_set()
    return partition_dataset(
        *open_scoring_dataset(run.ledger, run.settings.timezone, plan.lookback_days, workers), plan
    )


@define_task("normalize")
def plan_features(partitions: PartitionedDataset) -> FeatureGraph:
    """The graph is lazy. It runs in the next task, so that no features have to be stored in between."""
    return build_feature_graph(partitions)


@define_task("score")
def score_features(model: StoredModel, graph: FeatureGraph) -> ScoredPartitions:
    return score_partitions(graph, partial(score_valid_features, model))


@define_task("rules")
def evaluate_rules(run: Run, workers: Workers) -> RuleEvaluation:
    hits = find_pending_rule_hits(run, workers)
    enforce_schema(RuleHits, hits.table)
    return hits


@define_task("alert")
def raise_alerts(
    run: Run, model: StoredModel | None, scores: ScoredPartitions, hits: RuleEvaluation, in_sample: bool
) -> ScoringResult:
    result = record_scores(run, model, scores, hits, in_sample)
    enforce_schema(Alerts, result.alerts)
    return replace(result, scores=map(partial(enforce_schema, Scores), result.scores))


@define_task("retrain")
def train_candidate(run: Run, workers: Workers, process: TrainingProcess[Trainer]) -> None:
    log.info("Training a new model")
    dataset = open_training_dataset(run.ledger, run.settings, workers)
    dataset = replace(dataset, workers=workers.copy_for_child_process())
    release_memory()
    process.call(Trainer.train_candidate, dataset, run.settings.detector)


@define_task("threshold")
def set_threshold(run: Run, process: TrainingProcess[Trainer]) -> None:
    process.call(Trainer.set_threshold, run.settings.detector.threshold)


@define_task("promote")
def promote_candidate(
    run: Run, process: TrainingProcess[Trainer], current: StoredModel | None, training_data: TrainingData
) -> Decision:
    log.info("Evaluating it on held-out rows")
    result = process.call(Trainer.evaluate_candidate, current)
    return save_bundle(
        run, result.write_files, training_data, run.settings.detector, result.decision, result.threshold
    )


@define_task("publish")
def publish_results(
    run: Run, files: list[FileOutcome], result: ScoringResult, decision: Decision
) -> TransactionSummary:
    log.info("Writing the report")
    return publish_report(run, build_report(run, files, result, decision))
