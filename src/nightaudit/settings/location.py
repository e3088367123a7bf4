"""Settings of remote sources: a database query, or the files below a URL."""

import re
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from nightaudit.settings.section import Section

DEFAULT_SOURCE = "default"
SOURCE_SEPARATOR = "@"
"""Ends the source's name in the name of a fetched file: those of the source `core` begin with `core@`."""

_USERINFO_PASSWORD_PATTERN = r"(?s)://[^/:]*:(.+)@"
_OPTION_PASSWORD_PATTERN = (
    r"(?i)(?:[?&; ]|%3B|^)[\w.-]*(?:password|passwd|pwd|secret|token|sig|signature|_key)(?:=|%3D)([^&; ]+)"
)


def find_passwords(address: str) -> list[str]:
    """Return the secrets in the user information and the options of the URL `address`."""
    return re.findall(_USERINFO_PASSWORD_PATTERN, address) + re.findall(_OPTION_PASSWORD_PATTERN, address)


def parse_env_var_name(address: str) -> str:
    """Return NAME if `address` is $NAME or ${NAME}, and otherwise an empty string."""
    return match[1] if (match := re.fullmatch(r"\$\{?(\w+)\}?", address)) else ""


class Location(Section):
    database: str = ""
    """An SQLAlchemy URL without a password, or the environment variable that holds one, as in "$CORE_URL"."""
    query: str = ""
    """The SELECT statement that returns the rows."""
    cursor: str = ""
    """The query's timestamp or numeric column whose value increases as rows are added or changed."""
    reread: NonNegativeFloat | None = Field(default=None, le=10**15, examples=[72])
    """How far before the last cursor value each run looks for rows that were committed late: in hours, or
    in the units of a numeric cursor. Unset: 24 hours, or 10,000 if the numbers are not epoch times."""
    url: str = ""
    """Instead of a database, an fsspec URL such as "s3://risk/exports/", or its variable. The files below it
    are read like the inbox's."""
    timeout_seconds: PositiveFloat = Field(default=300, le=86_400)
    """How long to wait for a response from the database or object store before the attempt fails."""

    @property
    def is_remote(self) -> bool:
        return bool(self.database or self.url)

    def redact_addresses(self) -> Self:
        """Return a copy without `database`, `query` and `url`, for a worker that only reads fetched files."""
        return self.model_copy(
            update={key: "-" for key in ("database", "query", "url") if getattr(self, key)}
        )

    def matches_file(self, file: str) -> bool:
        """Return whether the file named `file` belongs to this source."""
        return True

    @field_validator("database", "url")
    @classmethod
    def _reject_password(cls, address: str) -> str:
        if find_passwords(address):
            raise ValueError(
                "the URL must not contain a password. "
                'Put the whole URL in an environment variable, and write its name here, as in "$CORE_URL"'
            )
        return address

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if self.database and self.url:
            raise ValueError("set either database or url")
        keys = ("database", "query", "cursor")
        if len(missing := [key for key in keys if not getattr(self, key).strip()]) not in (0, len(keys)):
            raise ValueError(
                f"database, query and cursor are required together: set {' and '.join(missing)} too"
            )
        return self


class Locations(Location):
    """A settings table that can define a default location, and named ones under `sources`."""

    sources: dict[str, Location] = {}
    """Additional databases and object stores, as in { lake = { url = "s3://risk/more/" } }."""

    @property
    def locations(self) -> dict[str, Location]:
        """The remote locations, by source name."""
        named = {
            name: self._get_location(source) for name, source in self.sources.items() if source.is_remote
        }
        return ({DEFAULT_SOURCE: self} if self.is_remote else {}) | named

    def redact_addresses(self) -> Self:
        sources = {name: source.redact_addresses() for name, source in self.sources.items()}
        return super().redact_addresses().model_copy(update={"sources": sources})

    def _get_location(self, source: Location) -> Location:
        return self.model_copy(update=source.model_dump())

    @model_validator(mode="after")
    def _validate_source_names(self) -> Self:
        if invalid_names := [name for name in self.locations if not re.fullmatch(r"\w[\w -]*", name)]:
            raise ValueError(f'source name "{invalid_names[0]}" is invalid; use letters, digits, - and _')
        if self.is_remote and DEFAULT_SOURCE in self.sources:
            raise ValueError(
                f'"{DEFAULT_SOURCE}" is reserved for this table\'s own source; choose another name'
            )
        return self
