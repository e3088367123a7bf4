import io
import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from nightaudit.errors import FileRejectedError

MAY, JUNE = "date,amount\n2024-05-13,1.50\n", "date,amount\n2024-06-13,2.50\n"
DELTA = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}


def build_zip(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def build_workbook(rows, modify_workbook=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    modify_workbook(book)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def format_timestamps(checked):
    return checked.rows["timestamp"].dt.strftime("%F %R").tolist()


def test_json_lines_preserve_number_text_and_flatten_objects(parse_transactions):
    line = '{"date": "2024-05-13", "amount": 1.234, "card": {"id": 12345678901234567890}, "note": null}\n'
    checked = parse_transactions(line * 3 + "{oops\n" + json.dumps({"amount": 2, "date": "2024-05-14"}))
    assert checked.rows["amount"].tolist() == [1.234, 1.234, 1.234, 2]
    assert checked.rows["account_id"][0] == "12345678901234567890"
    assert checked.quarantined["line"].tolist() == [4]
    with pytest.raises(FileRejectedError, match="cut off"):
        parse_transactions(line + line[:30])


def test_zip_of_tables_with_equal_columns_is_one_table(parse_transactions):
    content = build_zip(
        **{"may.csv": MAY, "june.csv": JUNE, "README.txt": "Hello", "__MACOSX/._may.csv": "x"}
    )
    assert sorted(parse_transactions(content).rows["amount"]) == [1.5, 2.5]
    content = build_zip(
        **{"a.csv": MAY, "b.csv": "amount,date\n2.50,2024-06-13\n", "info.txt": "Hello\nagain\n"}
    )
    assert sorted(parse_transactions(content).rows["amount"]) == [1.5, 2.5]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("payee,amount\nShop,1\n", "different columns"),
        (MAY, "overlap"),
        ("!Type:Bank\n", "contains b, and.*QIF"),
    ],
)
def test_zip_that_is_not_one_table_is_rejected(parse_transactions, second, cause):
    with pytest.raises(FileRejectedError, match=cause):
        parse_transactions(build_zip(a=MAY, b=second))


def test_size_limit_applies_to_decompressed_data(parse_transactions):
    repeated_text = pa.DictionaryArray.from_arrays(np.zeros(2000, "int32"), ["x" * 50_000])
    for content in (
        build_zip(a=MAY + " " * 70_000_000),
        build_parquet({"note": repeated_text}, store_schema=False),
        build_parquet(
            {"notes": pa.ListArray.from_arrays(np.arange(2001), repeated_text)}, store_schema=False
        ),
        build_parquet({"note": repeated_text.cast(pa.binary(50_000))}, compression="zstd"),
        build_parquet({"note": repeated_text.cast(pa.string())}, **DELTA),
        build_parquet({"amount": np.zeros(9_000_000, "int8")}),
    ):
        with pytest.raises(FileRejectedError, match="unpacks to more than 64 MB"):
            parse_transactions(content)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("OFXHEADER:100\nDATA:OFXSGML\n", "OFX"),
        ('<?xml version="1.0"?>\n<?OFX OFXHEADER="200"?>', "OFX"),
        ('<?xml version="1.0"?><Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02">', "CAMT"),
        ("<rows>\n<row/></rows>", "XML"),
        (":20:STARTUMS\r\n:25:10020030/1234567\r\n:28C:0\r\n", "MT940"),
        ("!Type:Bank\nD05/13/2024\nT-1.50\n^\n", "QIF"),
        ("SQLite format 3\x00", "SQLite"),
        ("OFXHEADER:100\n".encode("utf-16"), "OFX"),
        ("01,1,2,240513,0100,1,,,2/\n02,1,2,1,240513,,USD,2/\n", "BAI2"),
        (b"ARROW1\x00\x00", "Arrow"),
        ('[{"amount": 1}]', "JSON"),
        ('{"rows": [{"amount": 1}, {"amount": 2}]}', "JSON, but not one object to a line"),
        ('{\n "rows": []\n}', "JSON"),
    ],
)
def test_unsupported_format_is_named_in_the_error(parse_transactions, content, name):
    with pytest.raises(FileRejectedError, match=name):
        parse_transactions(content)


def test_parquet_supports_binary_float16_and_int96_timestamps(parse_transactions):
    columns = {
        "timestamp": [datetime(2024, 5, 13, 10)],
        "amount": np.array([1.5], "float16"),
        "signature": pa.array([b"\xff\x00"], pa.large_binary()),
    }
    checked = parse_transactions(
        build_parquet(columns, use_deprecated_int96_timestamps=True), timezone="Asia/Tokyo"
    )
    assert (format_timestamps(checked), checked.rows["amount"][0]) == (["2024-05-13 10:00"], 1.5)


def test_parquet_supports_structs_and_delta_encoded_text(parse_transactions):
    columns = {"date": ["2024-05-13"], "amount": [{"value": 1.5, "currency": "EUR"}], "note": ["x"]}
    row = parse_transactions(build_parquet(columns, **DELTA)).rows.iloc[0]
    assert (row["spent"], row["currency"], row["row note"]) == (1.5, "EUR", "x")


def test_lone_surrogate_in_json_keeps_the_row(parse_transactions):
    assert (
        parse_transactions('{"date": "2024-05-13", "amount": 1, "note": "hi \\ud83d"}\n').rows["row note"][0]
        == "hi ?"
    )


def test_workbook_error_cells_are_quarantined_as_in_csv(parse_transactions):
    rows = [
        ["Date", "Debit", "Credit"],
        *[["2024-05-13", 1, 0]] * 3,
        ["#VALUE!", 2, 0],
        ["2024-05-13", "#REF!", 0],
    ]
    in_csv = parse_transactions("".join(",".join(map(str, row)) + "\n" for row in rows)).quarantined
    assert len(in_csv) == 2
    pd.testing.assert_frame_equal(parse_transactions(build_workbook(rows)).quarantined, in_csv)


def test_distant_formatted_empty_cell_is_ignored(parse_transactions):
    def format_corner(book):
        book.active["XFD1048576"].number_format = "0.00"

    assert (
        len(parse_transactions(build_workbook([["Date", "Amount"], ["2024-05-13", 1]], format_corner)).rows)
        == 1
    )


def test_serial_dates_use_the_1904_epoch_of_the_workbook(parse_transactions):
    content = build_workbook(
        [["Date", "Amount"], [43963, 1]], lambda book: setattr(book, "epoch", CALENDAR_MAC_1904)
    )
    assert format_timestamps(parse_transactions(content)) == ["2024-05-13 00:00"]


@pytest.mark.parametrize("day", ["2024-05-13", "45425"])
def test_time_can_be_a_day_fraction(parse_transactions, day):
    checked = parse_transactions(f"Date,Time,Amount\n{day},0.25,1\n{day},0.604166666666667,1\n")
    assert format_timestamps(checked) == ["2024-05-13 06:00", "2024-05-13 14:30"]


def test_year_first_date_format_is_applied(parse_transactions):
    assert format_timestamps(parse_transactions("Date,Amount\n2024-03-04,1\n", date_format="%Y-%d-%m")) == [
        "2024-04-03 00:00"
    ]
    checked = parse_transactions("Date,Amount\n2024-03-04 10:00:00,1\n", date_format="%Y-%d-%m %H:%M:%S")
    assert format_timestamps(checked) == ["2024-04-03 10:00"]


def test_header_below_the_row_limit_is_named_in_the_error(parse_transactions):
    with pytest.raises(FileRejectedError, match="its header is in row 301"):
        parse_transactions("A note\n" * 300 + "date;amount\n2024-05-13;1\n")
