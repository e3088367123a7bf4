"""Read Parquet, converting typed values to unambiguous text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import as_text, format_cell, replace_pattern
from nightaudit.parsing.file_checks import check_cell_count, check_unpacked_size, make_truncation_error
from nightaudit.parsing.table import Table, deduplicate_names

_CELL_BYTES = 8
_BATCH_ROWS, _DELTA_ROWS = 2**16, 2**9


def read_parquet(name: str, content: bytes) -> Table:
    if not content.endswith(b"PAR1"):
        raise make_truncation_error("the end of its Parquet data is missing")
    try:
        metadata = pq.read_metadata(pa.BufferReader(content))
        _check_decoded_size(content, metadata)
        rows = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us").read()
        while any(map(pa.types.is_struct, rows.schema.types)):
            rows = rows.flatten()
        # Spark and Hive write INT96 timestamps in UTC and record no zone.
        int96_columns = {column.path for column in metadata.schema if column.physical_type == "INT96"}
        columns = [
            _format_column(column.cast(pa.timestamp("us", "UTC")) if column_name in int96_columns else column)
            for column_name, column in zip(rows.column_names, rows.columns, strict=True)
        ]
    except pa.ArrowException, OSError:
        raise FileRejectedError("its Parquet data is corrupt.\nExport it again.") from None
    cells = pd.DataFrame(dict(zip(deduplicate_names(rows.column_names), columns, strict=True)), copy=False)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Table(name, cells, np.zeros(len(cells), dtype=bool), 0, "Parquet")


def _check_decoded_size(content: bytes, metadata: pq.FileMetaData) -> None:
    """Reject a file whose decoded data exceeds the size limits.

    The sizes in `metadata` are not enough: they describe encoded data, which stores a repeated value once.
    """
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    chunks = [(group.column(index), leaf) for group in groups for index, leaf in enumerate(metadata.schema)]
    check_cell_count(sum(chunk.num_values for chunk, _ in chunks))
    fixed_width_bytes = sum(chunk.num_values * max(leaf.length, _CELL_BYTES) for chunk, leaf in chunks)
    check_unpacked_size(max(fixed_width_bytes, sum(group.total_byte_size for group in groups)), len(content))
    text_columns = {leaf.path for leaf in metadata.schema if leaf.physical_type == "BYTE_ARRAY"}
    # Arrow cannot read delta-encoded columns as dictionaries.
    delta_columns = {leaf.path for chunk, leaf in chunks if "DELTA" in " ".join(chunk.encodings)}
    file, text_bytes = (
        pq.ParquetFile(pa.BufferReader(content), read_dictionary=list(text_columns - delta_columns)),
        0,
    )
    for batch in file.iter_batches(
        _DELTA_ROWS if text_columns & delta_columns else _BATCH_ROWS, columns=list(text_columns)
    ):
        text_bytes += sum(map(_count_text_bytes, batch.columns))
        check_unpacked_size(text_bytes, len(content))


def _count_text_bytes(column: pa.Array) -> int:
    if isinstance(column, pa.DictionaryArray):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices), min_count=0).as_py()
    if isinstance(column, pa.StructArray):
        return sum(map(_count_text_bytes, column.flatten()))
    return _count_text_bytes(column.values) if hasattr(column, "values") else column.nbytes


def _format_column(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if "binary" in str(column.type) or pa.types.is_nested(column.type) or "extension" in str(column.type):
        return as_text(pa.array([format_cell(value) for value in column.to_pylist()], pa.string()))
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False)
    if pa.types.is_decimal(column.type):
        return _format_fractional_numbers(column)
    if pa.types.is_floating(column.type):
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        return as_text(pa.array(_format_fractional_numbers(encoded.dictionary)).take(encoded.indices))
    return as_text(column).fillna("")


def _format_fractional_numbers(numbers: pa.Array | pa.ChunkedArray) -> pd.Series:
    text = as_text(numbers).fillna("")
    if pa.types.is_floating(numbers.type):
        is_integer = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 2.0**53))
        text = as_text(pc.if_else(is_integer, numbers, None).cast(pa.int64())).fillna(text).replace("nan", "")
    return replace_pattern(text, r"^-?\d+\.\d{3}$", r"\00")
