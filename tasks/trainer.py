"""The retraining steps. The child process imports this module, so it must not import Prefect."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from nightaudit.settings.detector import DetectorSettings, ThresholdSettings
from nightaudit.summary import Decision
from nightaudit.transactions.dataset import TransactionDataset
from nightaudit.transactions.stored_model import StoredModel

if TYPE_CHECKING:
    from nightaudit.transactions.training import Candidate


@dataclass(frozen=True)
class TrainingResult:
    decision: Decision
    threshold: float
    files: dict[str, bytes]
    """The contents of the saved detector's files, by name."""

    def write_files(self, directory: Path) -> None:
        for name, content in self.files.items():
            (directory / name).write_bytes(content)


class Trainer:
    """Holds the candidate between the steps. Only an instance imports TensorFlow."""

    _candidate: Candidate

    def __init__(self) -> None:
        # Imports TensorFlow while the parent is still ingesting and scoring.
        import_module("nightaudit.transactions.evaluation.promotion")

    def train_candidate(self, dataset: TransactionDataset, settings: DetectorSettings) -> None:
        from nightaudit.transactions.training import train_candidate

        self._candidate = train_candidate(dataset, settings)

    def set_threshold(self, rule: ThresholdSettings) -> None:
        self._candidate.detector.set_threshold(rule)

    def evaluate_candidate(self, current: StoredModel | None) -> TrainingResult:
        """Compare the candidate with `current`, and disconnect from the cluster."""
        from nightaudit.transactions.evaluation.promotion import decide_promotion

        detector = self._candidate.detector
        with self._candidate.dataset.workers as workers:
            decision = decide_promotion(self._candidate, current.detector if current else None)
        with TemporaryDirectory(dir=workers.scratch_directory) as directory:
            detector.save(directory)
            files = {path.name: path.read_bytes() for path in Path(directory).iterdir()}
        return TrainingResult(decision, detector.threshold_, files)
