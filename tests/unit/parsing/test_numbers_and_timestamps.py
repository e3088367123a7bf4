import numpy as np
import pandas as pd
import pytest

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.numbers import AmbiguousNumbersError, is_missing, parse_numbers
from nightaudit.parsing.timestamps import parse_timestamps


def make_column(*cells):
    return pd.Series(cells, dtype="str", name="cells")


def parse_to_strings(*cells, zone="UTC", **formats):
    return (
        parse_timestamps(make_column(*cells), zone, **formats)
        .values.dt.strftime("%F %T")
        .fillna("none")
        .tolist()
    )


NUMBERS = {
    "1.234,56 €": 1234.56,
    "£7,299.04": 7299.04,
    "Â£7,299.04": 7299.04,
    "$-99.00": -99,
    "-$99.00": -99,
    "(12.50)": -12.5,
    "($1,012.50)": -1012.5,
    "12,50-": -12.5,
    "−3.5": -3.5,
    "+ 3,5": 3.5,
    "0": 0,
    ".5": 0.5,
    "0,123": 0.123,
    "1\xa0234,5 kr": 1234.5,
    "CHF 1'234.50": 1234.5,
    "Rs. 1,23,456.00": 123456,
    "R$ 1.234.567": 1234567,
    "12.50 CR": -12.5,
    "12.50 DR": 12.5,
    "1.5E-3": 0.0015,
    "£8,000": 8000,
}


@pytest.mark.parametrize("text", NUMBERS)
def test_formatted_numbers_are_parsed(text):
    assert parse_numbers(make_column(text)).values.tolist() == [NUMBERS[text]]


def test_invalid_numbers_become_nan():
    invalid_cells = [
        "",
        "inf",
        "nan",
        "abc",
        "1.2.3",
        "12,34,5",
        "--5",
        "(5",
        "5 apples",
        "2024-01-05",
        "1 2",
        "-",
    ]
    assert np.isnan(parse_numbers(make_column("1.5", *invalid_cells)).values[1:]).all()


def test_debits_are_negative_if_only_they_are_marked():
    assert parse_numbers(make_column("5.00 DR", "7.00")).values.tolist() == [-5, 7]


def test_units_are_dropped_on_request():
    cells = make_column("1248 CC", "23.4 kmpl", "38,852", "?")
    assert parse_numbers(cells, units=True).values[:3].tolist() == [1248, 23.4, 38852]
    assert is_missing(cells).tolist() == [False, False, False, True]


@pytest.mark.parametrize(("evidence", "value"), [(["5.5"], 1234), (["5,5"], 1.234), (["750", "1,200"], 1234)])
def test_decimal_mark_is_inferred_from_other_cells(evidence, value):
    assert parse_numbers(make_column("1,234", *evidence), decimal=",").values[0] == value


def test_one_decimal_mark_applies_to_the_whole_column():
    assert np.isnan(parse_numbers(make_column("1.50", "2.50", "3,50")).values[2])


def test_one_typo_does_not_determine_the_decimal_mark():
    with pytest.raises(AmbiguousNumbersError):
        parse_numbers(make_column(*["1,234"] * 200, "12,50"))


def test_ambiguous_amounts_require_a_setting_or_an_earlier_file(parse_transactions):
    text = "date;amount\n2024-01-15;1,234\n"
    with pytest.raises(
        FileRejectedError, match=r'(?s)1,234 on line 2 is 1234 or 1\.234.*decimal = "\." or ","'
    ):
        parse_transactions(text)
    assert parse_transactions(text, decimal=".").rows["amount"].tolist() == [1234]
    previous_formats = parse_transactions("date;amount\n2024-01-14;5,50\n").formats
    assert parse_transactions(text, known={"default": previous_formats}).rows["amount"].tolist() == [1.234]


TIMESTAMPS = {
    "2024-02-29": "2024-02-29 00:00:00",
    "2024-02-29T14:05:10.123456789Z": "2024-02-29 14:05:10",
    "2024-01-31T14:05:10+05:30": "2024-01-31 08:35:10",
    "2024-01-31 14:05:10.5-05": "2024-01-31 19:05:10",
    "2024-01-31 14:05:10 -0330": "2024-01-31 17:35:10",
    "2024-01-31 14:05:10+01": "2024-01-31 13:05:10",
    "2024-01-31 14:05:10 UTC": "2024-01-31 14:05:10",
    "2024/1/31 4:05": "2024-01-31 04:05:00",
    "31/01/24": "2024-01-31 00:00:00",
    "1/31/2024 12:05 AM": "2024-01-31 00:05:00",
    "1/31/2024, 2:05:10 p.m.": "2024-01-31 14:05:10",
    "01/31/2024 14:05:10 PST": "2024-01-31 22:05:10",
    "31.01.2024 14.05.10": "2024-01-31 14:05:10",
    "31. 1. 2024": "2024-01-31 00:00:00",
    "14:05 31-01-2024": "2024-01-31 14:05:00",
    "5-Jan-24": "2024-01-05 00:00:00",
    "05JAN2024:14:05:10": "2024-01-05 14:05:10",
    "Friday, January 5th, 2024": "2024-01-05 00:00:00",
    "Fri Jan 5 14:05:10 2024": "2024-01-05 14:05:10",
    "Fri, 05 Jan 2024 14:05:10 GMT": "2024-01-05 14:05:10",
    "5. März 2024": "2024-03-05 00:00:00",
    "1er août 2024": "2024-08-01 00:00:00",
    "5 de enero de 2024": "2024-01-05 00:00:00",
    "2024年1月5日": "2024-01-05 00:00:00",
    "2024-01-05 24:00": "2024-01-06 00:00:00",
    "930101": "1993-01-01 00:00:00",
    "20240105": "2024-01-05 00:00:00",
    "31012024": "2024-01-31 00:00:00",
    "20240105140510": "2024-01-05 14:05:10",
    "20240105 930": "2024-01-05 09:30:00",
    "2002 9 1 06:21": "2002-09-01 06:21:00",
    "2024-01-05 00:00:00 14:05:10": "2024-01-05 14:05:10",
    "1704463510": "2024-01-05 14:05:10",
    "1704463510000": "2024-01-05 14:05:10",
    "45296.5": "2024-01-05 12:00:00",
}


@pytest.mark.parametrize("text", TIMESTAMPS)
def test_formatted_timestamps_are_parsed(text):
    assert parse_to_strings(text) == [TIMESTAMPS[text]]


def test_invalid_timestamps_become_nat():
    invalid_cells = [
        "",
        "abc",
        "2023-02-29",
        "2024-04-31 10:00:00",
        "2024-01-05 25:00",
        "Jan-24",
        "12.50",
        "14:05",
        "today 14:05",
        "312024",
        "7",
    ]
    assert set(parse_to_strings("2024-01-05", *invalid_cells)[1:]) == {"none"}


def test_one_unambiguous_date_determines_the_order():
    assert parse_to_strings("03/04/2024", "13/04/2024")[0] == "2024-04-03 00:00:00"
    assert (
        parse_to_strings("03/04/2024", "04/13/2024", fallback_format="%d/%m/%Y")[0] == "2024-03-04 00:00:00"
    )


def test_ambiguous_dates_require_a_setting_or_an_earlier_file(parse_transactions):
    text = "date,amount\n03/04/2024,1\n"
    with pytest.raises(
        FileRejectedError, match=r"(?s)line 2 is 3 April 2024 or 4 March 2024.*date_format.*\[transactions"
    ):
        parse_transactions(text)
    assert parse_transactions(text, date_format="%m/%d/%Y").rows["timestamp"][0].month == 3
    previous_formats = parse_transactions("date,amount\n23/03/2024,1\n").formats
    assert parse_transactions(text, known={"default": previous_formats}).rows["timestamp"][0].month == 4


def test_column_names_can_determine_the_date_order(parse_transactions):
    assert parse_transactions("Date (DD/MM/YYYY),amount\n03/04/2024,1\n").rows["timestamp"][0].month == 4
    assert parse_transactions("Day,Month,Year,amount\n3,4,24,1\n").rows["timestamp"][0] == pd.Timestamp(
        "2024-04-03", tz="UTC"
    )


def test_date_that_is_equal_in_both_orders_requires_no_setting():
    assert parse_to_strings("04/04/2024") == ["2024-04-04 00:00:00"]


@pytest.mark.parametrize(
    ("date_format", "cells"),
    [
        ("%d/%m/%Y", ["03/04/24", "3.4.2024", "030424", "3042024", "20240403"]),
        ("%m/%d/%Y", ["04/03/24", "4-3-2024 0:00", "040324", "04032024"]),
        ("%y%m%d", ["240403", "20240403"]),
    ],
)
def test_date_format_sets_the_order_for_any_separator_and_year_width(date_format, cells):
    assert set(parse_to_strings(*cells, date_format=date_format)) == {"2024-04-03 00:00:00"}


def test_two_digit_year_comes_last_unless_configured():
    assert parse_to_strings("24-01-15") == ["2015-01-24 00:00:00"]
    assert parse_to_strings("24-01-15", date_format="%y-%m-%d") == ["2024-01-15 00:00:00"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["13/01/2024", "01/14/2024"], "written two ways"),
        (["01/02/2024", "01/11/2024"] * 100 + ["13/01/2024"], "two ways"),
        (["240105"], "read two ways"),
        (["2024-01-03", "2024-11-03", "13/03/2024"], "swapped day and month"),
    ],
)
def test_ambiguous_or_inconsistent_dates_are_rejected(cells, cause):
    with pytest.raises(FileRejectedError, match=cause):
        parse_to_strings(*cells)


def test_offsets_and_daylight_saving_changes_lose_no_row():
    cells = ["2024-03-31 01:30", "2024-10-27 01:30", "2024-10-27T01:30:00+00:00", "2024-07-01"]
    assert parse_to_strings(*cells, zone="Europe/London") == [
        "2024-03-31 01:30:00",
        "2024-10-27 00:30:00",
        "2024-10-27 01:30:00",
        "2024-06-30 23:00:00",
    ]
