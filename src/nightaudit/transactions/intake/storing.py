"""A night's valid files go into the history, oldest export first, and then their labels."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nightaudit.errors import FileRejectedError
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.sources.file_results import FileResult, finalize_file, quarantine_rows
from nightaudit.sources.inbox import InputFile, add_batch, get_original_name
from nightaudit.storage.run import Run
from nightaudit.summary import FileOutcome
from nightaudit.summary.outcome import format_count
from nightaudit.transactions.history.labels import (
    add_labels,
    assign_label_keys,
    attach_early_labels,
    extract_column_labels,
)
from nightaudit.transactions.intake.admission import admit
from nightaudit.transactions.intake.new_files import read_with
from nightaudit.transactions.intake.ordering import export_order
from nightaudit.transactions.intake.recognition import note_beside_quarantine, recognise
from nightaudit.transactions.intake.repeats import note_repeats
from nightaudit.transactions.intake.source_signs import align_history, note_meaning, with_source_sign
from nightaudit.transactions.intake.staging import Staged, read_frame, write_frame
from nightaudit.transactions.intake.validation import Checked
from nightaudit.workers import release_memory


def store_files(run: Run, deliveries: list[FileResult[Staged]]) -> list[FileOutcome]:
    deliveries = sorted(deliveries, key=lambda each: each.input_file.modified_at)
    batches = _oldest_first([each for each in deliveries if each.input_file.inbox == "transactions"])
    align_history(run, batches)
    verdicts: list[Path] = []
    take = partial(_take_transactions, verdicts=verdicts)
    files = [finalize_file(run, each, take, read_with(run, "transactions")) for each in batches]

    # Labels follow all of tonight's transactions, which set the data's clock.
    if any(file.accepted for file in files):
        attach_early_labels(run)
    for path in verdicts:
        add_labels(run, read_frame(path))
    label_files = [each for each in deliveries if each.input_file.inbox == "labels"]
    return files + [finalize_file(run, each, _take_labels, read_with(run, "labels")) for each in label_files]


def _oldest_first(deliveries: list[FileResult[Staged]]) -> list[FileResult[Staged]]:
    valid = [(each, each.content) for each in deliveries if isinstance(each.content, Staged)]
    refused = [each for each in deliveries if isinstance(each.content, FileRejectedError)]
    return refused + [valid[place][0] for place in export_order([staged for _, staged in valid])]


def _take_transactions(run: Run, arrival: InputFile, staged: Staged, verdicts: list[Path]) -> FileOutcome:
    release_memory()
    checked = with_source_sign(run, staged.take())
    origin = checked.origin
    recognised = recognise(run, arrival, checked)
    rows = recognised.rows
    if len(checked.quarantined) and not origin.is_resubmitted:
        note_beside_quarantine(run.ledger, origin.file, rows)
    admission = admit(run, arrival, rows, recognised.versions, checked.source)
    repeats = note_repeats(run, arrival, recognised, admission.stored)
    message = " ".join(filter(None, [admission.message, repeats, note_meaning(run, arrival.name, checked)]))
    if rows["is_fraud"].notna().any():
        verdicts.append(staged.folder.with_suffix(".verdicts"))
        write_frame(extract_column_labels(rows), verdicts[-1])
    details = {"corrected": admission.corrected, "checks": admission.checks, "message": message}
    return _outcome(run, arrival, checked, len(admission.stored), admission.held, **details)


def _take_labels(run: Run, arrival: InputFile, staged: Staged) -> FileOutcome:
    checked, sources = staged.take(), [DEFAULT_SOURCE, *run.settings.transactions.sources]
    labels = assign_label_keys(checked.rows, sources, get_original_name(run.ledger, arrival))
    checked = replace(checked, rows=checked.rows[[]])  # Only their number is still needed.
    repeated, early = add_labels(run, labels)
    add_batch(run, arrival)
    message = f"{arrival.name} has {format_count(early, 'label')} for transactions that have not come yet."
    return _outcome(run, arrival, checked, len(checked.rows) - repeated, message=message if early else "")


def _outcome(
    run: Run, arrival: InputFile, checked: Checked, accepted: int, held: bool = False, **details: Any
) -> FileOutcome:
    duplicate = checked.duplicate + len(checked.rows) - accepted
    return FileOutcome(
        name=arrival.name,
        inbox=arrival.inbox,
        state="held" if held else "duplicate" if duplicate and not accepted else "accepted",
        read=checked.read,
        accepted=accepted,
        duplicate=duplicate,
        quarantined=len(checked.quarantined),
        skipped=checked.skipped,
        reasons=checked.reasons,
        quarantine_file=quarantine_rows(run, arrival, checked.quarantined),
        **details,
    )
