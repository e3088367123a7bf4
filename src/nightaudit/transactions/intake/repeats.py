"""The list of a night's rows that were like a stored payment, with what each was taken for and why."""

import pandas as pd

from nightaudit.sources.inbox import InputFile
from nightaudit.storage.run import Run
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.fields import CONTENT_FIELD_NAMES
from nightaudit.transactions.intake.recognition import ASSUMED, OVERLAP, REUSED, TWIN, Recognised

PLAIN_DUPLICATES = 100_000
"""An export of all history repeats it every night, so only a file's last so many are listed."""


def note_repeats(run: Run, arrival: InputFile, recognised: Recognised, stored: pd.Index) -> str:
    """Keep a file's list for the report, and say what in it needs a look."""
    notes = recognised.notes.sort_index()
    notes = notes.drop(notes.index[notes == OVERLAP][:-PLAIN_DUPLICATES])
    if notes.empty:
        return ""
    taken_as = pd.Series("duplicate", notes.index).mask(notes.index.isin(stored), "correction")
    rows = recognised.rows.loc[notes.index, ["line", "source", "transaction_id", *CONTENT_FIELD_NAMES]]
    rows = rows.assign(taken_as=taken_as.mask(notes.isin([TWIN, REUSED]), "new payment"), why=notes)
    rows.insert(0, "file", arrival.name)
    rows.reset_index(drop=True).to_feather(
        run.scratch_directory / f"{len(list(run.scratch_directory.glob('*.repeats'))):06}.repeats"
    )

    said = []
    if reused := int((notes == REUSED).sum()):
        said.append(f"reuses the ids of {format_count(reused, 'earlier payment')} for new ones")
    assumed = rows.loc[notes.isin(ASSUMED), "taken_as"].value_counts()
    if len(assumed):
        taken = " and ".join(format_count(number, str(kind)) for kind, number in assumed.items())
        said.append(f"has rows like stored ones that the files do not settle, assumed to be {taken}")
    return f"{arrival.name} {', and '.join(said)}: see repeats.csv." if said else ""


def repeats(run: Run) -> pd.DataFrame:
    lists = [pd.read_feather(path) for path in sorted(run.scratch_directory.glob("*.repeats"))]
    return pd.concat(lists, ignore_index=True) if lists else pd.DataFrame()
