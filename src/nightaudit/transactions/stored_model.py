"""Detectors in model bundles. TensorFlow is imported only when one has to score."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import pandas as pd

from nightaudit.settings.detector import DetectorSettings
from nightaudit.storage.bundles import Bundle, get_current_bundle, is_pinned, save_bundle, verify_bundle
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.summary import Decision
from nightaudit.transactions.model.manifest import MANIFEST_FILE, Manifest

if TYPE_CHECKING:
    from nightaudit.transactions.model.detector import ExplainedRows, FraudDetector

_LOADING_LOCK = threading.Lock()


@dataclass(frozen=True)
class StoredModel:
    """A verified bundle's files, so that a worker needs no access to the workspace."""

    version: str
    files: dict[str, bytes] = field(repr=False)
    checksums: tuple[str, ...]
    trusted_settings: DetectorSettings
    """The workspace's present settings, which say what code of the user's may be imported."""

    @classmethod
    def from_bundle(cls, ledger: Ledger, bundle: Bundle, settings: DetectorSettings) -> Self:
        directory = verify_bundle(ledger, bundle)
        files = {name: (directory / name).read_bytes() for name in bundle.checksums}
        return cls(bundle.version, files, tuple(bundle.checksums.values()), settings)

    def __hash__(self) -> int:
        return hash(self.checksums)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.files[MANIFEST_FILE])

    @property
    def detector(self) -> FraudDetector:
        with _LOADING_LOCK:
            return _load_detector(self)

    def start_loading(self) -> None:
        """Load the detector in the background. If that fails, it fails again where the detector is needed."""
        executor = ThreadPoolExecutor(1)
        executor.submit(lambda: self.detector)
        executor.shutdown(wait=False)

    def score_features(self, features: pd.DataFrame, explained: ExplainedRows = "alerts") -> pd.DataFrame:
        return self.detector.score_features(features, explained)


def load_current_model(ledger: Ledger, settings: DetectorSettings) -> StoredModel | None:
    """Return None also if the model is built from code of the user's that `settings` no longer name."""
    bundle = get_current_bundle(ledger, "transactions")
    if not bundle:
        return None
    model = StoredModel.from_bundle(ledger, bundle, settings)
    if bundle.settings != settings.model_dump(mode="json"):
        from nightaudit.models.layers import UnnamedCode

        try:
            _load_detector(model)
        except UnnamedCode:
            return None
    return model


def apply_changed_threshold_rule(run: Run, model: StoredModel, decision: Decision) -> Decision:
    """Store `model` as a new version if the threshold rule has changed and retraining did not replace it."""
    rule, bundle = run.settings.detector.threshold, get_current_bundle(run.ledger, "transactions")
    if decision.outcome not in ("skipped", "kept", "waiting") or is_pinned(run.ledger, "transactions"):
        return decision
    if not bundle or bundle.settings["threshold"] == rule.model_dump(mode="json"):
        return decision
    detector = copy(model.detector).set_threshold(rule)
    sentences = [
        "" if decision.outcome == "skipped" else decision.reason,
        f"The threshold rule has changed, so this is {model.version} with a new threshold.",
        detector.manifest_.threshold_note,
    ]
    decision = decision.model_copy(
        update={"outcome": "promoted", "reason": " ".join(filter(None, sentences))}
    )
    return save_bundle(run, detector.save, bundle.data, detector.settings, decision, detector.threshold_)


@lru_cache(maxsize=1)
def _load_detector(model: StoredModel) -> FraudDetector:
    from nightaudit.transactions.model.detector import FraudDetector

    with TemporaryDirectory() as directory:
        for name, content in model.files.items():
            Path(directory, name).write_bytes(content)
        return FraudDetector.load(directory, model.trusted_settings)
