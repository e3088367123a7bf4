"""A configured database or object store, and the errors for failures to read it."""

import errno
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from nightaudit.errors import FileAccessError
from nightaudit.parsing.cells import format_for_message
from nightaudit.settings.location import (
    DEFAULT_SOURCE,
    SOURCE_SEPARATOR,
    Location,
    find_passwords,
    parse_env_var_name,
)
from nightaudit.workspace import SETTINGS_FILE, Inbox

_SECRET_VARIABLE = re.compile("PASSWORD|SECRET|TOKEN|_KEY")

ColumnNamer = Callable[[Location, list[str], str], list[str]]
"""Maps a source's settings, query columns and cursor column to output names. "" drops a column."""


def drop_cursor_column(_: Location, names: list[str], cursor: str) -> list[str]:
    return ["" if name == cursor else name for name in names]


class SourceError(FileAccessError):
    """A source failure. It omits the library's exception, whose text and frames may contain a password."""

    verb = "cannot be read"

    def __init__(self, cause: str, remedy: str, is_transient: bool = False) -> None:
        super().__init__(OSError(errno.EHOSTUNREACH if is_transient else None, cause))
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return self.cause


@dataclass(frozen=True)
class Source:
    inbox: Inbox
    name: str
    settings: Location
    root: Path
    """The workspace root, against which relative paths are resolved."""
    column_namer: ColumnNamer = drop_cursor_column

    @property
    def name_prefix(self) -> str:
        """The prefix of the names of this source's files, analogous to inbox/<inbox> for inbox files."""
        return f"sources/{self.inbox}/{self.name}"

    @property
    def key(self) -> str:
        return "database" if self.settings.database else "url"

    @property
    def address(self) -> str:
        """The URL, which may contain a password."""
        if not (variable := parse_env_var_name(self._configured_address)):
            return self._configured_address
        if not os.environ.get(variable):
            raise self.make_error(
                f"the environment variable {variable} is not set",
                f"Set it where nightaudit runs, or change {self.describe_setting(self.key)}.",
            )
        return os.environ[variable].strip()

    @property
    def public_address(self) -> str:
        return self._redact_secrets(self.address)

    def describe_setting(self, key: str) -> str:
        table = self.inbox if self.name == DEFAULT_SOURCE else f"{self.inbox}.sources.{self.name}"
        return f"`{key}` under [{table}] in {SETTINGS_FILE}"

    def make_local_name(self, name: str) -> str:
        """Prefix `name` with the source's name, so that resubmitted quarantine rows return to this source."""
        return f"{self.name}{SOURCE_SEPARATOR}{name}"

    def make_error(
        self, cause: str, remedy: str, library_error: object = None, is_transient: bool = False
    ) -> SourceError:
        """Build a `SourceError` from `cause` and the first line of `library_error`, with secrets redacted."""
        if library_error is not None:
            first_line = (
                self._redact_secrets(str(library_error)).strip().partition("\n")[0]
                or type(library_error).__name__
            )
            cause = f"{cause}: {format_for_message(' '.join(first_line.split()), 300).rstrip('.')}"
        return SourceError(f"{cause}.", remedy, is_transient)

    def make_connection_error(self, library_error: object) -> SourceError:
        remedy = (
            f"Check that it is up, and the address and credentials for {self.describe_setting(self.key)}."
        )
        return self.make_error("connecting failed", remedy, library_error, is_transient=True)

    def make_driver_error(self, library_error: object, extra: str | None) -> SourceError:
        instruction = (
            f"with `pip install '.[{extra}]'` in nightaudit's directory" if extra else "beside nightaudit"
        )
        remedy = f"Install it {instruction}, or change {self.describe_setting(self.key)}."
        return self.make_error("its driver is not installed", remedy, library_error)

    @property
    def _configured_address(self) -> str:
        return self.settings.database or self.settings.url

    def _redact_secrets(self, text: str) -> str:
        address = os.environ.get(parse_env_var_name(self._configured_address), "")
        secrets = {
            part
            for password in find_passwords(address)
            for part in (password, unquote(password), *password.split("@"))
        }
        secrets |= {
            value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and len(value) > 5
        }
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
