"""Which of a night's files is the newer export, and so wins where they disagree."""

from nightaudit.transactions.intake.staging import Staged


def export_order(files: list[Staged]) -> list[int]:
    """The places of `files`, given in the order in which they were written, oldest export first.

    Copying changes when a file was written, so an export is dated by its last transaction. A file of
    corrections has only old ones: it follows the file that it mostly restates.
    """
    periods, dates = [file.period for file in files if file.period], []
    for place, (file, (_, last)) in enumerate(zip(files, periods, strict=True)):
        restated = [
            dates[other]
            for other, (start, _) in enumerate(periods[:place])
            if start <= last < dates[other] and _mostly_restates(file, files[other])
        ]
        dates.append(max([last, *restated]))
    return sorted(range(len(files)), key=dates.__getitem__)


def _mostly_restates(file: Staged, other: Staged) -> bool:
    return 2 * other.size >= file.size and bool(file.column("key").isin(other.column("key")).mean() >= 0.5)
