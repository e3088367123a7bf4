"""Vectorized operations on a column of text. They use Arrow kernels, whose regexes run in linear time."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nightaudit.privacy import mask_cards

_TEXT_DTYPE = pd.StringDtype("pyarrow", np.nan)
"""Equal to the dtype "str", without the lookup that pandas does on each use of that name."""
LETTER = r"[^\d\s[:punct:]]"
"""Approximates \\pL well enough for month names, and compiles much faster."""
_BLOCK_ROWS = 2**18
_PADDING = " \t\r\n\xa0\u2007\u202f\u200b\u200e\u200f\ufeff\x00\x1a"
_QUOTED_VALUE = r"""^(?:=?"([^"]*)"|'([^']*)')$"""


def as_text(array: pa.Array | pa.ChunkedArray, index: pd.Index | None = None) -> pd.Series:
    """Convert an Arrow `array` to a string Series with `index`."""
    return pd.Series(pd.array(array.cast(pa.large_string()), dtype=_TEXT_DTYPE), index=index, copy=False)


def repeat_text(text: str, index: pd.Index) -> pd.Series:
    """Return a string Series that holds `text` at every label of `index`."""
    return as_text(pa.repeat(text, len(index)), index)


def format_cell(value: object) -> str:
    """Convert a typed `value` to text.

    A float with three decimals gets a fourth, so that 1.234 is not parsed as one thousand.
    """
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else f"{value:.15g}"
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def match_pattern(cells: pd.Series, pattern: str) -> np.ndarray:
    """Return a mask of the `cells` that contain `pattern`.

    Each category of a categorical is searched once.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return np.append(
            _search_pattern(cells.array.categories.astype(_TEXT_DTYPE, copy=False), pattern), False
        )[cells.array.codes]
    return _search_pattern(cells, pattern)


def _search_pattern(cells: pd.Series | pd.Index, pattern: str) -> np.ndarray:
    if cells.empty:  # Compiling a pattern can take milliseconds.
        return np.zeros(0, dtype=bool)
    is_match = pc.match_substring_regex(_to_chunked_array(cells), pattern)
    return np.array(is_match.fill_null(False) if is_match.null_count else is_match, dtype=bool)


def replace_pattern(cells: pd.Series, pattern: str, replacement: str) -> pd.Series:
    return as_text(pc.replace_substring_regex(pa.array(cells), pattern, replacement), cells.index)


def extract_groups(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """Return one column per named group of `pattern`, with missing values where a cell does not match."""
    groups = pc.extract_regex(pa.array(cells), pattern)
    return pd.DataFrame(
        {field.name: as_text(pc.struct_field(groups, field.name), cells.index) for field in groups.type}
    )


def to_float(cells: pd.Series) -> np.ndarray:
    """Cast `cells` to floats. Every cell must be a plain number or missing."""
    return np.array(pa.array(cells).cast(pa.float64()), dtype=float)


def is_blank(cells: pd.Series) -> np.ndarray:
    return np.array(pc.equal(pc.binary_length(_to_chunked_array(cells)), 0), dtype=bool)


def get_max_byte_length(cells: pd.Series) -> int:
    return pc.max(pc.binary_length(_to_chunked_array(cells))).as_py() or 0


def factorize_cells(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return the distinct values of `cells` and, for each cell, the index of its value."""
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return pd.Series(values), codes


def sample_evenly(cells: pd.Series, max_rows: int) -> pd.Series:
    """Return at most `max_rows` evenly spaced cells.

    It uses a filter, because a strided slice would first copy the whole column.
    """
    is_selected = np.zeros(len(cells), dtype=bool)
    is_selected[:: len(cells) // max_rows + 1] = True
    return (
        cells
        if is_selected.all()
        else as_text(_to_chunked_array(cells).filter(is_selected).combine_chunks(), cells.index[is_selected])
    )


def count_top_values(cells: pd.Series, max_values: int) -> dict[str, int]:
    """Return the `max_values` most frequent non-blank values with their counts, most frequent first."""
    array = _to_chunked_array(cells)
    value_counts = pc.value_counts(array.filter(pc.binary_length(array).cast(pa.bool_())))
    value_counts = value_counts.take(
        pc.array_sort_indices(value_counts.field("counts"), "descending")[:max_values]
    )
    return {entry["values"]: entry["counts"] for entry in value_counts.to_pylist()}


def strip_cells(cells: pd.Series) -> pd.Series:
    """Strip padding, leftover quotes, and the ="007" wrapper that protects a value from a spreadsheet."""
    if _is_unpadded_ascii(cells):
        return cells
    cells = _map_chunks(cells, lambda chunk: pc.utf8_trim(chunk, _PADDING))
    has_quotes = has_byte_in_range(cells, '"', "'") and cells.str.endswith(('"', "'")).any()
    return replace_pattern(cells, _QUOTED_VALUE, r"\1\2") if has_quotes else cells


def normalize_unicode(cells: pd.Series) -> pd.Series:
    """Normalize `cells` to NFC, so that each accented letter is one code point."""

    def normalize_chunk(chunk: pa.Array) -> pa.Array:
        return chunk if pc.all(pc.string_is_ascii(chunk)).as_py() else pc.utf8_normalize(chunk, "NFC")

    return _map_chunks(cells, normalize_chunk) if has_byte_in_range(cells, "\x80", "\xff") else cells


def mask_blank_cells(cells: pd.Series) -> pd.Series:
    """Replace blank cells with missing values. Unlike `Series.mask`, it copies no text."""

    def mask_chunk(chunk: pa.Array) -> pa.Array:
        blank_mask = pc.invert(pc.binary_length(chunk).cast(pa.bool_())).fill_null(True)
        return pa.StructArray.from_arrays([chunk], ["cells"], mask=blank_mask).flatten()[0]

    return _map_chunks(cells, mask_chunk)


def _is_unpadded_ascii(cells: pd.Series) -> bool:
    """Return whether `cells` hold only ASCII without spaces or quotes, as numbers and ids do."""
    # Non-ASCII bytes are negative as int8.
    return all(buffer.view(np.int8).min(initial=127) > ord("'") for buffer in _iter_data_buffers(cells))


def has_byte_in_range(cells: pd.Series, first: str, last: str = "") -> bool:
    """Return whether `cells` may contain a byte from `first` to `last`, which defaults to `first`.

    This is a fast pre-check for a regex search. It can give false positives, but no false negatives.
    """
    span = ord(last or first) - ord(first)
    return any(
        (buffer - np.uint8(ord(first))).min(initial=255) <= span for buffer in _iter_data_buffers(cells)
    )


def _iter_data_buffers(cells: pd.Series) -> Iterator[np.ndarray]:
    """Yield the data buffer of each chunk. The buffers of a slice also hold cells outside it."""
    for chunk in _to_chunked_array(cells).chunks:
        yield np.frombuffer(chunk.buffers()[-1] or b"", np.uint8)


def _to_chunked_array(cells: pd.Series | pd.Index) -> pa.ChunkedArray:
    array = pa.array(cells.array)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _map_chunks(cells: pd.Series, transform: Callable[[pa.Array], pa.Array]) -> pd.Series:
    """Apply `transform` to each Arrow chunk. Unchanged chunks, the usual case, share memory with `cells`."""
    array = _to_chunked_array(cells)
    chunks = [
        chunk if (transformed := transform(chunk)).equals(chunk) else transformed for chunk in array.chunks
    ]
    result = as_text(pa.chunked_array(chunks, array.type), cells.index)
    result.name = cells.name
    return result


def filter_rows(rows: pd.DataFrame, mask: np.ndarray) -> pd.DataFrame:
    """Return `rows[mask]` without copying the blocks that lose no row.

    Otherwise dropping a single footer row would double the memory use.
    """
    if mask.all():
        return rows
    blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(rows), _BLOCK_ROWS))
    return pd.concat(
        rows.iloc[block] if mask[block].all() else rows.iloc[block][mask[block]] for block in blocks
    )


def format_for_message(cell: str, width: int = 60) -> str:
    """Return `cell` on one line, with card numbers masked, truncated to `width` characters."""
    text = mask_cards("".join(char if char.isprintable() else " " for char in cell[: 10 * width]))
    return text if len(text) <= width else text[: width - 3] + "..."
