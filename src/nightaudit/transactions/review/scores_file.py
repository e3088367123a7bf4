"""Write `scores.parquet` and compute its histogram, in chunks so that memory use stays bounded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nightaudit.arrays import Floats
from nightaudit.transactions.review.masking import Masker
from nightaudit.transactions.summary import Histogram

BIN_COUNT = 40
_READ_BATCH_ROWS = 2**20


@dataclass(frozen=True)
class ScoresFile:
    path: Path
    row_count: int
    first_timestamp: pd.Timestamp | None
    last_timestamp: pd.Timestamp | None

    @classmethod
    def write(cls, path: Path, chunks: Iterable[pd.DataFrame], masker: Masker, timezone: str) -> Self:
        """Mask `chunks`, which must be sorted by timestamp, and write them to `path`."""
        types = dict.fromkeys(["transaction_id", "source"], pa.large_string())
        types |= {"timestamp": pa.timestamp("us", timezone), "score": pa.float64(), "alert": pa.bool_()}
        types |= dict.fromkeys(["probability", "expected_loss"], pa.float64())
        schema, row_count, timestamps = pa.schema(types), 0, []
        with pq.ParquetWriter(path, schema, use_dictionary=["source"]) as writer:
            for chunk in filter(len, chunks):
                masked_chunk = masker.mask_table(chunk, without=["account_id"])
                writer.write_table(pa.Table.from_pandas(masked_chunk, schema, preserve_index=False))
                row_count += len(chunk)
                timestamps.extend(chunk["timestamp"].iloc[[0, -1]])
        return cls(path, row_count, min(timestamps, default=None), max(timestamps, default=None))

    def compute_histogram(self, threshold: float, is_cost_threshold: bool) -> Histogram:
        """Return the histogram of the column that `threshold` applies to."""
        column = "expected_loss" if is_cost_threshold else "score"
        with pq.ParquetFile(self.path) as file:

            def iter_scores() -> Iterable[Floats]:
                for batch in file.iter_batches(_READ_BATCH_ROWS, columns=[column]):
                    yield batch[column].to_numpy()

            return compute_histogram(iter_scores, threshold)


def compute_histogram(iter_scores: Callable[[], Iterable[Floats]], threshold: float) -> Histogram:
    """Count scores in equal-width bins that have `threshold` as an edge. Outliers do not widen the bins.

    `iter_scores` is called twice, and must return the same chunks of scores each time.
    """
    chunk_statistics = [
        (*np.quantile(np.append(scores, threshold), [0.001, 1.0]), len(scores) + 1)
        for scores in iter_scores()
    ]
    low_quantiles, maxima, sizes = np.transpose(chunk_statistics)
    span_below = max(threshold - np.average(low_quantiles, weights=sizes), 0)
    max_excess = maxima.max() - threshold
    span_above = min(max_excess, 3 * span_below) if span_below else max_excess
    width = max((span_below + span_above) / BIN_COUNT, abs(threshold) * 1e-6, 1e-9)
    edges = threshold + width * np.arange(-max(np.ceil(span_below / width), 1), span_above // width + 2)
    # A bin includes its upper edge, because a score equal to `threshold` is not an alert.
    counts = [
        np.bincount(np.searchsorted(edges[1:-1], scores), minlength=len(edges) - 1)
        for scores in iter_scores()
    ]
    return Histogram(edges=edges.tolist(), counts=np.sum(counts, axis=0).tolist())
