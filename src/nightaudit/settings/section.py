"""The base class of every table in the settings file."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """The docstring under each field is its comment in `nightaudit.toml` and its entry in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    def compute_fingerprint(self) -> str:
        """Return a hash of all values and of the files that they refer to."""
        return hashlib.sha256(self.model_dump_json(context={"fingerprint": True}).encode()).hexdigest()[:16]
