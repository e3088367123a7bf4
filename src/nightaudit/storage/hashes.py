"""The 64-bit hashes that identify stored rows.

They come from pandas, which does not guarantee them across releases, so known values are checked first.
"""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from nightaudit.errors import NightauditError

_EXPECTED_HASHES = [12252181116039348389, 10013138548211740829, 11500099839396390578]


def hash_texts(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return one uint64 hash per element of `texts`."""
    _check_pandas_hashes()
    # Bytes hash the same as strings, and avoid a round trip through UTF-8 decoding.
    encoded = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(encoded, categorize=False)


def hash_rows(rows: pd.DataFrame) -> np.ndarray:
    """Return one uint64 hash per row of `rows`, ignoring the index."""
    _check_pandas_hashes()
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


def format_hex(hashes: np.ndarray) -> pa.Array:
    """Format each of `hashes` as 16 hexadecimal digits."""
    return pa.array(np.frombuffer(hashes.astype(">u8").tobytes().hex().encode(), "S16")).cast(pa.string())


@cache
def _check_pandas_hashes() -> None:
    times = np.array([0, 10**15], "datetime64[us]")
    rows = pd.DataFrame({"text": ["Café", None], "number": [12.5, np.nan], "count": [1, -1], "time": times})
    actual = [
        *pd.util.hash_pandas_object(rows.assign(category=rows["text"].astype("category")), index=False),
        *pd.util.hash_array(np.array(["Café".encode()], object), categorize=False),
    ]
    if actual != _EXPECTED_HASHES:
        raise NightauditError(
            f"pandas {pd.__version__} computes other hashes than those that workspaces store, so every "
            "stored row would be treated as new.\nInstall the pandas version in nightaudit's "
            "requirements.lock."
        )
