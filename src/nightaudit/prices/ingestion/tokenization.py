"""Split car names, such as "maruti swift dzire vdi", into tokens and terms."""

import re
from collections import Counter

import pandas as pd

from nightaudit.parsing.currencies import CURRENCY_IN_TEXT

MIN_TERM_COUNT = 3
"""A term must occur in at least this many cars to be informative."""

_TOKEN_PATTERN = re.compile(r"\w+(?:\.\w+)*")
_AMOUNT_PATTERN = re.compile(
    rf"{CURRENCY_IN_TEXT} ?\d[\d.,]*|(?<![\d.,])\d[\d.,]* ?{CURRENCY_IN_TEXT}(?! ?\d)"
)
_MAX_MEDIAN_NAME_LENGTH = 80


def tokenize_name(name: str) -> list[str]:
    """Return the words of `name`. Amounts of money are dropped, because they would leak the target."""
    return _TOKEN_PATTERN.findall(_AMOUNT_PATTERN.sub(" ", name))


def extract_terms(name: str) -> set[str]:
    """Return the tokens of `name` and, if it has over two, its first bigram: usually make and model."""
    tokens = tokenize_name(name)
    return {*tokens, " ".join(tokens[:2])} if len(tokens) > 2 else set(tokens)


def count_terms(names: pd.Series) -> Counter[str]:
    """Return the number of `names` that contain each term."""
    term_counts: Counter[str] = Counter()
    for name, name_count in names.value_counts().items():
        term_counts.update(dict.fromkeys(extract_terms(str(name)), name_count))
    return term_counts


def contains_car_names(texts: pd.Series) -> bool:
    """Return whether `texts` are car names, as opposed to ids or free text.

    Names are short, have several words, and average at least two informative terms. A term is informative
    if it occurs in at least `MIN_TERM_COUNT` and at most half of `texts`.
    """
    if texts.str.len().median() > _MAX_MEDIAN_NAME_LENGTH or texts.str.contains(" ").mean() < 0.5:
        return False
    term_counts = count_terms(texts).values()
    return sum(count for count in term_counts if MIN_TERM_COUNT <= count <= len(texts) / 2) >= 2 * len(texts)


def is_out_of_vocabulary(name: str, vocabulary: set[str]) -> bool:
    """Return whether `vocabulary` lacks the make, the model or most tokens of `name`.

    A new trim or engine size alone does not make a name out of vocabulary.
    """
    tokens = tokenize_name(name)
    make_and_model = [token for token in tokens if not token.replace(".", "").isdigit()][:2]
    unknown_count = sum(token not in vocabulary for token in tokens)
    return not vocabulary.issuperset(make_and_model) or 2 * unknown_count > len(tokens)
