"""Timestamps as they are stored and computed with: integer microseconds since the Unix epoch."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MICROSECONDS_PER_DAY = 86_400_000_000


def to_microseconds(timestamps: pd.Series) -> NDArray[np.int64]:
    return timestamps.to_numpy("datetime64[us]").view(np.int64)
