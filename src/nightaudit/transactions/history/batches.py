"""Repository of transaction batches: their status, their sign, and the model that scored them.

A batch is one content of one input file. Format 1 did not record signs, so its batches are "unsigned"
until a later run infers the sign.
"""

import json
from typing import Literal

import pandas as pd

from nightaudit.errors import UsageError
from nightaudit.privacy import mask_cards
from nightaudit.storage.inputs import list_held_batches
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run

BatchStatus = Literal["sound", "broken", "unusable", "dismissed"]
"""A `broken` batch is scored but not trained on, an `unusable` one neither, a `dismissed` one is ignored."""


def set_batch_status(ledger: Ledger, batch: int, status: BatchStatus, reason: str = "") -> None:
    ledger.execute("UPDATE batches SET standing = ?, reason = ? WHERE batch = ?", status, reason, batch)


def set_file_status(ledger: Ledger, file: str, status: BatchStatus) -> None:
    """Set the `status` of the held batches of `file` or, if none is held, of its last batch."""
    query = "SELECT batch, name FROM batches WHERE inbox = 'transactions' ORDER BY batch"
    file_batches = [
        batch
        for batch, name in ledger.execute(query)
        if _is_same_file(file, name) or _is_same_file(file, mask_cards(name))
    ]
    held_names = {held.batch: mask_cards(held.name) for held in list_held_batches(ledger)}
    if not file_batches:
        raise UsageError(f"No batch came from {file}. Held now: {', '.join(held_names.values()) or 'none'}.")
    for batch in set(file_batches) & set(held_names) or file_batches[-1:]:
        set_batch_status(ledger, batch, status)


def _is_same_file(argument: str, stored_name: str) -> bool:
    return stored_name.endswith(f"/{argument}") or argument.endswith(stored_name)


def list_run_batches(run: Run) -> list[int]:
    """Return the batches that `run` has ingested."""
    return run.ledger.fetch_column("SELECT batch FROM batches WHERE run = ?", run.name)


def count_unusable_rows(run: Run) -> int:
    """Return the number of rows that `run` stored in batches with the status `unusable`."""
    query = (
        "SELECT coalesce(sum(rows), 0) FROM batches JOIN history_parts USING (batch)"
        " WHERE run = ? AND standing = 'unusable'"
    )
    return run.ledger.fetch_column(query, run.name)[0]


def find_batches_by_checksum(ledger: Ledger, sha256: str) -> list[int]:
    """Return the batches whose input file had the checksum `sha256`."""
    return ledger.fetch_column("SELECT batch FROM batches WHERE sha256 = ?", sha256)


def find_first_batch(ledger: Ledger, file: str) -> int | None:
    """Return the first transaction batch whose file name ends with "/" and `file`, or None."""
    query = "SELECT min(batch) FROM batches WHERE inbox = 'transactions' AND substr(name, ?) = ?"
    return ledger.fetch_column(query, -len(file) - 1, f"/{file}")[0]


def get_batch_file_names(ledger: Ledger, batches: list[int]) -> dict[int, str]:
    """Return the name of the input file of each of `batches`."""
    query = "SELECT batch, name FROM batches WHERE batch IN (SELECT value FROM json_each(?))"
    return dict(ledger.execute(query, json.dumps(batches)).fetchall())


def mark_batches_scored(ledger: Ledger, batches: list[int], model_version: str, in_sample: bool) -> None:
    """Record that `model_version` scored `batches`. `in_sample` is whether it had been trained on them."""
    ledger.execute(
        "UPDATE batches SET scored_by = ?, in_sample = ? WHERE batch IN (SELECT value FROM json_each(?))",
        *(model_version, in_sample, json.dumps(batches)),
    )


def get_scoring_model_version(ledger: Ledger, batch: int) -> str | None:
    """Return the version of the model that scored `batch`, or None if it has not been scored."""
    (version,) = ledger.fetch_column("SELECT scored_by FROM batches WHERE batch = ?", batch)
    return version


def list_flipped_batches(ledger: Ledger) -> list[int]:
    """Return the batches whose amounts must be negated when they are read."""
    return ledger.fetch_column("SELECT batch FROM batches WHERE flipped")


def set_batch_sign(ledger: Ledger, batch: int, sign: int) -> None:
    """Record the factor by which the signed amounts of `batch` were multiplied when they were stored."""
    ledger.execute("UPDATE batches SET sign = ? WHERE batch = ?", sign, batch)


def set_file_sign(run: Run, file: str, sign: int) -> None:
    """Record `sign`, as `set_batch_sign` does, for the batch that `run` ingested from `file`."""
    run.ledger.execute("UPDATE batches SET sign = ? WHERE run = ? AND name = ?", sign, run.name, file)


def list_unsigned_sources(ledger: Ledger) -> list[str]:
    """Return the sources that have an unsigned batch."""
    return ledger.fetch_column("SELECT DISTINCT source FROM batches WHERE sign IS NULL")


def list_unsigned_file_names(ledger: Ledger, source: str) -> list[str]:
    """Return the files of the sound, unsigned batches of `source`, newest first, except rejected files."""
    query = (
        "SELECT name FROM batches JOIN files USING (name)"
        " WHERE sign IS NULL AND source = ? AND standing = 'sound' AND state != 'refused' ORDER BY batch DESC"
    )
    return ledger.fetch_column(query, source)


def read_unsigned_batches(ledger: Ledger, source: str) -> pd.DataFrame:
    """Return each unsigned `batch` of `source`, with the `settings_fingerprint` of its file's last read."""
    query = (
        "SELECT batch, coalesce(substr(read_with, 1, 16), '') AS settings_fingerprint"
        " FROM batches LEFT JOIN files USING (name) WHERE sign IS NULL AND source = ?"
    )
    return pd.read_sql(query, ledger.connection, params=[source])
