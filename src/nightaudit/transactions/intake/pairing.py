"""Pairs a file's rows with the stored payments that they resemble, one to one and the most alike first."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import match_pattern
from nightaudit.storage.hashes import hash_rows
from nightaudit.transactions.extra_columns import list_extra_columns, normalize_column_name
from nightaudit.transactions.fields import ROW_HASH_COLUMN
from nightaudit.transactions.history.keys import Keys
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.intake.identity import MADE_ID
from nightaudit.transactions.intake.words import BALANCE

PROOF, EQUAL, EDITED, LOOSE = 2.0, 1.0, 0.5, 0.0
"""What a pair counts for as a sign that two files overlap. Two payments can be equal by chance."""

_PARTIES = ["account_id", "counterparty_id"]
_SERIAL_NAME = f"ref|id$|no$|nr$|num|receipt|invoice|auth|{BALANCE}"
_SERIAL_ROWS = 100
_CODE = r"^[\w/#-]*\d[\w/#-]*$"


def pair(rows: pd.DataFrame, stored: pd.DataFrame, partners: Keys, sided: bool) -> tuple[Keys, np.ndarray]:
    """Each row's place in `stored` or -1, and the weight of that pair. `partners` are those known by id.

    A file is `sided` if it tells debits from credits by something else than signs.
    """
    rows, stored = _comparable(rows), _comparable(stored)
    partners, weights = partners.copy(), np.where(partners < 0, LOOSE, PROOF)
    common = [name for name in list_extra_columns(rows.columns) if name in stored]
    serials = [name for name in common if _is_serial(rows[name]) and _is_serial(stored[name])]
    nameless, made = ~rows["has_id"].to_numpy(), match_pattern(stored["transaction_id"], MADE_ID)

    def free() -> tuple[np.ndarray, np.ndarray]:
        return (partners < 0) & rows["open"].to_numpy(), ~np.isin(np.arange(len(stored)), partners)

    def link(
        columns: list[str], weight: float, others: list[str] | None = None, only: np.ndarray | None = None
    ) -> None:
        """`others` are the rows' names for the stored `columns`. `only` marks the stored rows to try."""
        # Two ids that differ are two payments, unless they were read from the very same cells or file.
        for left, right in [(nameless, True), (~nameless, made)] if only is None else [(True, only)]:
            own, theirs = free()
            own, theirs = own & left, theirs & right
            if own.any() and theirs.any():
                found = _one_to_one(rows.loc[own, others or columns], stored.loc[theirs, columns], stored)
                partners[found.index], weights[found.index] = found, weight

    link([ROW_HASH_COLUMN], EQUAL, only=stored[ROW_HASH_COLUMN].notna().to_numpy())
    payment = ["timestamp", "amount", "size", *_PARTIES]
    for more in ["type", *common], serials, ["type"], []:
        link([*payment, *more], EQUAL)
    link(["key"], EQUAL)
    # After a change of the time zone, all of a batch's rows have moved alike.
    moved = (
        rows["timestamp"][partners >= 0].to_numpy() - stored["timestamp"].to_numpy()[partners[partners >= 0]]
    )
    shifts = (
        pd.Series(moved)
        .groupby(stored["batch"].to_numpy()[partners[partners >= 0]])
        .quantile(interpolation="lower")
    )
    if (shifts != 0).any():
        stored["timestamp"] += shifts.reindex(stored["batch"], fill_value=0).to_numpy()
        link(payment, EQUAL)
    own, theirs = free()
    remapped = dict(_remapped(rows[own], stored[theirs]))
    if remapped != dict(zip(_PARTIES, _PARTIES, strict=True)):
        link(["timestamp", "size", *remapped], EQUAL, ["timestamp", "size", *remapped.values()])
    # Rows of format 1 have no hash of their cells, but the very same file has no other payments.
    for kept in ["timestamp", "size"], ["size", *_PARTIES], ["timestamp", *_PARTIES]:
        link(kept, EQUAL, only=stored["same_file"].to_numpy())
    if sided:  # Format 1 may have stored such a credit as spending.
        link(["timestamp", "size", *_PARTIES], EQUAL, only=made & stored[ROW_HASH_COLUMN].isna().to_numpy())
    link(["timestamp", "size", *_PARTIES], LOOSE)
    link(["timestamp", "amount", "size", "account_id"], LOOSE)
    if rows["counterparty_id"].notna().any():
        link(["timestamp", *_PARTIES], LOOSE)

    places = np.flatnonzero((partners >= 0) & (weights != PROOF))
    for name in common:
        new, old = rows[name].iloc[places], stored[name].iloc[partners[places]].set_axis(places)
        filled = (new.notna() & old.notna()).to_numpy()
        differs = filled & (new != old).to_numpy()
        weights[places[differs & (weights[places] == EQUAL)]] = EDITED
        if name in serials:
            weights[places[filled & ~differs & (weights[places] == EQUAL)]] = PROOF
            # A number that each export makes up anew, such as a row's, differs in most pairs.
            if _is_reference(rows[name]) and differs.sum() <= max(3, filled.sum() / 2):
                strangers = differs & ~new.isin(stored[name]).to_numpy() & ~old.isin(rows[name]).to_numpy()
                partners[places[strangers]] = -1
    return partners, weights


def _comparable(rows: pd.DataFrame) -> pd.DataFrame:
    further = list_extra_columns(rows.columns)
    rows = rows.astype(dict.fromkeys(further, "str")).rename(
        columns={name: f"row {normalize_column_name(name)[3:]}" for name in further}
    )
    return rows.assign(
        timestamp=rows["timestamp"].array.view("int64"),
        amount=rows["amount"] + 0.0,
        size=with_attempted_amounts(rows)["amount"].abs(),
    )


def _one_to_one(left: pd.DataFrame, right: pd.DataFrame, stored: pd.DataFrame) -> pd.Series:
    """The n-th of some equal rows goes with the n-th of their like, from the batch that shares most."""
    own, theirs = (pd.DataFrame({"like": hash_rows(each), "place": each.index}) for each in (left, right))
    theirs = theirs[theirs["like"].isin(own["like"])]
    batches = stored["batch"].iloc[theirs["place"]]
    theirs = theirs.iloc[np.argsort(-batches.map(batches.value_counts()).to_numpy(), kind="stable")]
    own, theirs = (each.assign(nth=each.groupby("like", sort=False).cumcount()) for each in (own, theirs))
    return own.merge(theirs, on=["like", "nth"]).set_index("place_x")["place_y"]


def _remapped(rows: pd.DataFrame, stored: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """For the account and the counterparty, the column that now holds what is stored. Blanks say nothing."""
    moment = ["timestamp", "size"]
    now, before = hash_rows(rows[moment]), hash_rows(stored[moment])
    rows, stored = (
        rows[pd.Series(now).isin(before).to_numpy()],
        stored[pd.Series(before).isin(now).to_numpy()],
    )
    for field in _PARTIES:
        columns = [field, *_PARTIES, "type", "transaction_id", *list_extra_columns(rows.columns)]
        found = pd.Series({name: stored[field].dropna().isin(rows[name]).mean() for name in columns})
        if found.max() > 0.9:
            yield field, str(found.idxmax())
        elif stored.empty or (stored[field].notna().any() and rows[field].notna().any()):
            yield field, field


def _is_serial(cells: pd.Series) -> bool:
    """Whether no two payments share a value, as with a receipt's number or the running balance."""
    named, cells = re.search(_SERIAL_NAME, str(cells.name)), cells.dropna()
    return (bool(named) or len(cells) >= _SERIAL_ROWS) and cells.nunique() > 0.95 * len(cells)


def _is_reference(cells: pd.Series) -> bool:
    """Unlike a note or a balance, it never changes."""
    return not re.search(BALANCE, str(cells.name)) and bool(match_pattern(cells.dropna(), _CODE).all())
