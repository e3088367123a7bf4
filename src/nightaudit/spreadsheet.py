"""Write CSV that spreadsheets open with the correct encoding and without evaluating formulas."""

from pathlib import Path

import pandas as pd

# An existing leading apostrophe is escaped too, so that `unescape_cells` is an exact inverse.
_FORMULA = r"'*(?:[\t\r]|\s*[=+\-@])"
_LOSSY_NUMBER = r"'*-?(?:0\d+|\d{12,})$"
_NEGATIVE_NUMBER = r"-[\d.,]+"


def write_csv(frame: pd.DataFrame, path: Path, keep_digits: bool = False) -> None:
    """Write `frame` without its index. Text that would start a formula gets a leading apostrophe.

    With `keep_digits` so does text that a spreadsheet would alter as a number: 007, or a card number.
    """
    escaped = frame.copy(deep=False)
    for name in frame.select_dtypes(include=["str", "string", "object", "category"]):
        escaped[name] = _escape_cells(frame[name].astype("str"), keep_digits)
    header = list(_escape_cells(pd.Series(frame.columns, dtype="str"), keep_digits))
    escaped.to_csv(path, index=False, header=header, encoding="utf-8-sig", lineterminator="\r\n")


def unescape_cells(cells: pd.Series) -> pd.Series:
    """Remove the apostrophes that `write_csv` added."""
    return cells.mask(cells.str.match(f"'(?:{_FORMULA}|{_LOSSY_NUMBER})"), cells.str[1:])


def _escape_cells(cells: pd.Series, keep_digits: bool) -> pd.Series:
    texts = cells.drop_duplicates()
    unsafe = texts.str.match(_FORMULA) & ~texts.str.fullmatch(_NEGATIVE_NUMBER)
    unsafe = texts[unsafe | texts.str.match(_LOSSY_NUMBER) if keep_digits else unsafe]
    return cells.mask(cells.isin(unsafe), "'" + cells) if len(unsafe) else cells
