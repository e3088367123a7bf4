"""Which of a query's columns go on to be mapped, and under what titles."""

import re
from collections.abc import Mapping

from nightaudit.parsing.column_names import fold_name, normalize_name
from nightaudit.settings.location import Location
from nightaudit.settings.sources import FileSettings, SourceSettings
from nightaudit.sources.source import SourceError
from nightaudit.transactions.fields import FIELDS, LABEL_FIELDS, Field

_KEYS = ("paymentid", "id")


def titles(settings: Location, names: list[str], cursor: str) -> list[str]:
    """The cursor says when a row was loaded and nothing of the payment, unless it holds a field too."""
    assert isinstance(settings, FileSettings), "transactions and labels have a mapping"
    mapping, mapped = settings.mapping, set(map(fold_name, settings.mapped_columns))
    are_payments = isinstance(settings, SourceSettings)
    fields = FIELDS if are_payments else LABEL_FIELDS
    if are_payments and "transaction_id" not in mapping:
        key = _key([name for name in names if fold_name(name) not in mapped])
        names = ["transaction_id" if name == key else name for name in names]
    if fold_name(cursor) in mapped or _holds_a_field(cursor, names, fields, mapping):
        return names
    return ["" if name == cursor else name for name in names]


def _key(names: list[str]) -> str | None:
    """In a file, `id` is often a row's number. In a database it is the key, by which a change is known."""
    if any(map(FIELDS["transaction_id"].matches_column, names)):
        return None
    keys = [name for name in names if normalize_name(name) in _KEYS]
    if len(keys) > 1:
        # A payment and its refund may share a payment_id, and one would then overwrite the other.
        raise SourceError(
            f'both "{keys[0]}" and "{keys[1]}" could be the id of its rows.',
            "Set columns.transaction_id, beside its query in nightaudit.toml, to the one that no rows share.",
        )
    return next(iter(keys), None)


def _holds_a_field(
    cursor: str, names: list[str], fields: Mapping[str, Field], mapping: Mapping[str, list[str]]
) -> bool:
    """Whether it has the best name for a field that is not mapped."""
    for field in (field for field in fields.values() if field.name not in mapping):
        fitting = (
            [name for name in names if re.fullmatch(each, normalize_name(name))]
            for each in field.name_patterns
        )
        if cursor in next(filter(None, fitting), []):
            return True
    return False
