"""Normalize column names, so that different spellings of one name compare equal."""

import re
import unicodedata

_QUALIFIER = re.compile(
    r"(?i)\((?![^)]*(?:cent|pence|000))[^)]*\)|\b(?:in )?(?:gbp|usd|eur(?:os?)?|cad|aud|chf|utc)$"
)


def normalize_name(name: str) -> str:
    """Return `fold_name(name)` without a trailing currency or a parenthesized qualifier."""
    return fold_name(_QUALIFIER.sub("", name.replace("_", " ")))


def split_name_words(name: str) -> str:
    """Split `name` into lowercase, unaccented words: customerÂge2 becomes "customer age 2"."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unaccented)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", separated)).casefold()


def fold_name(name: str) -> str:
    """Return `name` without case, accents, spacing or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name)).casefold()
