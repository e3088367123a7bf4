"""Detect and mask card numbers in any formatting. All masking in user-visible output goes through here.

No pattern scans a run of digits more than a few times, so the running time is linear in the text length.
"""

import re
from collections.abc import Callable, Iterator

CardMasker = Callable[[str], str]
"""Maps a card's digits to their replacement text."""

MIN_CARD_DIGITS = 11
"""The length of the shortest card number after a spreadsheet has dropped its leading zero."""
ISSUED_CARD_PATTERN = (
    r"4\d{12}(?:\d{3}){0,2}|3[47]\d{13}|3[05689]\d{12,17}|[56]\d{12,18}"
    r"|(?:2[2-7]|8[12])\d{14}|(?:1800|2131)\d{11}"
)
"""The prefixes and lengths of issued cards. Timestamps and most serial numbers do not match."""

_MAX_CARD_DIGITS, _FLOAT_DIGITS = 19, 17
_SPACING = r"[\s._·•\u00ad\u200b-\u200f\u2010-\u2015\u2060\u2212\ufeff-]{1,4}"
_SEPARATOR = rf"(?:{_SPACING}|[/,:;|*+'\\])"
_PRINTED_GROUPS = rf"\d{{4}}{_SEPARATOR}\d{{4,6}}{_SEPARATOR}\d{{4,5}}"
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
_TIME_OR_ADDRESS = (
    rf"{_COMPACT_DATE}[_ -]?[0-2]\d[0-5]\d(?:[0-5]\d)?|{_COMPACT_DATE}[_-]{_COMPACT_DATE}"
    rf"|(?:19|20)\d\d[./-][01]\d[./-][0-3]\d|[0-2]?\d?\d(?:\.[0-2]?\d?\d){{3}}(?!{_SEPARATOR}\d)"
)
_NUMBER = re.compile(rf"(?<!\d)(?:(?P<harmless>{_TIME_OR_ADDRESS})(?!\d)|\d++(?:{_SEPARATOR}\d++)*+)")
_CARD_LIKE = re.compile(
    rf"(?<!\d)(?:\d{{15,}}+|\d{{4,}}+(?:{_SEPARATOR}\d{{4}}){{2}}{_SEPARATOR}\d{{4,}}+"
    rf"|(?:\d{{12,}}+|{_PRINTED_GROUPS})(?:{_SEPARATOR}\d{{1,4}})?(?!\d))"
)
_CARD_CELL = re.compile(rf"\d(?:(?:{_SPACING})?\d){{{MIN_CARD_DIGITS - 1},}}+")
_FLOAT = re.compile(r"-?(\d{1,10}\.\d++|\d{11}\.\d{3,})(?:[eE]-\d{1,3})?")
_DELIMITED_CARD = re.compile(
    rf"(?<![^\W_])(?=(\d{{13,19}}|{_PRINTED_GROUPS}(?:{_SEPARATOR}\d{{1,4}})?)(?![^\W_]))"
)
_DIGITS, _ISSUED_CARD = re.compile(r"\d+"), re.compile(ISSUED_CARD_PATTERN)
_LUHN_DOUBLING = bytes.maketrans(b"0123456789", b"0246813579")


def mask_all_but_last_four(digits: str) -> str:
    return f"****{digits[-4:]}"


def mask_cards(text: str, masker: CardMasker = mask_all_but_last_four) -> str:
    """Mask everything in `text` that looks like a card number, and valid card numbers in any grouping."""
    if _is_float(text):
        return text

    def mask_number(number: re.Match[str]) -> str:
        number_text = number[0]
        if number["harmless"] or len(number_text) < MIN_CARD_DIGITS:
            return number_text
        if number_text == text and _CARD_CELL.fullmatch(text):
            return masker(extract_digits(text))
        spans = [
            *(match.span() for match in _CARD_LIKE.finditer(number_text)),
            *_find_valid_card_spans(number_text),
        ]
        return _mask_spans(number_text, spans, masker)

    return _NUMBER.sub(mask_number, text)


def mask_id(text: str, card: str, masker: CardMasker = mask_all_but_last_four) -> str:
    """Mask `card`, the row's own card number, and any delimited valid card number in the id `text`.

    Other digits are kept, because downstream programs join on ids.
    """
    spans = []
    if card and (occurrence_count := extract_digits(text).count(card)):
        if text.count(card) == occurrence_count == 1:
            spans = [(start := text.index(card), start + len(card))]
        else:
            spans = [match.span() for match in re.finditer(r"\D*+".join(card), text)] or [(0, len(text))]
    if not text.isdecimal():
        spans += [
            match.span(1)
            for match in _DELIMITED_CARD.finditer(text)
            if _is_valid_card(extract_digits(match[1]))
        ]
    return _mask_spans(text, spans, masker) if spans else text


def find_card_digits(text: str) -> str:
    """Return the digits of the first number in `text` that `mask_cards` would mask, or ""."""
    cards: list[str] = []
    mask_cards(text, lambda digits: cards.append(digits) or "")
    return cards[0][:_MAX_CARD_DIGITS] if cards else ""


def extract_digits(text: str) -> str:
    digits = text if text.isdecimal() else "".join(_DIGITS.findall(text))
    return digits if digits.isascii() else "".join(str(int(digit)) for digit in digits)


def _is_valid_card(digits: str) -> bool:
    """Return whether `digits` has an issued prefix and length and passes the Luhn check."""
    if not _ISSUED_CARD.fullmatch(digits):
        return False
    codes = digits.encode()  # Each ASCII code is its digit plus 48.
    return (sum(codes[-1::-2]) + sum(codes[-2::-2].translate(_LUHN_DOUBLING)) - 48 * len(codes)) % 10 == 0


def _is_float(text: str) -> bool:
    """Return whether `text` is a float, such as 0.8571428571428571, and not a card like 41111111.11111111."""
    if not (match := _FLOAT.fullmatch(text)):
        return False
    digits = extract_digits(match[1])
    is_split_card = match[1].index(".") == 8 and _is_valid_card(digits)
    return len(digits.lstrip("0")) <= _FLOAT_DIGITS and not is_split_card


def _find_valid_card_spans(number: str) -> Iterator[tuple[int, int]]:
    groups = [(extract_digits(group[0]), *group.span()) for group in _DIGITS.finditer(number)]
    for first_index, (_, start, _) in enumerate(groups):
        digits = ""
        for group_digits, _, end in groups[first_index : first_index + _MAX_CARD_DIGITS]:
            if len(digits := digits + group_digits) > _MAX_CARD_DIGITS:
                break
            if _is_valid_card(digits):
                yield start, end


def _mask_spans(text: str, spans: list[tuple[int, int]], masker: CardMasker) -> str:
    """Replace each of `spans` in `text` using `masker`. Overlapping spans are merged first."""
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    parts, position = [], 0
    for start, end in merged:
        parts += [text[position:start], masker(extract_digits(text[start:end]))]
        position = end
    return "".join(parts) + text[position:]
