import gzip
import io
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from nightaudit.errors import FileRejectedError
from nightaudit.readers.table import EmptyFileError, read_table
from nightaudit.sources.listing import is_ignored

HEADER = "transaction_id,timestamp,amount,counterparty_id\n"
ROWS = "a1,2024-01-15 09:30:00,1234.56,Café Müller\na2,2024-01-16 14:05:10,-12.50,£ Shop\n"
CLEAN = HEADER + ROWS
LONG_FILE = "date,amount\n" + "2024-01-15,10.25\n" * 20


def build_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


TYPED_ROWS = [
    ["transaction_id", "timestamp", "amount", "counterparty_id"],
    ["a1", datetime(2024, 1, 15, 9, 30), 1234.56, "Café Müller"],
    ["a2", datetime(2024, 1, 16, 14, 5, 10), -12.5, "£ Shop"],
]
VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header in words": " Transaction ID ,TIMESTAMP,Amount (£),Counterparty Id\n" + ROWS,
    "title rows": "sep=,\nPayments over £500,,,\nAccount:,12345678\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,\n  \n" + ROWS + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator in one row": CLEAN.replace("Shop\n", "Shop,\n"),
    "trailing separators in the header only": HEADER.replace("\n", ",,\n") + ROWS,
    "repeated header": CLEAN + HEADER,
    "protected values": CLEAN.replace("a1", '="a1"'),
    "single quotes": CLEAN.replace("a1", "'a1'"),
    "rule under the header": HEADER + "---,---,---,---\n" + ROWS,
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": build_workbook(Cover=[["Report"], ["by", "Finance"]], Data=[["Payments"], [], *TYPED_ROWS]),
    "parquet": pd.DataFrame(TYPED_ROWS[1:], columns=TYPED_ROWS[0]).to_parquet(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_parses_like_the_clean_file(parse_transactions, variant):
    checked = parse_transactions(VARIANTS[variant])
    pd.testing.assert_frame_equal(checked.rows, parse_transactions(CLEAN).rows)
    assert checked.rows["counterparty_id"].tolist() == ["Café Müller", "£ Shop"]
    assert checked.quarantined.empty


def test_encoding_is_detected_from_the_end_of_a_large_file(parse_transactions):
    text = "date,amount,payee\n" + "2024-01-15,1.00,Shop\n" * 30_000 + "2024-01-15,2.00,£ Shop\n"
    assert parse_transactions(text.encode("cp1252")).rows["counterparty_id"].iloc[-1] == "£ Shop"


def test_utf8_with_rare_symbols_is_not_detected_as_cp1252(parse_transactions):
    assert parse_transactions("date,amount,payee\n2024-01-15,−1.00,Café Müller\n").rows[
        "amount"
    ].tolist() == [-1]


def test_encoding_can_be_configured(parse_transactions):
    rows = parse_transactions(
        "date,amount,payee\n2024-01-15,1,Łódź\n".encode("cp1250"), encoding="cp1250"
    ).rows
    assert rows["counterparty_id"].tolist() == ["Łódź"]


def test_line_numbers_count_titles_blank_lines_and_quoted_breaks(write_file):
    table = read_table(write_file('Title\n\nname,amount\n"two\nlines",1\n\nlast,2\n'))
    assert (table.line_numbers.tolist(), table.empty_row_count) == ([4, 7], 1)


def test_summary_table_above_the_header_is_skipped(parse_transactions):
    text = (
        'Description,,Summary Amt.\nBeginning balance as of 01/13/2024,,"1,000.00"\nTotal debits,,"-5.00"\n\n'
        "Date,Description,Amount,Running Bal.\n"
        '01/13/2024,Beginning balance as of 01/13/2024,,"1,000.00"\n01/14/2024,"Shop","-5.00","995.00"\n'
    )
    checked = parse_transactions(text)
    assert (checked.rows["amount"].tolist(), checked.skipped) == ([-5], 1)


def test_file_without_a_header_is_mapped_by_column_number(parse_transactions):
    text = '"01/14/2024","-5.00","*","","SHOP"\n"01/15/2024","-6.00","*","","DEBIT"\n'
    rows = parse_transactions(text, columns={"timestamp": "column1", "amount": "column2"}).rows
    assert rows["amount"].tolist() == [-5, -6]


@pytest.mark.parametrize("ending", ["", ","])
@pytest.mark.parametrize(
    "row", ["2024-01-17,Shop,1,234.50,note", "2024-01-17,Shop,1,234.50,", "2024-01-17,7.00,12"]
)
def test_misaligned_row_is_quarantined(parse_transactions, row, ending):
    lines = ["date,payee,amount,memo", "2024-01-15,Shop,1.00,", "2024-01-16,Shop,2.00,note", row]
    checked = parse_transactions("".join(f"{line}{ending}\n" for line in lines))
    assert checked.rows["amount"].tolist() == [1, 2]
    assert checked.quarantined["line"].tolist() == [4]


def test_omitted_trailing_empty_fields_are_accepted(parse_transactions):
    checked = parse_transactions("date,amount,memo\n2024-01-15,1.00,note\n" + "2024-01-16,2.00\n" * 3)
    assert len(checked.rows) == 4


def test_unclosed_quote_is_rejected(parse_transactions):
    with pytest.raises(FileRejectedError, match="quote on line 2"):
        parse_transactions(
            'date,payee,amount\n2024-01-15,"Joe,1.00\n2024-01-16,Al,2.00\n2024-01-17,5" nails,3.00\n'
        )


def test_multiline_address_is_one_cell(parse_transactions):
    assert (
        len(parse_transactions('date,payee,amount\n2024-01-15,"Joe, Ltd\n1, High St, Leeds",1.00\n').rows)
        == 1
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "a3,2024-01-1",
        CLEAN + "a",
        CLEAN + 'a3,2024-01-17 10:00:00,5.00,"Smith, Jo',
        LONG_FILE + "2024-01-15,10.2",
        LONG_FILE + "2024-01-15,",
        CLEAN.encode()[:-7],
        VARIANTS["gzip"][:-12],
        VARIANTS["xlsx"][:-100],
        VARIANTS["parquet"][:-100],
    ],
    ids=range(9),
)
def test_truncated_file_is_rejected(parse_transactions, content):
    with pytest.raises(FileRejectedError, match="cut off"):
        parse_transactions(content)


@pytest.mark.parametrize("footer", ["Total,123", "End of report", ",123", "12 rows"])
def test_footer_without_a_newline_is_not_truncation(parse_transactions, footer):
    checked = parse_transactions(LONG_FILE + footer)
    assert (len(checked.rows), checked.skipped) == (20, 1)


def test_file_that_grows_during_the_read_is_rejected(write_file, monkeypatch):
    def read_then_grow(path):
        with path.open("a") as file:
            file.write(ROWS)
        return CLEAN.encode()

    monkeypatch.setattr(Path, "read_bytes", read_then_grow)
    with pytest.raises(FileRejectedError, match="changed while it was read"):
        read_table(write_file(CLEAN))


@pytest.mark.parametrize(
    "content",
    ["", "\n\n", "\ufeff", HEADER, HEADER.strip(), HEADER + ",,,\n", build_workbook(Data=TYPED_ROWS[:1])],
    ids=range(7),
)
def test_file_without_rows_is_empty(parse_transactions, content):
    with pytest.raises(EmptyFileError):
        parse_transactions(content)


def test_system_files_and_partial_downloads_are_ignored():
    names = [".DS_Store", "~$x.xlsx", "x.csv.part", "x.csv.crdownload", "Thumbs.db", "x.csv", "part.csv.gz"]
    assert [name for name in names if not is_ignored(Path(name))] == ["x.csv", "part.csv.gz"]


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (lambda: gzip.compress(b"0" * 70 * 2**20), "unpacks to"),
        (lambda: ",".join(f"c{n}" for n in range(2001)) + "\n" + "1," * 2000 + "1\n", "columns"),
        (lambda: CLEAN + "a3,2024-01-17,1," + "x" * 100_001 + "\n", "field of more"),
        (lambda: ",".join(f"c{n}" for n in range(1000)) + "\n" * 400_000, "cells"),
        (lambda: build_workbook(Data=[{"XFD": "stray"}, *[[]] * 5000, *TYPED_ROWS]), "cells"),
    ],
)
def test_file_that_exceeds_a_limit_is_rejected(parse_transactions, content, limit):
    with pytest.raises(FileRejectedError, match=limit):
        parse_transactions(content())


@pytest.mark.parametrize("content", [b"%PDF-1.7\n", b"<html><table>", bytes(range(256)) * 9], ids=range(3))
def test_non_tabular_file_is_rejected(parse_transactions, content):
    with pytest.raises(FileRejectedError, match="no table"):
        parse_transactions(content)


def test_tied_sheets_require_the_sheet_setting(parse_transactions):
    content = build_workbook(January=TYPED_ROWS, February=TYPED_ROWS[:2])
    with pytest.raises(FileRejectedError, match="January, February"):
        parse_transactions(content)
    assert len(parse_transactions(content, sheet="February").rows) == 1


def test_typed_values_are_never_ambiguous(parse_transactions):
    rows = [["Date", "Time", "Amount", "Card"], [date(2024, 1, 2), time(9, 30), 1.234, 5142190439]]
    frame = pd.DataFrame(rows[1:], columns=rows[0]).astype({"Card": float})
    for content in (
        build_workbook(Data=rows),
        frame.to_parquet(),
        frame.assign(Amount=Decimal("1.234")).to_parquet(),
    ):
        row = parse_transactions(content, decimal=",").rows.iloc[0]
        assert (row["timestamp"], row["amount"]) == (pd.Timestamp("2024-01-02 09:30Z"), 1.234)
        assert row["account_id"] == "5142190439"


def test_card_numbers_rounded_by_a_workbook_are_rejected(parse_transactions):
    with pytest.raises(FileRejectedError, match="rounded"):
        parse_transactions(
            build_workbook(Data=[["date", "amount", "card"], [date(2024, 1, 2), 1, 4.11111111111111e15]])
        )
