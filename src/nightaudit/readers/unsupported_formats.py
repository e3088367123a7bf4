"""Detect unsupported formats by their leading bytes, so that the error can name the format."""

import re

from nightaudit.errors import FileRejectedError

_SIGNATURES = {
    "an OFX statement": rb"(?s)\s*(?:OFXHEADER|<.*(?:<\?OFX|<OFX>)|<OFX>)",
    "a CAMT statement (XML)": rb"(?s)\s*<.*xsd:camt\.",
    "an HTML page": rb"(?is)\s*(?=<).*<(?:html|table)",
    "XML": rb"\s*<(?:\?xml|!|[\w:]+(?: [^>]*)?>\s*<)",
    "an MT940 statement": rb"(?ms).*^:20:.*^:25:",
    "a QIF statement": rb"(?i)\s*!(?:type:|account|option:)",
    "a BAI2 statement": rb"01,.*/\s+02,",
    "a JSON list": rb"\s*\[\s*\{",
    "an SQLite database": rb"SQLite format 3",
    "a PDF document": rb"%PDF",
    "a 7z, RAR, bzip2, xz or Zstandard file": rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "an Arrow, ORC or Avro file": rb"ARROW1|ORC[^ -~]|Obj\x01",
    "an image": rb"\x89PNG|\xff\xd8\xff",
    "a tar archive": rb"(?s).{257}ustar[ \x00]",
    "compressed twice": rb"\x1f\x8b",
}


def reject_unsupported_formats(content: bytes) -> None:
    head = content[:2000].removeprefix(b"\xef\xbb\xbf")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head.decode("utf-16", "ignore").encode()
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            raise FileRejectedError(
                f"it is {name}, and no table that can be read.\nExport it as CSV, xlsx or Parquet instead."
            )
