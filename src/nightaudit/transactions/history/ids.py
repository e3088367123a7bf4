"""Repository of the exceptions to "one id, one transaction", used to match rows and labels to the history.

The first transaction with an id has the hash of that id as its key. The ledger lists the keys of any other
transactions with the id, and the keys that were accepted from files that also had rows quarantined.
"""

import json

import numpy as np
import pandas as pd

from nightaudit.storage.ledger import Ledger
from nightaudit.transactions.history.keys import Keys
from nightaudit.transactions.history.microseconds import to_microseconds

_NEAREST_KEYS_QUERY = """
WITH requested AS (
    SELECT key AS position, json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS time
    FROM json_each(?)
)
SELECT position,
    (SELECT key FROM other_ids WHERE id = requested.id AND timestamp <= time ORDER BY timestamp DESC LIMIT 1),
    (SELECT key FROM other_ids WHERE id = requested.id AND timestamp > time ORDER BY timestamp LIMIT 1)
FROM requested
"""


def add_ids(ledger: Ledger, rows: pd.DataFrame) -> None:
    """Record that the hashed `id` of each of `rows` refers to the transaction with its `key`."""
    rows = rows[rows["id"] != rows["key"]]
    times = to_microseconds(rows["timestamp"]).tolist()
    ledger.insert_columns("other_ids", id=rows["id"].tolist(), timestamp=times, key=rows["key"].tolist())


def find_keys_for_ids(ledger: Ledger, ids: Keys) -> Keys:
    """Return the keys of all transactions to which the hashed `ids` may refer."""
    query = "SELECT key FROM other_ids WHERE id IN (SELECT value FROM json_each(?))"
    return np.append(ids, np.array(ledger.fetch_column(query, json.dumps(ids.tolist())), np.int64))


def find_nearest_keys(ledger: Ledger, ids: pd.Series, times: Keys) -> pd.Series:
    """For each of `ids`, return the listed key last at or before its time in `times`, and the next one.

    The result has the index of `ids`, with up to two entries per label. A source may restart its ids every
    day, so fetching all keys of an id would get slower with every run.
    """
    is_listed = np.zeros(len(ids), bool)
    if ledger.fetch_column("SELECT 1 FROM other_ids LIMIT 1"):
        query = (
            "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM other_ids WHERE other_ids.id = value)"
        )
        is_listed = ids.isin(ledger.fetch_column(query, json.dumps(ids.tolist()))).to_numpy()
    requested_json = json.dumps(np.column_stack([ids[is_listed], times[is_listed]]).tolist())
    matches = [
        (position, key)
        for position, *keys in ledger.execute(_NEAREST_KEYS_QUERY, requested_json)
        for key in keys
        if key is not None
    ]
    positions, keys = np.array(matches, np.int64).reshape(-1, 2).T
    return pd.Series(keys, ids.index[is_listed][positions])


def add_accepted_keys(ledger: Ledger, file: str, last_day: int, keys: Keys) -> None:
    """Record the `keys` accepted from `file`, which had rows quarantined. `last_day` is their newest day."""
    ledger.insert("beside_quarantine", file=file, last_day=last_day, keys=keys.astype("<i8").tobytes())


def find_accepted_keys(ledger: Ledger, file: str, first_day: int) -> Keys | None:
    """Return the keys that `add_accepted_keys` recorded for `file` with a `last_day` from `first_day` on.

    Returns None if there is no such record.
    """
    query = "SELECT keys FROM beside_quarantine WHERE file = ? AND last_day >= ?"
    blobs = ledger.fetch_column(query, file, first_day)
    return np.frombuffer(b"".join(blobs), "<i8") if blobs else None
