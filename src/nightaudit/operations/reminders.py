"""Unresolved problems from earlier runs, which every report repeats."""

from nightaudit.privacy import mask_cards
from nightaudit.storage.inputs import list_held_batches, list_rejected_files
from nightaudit.storage.run import Run
from nightaudit.summary import FileOutcome, Notice


def build_reminders(run: Run, files: list[FileOutcome]) -> list[Notice]:
    """Return a notice for each of the pipeline's files that is still rejected or held.

    `files` are the outcomes of this run. They are excluded, since they already have notices.
    """
    is_prices = run.pipeline == "prices"
    rejected_files = [
        file for file in list_rejected_files(run.ledger) if (file.inbox == "prices") == is_prices
    ]
    notices = [
        (file.name, Notice(level="warning", text=f"Still refused: {file.message}")) for file in rejected_files
    ]
    notices += [
        (batch.name, batch.to_notice("Still held: "))
        for batch in list_held_batches(run.ledger)
        if not is_prices
    ]
    reported_names = {file.name for file in files if file.state in ("refused", "held")}
    return [notice for name, notice in notices if mask_cards(name) not in reported_names]
