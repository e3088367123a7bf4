"""Read the bytes of a file within the size limits, and detect a file that is still being written."""

import gzip
import zlib
from pathlib import Path

from nightaudit.errors import FileAccessError, FileRejectedError
from nightaudit.parsing.file_checks import check_file_size, check_unpacked_size, make_truncation_error


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is gzip."""
    try:
        stat_before = path.stat()
        check_file_size(stat_before.st_size)
        with path.open("rb") as file:
            is_gzip = file.read(2) == b"\x1f\x8b"
        content = _decompress_gzip(path) if is_gzip else path.read_bytes()
        stat_after = path.stat()
    except EOFError:
        raise make_truncation_error("its compressed data ends early") from None
    except gzip.BadGzipFile, zlib.error:
        raise FileRejectedError("it cannot be read: its compressed data is corrupt.") from None
    except OSError as error:
        raise FileAccessError(error) from None
    if (stat_before.st_size, stat_before.st_mtime_ns) != (stat_after.st_size, stat_after.st_mtime_ns):
        raise FileRejectedError("it changed while it was read.\nIt will be ingested once it is complete.")
    return content


def _decompress_gzip(path: Path) -> bytes:
    # The first pass only measures, so that an oversized file is rejected without being held in memory.
    size = 0
    with gzip.open(path) as file:
        while block := file.read(2**24):
            size += len(block)
            check_unpacked_size(size, path.stat().st_size)
        file.seek(0)
        return file.read(size)
