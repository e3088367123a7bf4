"""The base class of the loss and network settings."""

import hashlib
from pathlib import Path
from typing import Any, Self

from pydantic import (
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from nightaudit.paths import is_file
from nightaudit.settings import user_code
from nightaudit.settings.section import Section


class ComponentSettings(Section):
    """Settings of a model component, which may refer to the user's code or files in the workspace."""

    # Private, so that neither a dump nor a fingerprint changes when the workspace is moved.
    _root: Path = PrivateAttr(default=Path())

    @property
    def root(self) -> Path:
        """The workspace directory, against which references and paths are resolved."""
        return self._root

    @property
    def references(self) -> list[str]:
        """The field values that have the form `module:object`."""
        values = (getattr(self, field) for field in type(self).model_fields)
        return [value for value in values if isinstance(value, str) and user_code.is_reference(value)]

    def list_files(self) -> list[Path]:
        """Return the files that the component depends on. Their contents are part of the fingerprint."""
        paths = (user_code.get_module_path(reference, self.root) for reference in self.references)
        return [path for path in paths if is_file(path)]

    def to_short_form(self, table: dict[str, Any]) -> str | dict[str, Any]:
        """Return the shortest settings value that is equivalent to `table`, the serialized fields."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _validate_references(self, info: ValidationInfo) -> Self:
        if root := (info.context or {}).get("root"):
            self._root = root
            for reference in self.references:
                if not user_code.can_find_module(reference, root):
                    path = user_code.get_module_path(reference, root)
                    raise ValueError(f"{reference} is not in an installed module, and there is no {path}")
            for path in self.list_files():
                if not is_file(path):
                    raise ValueError(f"there is no file {path}")
        return self

    @model_serializer(mode="wrap")
    def _serialize(self, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        value = self.to_short_form(handler(self))
        if (info.context or {}).get("fingerprint") and (paths := self.list_files()):
            return [value, *(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)]
        return value
