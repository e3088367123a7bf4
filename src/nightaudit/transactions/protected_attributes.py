"""Detect columns that reveal a person's sex, age, race, religion or nationality."""

import re

import pandas as pd

from nightaudit.parsing.cells import match_pattern

_PERSON = r"(?:cust(?:omer)?|client|user|member|(?:card|account)?holder|owner|person|payer|buyer|kunden)?"


def _build_word_pattern(alternatives: str) -> str:
    """Match `alternatives` as a whole word or after a `_PERSON` prefix, so that "usage" is not "age"."""
    return rf"\b{_PERSON}(?:{alternatives})(?:group|band|range|code|years|gruppe)?\b"


_ATTRIBUTE_PATTERNS = {
    "sex": _build_word_pattern("sex[eo]?|sesso|gener[eo]|kjønn|køn|kon|płec|plec|salutation|anrede|civilite")
    + r"|gender|geschlecht|geslacht|pohlavi|sukupuoli|female|\bmale\b",
    "date of birth": _build_word_pattern("dob|yob|born|bday|nac")
    + "|birth|geburt|geboorte|naissance|nacimiento|nascita|nascimento|urodzen|narozeni|f[oø]dsel|fodelse",
    "race": _build_word_pattern("races?|racial|rasse|ra[czs]a|razza|ras") + "|eth?ni[cek]|etnia",
    "religion": _build_word_pattern("faith|geloof|wyznanie") + "|religi|[ck]onfession",
    "nationality": "nationalit|na[cz]ionali|citizen|staatsangeh|staatsburger|citoyen|ciudadan|cittadin"
    "|obywatel|national origin",
}
_AGE = _build_word_pattern("age|(?:lebens)?alter|edad|eta|idade|leeftijd|[aå]lder|wiek|vek")
_NON_PERSON_NOUN = (
    r"\b(?:acc(?:oun)?t|acc|card|device|addr(?:ess)?|e?mail|domain|ip|phone|sim|profile|session|token|cookie"
    r"|password|merchant|vendor|supplier|payee|invoice|order|loan|relationship|konto|karte|gerat|compte|carte"
    r"|cuenta|tarjeta|cont[ao]|carta|cartao|dispositivo|rekening)s?\b"
)
_PERSON_QUALIFIER = r"holder|owner|inhaber|titula|\bage at\b"
_MALE = r"(?i)^(?:m|h|male|man|mr|männlich|herr|homme|hombre|masculino?|maschio|uomo)\.?$"
_FEMALE = r"(?i)^(?:f|female|woman|mr?s|miss|weiblich|frau|femme|mujer|f[eé]m[ei]nino?|femmina|vrouw)\.?$"


def detect_protected_attribute(name_words: str, cells: pd.Series) -> str:
    """Return the protected attribute that a column reveals, or "" if there is none.

    `name_words` is the column's name as lower-case words without accents.
    """
    for attribute, pattern in _ATTRIBUTE_PATTERNS.items():
        if re.search(pattern, name_words):
            return attribute
    if re.search(_AGE, name_words) and (
        re.search(_PERSON_QUALIFIER, name_words) or not re.search(_NON_PERSON_NOUN, name_words)
    ):
        return "age"
    if not (is_male := match_pattern(cells, _MALE)).any():
        return ""
    is_female = match_pattern(cells, _FEMALE)
    return "sex" if is_female.any() and (is_male | is_female).mean() > 0.8 else ""
