"""The atomic commit of a run.

A run holds the workspace lock and one ledger transaction from start to end. State files are written under
new names, and take effect only when the ledger lists them. Reports and quarantined rows are staged in
`state/staging` and renamed to their final paths after the commit. The next run recovers from a killed
one: it publishes the staged files if that run had committed, and deletes its files if not.
"""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from nightaudit.errors import NightauditError, describe_failure
from nightaudit.paths import is_file, path_exists
from nightaudit.settings import Settings
from nightaudit.storage.checksums import compute_checksum
from nightaudit.storage.ledger import LAST_RUN_FILE, Ledger, open_ledger
from nightaudit.storage.lock import lock_workspace
from nightaudit.summary import Summary
from nightaudit.workspace import Pipeline, Workspace

INTERRUPTED_HEADLINE = "The run was interrupted. Nothing is lost: the next run takes its files."
_JOURNAL_FILE = "written"
"""In a run's staging directory, the list of the paths that the run has created under `state/`."""


class Run:
    """One run of a pipeline, created by `begin_run`. Nothing that it writes is visible before `commit`."""

    def __init__(self, ledger: Ledger, settings: Settings, pipeline: Pipeline) -> None:
        self.ledger = ledger
        self.workspace = ledger.workspace
        self.settings = settings
        self.pipeline: Pipeline = pipeline
        self.started_at = datetime.now(ZoneInfo(settings.timezone)).replace(microsecond=0)
        self._monotonic_start = time.monotonic()
        (number,) = ledger.fetch_column("SELECT coalesce(max(number), 0) + 1 FROM runs")
        self.name = f"{self.started_at:%Y-%m-%d-%H%M%S}-{number:04}"
        self.report_dir = f"reports/{pipeline}/{self.name}"
        self._staging_directory = _get_staging_root(self.workspace) / self.name
        self._created_paths: list[Path] = []

    @property
    def elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._monotonic_start, 1)

    @property
    def staged_report_directory(self) -> Path:
        """The directory for the report and its tables. It is moved to `report_dir` after the commit."""
        return _ensure_directory(self._staging_directory / "report")

    @property
    def scratch_directory(self) -> Path:
        """A temporary directory that is deleted when the run ends."""
        return _ensure_directory(self._staging_directory / "scratch")

    def prepare_quarantine_file(self, name: str) -> tuple[Path, str]:
        """Return the staged path for the rejected rows of the input file `name`, and their final path.

        The final path is relative to the workspace.
        """
        relative_path = Path(name.removeprefix("inbox/"))
        if relative_path.suffix != ".csv":
            relative_path = relative_path.with_name(f"{relative_path.name}.csv")
        staged_path = self._staging_directory / "quarantine" / relative_path
        _ensure_directory(staged_path.parent)
        return staged_path, f"quarantine/{self.name}/{relative_path.as_posix()}"

    @contextmanager
    def create_state_path(self, name: str) -> Iterator[Path]:
        """Yield the path `state/<name>` for a new file or directory. It is kept only if the run commits."""
        path = self.workspace.state / name
        if path_exists(path):
            raise NightauditError(
                f"{path} is not in the ledger, and this run would overwrite it.\n"
                "`nightaudit verify` lists all such files. Restore all of state/ from one backup, "
                "or move them away."
            )
        journal_path = self._staging_directory / _JOURNAL_FILE
        with journal_path.open("a", encoding="utf-8") as journal:
            journal.write(f"{name}\n")
        # A file that survived a power failure without its journal entry would block the next run.
        sync_paths(journal_path, self._staging_directory, self._staging_directory.parent)
        _ensure_directory(path.parent)
        try:
            yield path
        except Exception:
            remove_path(path)
            raise
        if is_file(path):
            self.ledger.insert("checksums", name=name, sha256=compute_checksum(path))
        self._created_paths.append(path)

    def commit(self, summary: Summary) -> None:
        """Flush the run's files, commit the ledger transaction, and publish the staged files."""
        remove_path(self._staging_directory / "scratch")
        (self._staging_directory / LAST_RUN_FILE).write_text(self.name, encoding="utf-8")
        # The files must be on disk before the ledger lists them, in case of a power failure.
        _sync_trees([self._staging_directory, *self._created_paths])
        self.ledger.execute(
            "UPDATE runs SET status = ?, verdict = ?, seconds = ?, report_dir = ?, model_version = ?"
            " WHERE run = ?",
            *(summary.status, summary.headline, summary.seconds, summary.report_dir, summary.model_version),
            self.name,
        )
        self.ledger.connection.commit()
        _resolve_staged_runs(self.ledger)


@contextmanager
def edit_ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Open the ledger under the workspace lock. Changes are committed unless the block raises."""
    # Closing the ledger rewrites its files, so release the lock afterwards: a backup may be waiting for it.
    with ExitStack() as lock_stack, open_ledger(workspace) as ledger:
        lock_stack.enter_context(lock_workspace(workspace))
        with ledger.connection:
            _resolve_staged_runs(ledger)
            yield ledger


@contextmanager
def begin_run(root: Path, pipeline: Pipeline) -> Iterator[Run]:
    """Start a run in the workspace at `root`. If the block raises, roll it back and mark it as failed."""
    workspace = Workspace.find(Path(root))
    settings = Settings.load(workspace.settings_file)
    with edit_ledger(workspace) as ledger:
        workspace.create_directories()
        run = Run(ledger, settings, pipeline)
        started_at = run.started_at.isoformat()
        ledger.insert("runs", run=run.name, pipeline=pipeline, status="running", started_at=started_at)
        ledger.connection.commit()
        _ensure_directory(_get_staging_root(workspace) / run.name)
        try:
            yield run
        except Exception as error:
            ledger.connection.rollback()
            _resolve_staged_runs(ledger, failure_headline=describe_failure(error))
            raise


def _resolve_staged_runs(ledger: Ledger, failure_headline: str = INTERRUPTED_HEADLINE) -> None:
    """Publish the files of committed runs. Delete those of all other runs, and mark these as failed."""
    workspace = ledger.workspace
    query = "SELECT report_dir FROM runs WHERE run = ? AND report_dir > ''"
    for staging_directory in _get_staging_root(workspace).glob("*"):
        journal_path = staging_directory / _JOURNAL_FILE
        if report_dirs := ledger.fetch_column(query, staging_directory.name):
            _publish_staged_files(workspace, staging_directory, report_dirs[0])
        elif path_exists(journal_path):
            # Skip a last line that a full disk truncated: it could name a directory that must be kept.
            for name in journal_path.read_text(encoding="utf-8").split("\n")[:-1]:
                remove_path(workspace.state / name)
        remove_path(staging_directory)
    ledger.execute(
        "UPDATE runs SET status = 'failed', verdict = ? WHERE status = 'running'", failure_headline
    )
    ledger.connection.commit()


def _publish_staged_files(workspace: Workspace, staging_directory: Path, report_dir: str) -> None:
    run_name = staging_directory.name
    if path_exists(staging_directory / LAST_RUN_FILE):
        (staging_directory / LAST_RUN_FILE).replace(workspace.state / LAST_RUN_FILE)
    try:
        _move_atomically(staging_directory / "quarantine", workspace.quarantine / run_name)
        _move_atomically(staging_directory / "report", workspace.root / report_dir)
    except OSError as error:
        raise NightauditError(
            f"Run {run_name} is committed, but {report_dir} cannot be put in place: {error}.\n"
            f"Its files remain in {staging_directory}. Make reports/ and quarantine/ writable, and the next "
            "run delivers it."
        ) from None


def _get_staging_root(workspace: Workspace) -> Path:
    return workspace.state / "staging"


def _ensure_directory(directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _move_atomically(source: Path, target: Path) -> None:
    """Make `target` appear complete or not at all. Across file systems, `source` is copied and kept."""
    if path_exists(target) or not path_exists(source):
        return
    _ensure_directory(target.parent)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        partial_copy = shutil.copytree(source, target.with_name(f".{target.name}.part"), dirs_exist_ok=True)
        _sync_trees([partial_copy])
        partial_copy.rename(target)


def remove_path(path: Path) -> None:
    """Delete the file or directory tree at `path`, if there is one."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _sync_trees(roots: list[Path]) -> None:
    """Flush each of `roots` to disk, with its contents and its parent directory."""
    sync_paths(
        *{path for root in roots if path_exists(root) for path in (root, root.parent, *root.rglob("*"))}
    )


def sync_paths(*paths: Path) -> None:
    """Call `fsync` on each of `paths`, which may be files or directories."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
