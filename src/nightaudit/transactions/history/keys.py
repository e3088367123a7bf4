"""64-bit keys for transactions, accounts and counterparties. They are stored, so they must never change."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from nightaudit.parsing.cells import as_text
from nightaudit.storage.hashes import format_hex, hash_rows, hash_texts
from nightaudit.transactions.fields import CONTENT_FIELD_NAMES, TEXT_FIELD_NAMES
from nightaudit.transactions.history.microseconds import to_microseconds

Keys = NDArray[np.int64]

CHUNK_ROWS = 500_000
_HASH_CHUNK_ROWS = 2**13
"""Small chunks let the temporary Python objects reuse the same memory, which halves their cost."""


def hash_text(texts: pd.Series) -> Keys:
    """Return the SipHash of each of `texts`, or 0 where it is missing."""
    values, hashes = pa.array(texts.astype("str")).fill_null(""), np.zeros(len(texts), np.int64)
    for start in range(0, len(texts), _HASH_CHUNK_ROWS):
        chunk = values.slice(start, _HASH_CHUNK_ROWS)
        hashes[start : start + _HASH_CHUNK_ROWS] = hash_texts(chunk).view(np.int64)
    return np.where(texts.isna(), 0, hashes)


def _hash_categorical(texts: pd.Series) -> Keys:
    """Return `hash_text(texts)`, hashing each distinct value once."""
    codes, unique_texts = pd.factorize(texts)
    return np.append(hash_text(pd.Series(unique_texts)), 0)[codes]


def scope_to_source(hashes: Keys, source: str) -> Keys:
    """Combine `hashes` of ids with the name of `source`, since ids are unique only within a source."""
    return hashes ^ hash_text(pd.Series([source]))[0]


def add_key_columns(rows: pd.DataFrame, source: str = "default") -> pd.DataFrame:
    """Return `rows` with `source`, the keys `key`, `account` and `counterparty`, and the hash `content`.

    Missing text fields and `attempted` are added as nulls.
    """
    rows = rows.assign(**{name: None for name in TEXT_FIELD_NAMES if name not in rows})
    rows = rows.astype(dict.fromkeys(TEXT_FIELD_NAMES, "str"))
    hashes = {name: _hash_categorical(rows[name]) for name in CONTENT_FIELD_NAMES if name in TEXT_FIELD_NAMES}
    # Adding 0.0 turns -0.0 into 0.0, so that both have the same hash.
    numbers = {"timestamp": to_microseconds(rows["timestamp"]), "amount": rows["amount"].to_numpy() + 0.0}
    content = pd.DataFrame({name: (hashes | numbers)[name] for name in CONTENT_FIELD_NAMES}, copy=False)
    counterparties = hashes["counterparty_id"]
    return rows.assign(
        source=source,
        attempted=rows.get("attempted", np.nan),
        key=scope_to_source(hash_text(rows["transaction_id"]), source),
        account=scope_to_source(hashes["account_id"], source),
        counterparty=np.where(counterparties, scope_to_source(counterparties, source), 0),
        content=hash_rows(content).view(np.int64),
    )


def has_matching_row(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Return whether each of `rows` equals a row of `others` in `columns`."""
    if others.empty:
        return pd.Series(False, rows.index)
    merged = rows[columns].merge(others[columns].drop_duplicates(), how="left", indicator=True)
    return (merged["_merge"] == "both").set_axis(rows.index)


def is_in(values: pd.Series, others: pd.Series) -> pd.Series:
    """Return `values.isin(others)` for numbers, without a hash table of `others` if that is much larger."""
    return values.isin(others[others.isin(values)] if len(others) > 2 * len(values) else others)


def format_keys(keys: pd.Series) -> pd.Series:
    """Format `keys` as "k" and 16 hexadecimal digits, which a spreadsheet does not convert to a number."""
    return "k" + as_text(format_hex(keys.to_numpy()), keys.index)


def parse_keys(texts: pd.Series) -> Keys:
    """Parse the output of `format_keys`."""
    return np.frombuffer(bytes.fromhex("".join(texts.str[1:])), ">i8").astype(np.int64)
