"""The directory layout of a workspace."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from nightaudit.errors import UsageError
from nightaudit.paths import is_file

Pipeline = Literal["transactions", "prices"]
Inbox = Literal["transactions", "labels", "prices"]
SETTINGS_FILE = "nightaudit.toml"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, root: Path) -> Workspace:
        """Return the workspace at `root`. Raises `UsageError` if it has not been initialized."""
        workspace = cls(root.resolve())
        if not is_file(workspace.settings_file):
            raise UsageError(
                f"{workspace.root} is not a workspace: it has no {SETTINGS_FILE}.\n"
                "Run `nightaudit init` there, or name another directory with --workspace."
            )
        return workspace

    @property
    def settings_file(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def quarantine(self) -> Path:
        return self.root / "quarantine"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def ledger_file(self) -> Path:
        return self.state / "ledger.sqlite"

    @property
    def prefect_home(self) -> Path:
        return self.state / "prefect"

    def get_inbox_directory(self, kind: Inbox) -> Path:
        return self.root / "inbox" / kind

    def create_directories(self) -> None:
        """Create any missing directories, accessible only to their owner."""
        for directory in (self.quarantine, self.reports, self.state):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for directory in (self.root / "inbox", *(self.get_inbox_directory(kind) for kind in get_args(Inbox))):
            # An unavailable inbox is reported by the run that reads it, and must not fail other runs.
            with suppress(OSError):
                directory.mkdir(mode=0o700, exist_ok=True)
