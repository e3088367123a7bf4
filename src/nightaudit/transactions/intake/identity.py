"""Tells the rows of one file apart."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nightaudit.parsing.cells import as_text
from nightaudit.storage.hashes import format_hex, hash_rows, hash_texts
from nightaudit.transactions.extra_columns import list_extra_columns
from nightaudit.transactions.fields import (
    CONTENT_FIELD_NAMES,
    ROW_HASH_COLUMN,
    TEXT_FIELD_NAMES,
    WALL_CLOCK_COLUMN,
)
from nightaudit.transactions.history.keys import hash_text

MADE_ID = r"^row-[0-9a-f]{16}-\d+$"
_JOINED_ROWS = 2**12


def local_dates(times: pd.Series, timezone: str) -> pd.Series:
    return times.dt.tz_convert(timezone).dt.tz_localize(None).dt.floor("D")


def find_repeats(rows: pd.DataFrame, timezone: str) -> tuple[pd.Index, pd.Index]:
    """The lines that only repeat an earlier row of their id, and those whose id stands for different rows.

    An id that comes again with both another account and another date is neither: it has been reused.
    """
    sharing = rows.drop(columns=list_extra_columns(rows.columns))[shares_id(rows["transaction_id"])]
    repeated = sharing.duplicated()
    versions = sharing[~repeated].assign(date=local_dates(sharing.loc[~repeated, "timestamp"], timezone))
    clash = versions.duplicated(["transaction_id", "account_id"]) | versions.duplicated(
        ["transaction_id", "date"]
    )
    conflicting = sharing["transaction_id"].isin(versions.loc[clash, "transaction_id"])
    return sharing.index[repeated & ~conflicting], sharing.index[conflicting]


def shares_id(ids: pd.Series) -> np.ndarray:
    # Sorting hashes takes a tenth of the memory of a table of ids. The few that meet by chance do no harm.
    shared, named = np.zeros(len(ids), dtype=bool), ids.notna().to_numpy()
    hashes = hash_text(ids if named.all() else ids[named])
    ordered = np.sort(hashes)
    shared[named] = pd.Series(hashes).isin(ordered[1:][ordered[1:] == ordered[:-1]])
    return shared


def with_ids(rows: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Give each row without an id one made of its content and of which occurrence of that content it is.

    It takes the time on the local clock, as such files write it, so that mending `timezone` keeps the ids.
    """
    nameless = rows["transaction_id"].isna()
    if not nameless.any():
        return rows
    content = rows.loc[nameless, CONTENT_FIELD_NAMES].astype(
        {name: "category" for name in CONTENT_FIELD_NAMES if name in TEXT_FIELD_NAMES}
    )
    content["timestamp"] = (
        rows.loc[nameless, WALL_CLOCK_COLUMN if WALL_CLOCK_COLUMN in rows else "timestamp"]
        .dt.tz_convert(timezone)
        .dt.tz_localize(None)
    )
    hashes = hash_rows(content.assign(amount=content["amount"] + 0.0))
    occurrence = pa.array(pd.Series(hashes).groupby(hashes, sort=False).cumcount() + 1).cast(pa.string())
    made = as_text(pc.binary_join_element_wise("row", format_hex(hashes), occurrence, "-"), content.index)
    return rows.assign(transaction_id=made if nameless.all() else rows["transaction_id"].fillna(made))


def traces(cells: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """What the file shows of `rows` that their fields do not: `line`, `has_id` and `written`.

    `written` is a hash of a row's cells, which no setting changes. It has the 53 bits of a float, so
    that it can be missing for rows that were stored without it.
    """
    table, hashes = pa.table({str(place): cells[name] for place, name in enumerate(cells)}), []
    separator = pa.scalar("\x1f", pa.large_string())
    for part in table.to_batches(_JOINED_ROWS):
        texts = (column.cast(pa.large_string()) for column in part.columns)
        hashes.append(hash_texts(pc.binary_join_element_wise(*texts, separator)).view(np.int64))
    written = np.concatenate(hashes)[cells.index.get_indexer(rows.index)] >> 11
    has_id = rows["transaction_id"].notna().to_numpy()
    return pd.DataFrame({"line": rows.index, "has_id": has_id, ROW_HASH_COLUMN: written.astype(float)})
