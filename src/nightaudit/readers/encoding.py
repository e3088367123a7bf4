"""Detect a file's text encoding and convert it to UTF-8."""

import codecs
import re

from nightaudit.errors import FileRejectedError
from nightaudit.readers.integrity import check_last_character

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")


def to_utf8(content: bytes, encoding: str) -> tuple[bytes, str]:
    """Return `content` as UTF-8 without a byte-order mark, and its original encoding.

    The encoding is detected if `encoding` is empty.
    """
    if content.startswith(codecs.BOM_UTF8) or (content.isascii() and not encoding):
        encoding = "utf-8"
    if encoding != "utf-8" or not content.isascii():
        # Imported lazily, so that ASCII files do not pay for the import.
        from ftfy import guess_bytes

        check_last_character(content)
        try:
            text, encoding = (content.decode(encoding), encoding) if encoding else guess_bytes(content)
            content = text.replace("\ufeff", "").encode()
        except UnicodeError:
            raise _make_decoding_error() from None
    head = content[:1000]
    if 20 * len(_CONTROL_BYTE.findall(head)) > len(head):
        raise _make_decoding_error()
    return content.rstrip(b"\x00\x1a"), encoding.removeprefix("sloppy-")


def _make_decoding_error() -> FileRejectedError:
    return FileRejectedError(
        "it is no table, or its text is in an unusual encoding or in several.\n"
        'Export it as CSV or xlsx, or name the encoding in nightaudit.toml, as in encoding = "cp1250".'
    )
