"""Parses one file as a run would, with the workspace's settings if it has any, and stores nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from nightaudit.errors import UsageError, prefix_rejections
from nightaudit.parsing.cells import as_text
from nightaudit.paths import is_file, path_exists
from nightaudit.settings import Settings
from nightaudit.settings.sources import FileSettings, LabelSettings, TransactionSettings
from nightaudit.spreadsheet import write_csv
from nightaudit.transactions.extra_columns import strip_extra_prefix
from nightaudit.transactions.fields import (
    FIELDS,
    LABEL_FIELDS,
    WALL_CLOCK_COLUMN,
    check_field_names,
    describe_unknown_fields,
)
from nightaudit.transactions.intake.label_file import read_label_file
from nightaudit.transactions.intake.mapping import Parsed
from nightaudit.transactions.intake.transaction_file import read_transactions
from nightaudit.transactions.intake.validation import Checked, validate_rows
from nightaudit.workspace import Inbox, Workspace

from ..schemas.input_rows import build_file_schema
from .check_output import print_file_summary


@dataclass(frozen=True)
class Overrides:
    """The command-line options that describe the file. They take precedence over the settings."""

    columns: list[str]
    date_format: str
    decimal: str
    spending: str | None = None

    def parse_columns(self) -> dict[str, str]:
        """Return the column name that `--column` gives for each field."""
        if malformed := [column for column in self.columns if "=" not in column]:
            raise UsageError(f'--column takes FIELD=NAME, as in amount="Net Amount", not "{malformed[0]}".')
        return {field.strip(): name for field, _, name in (column.partition("=") for column in self.columns)}

    def apply_to[SettingsType: FileSettings](self, settings: SettingsType) -> SettingsType:
        """Return a validated copy of `settings` with these options applied."""
        fields = LABEL_FIELDS if isinstance(settings, LabelSettings) else FIELDS
        if messages := describe_unknown_fields("--column ", self.parse_columns(), fields):
            raise UsageError("\n".join(messages))
        keys: dict[str, Any] = settings.model_dump(exclude_unset=True)
        keys["columns"] = dict(keys.get("columns", {}))
        for field, name in self.parse_columns().items():
            # Keep the names from the settings, since the source's other files use them.
            names = list(dict.fromkeys([name, *settings.mapping.get(field, [])]))
            keys["columns"][field] = names if name and len(names) > 1 else name
        keys |= {"spending_is_negative": self.spending == "negative"} if self.spending else {}
        keys |= {key: value for key in ("date_format", "decimal") if (value := getattr(self, key))}
        try:
            return type(settings).model_validate(keys)
        except ValidationError as error:
            details = error.errors()[0]
            option = str((*details["loc"], "column")[0]).replace("_", "-")
            raise UsageError(f"--{option}: {details['msg'].removeprefix('Value error, ')}") from None


def check_file(
    kind: Inbox, name: str, file: Path, workspace: Workspace, overrides: Overrides, output: Path | None
) -> None:
    settings = load_settings_or_defaults(workspace)
    if kind == "prices":
        if overrides.date_format or overrides.decimal or overrides.spending:
            raise UsageError("--date-format, --decimal and --spending are for transactions and labels.")
        from .check_cars import check_cars

        with prefix_rejections(name):
            check_cars(name, file, workspace, settings.prices, overrides.parse_columns(), output)
        return
    with prefix_rejections(name):
        parsed, checked = parse_and_validate_file(kind, file, workspace, overrides)
    rows = checked.rows.drop(columns=["attempted", WALL_CLOCK_COLUMN], errors="ignore")
    print_file_summary(name, parsed, checked, settings)
    if output:
        times = {
            str(column): _format_iso_timestamps(rows[column], settings.timezone)
            for column in rows.select_dtypes("datetimetz")
        }
        write_csv(strip_extra_prefix(rows.assign(**times).astype({"is_fraud": "Int8"})), output)


def parse_and_validate_file(
    kind: Inbox, file: Path, workspace: Workspace, overrides: Overrides
) -> tuple[Parsed, Checked]:
    settings = load_settings_or_defaults(workspace)
    if kind == "labels":
        parsed = read_label_file(file, overrides.apply_to(settings.labels), settings.timezone, {})
    else:
        sources = _apply_overrides_to_source(settings.transactions, file, overrides)
        parsed = read_transactions(file, sources, settings.timezone, _load_known_formats(workspace))
    return parsed, validate_rows(parsed, build_file_schema(parsed), traced=False)


def load_settings_or_defaults(workspace: Workspace) -> Settings:
    file = workspace.settings_file
    return check_field_names(Settings.load(file), file) if is_file(file) else Settings()


def _load_known_formats(workspace: Workspace) -> dict[str, dict[str, str]]:
    """Return the formats inferred by earlier runs. Outside a workspace, skip importing the ledger code."""
    if not (path_exists(workspace.settings_file) or path_exists(workspace.state)):
        return {}
    from nightaudit.transactions.intake.known_formats import remembered_formats

    return remembered_formats(workspace)


def _apply_overrides_to_source(
    settings: TransactionSettings, file: Path, overrides: Overrides
) -> TransactionSettings:
    source, _ = settings.resolve_source(file.name)
    if source not in settings.sources:
        return overrides.apply_to(settings)
    sources = settings.sources | {source: overrides.apply_to(settings.sources[source])}
    return settings.model_copy(update={"sources": sources})


def _format_iso_timestamps(times: pd.Series, timezone: str) -> pd.Series:
    unit = "us" if times.dt.microsecond.any() else "s"
    local_times = pa.array(times.dt.as_unit(unit).dt.tz_convert(timezone))
    return as_text(pc.strftime(local_times, "%Y-%m-%dT%H:%M:%S%Ez"))
