"""The summary of a run, from which the report, `summary.json`, the artifacts and terminal output derive."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from nightaudit.privacy import mask_cards
from nightaudit.workspace import Inbox, Pipeline

Status = Literal["ok", "no_data", "waiting", "held", "retrain_failed", "refused", "failed"]
"""In ascending severity. `waiting`: too little history to train. `held`: a batch failed its checks."""

MaskedText = Annotated[str, AfterValidator(mask_cards)]
"""Text that may quote an input file. It is masked on validation, since it is also used outside a summary."""


class Record(BaseModel):
    """Base class of the immutable models that are serialized. Field names are part of the file formats."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )


class MaskedRecord(Record):
    """A record built from a masked table. `Summary` skips masking it, which preserves its transaction ids."""


class Notice(Record):
    level: Literal["info", "warning", "problem"]
    text: MaskedText


class BatchCheck(Record):
    """One comparison of a batch with recent history."""

    name: str
    outcome: Literal["ok", "drift", "broken", "unusable"]
    """Until the batch is accepted, `broken` excludes it from training, and `unusable` from scoring too."""
    detail: str
    value: float | None = None


class FileOutcome(Record):
    """The result of ingesting one file. read = accepted + duplicate + quarantined + skipped."""

    name: MaskedText
    """The file's path relative to the workspace root."""
    inbox: Inbox
    state: Literal["accepted", "held", "duplicate", "empty", "refused"]
    message: MaskedText = ""
    read: int = 0
    accepted: int = 0
    duplicate: int = 0
    quarantined: int = 0
    skipped: int = 0
    corrected: int = 0
    """The number of accepted rows that replace an earlier version."""
    quarantine_file: str | None = None
    reasons: dict[str, int] = {}
    """The number of quarantined rows for each reason."""
    checks: list[BatchCheck] = []


class Comparison(Record):
    """One metric of the candidate and of the current model, measured on the same held-out rows."""

    name: str
    candidate: float | None
    current: float | None = None


class Decision(Record):
    """The result of a run's retraining."""

    outcome: Literal["first", "promoted", "kept", "failed", "waiting", "skipped"]
    reason: MaskedText
    candidate: str | None = None
    previous: str | None = None
    warnings: list[MaskedText] = []
    """The inputs that training excluded, with the reasons."""
    figures: list[Comparison] = []
    curves: dict[str, list[float]] = {}
    """Loss per epoch, keyed by names such as "autoencoder training" and "autoencoder validation"."""


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    numeric: Sequence[str]
    """The headings of the columns to align right."""
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class ResultTable:
    """A pipeline-specific table for the terminal and the Prefect UI."""

    key: str
    description: str
    table: TextTable
    note: str = ""


class Summary(Record):
    """The fields that both pipelines report."""

    template: ClassVar[tuple[str, str]] = ("nightaudit.reports", "report.html")
    """The package that contains the report's template, and the template's name."""

    pipeline: Pipeline
    run: str
    status: Status
    headline: str = Field(validation_alias="verdict", serialization_alias="verdict")
    """A one-line description of the run."""
    notices: list[Notice] = []
    started_at: datetime
    seconds: float
    report_dir: str
    """Relative to the workspace root."""
    model_version: str | None
    """The model that scored this run's transactions; for prices, the model that is current after the run."""
    files: list[FileOutcome] = []
    decision: Decision

    @property
    def failed(self) -> bool:
        """Whether `run` exits with status 1."""
        return self.status in ("refused", "failed")

    @field_validator("*")
    @classmethod
    def _mask_field(cls, value: Any) -> Any:
        """Mask card numbers recursively in every field, including the fields that subclasses add."""
        match value:
            case str():
                return mask_cards(value)
            case list():
                return [cls._mask_field(item) for item in value]
            case dict():
                return {cls._mask_field(key): cls._mask_field(item) for key, item in value.items()}
            case Record() if not isinstance(value, MaskedRecord):
                return value.model_copy(update=cls._mask_field(dict(value)))
        return value

    def build_result_tables(self) -> list[ResultTable]:
        """Return the pipeline-specific tables, the most important first."""
        return []
