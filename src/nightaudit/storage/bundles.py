"""Repository of model bundles: immutable, checksummed versions, and the current one of each pipeline."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from nightaudit.errors import NightauditError, UsageError
from nightaudit.paths import is_file
from nightaudit.settings.section import Section
from nightaudit.storage.checksums import compute_checksum
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import CURRENT_MODEL, MODEL_IS_PINNED
from nightaudit.storage.migrations import FORMAT_VERSION
from nightaudit.storage.run import Run
from nightaudit.summary import Decision, Record
from nightaudit.workspace import Pipeline

MIN_RUNNABLE_FORMAT: dict[Pipeline, int] = {"transactions": 3, "prices": 1}
"""A model of an earlier format is outdated: it stays in the ledger, and the next run trains a new one."""
OUTDATED_MODEL_MESSAGE = "was trained by an earlier release, and this one cannot run it."


class TrainingData(Record):
    fingerprint: str
    rows: int
    description: str


class Bundle(Record):
    """The manifest of one version. It is stored in the ledger, and next to the model as `bundle.json`."""

    format_version: int = FORMAT_VERSION
    version: str
    pipeline: Pipeline
    run: str
    created_at: datetime
    data: TrainingData
    settings: dict[str, Any]
    threshold: float | None
    decision: Decision
    checksums: dict[str, str]

    @property
    def is_outdated(self) -> bool:
        return self.format_version < MIN_RUNNABLE_FORMAT[self.pipeline]

    @property
    def is_cost_threshold(self) -> bool:
        """Whether `threshold` applies to the expected loss. An uncalibrated model has a score threshold."""
        rule = self.settings.get("threshold", {})
        return rule.get("rule") == "cost" and self.threshold == rule["review_cost"]


def save_bundle(
    run: Run,
    save: Callable[[Path], None],
    data: TrainingData,
    settings: Section,
    decision: Decision,
    threshold: float | None = None,
) -> Decision:
    """Store a candidate model as a new version, and make it current if `decision` promotes it.

    `save` writes the model's files into the directory that it is given. Returns `decision` with its
    `candidate` and `previous` versions set.
    """
    ledger, pipeline = run.ledger, run.pipeline
    (number,) = ledger.fetch_column("SELECT count(*) + 1 FROM models WHERE pipeline = ?", pipeline)
    version = f"{pipeline}-{number}"
    decision = decision.model_copy(
        update={"candidate": version, "previous": get_current_version(ledger, pipeline)}
    )
    with run.create_state_path(f"models/{version}") as directory:
        directory.mkdir()
        save(directory)
        checksums = {
            path.relative_to(directory).as_posix(): str(compute_checksum(path))
            for path in directory.rglob("*")
            if is_file(path)
        }
        bundle = Bundle(
            version=version,
            pipeline=pipeline,
            run=run.name,
            created_at=run.started_at,
            data=data,
            settings=settings.model_dump(mode="json"),
            threshold=threshold,
            decision=decision,
            checksums=checksums,
        )
        (directory / "bundle.json").write_text(bundle.model_dump_json(indent=2), encoding="utf-8")
    ledger.insert("models", version=version, pipeline=pipeline, record=bundle.model_dump_json())
    if decision.outcome in ("first", "promoted"):
        ledger.set_metadata(CURRENT_MODEL[pipeline], version)
        unpin_model(ledger, pipeline)
    return decision


def list_bundles(ledger: Ledger, pipeline: Pipeline) -> list[Bundle]:
    """Return the bundles of `pipeline` that have not been pruned, newest first."""
    query = "SELECT record FROM models WHERE pipeline = ? AND NOT pruned ORDER BY number DESC"
    return [Bundle.model_validate_json(record) for record in ledger.fetch_column(query, pipeline)]


def list_model_versions(ledger: Ledger, *, include_pruned: bool = False) -> list[str]:
    """Return the model versions of all pipelines."""
    return ledger.fetch_column("SELECT version FROM models WHERE ? OR NOT pruned", include_pruned)


def mark_model_pruned(ledger: Ledger, version: str) -> None:
    """Record that the files of `version` have been deleted, and commit."""
    with ledger.connection:
        ledger.execute("UPDATE models SET pruned = 1 WHERE version = ?", version)


def find_bundle(ledger: Ledger, version: str | None) -> Bundle | None:
    """Return the bundle of `version`, or None if it is unknown or pruned."""
    records = ledger.fetch_column("SELECT record FROM models WHERE version = ? AND NOT pruned", version)
    return Bundle.model_validate_json(records[0]) if records else None


def find_runnable_bundle(ledger: Ledger, version: str | None) -> Bundle | None:
    """Return the bundle of `version`, or None if it is unknown, pruned or outdated."""
    bundle = find_bundle(ledger, version)
    return None if not bundle or bundle.is_outdated else bundle


def get_current_version(ledger: Ledger, pipeline: Pipeline) -> str | None:
    return ledger.get_metadata(CURRENT_MODEL[pipeline])


def get_current_bundle(ledger: Ledger, pipeline: Pipeline) -> Bundle | None:
    return find_runnable_bundle(ledger, get_current_version(ledger, pipeline))


def get_outdated_version(ledger: Ledger, pipeline: Pipeline) -> str | None:
    """Return the current version if this release cannot run it, as after an upgrade, or else None."""
    return None if get_current_bundle(ledger, pipeline) else get_current_version(ledger, pipeline)


def verify_bundle(ledger: Ledger, bundle: Bundle) -> Path:
    """Return the directory of `bundle`. Raises if one of its files lacks its recorded checksum."""
    directory = ledger.workspace.state / "models" / bundle.version
    for name, expected in bundle.checksums.items():
        if compute_checksum(directory / name) != expected:
            raise NightauditError(
                f"Model {bundle.version} is damaged: {directory / name} is missing or has changed.\n"
                "Restore that file from a backup, switch to another version with `nightaudit rollback`, "
                f"or have the next run train a new model with `nightaudit retire {bundle.pipeline}`."
            )
    return directory


def is_pinned(ledger: Ledger, pipeline: Pipeline) -> bool:
    """Return whether a rollback has pinned the current model, and this release can run that model."""
    return ledger.get_metadata(MODEL_IS_PINNED[pipeline]) and get_current_bundle(ledger, pipeline) is not None


def roll_back_model(ledger: Ledger, version: str) -> Bundle:
    """Make `version` the current model, and pin it until `unpin_model` is called."""
    bundle = find_bundle(ledger, version)
    if not bundle:
        raise UsageError(f"There is no model {version}. `nightaudit models` lists the versions.")
    if bundle.is_outdated:
        raise UsageError(
            f"{version} {OUTDATED_MODEL_MESSAGE}\n`nightaudit models` marks such versions as outdated."
        )
    verify_bundle(ledger, bundle)
    ledger.set_metadata(CURRENT_MODEL[bundle.pipeline], version)
    ledger.set_metadata(MODEL_IS_PINNED[bundle.pipeline], True)
    return bundle


def unpin_model(ledger: Ledger, pipeline: Pipeline) -> None:
    ledger.set_metadata(MODEL_IS_PINNED[pipeline], False)


def retire_model(ledger: Ledger, pipeline: Pipeline) -> None:
    """Unset the current model of `pipeline`, so that its next run trains one first."""
    ledger.set_metadata(CURRENT_MODEL[pipeline], None)
    unpin_model(ledger, pipeline)
