"""What each source's files have proved: formats, signs, currency and columns. It settles later files."""

from collections.abc import Iterable

from nightaudit.sources.file_results import FileResult, select_valid_results
from nightaudit.storage.ledger import Ledger, read_ledger_if_exists
from nightaudit.storage.metadata import SOURCE_FORMATS
from nightaudit.transactions.history.batches import list_unsigned_sources
from nightaudit.transactions.intake.columns import BY_NAME, USED
from nightaudit.transactions.intake.signs import PRESUMED, SETTLED
from nightaudit.transactions.intake.staging import Staged
from nightaudit.workspace import Inbox, Workspace

Formats = dict[str, dict[str, str]]


def settled_formats(ledger: Ledger, inbox: Inbox) -> Formats:
    return ledger.get_metadata(SOURCE_FORMATS[inbox])


def known_formats(ledger: Ledger, inbox: Inbox) -> Formats:
    """What a reader is told: the settled formats, and which sources an earlier release has mapped."""
    formats, old = (
        settled_formats(ledger, inbox),
        list_unsigned_sources(ledger) if inbox == "transactions" else [],
    )
    return formats | {source: formats.get(source, {}) | {BY_NAME: "yes"} for source in old}


def settle_formats(ledger: Ledger, deliveries: Iterable[FileResult[Staged]]) -> bool:
    """Note what the valid files proved, and say whether any of it was new.

    Once a source's files have proved two different formats, neither settles anything. The first sign stays.
    """
    changed = False
    for arrival, staged in select_valid_results(deliveries):
        formats = settled_formats(ledger, arrival.inbox)
        for name, value in staged.file.formats.items():
            known = formats.setdefault(staged.file.source, {})
            known[name] = _merged(name, known.get(name, value), value)
        changed |= formats != settled_formats(ledger, arrival.inbox)
        ledger.set_metadata(SOURCE_FORMATS[arrival.inbox], formats)
    return changed


def _merged(name: str, known: str, proven: str) -> str:
    if name.startswith(USED):
        return ",".join(dict.fromkeys([*known.split(","), proven]))
    if name == "currency":
        return max(known, proven, key=len)  # USD says more than $.
    return known if name in (SETTLED, PRESUMED) or known == proven else ""


def remembered_formats(workspace: Workspace) -> Formats:
    """Those of transaction files, without creating any state."""
    return read_ledger_if_exists(workspace, lambda ledger: known_formats(ledger, "transactions")) or {}
