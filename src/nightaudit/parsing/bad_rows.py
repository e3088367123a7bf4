"""Reject a whole file if too many of its rows are invalid."""

from collections.abc import Mapping

import pandas as pd

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.cells import format_for_message

TOLERATED_BAD_ROWS = 5
"""This many bad rows are allowed regardless of their share, if the good rows outnumber them."""


def check_bad_row_share(
    cells: pd.DataFrame,
    reasons: pd.Series,
    record_count: int,
    max_bad_share: float,
    remedies: Mapping[str, str] = {},
) -> None:
    """Raise `FileRejectedError` if more than `max_bad_share` of `record_count` rows are bad.

    `reasons` holds each bad row's reason by line number, `cells` the columns to quote in examples, and
    `remedies` the advice for particular reasons.
    """
    bad_count = len(reasons)
    if bad_count <= max_bad_share * record_count or (
        max_bad_share and bad_count <= TOLERATED_BAD_ROWS and 2 * bad_count < record_count
    ):
        return
    counts = reasons.value_counts()
    lines = [
        f"{bad_count:,} of its {record_count:,} rows are bad, "
        f"more than max_bad_share = {max_bad_share:g} allows."
    ]
    for reason, count in counts.head(3).items():
        line = int(reasons.index[reasons == reason][0])
        example = ", ".join(
            f"{format_for_message(name)} = {format_for_message(cells[name][line], 30)}"
            for name in cells.columns
        )
        lines += [f"In {count:,} of them {reason}, as on line {line}:", f"  {example}"]
    remedy = remedies.get(str(counts.index[0]), "Correct the file, or the settings if it is being misread.")
    raise FileRejectedError("\n".join([*lines, remedy]))
