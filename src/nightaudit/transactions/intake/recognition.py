"""Decides which stored payment each row of a file is, if any: by its id, and failing that by all it shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.parsing.cells import filter_rows, match_pattern
from nightaudit.sources.inbox import InputFile
from nightaudit.storage.hashes import hash_rows
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.run import Run
from nightaudit.transactions.fields import ROW_HASH_COLUMN
from nightaudit.transactions.history.batches import find_batches_by_checksum, find_first_batch
from nightaudit.transactions.history.days import to_day_numbers
from nightaudit.transactions.history.files import SCHEMA
from nightaudit.transactions.history.ids import (
    add_accepted_keys,
    add_ids,
    find_accepted_keys,
    find_nearest_keys,
)
from nightaudit.transactions.history.keys import Keys, has_matching_row, hash_text, is_in, scope_to_source
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.history.transactions import ALL_STATUSES, History
from nightaudit.transactions.intake.identity import MADE_ID, local_dates
from nightaudit.transactions.intake.overlap import judge
from nightaudit.transactions.intake.pairing import pair
from nightaudit.transactions.intake.validation import Checked

OVERLAP = "the files overlap"
FEW_SHARED = "assumed to be the same payment, though the files share little else"
CHANGED = "assumed to be a stored payment with changes, since the file has no other row for it"
TWIN = "assumed to be a second payment, since the files do not overlap there"
REUSED = "its id has been reused"
ASSUMED = (FEW_SHARED, CHANGED, TWIN)

RESTARTED_IDS = 10
_MOVED_DAYS = 7


@dataclass(frozen=True)
class Recognised:
    rows: pd.DataFrame
    """Each with the key and the id of the payment that it is. New payments have keys of their own."""
    versions: pd.DataFrame
    """Every stored version of those payments."""
    notes: pd.Series
    """How it was decided, for the rows of which an id did not simply say it."""


def recognise(run: Run, arrival: InputFile, checked: Checked) -> Recognised:
    """The file's rows are identified and have their traces."""
    rows, source = checked.rows, checked.source
    history, rows = History(run.ledger, ALL_STATUSES), rows.assign(id=rows["key"])
    versions = history.find_versions(rows["key"].to_numpy())
    taken = rows["key"].isin(versions["key"])
    named = _by_id(history, rows, versions, run.settings.timezone)
    alike = _by_likeness(history, arrival, rows, named["key"], checked)
    known = pd.concat([named, alike.loc[alike["same"], named.columns]])
    new = ~rows.index.isin(known.index)
    _renumber(history, rows, rows.index[new & taken & ~rows["has_id"]], source)
    rows.loc[known.index, "key"] = known["key"]
    if len(renamed := known["transaction_id"].dropna()):
        rows.loc[renamed.index, "transaction_id"] = renamed

    fresh = rows.loc[new & rows["has_id"], ["id", "timestamp", "content"]]
    shared = fresh[fresh["id"].duplicated(keep=False)].sort_values("timestamp")
    reused = fresh.index[taken[fresh.index]].union(shared.index[shared["id"].duplicated()])
    rows.loc[reused, "key"] = hash_rows(fresh.loc[reused, ["id", "content"]]).view(np.int64)

    moved = rows.loc[rows["key"] != rows["id"], ["id", "key", "timestamp", "has_id"]]
    add_ids(run.ledger, moved[moved["has_id"]])
    more = history.find_versions(moved.loc[~moved["key"].isin(versions["key"]), "key"].to_numpy())
    versions = pd.concat([versions[is_in(versions["key"], rows["key"])], more], ignore_index=True)
    return Recognised(rows, versions, pd.Series(REUSED, reused, "str").combine_first(alike["note"]))


def _by_id(history: History, rows: pd.DataFrame, versions: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """The stored payment that each id names. With both another account and another date, it names none."""
    columns = ["key", "transaction_id", "account_id", "counterparty", "timestamp", "amount"]
    rows = filter_rows(rows[[*columns, "content"]], rows["has_id"].to_numpy())
    unchanged = has_matching_row(rows, versions, ["key", "content"])
    rest = rows.loc[~unchanged, ["key", "timestamp"]]
    others = find_nearest_keys(history.ledger, rest["key"], to_microseconds(rest["timestamp"]))
    holders = pd.concat([rest.loc[rest["key"].isin(versions["key"]), "key"], others]).rename("key")
    old = holders.to_frame().join(history.find(holders.to_numpy(), columns).set_index("key"), "key", "inner")
    place, new = old.index, rows.loc[old.index].reset_index(drop=True)
    old = old.reset_index(drop=True)

    date = local_dates(new["timestamp"], timezone) != local_dates(old["timestamp"], timezone)
    account = (new["account_id"] != old["account_id"]) & new["account_id"].notna() & old["account_id"].notna()
    amount = new["amount"].abs() != old["amount"].abs()
    payee = (new["counterparty"] != old["counterparty"]) | (new["counterparty"] == 0)
    reused = date & account
    # Where a file has started its ids anew, some meet their old account or date by chance.
    unlike = (reused | (date & amount & payee)).groupby(place).all()
    if unlike.sum() >= max(RESTARTED_IDS, len(unlike) / 2):
        reused |= amount & (date | account)
    old = old.assign(distance=date.astype(int) + account + amount, place=place)[~reused]
    old = old[~old["key"].isin(rows.loc[unchanged, "key"])].sort_values("distance", kind="stable")
    old = old.drop_duplicates("place").drop_duplicates("key").set_index("place")
    return pd.concat([old[["key", "transaction_id"]], rows.loc[unchanged, ["key"]]])


def _by_likeness(
    history: History, arrival: InputFile, rows: pd.DataFrame, named: pd.Series, checked: Checked
) -> pd.DataFrame:
    """For the rows that no id has settled, the stored payment that each resembles, and whether it is that."""
    rows = rows.assign(open=~rows.index.isin(named.index))
    mends = checked.origin.file if checked.origin.is_resubmitted else ""
    parts = _parts_to_compare(history, arrival, rows, checked.source)
    stored = history.read(parts, [*SCHEMA.names, ROW_HASH_COLUMN, "line"], extra_columns=None)
    if mends:
        stored = stored[~stored["key"].isin(_beside(history, mends, rows))].reset_index(drop=True)
    if stored.empty:
        return stored[["key", "transaction_id"]].assign(same=False, note=stored["transaction_id"])
    partners = np.full(len(rows), -1)
    partners[named.index] = pd.Index(stored["key"]).get_indexer(pd.Index(named))
    same_file = find_batches_by_checksum(history.ledger, arrival.sha256)
    stored["same_file"] = stored["batch"].isin(same_file) & stored[ROW_HASH_COLUMN].isna()
    partners, weights = pair(rows, stored, partners, sided=not checked.meaning.sign)
    stored["counts"] = stored["batch"].isin(History(history.ledger).list_batches())
    found = judge(
        rows, stored, partners, weights, history.count_batch_rows(stored["batch"].unique().tolist())
    )
    found = found[rows["open"].iloc[found.index] & (found["firm"] | found["same"] | found["cut"])]
    # A few mended rows cannot show an overlap, and the payments that their own file had are not among these.
    same = found["same"] | (found["firm"] & bool(mends))
    note = np.select([~same, found["certain"], found["firm"]], [3, 0, 2], 1)
    payments = stored[["key", "transaction_id"]].iloc[partners[found.index]].set_axis(found.index)
    return payments.assign(same=same, note=pd.Series([OVERLAP, CHANGED, FEW_SHARED, TWIN]).array.take(note))


def _parts_to_compare(history: History, arrival: InputFile, rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """The stored files around the rows' dates, or none if a glance shows that no row resembles any there."""
    unsettled = rows.loc[rows["open"], ["key", "timestamp", "has_id", ROW_HASH_COLUMN]]
    days = np.unique(to_day_numbers((unsettled if unsettled["has_id"].all() else rows)["timestamp"]))
    parts = history.list_parts_near(source, days, 1, arrival.sha256 if len(days) else "")
    # A file that is cut by account spans every stored day, so these are scanned a chunk at a time.
    row_hashes, has_ids = pd.Index(unsettled[ROW_HASH_COLUMN].unique()), unsettled["has_id"].all()
    meets = False
    for chunk in history.get_files(parts).split_into_chunks():
        stored = chunk.read(["key", "transaction_id", "timestamp", ROW_HASH_COLUMN])
        if len(_find_days_with_hashes(stored, row_hashes)):
            # The date may now be read from another column, such as the posting date.
            around = history.list_parts_near(source, days, _MOVED_DAYS, arrival.sha256)
            again = [
                _find_days_with_hashes(files.read(["timestamp", ROW_HASH_COLUMN]), row_hashes)
                for files in history.get_files(around).split_into_chunks()
            ]
            return around[around["day"].isin(np.concatenate([parts["day"], *again]))]
        if has_ids:
            stored = stored[match_pattern(stored["transaction_id"], MADE_ID)]
        meets = meets or any(is_in(stored[name], unsettled[name]).any() for name in ("key", "timestamp"))
    return parts if meets else parts.head(0)


def _find_days_with_hashes(stored: pd.DataFrame, row_hashes: pd.Index) -> Keys:
    is_match = row_hashes.get_indexer(pd.Index(stored[ROW_HASH_COLUMN])) >= 0
    return np.unique(to_day_numbers(stored.loc[is_match, "timestamp"]))


def _renumber(history: History, rows: pd.DataFrame, places: pd.Index, source: str) -> None:
    """A new payment whose made id is that of a stored twin takes the next number that is free."""
    if places.empty:
        return
    stems = rows["transaction_id"].str.replace(r"-\d+$", "", regex=True)
    twins = stems[places].map(stems[stems.isin(stems[places])].value_counts())
    stems = stems[places]
    numbers = twins + stems.groupby(stems).cumcount() + 1
    while len(places):
        ids = stems[places] + "-" + numbers[places].astype("str")
        keys = scope_to_source(hash_text(ids), source)
        rows.loc[places, "transaction_id"], rows.loc[places, "key"] = ids, keys
        places = places[np.isin(keys, history.find_versions(keys)["key"])]
        numbers += twins


def note_beside_quarantine(ledger: Ledger, file: str, rows: pd.DataFrame) -> None:
    """Note the payments of a file that had rows quarantined, so that no mended twin is taken for one."""
    if len(rows) and not rows["has_id"].all():
        add_accepted_keys(ledger, file, int(to_day_numbers(rows["timestamp"]).max()), rows["key"].to_numpy())


def _beside(history: History, file: str, rows: pd.DataFrame) -> Keys:
    ledger, first_day = history.ledger, int(to_day_numbers(rows["timestamp"]).min())
    if (keys := find_accepted_keys(ledger, file, first_day)) is not None:
        return keys
    # Of a file that format 1 took in, only the batch is known.
    parts = history.list_parts()
    rows = history.read(
        parts[parts["batch"] == find_first_batch(ledger, file)],
        ["key", ROW_HASH_COLUMN],
    )
    return rows.loc[rows[ROW_HASH_COLUMN].isna(), "key"].to_numpy()
