"""Restore the columns that a Hive-partitioned Parquet table stores in directory names, as in country=DE/."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from nightaudit.parsing.cells import match_pattern, repeat_text
from nightaudit.parsing.column_names import fold_name
from nightaudit.readers.table import read_table
from nightaudit.settings.sources import FileSettings
from nightaudit.sources.source import Source

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DATE = r"^\d{4}-\d\d-\d\d"
_DATE_PART_NAME = r"(?i)(?:^|_)(?:year|quarter|month|week|day|hour|date|dt|ds)$"


def add_partition_columns(path: Path, directory_names: Sequence[str], source: Source) -> None:
    """Add the partition values in `directory_names` as columns of `path`, a local copy of the file."""
    pairs = (directory_name.split("=", 1) for directory_name in directory_names if "=" in directory_name)
    values = {unquote(name): unquote(value).replace(_NULL_PARTITION, "") for name, value in pairs}
    with path.open("rb") as file:
        if not values or file.read(4) != b"PAR1":
            return
    cells = read_table(path).cells
    excluded_names = set(map(fold_name, cells.columns))
    # A partition date would compete with the table's own timestamp column in the column mapping.
    has_date_column = any(match_pattern(column.head(100), _DATE).any() for _, column in cells.items())
    if has_date_column and isinstance(source.settings, FileSettings):
        date_partitions = [
            name for name in values if re.search(_DATE_PART_NAME, name) or re.match(_DATE, values[name])
        ]
        excluded_names |= set(map(fold_name, date_partitions)) - set(
            map(fold_name, source.settings.mapped_columns)
        )
    if new_columns := {
        name: repeat_text(values[name], cells.index)
        for name in values
        if fold_name(name) not in excluded_names
    }:
        cells.assign(**new_columns).to_parquet(path, index=False, compression=None, use_dictionary=False)
