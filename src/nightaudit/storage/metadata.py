"""Typed keys of the ledger's key-value table, for `Ledger.get_metadata` and `Ledger.set_metadata`.

The name of a key is part of the storage format: changing it needs a migration. Keys whose value type
belongs to the prices pipeline are declared with the stored cars.
"""

import json
from dataclasses import dataclass

from pydantic import TypeAdapter


@dataclass(frozen=True)
class MetadataKey[T]:
    """The stored name of one entry, the type of its value, and the value to use if it is absent."""

    name: str
    adapter: TypeAdapter[T]
    default: T | None = None
    """If `adapter` rejects the default, the entry is required and reading an absent one raises."""

    def encode(self, value: T) -> str:
        return json.dumps(self.adapter.dump_python(value))

    def decode(self, text: str | None) -> T:
        """Parse and validate `text`. None gives a copy of `default`, which the caller may modify."""
        return self.adapter.validate_python(self.default if text is None else json.loads(text))


@dataclass(frozen=True)
class ScopedMetadataKey[T]:
    """One key per pipeline, inbox or source. `key[scope]` is the key named `prefix + scope`."""

    prefix: str
    adapter: TypeAdapter[T]
    default: T

    def __getitem__(self, scope: str) -> MetadataKey[T]:
        return MetadataKey(self.prefix + scope, self.adapter, self.default)


CURRENT_MODEL = ScopedMetadataKey[str | None]("current ", TypeAdapter(str | None), None)
"""By pipeline, the version of the current model."""

MODEL_IS_PINNED = ScopedMetadataKey[bool]("hold on ", TypeAdapter(bool), False)
"""By pipeline, whether a rollback has pinned the current model."""

LAST_TRAINING_INPUTS = ScopedMetadataKey[list[str]]("last training of ", TypeAdapter(list[str]), [])
"""By pipeline, the fingerprints of the data and the settings of the last completed training."""

SOURCE_FORMATS = ScopedMetadataKey[dict[str, dict[str, str]]](
    "formats of ", TypeAdapter(dict[str, dict[str, str]]), {}
)
"""By inbox, the formats that were inferred from the files of each source."""

LAST_REPORTED_SIGN = ScopedMetadataKey[int | None]("sign of ", TypeAdapter(int | None), None)
"""By source, the amount sign of its last batch. A run reports the sign only when it changes."""

LAST_LABEL_PART = MetadataKey[int]("label deliveries", TypeAdapter(int), 0)
"""The highest part number among the stored label files."""

LAST_APPLIED_LABEL_PART = MetadataKey[int]("label deliveries that alerts have seen", TypeAdapter(int), 0)
"""The highest label part number that has been applied to the outcomes of alerts."""

MASKING_SALT = MetadataKey[str]("salt", TypeAdapter(str))
"""The hexadecimal secret with which card numbers are masked. The migration to format 2 creates it."""
