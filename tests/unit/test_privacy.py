import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nightaudit.parsing.cells import format_for_message
from nightaudit.privacy import mask_cards

CARDS = ["4111111111111111", "378282246310005", "2223003122003222", "30569309025904", "6205500000000000004"]
SEPARATORS = [" ", "  ", ".", "-", " - ", "_", "\t", "\u00a0", "\u202f", "\u2013", "\u200b", "/", ","]


@pytest.mark.parametrize(
    "card",
    ["4111111111111234", "4111 1111 1111 1234", "4111-1111-1111-1234", "3782 822463 11234", "501811111234"],
)
def test_masked_card_keeps_only_its_last_four_digits(card):
    assert mask_cards(f"card_{card}.csv") == "card_****1234.csv"


@pytest.mark.parametrize("separator", SEPARATORS)
def test_printed_groups_are_masked_with_any_separator(separator):
    assert (
        format_for_message(f"to {separator.join(['4111', '1111', '1111', '1234'])}, thanks")
        == "to ****1234, thanks"
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(
    st.sampled_from(CARDS),
    st.lists(st.sampled_from(["", "", *SEPARATORS]) | st.just(""), min_size=19, max_size=19),
    st.sampled_from(["", "VISA", "ref 12 ", "2026-03-04 ", "7-"]),
    st.sampled_from(["", "x", " 12/27", " 25.00", ".0"]),
)
def test_valid_card_is_masked_in_any_grouping(card, separators, before, after):
    formatted = card[0] + "".join(
        separator + digit for separator, digit in zip(separators, card[1:], strict=False)
    )
    text = before + formatted + after
    # A cell that is a decimal fraction of up to 17 digits is not masked, because floats have that form.
    assume(not (re.fullmatch(r"\d{1,11}\.\d+", text) and len(text) <= 18))
    assert card[:-4] not in "".join(filter(str.isdigit, mask_cards(text)))


@pytest.mark.parametrize(
    "text",
    [
        "41111111111111110327",
        "n 000004111111111111111000123",
        "n 994111 1111 1111 111199",
        "4111111111111111.0",
        "4.111111111111111E+15",
        "41111111.11111111",
        "12.4111111111111111",
        "n 4,111,111,111,111,111.00",
        "n " + "".join(chr(0xFF10 + int(digit)) for digit in CARDS[0]),
        "41.11.11.11 11 11 11 11",
        "20260304093000 4111111111111111",
        "20.0.0.7 20260304093000 4111111111111111",
    ],
)
def test_card_is_masked_despite_adjacent_digits_or_number_formatting(text):
    assert sum(char.isdigit() and int(char) == 1 for char in mask_cards(text)) <= 5


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-15 09:30:00, 1,234,567.89 in export_20270102093000.csv",
        "export_20260304_093000.csv, 20260301_20260331.csv and council_201612_201701.csv",
        "quarantine/2027-01-30-225022-0001/2026/03.csv",
        "lines 1001, 1002, 1003, 1004",
        "usually 1,234.56 | 12,345.00 in all",
        "192.168.100.200",
        "2026-03-04 09:30:00.123456",
        "0.4111111111111111",
        "-1.3598071336738",
        "4523.119999999999",
        "4.633333333333334",
        "383734.28571428574",
        "17500564473.103447",
    ],
)
def test_dates_amounts_and_ip_addresses_are_not_masked(text):
    assert mask_cards(text) == text


@pytest.mark.parametrize("unit", ["1", "1 ", "1.", "1111-", "1    ", "11111111111/"])
def test_large_cell_is_masked_to_its_end(unit):
    assert mask_cards(f"x{unit * (100_000 // len(unit))}x {CARDS[0]}").endswith("x ****1111")
