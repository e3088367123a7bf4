"""Decides whether a run retrains, and keeps a retraining failure from failing the rest of the run."""

import logging
import sqlite3
from collections.abc import Callable

from nightaudit.errors import InsufficientDataError, NightauditError
from nightaudit.settings.section import Section
from nightaudit.storage.bundles import (
    OUTDATED_MODEL_MESSAGE,
    TrainingData,
    get_current_bundle,
    get_current_version,
    get_outdated_version,
    is_pinned,
)
from nightaudit.storage.metadata import LAST_TRAINING_INPUTS
from nightaudit.storage.run import Run
from nightaudit.summary import Decision

log = logging.getLogger(__name__)


def is_retraining_enabled(run: Run, requested: bool) -> bool:
    """Return whether `retrain_if_due` may train, as far as that is known before ingestion."""
    if get_outdated_version(run.ledger, run.pipeline):
        return True
    return requested and not is_pinned(run.ledger, run.pipeline)


def retrain_if_due(
    run: Run, requested: bool, data: TrainingData, settings: Section, train_candidate: Callable[[], Decision]
) -> Decision:
    """Call `train_candidate` if retraining is due, and return the decision.

    It is skipped if `requested` is False, if a rollback pins the model, or if `data` and `settings` are
    unchanged since the last training. A model in an outdated format is retrained in every case.
    """
    ledger, pipeline = run.ledger, run.pipeline
    version = get_current_version(ledger, pipeline)
    fingerprints = [data.fingerprint, settings.compute_fingerprint()]
    if get_outdated_version(ledger, pipeline):
        decision = _try_training(run, data, fingerprints, train_candidate)
        reason = (
            f"{version} {OUTDATED_MODEL_MESSAGE} Its successor is trained from the stored history before "
            f"anything is scored, even under --no-retrain or a rollback. {decision.reason}"
        )
        return decision.model_copy(update={"reason": reason})
    if not requested:
        return Decision(outcome="skipped", reason="Retraining was disabled for this run.")
    if is_pinned(ledger, pipeline):
        reason = f"A rollback pins {version} until `nightaudit rollback --release`."
        return Decision(outcome="skipped", reason=reason)
    if version and ledger.get_metadata(LAST_TRAINING_INPUTS[pipeline]) == fingerprints:
        return Decision(outcome="skipped", reason="Neither the data nor the model settings have changed.")
    return _try_training(run, data, fingerprints, train_candidate)


def _try_training(
    run: Run, data: TrainingData, fingerprints: list[str], train_candidate: Callable[[], Decision]
) -> Decision:
    ledger, pipeline = run.ledger, run.pipeline
    if not data.rows:
        noun = "cars" if pipeline == "prices" else pipeline
        return Decision(outcome="waiting", reason=f"There are no {noun} to train on yet.")
    try:
        decision = train_candidate()
    except InsufficientDataError as error:
        return Decision(outcome="waiting", reason=str(error))
    except sqlite3.Error:
        raise  # SQLite may have rolled back the run's whole transaction.
    except Exception as error:
        # A user's own loss or layer can raise anything, and the run must still publish its alerts.
        log.warning("Retraining failed", exc_info=not isinstance(error, NightauditError))
        cause = str(error) if isinstance(error, NightauditError) else f"{type(error).__name__}; see the log."
        fallback_note = (
            f" {model.version} stays in use." if (model := get_current_bundle(ledger, pipeline)) else ""
        )
        return Decision(outcome="failed", reason=f"Retraining failed: {cause}{fallback_note}")
    ledger.set_metadata(LAST_TRAINING_INPUTS[pipeline], fingerprints)
    return decision
