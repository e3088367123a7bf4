"""Size limits on input files, and the errors for empty, oversized and truncated files."""

from nightaudit.errors import FileRejectedError

MAX_BYTES = 2 * 2**30
MAX_EXPANSION = 200
"""The maximum compression ratio. Real tables have ratios of 5 to 30."""
MAX_CELLS = 300_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_COLUMNS = 2_000
MAX_FIELD_BYTES = 100_000


class EmptyFileError(FileRejectedError):
    """The file has no rows."""

    verb = "is empty"


def make_limit_error(cause: str) -> FileRejectedError:
    return FileRejectedError(f"{cause}, which exceeds the limit.\nSplit it, or export only what is needed.")


def make_truncation_error(cause: str) -> FileRejectedError:
    return FileRejectedError(
        f"it is cut off: {cause}.\nIt will be ingested once it is complete; export or copy it again."
    )


def check_cell_count(cell_count: int, limit: int = MAX_CELLS) -> None:
    if cell_count > limit:
        raise make_limit_error(f"it has more than {limit:,} cells")


def check_file_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise make_limit_error(f"it is larger than {MAX_BYTES // 2**30} GB")


def check_unpacked_size(uncompressed_bytes: int, compressed_bytes: int) -> None:
    limit = min(MAX_BYTES, max(MAX_EXPANSION * compressed_bytes, 64 * 2**20))
    if uncompressed_bytes > limit:
        raise make_limit_error(f"it unpacks to more than {limit // 2**20:,} MB")
