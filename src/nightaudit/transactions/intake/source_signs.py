"""Gives tonight's files and the stored batches the one sign that their source has."""

from dataclasses import replace

from nightaudit.sources.file_results import FileResult, select_valid_results
from nightaudit.storage.metadata import LAST_REPORTED_SIGN
from nightaudit.storage.run import Run
from nightaudit.transactions.history.batches import list_unsigned_sources, set_file_sign
from nightaudit.transactions.history.keys import add_key_columns
from nightaudit.transactions.history.transactions import list_source_names, set_source_sign
from nightaudit.transactions.intake.known_formats import settled_formats
from nightaudit.transactions.intake.old_batches import sign_old_batches
from nightaudit.transactions.intake.signs import source_sign
from nightaudit.transactions.intake.staging import Staged
from nightaudit.transactions.intake.validation import Checked


def align_history(run: Run, deliveries: list[FileResult[Staged]]) -> None:
    """Call before tonight's rows are compared with the history."""
    for _, staged in sorted(select_valid_results(deliveries), key=lambda each: -each[1].size):
        if staged.file.source in list_unsigned_sources(run.ledger):
            file, factor = _aligned(run, staged.file)
            sign_old_batches(run, file, factor * staged.column("amount"))
    for source in list_source_names(run.ledger):
        set_source_sign(run.ledger, source, _sign(run, source))


def with_source_sign(run: Run, checked: Checked) -> Checked:
    """Another of tonight's files may have settled the sign otherwise than this one was read."""
    checked, factor = _aligned(run, checked)
    if factor > 0:
        return checked
    rows = checked.rows.assign(amount=0.0 - checked.rows["amount"], attempted=-checked.rows["attempted"])
    return replace(checked, rows=add_key_columns(rows, checked.source))


def _aligned(run: Run, checked: Checked) -> tuple[Checked, int]:
    """With its source's sign, and what its amounts must be multiplied by for that."""
    sign = checked.meaning.sign and _sign(run, checked.source)
    return replace(checked, meaning=replace(checked.meaning, sign=sign)), sign * checked.meaning.sign or 1


def note_meaning(run: Run, file: str, checked: Checked) -> str:
    """Record the sign of the batch that a file has just become, and say what its reader should know."""
    ledger, meaning = run.ledger, checked.meaning
    set_file_sign(run, file, meaning.sign)
    is_news = ledger.get_metadata(LAST_REPORTED_SIGN[checked.source]) != meaning.sign
    ledger.set_metadata(LAST_REPORTED_SIGN[checked.source], meaning.sign)
    said = " ".join(filter(None, [meaning.conclusion * is_news, meaning.pending]))
    return said and f"{file}: {said}"


def _sign(run: Run, source: str) -> int:
    formats = settled_formats(run.ledger, "transactions").get(source, {})
    return source_sign(run.settings.transactions.get_source_settings(source), formats)
