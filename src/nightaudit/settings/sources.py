"""Settings for reading transaction and label files."""

import codecs
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from nightaudit.settings.location import DEFAULT_SOURCE, SOURCE_SEPARATOR, Location, Locations
from nightaudit.settings.section import Section

Role = Literal["number", "category", "identifier", "ignore"]


class TableSettings(Section):
    """Settings shared by transaction, label and price files."""

    encoding: str = ""
    """The text encoding, such as "cp1250". UTF-8, UTF-16 and Windows-1252 are detected without it."""
    sheet: str = ""
    """The sheet to read in a workbook that has several tables."""
    max_bad_share: float = Field(default=0.05, ge=0, le=1)
    """A file with a larger fraction of invalid rows is refused. Unless this is 0, five are always allowed."""

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str) -> str:
        try:
            "x".encode(name or "ascii")
        except LookupError:
            raise ValueError(f'"{name}" is not a text encoding; use a name such as "cp1250"') from None
        return name and codecs.lookup(name).name


class MoneySettings(Section):
    currency: str = ""
    """The currency that all amounts are stored in, such as "EUR". Empty: the first that a file names."""
    rates: dict[str, PositiveFloat] = {}
    """The value of one unit of each other currency in `currency`, as in { USD = 0.92, JPY = 0.0061 }."""


class FileSettings(TableSettings):
    """Settings shared by transaction and label files."""

    date_format: str = ""
    """The format of ambiguous dates, such as "%d/%m/%Y". Empty: inferred from the file."""

    @property
    def mapping(self) -> dict[str, list[str]]:
        """The subclass's `columns`, as a list of column names per field. An empty list omits the field."""
        columns = self.model_dump()["columns"].items()
        return {
            field: [*filter(None, [names] if isinstance(names, str) else names)] for field, names in columns
        }

    @property
    def mapped_columns(self) -> set[str]:
        expressions = (name for names in self.mapping.values() for name in names)
        return {column for name in expressions for column in (name, *name.split("+"))}

    @field_validator("date_format")
    @classmethod
    def _validate_date_format(cls, pattern: str) -> str:
        required_directives = (("%d",), ("%m", "%b", "%B"), ("%Y", "%y"))
        if pattern and not all(any(code in pattern for code in codes) for codes in required_directives):
            raise ValueError(f'"{pattern}" needs a day, a month and a year, as in "%d/%m/%Y"')
        return pattern


class SourceSettings(FileSettings):
    """The layout of one source's files, and the constraints on its rows."""

    columns: dict[str, str | list[str]] = {}
    """Your column for a field, as in columns.timestamp = "Date+Time". "" omits a field.
    Given a list of names, the first that a file has is used."""
    words: dict[str, Literal["debit", "credit", "completed", "attempt", "pending"]] = {}
    """Maps your direction and status values, as in { U = "debit", I = "credit", "05" = "attempt" }."""
    decimal: Literal["", ".", ","] = ""
    """The decimal mark, "." or ",", for files in which every amount looks like 1,234."""
    spending_is_negative: bool | None = Field(default=None, examples=[True])
    """Whether money spent has a minus sign, as on most bank statements. It overrides the sign
    inferred from the source's first file, for stored rows too."""
    min_amount: float | None = Field(default=None, examples=[0])
    """Rows with a smaller amount, signed as written, are quarantined."""
    max_amount: float | None = Field(default=None, examples=[50000])
    """Rows with a larger amount, signed as written, are quarantined."""
    allowed_types: list[str] = []
    """Rows of any other type are quarantined. Empty: every type is allowed."""
    required: list[str] = []
    """Rows that lack one of these fields are quarantined."""

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if self.min_amount is not None and self.max_amount is not None and self.min_amount > self.max_amount:
            raise ValueError(f"min_amount is above max_amount: {self.min_amount} > {self.max_amount}")
        if self.columns.get("amount") and (self.columns.get("debit") or self.columns.get("credit")):
            raise ValueError("map either amount, or debit and credit")
        return self


class NamedSource(Location, SourceSettings):
    files: str = ""
    """The pattern of its files' names, such as "amex_*.csv", in the inbox and below `url`."""

    def matches_file(self, file: str) -> bool:
        return not self.files or fnmatchcase(file.lower(), self.files.lower())

    @model_validator(mode="after")
    def _validate_origin(self) -> Self:
        if not (self.files or self.is_remote):
            raise ValueError("the source has no origin: set files, database or url")
        return self


class TransactionSettings(Locations, MoneySettings, SourceSettings):
    """How transaction files are read."""

    sources: dict[str, NamedSource] = {}  # pyright: ignore[reportIncompatibleVariableOverride]
    """Additional sources, as in { amex = { files = "amex_*" } }. Each has `files`, `database` or `url`, and
    may set any key but currency and rates."""

    def resolve_source(self, file: str) -> tuple[str, Self]:
        """Return the name and settings of the source of `file`.

        This is the source that it was fetched from, or else the first whose `files` pattern matches.
        """
        file = PurePath(file).name
        candidates = [name for name in self.locations if file.startswith(name + SOURCE_SEPARATOR)]
        candidates += [
            name for name, source in self.sources.items() if source.files and source.matches_file(file)
        ]
        return (name := next(iter(candidates), DEFAULT_SOURCE)), self.get_source_settings(name)

    def get_source_settings(self, name: str) -> Self:
        """Return the settings of the source `name`, which inherits every unset key except `columns`."""
        if not (source := self.sources.get(name)):
            return self
        return self.model_copy(
            update=source.model_dump(include={"columns", *source.model_fields_set} - {"files"})
        )

    def _get_location(self, source: Location) -> Location:
        return source


class LabelSettings(Locations, FileSettings):
    """How label files are read."""

    columns: dict[str, str | list[str]] = {}
    """Your column for a field, as in columns.is_fraud = "Outcome"."""
    lists_of_frauds: bool = False
    """Whether a file with no is_fraud column is a list of frauds."""
    delay_days: float = Field(default=7, ge=0)
    """A label without `known_at` is treated as known at most this many days after its transaction."""
