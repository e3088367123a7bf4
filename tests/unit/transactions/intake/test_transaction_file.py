"""Parsing and validation of transaction files."""

import json

import pandas as pd
import pytest

from nightaudit.errors import FileRejectedError
from nightaudit.parsing.quarantine import write_quarantine

HEADER = "transaction_id,timestamp,amount,account_id,type\n"
VALID_CSV = HEADER + "".join(f"t{n},2018-08-08 10:{n:02}:00,{n}.50,A,pos\n" for n in range(30))


def test_ids_are_kept_as_written(parse_transactions):
    ids = ["007", "7", "NA", "null", "1234567890123456789", "12e45", "7.0"]
    rows = parse_transactions(
        HEADER + "".join(f"{identifier},2024-01-15,1,{identifier},\n" for identifier in ids)
    ).rows
    assert rows["transaction_id"].tolist() == rows["account_id"].tolist() == ids
    assert rows["type"].isna().all()


def test_ids_rounded_by_a_spreadsheet_are_rejected(parse_transactions):
    with pytest.raises(FileRejectedError, match=r"(?s)2\.29E\+15.*would merge"):
        parse_transactions(HEADER + "t1,2024-01-15,1,2.29E+15,pos\n")


def test_common_column_names_are_mapped(parse_transactions):
    text = "trans_num,Post Date,Transaction Date,Time,TX_AMOUNT,cc_num,merchant,category,Is Fraud?\n"
    row = parse_transactions(text + "t1,2024-01-17,2024-01-15,09:30,5,42,Shop,food,Yes\n").rows.iloc[0]
    assert row.dropna().tolist() == [
        "t1",
        pd.Timestamp("2024-01-15 09:30Z"),
        5,
        "42",
        "Shop",
        "food",
        5,
        True,
        "2024-01-17",
    ]


@pytest.mark.parametrize("names", ["amount,amt", "Net Amount,Gross Amount", "Amount,Amount"])
def test_two_candidate_amount_columns_are_rejected(parse_transactions, names):
    with pytest.raises(FileRejectedError, match=r"(?s)its amount could be .* or .*columns\.amount"):
        parse_transactions(f"date,{names}\n2024-01-15,1,2\n")


def test_missing_column_error_lists_the_existing_columns(parse_transactions):
    with pytest.raises(FileRejectedError, match=r"(?s)no column for timestamp.*When, amount"):
        parse_transactions("When,amount\nMonday,1\n")
    with pytest.raises(FileRejectedError, match='no column "Paid", which is mapped to timestamp'):
        parse_transactions("When,amount\n2024-01-15,1\n", columns={"timestamp": "Paid"})


def test_joined_ids_stay_distinct(parse_transactions):
    text = "date,amount,a,b\n2024-01-15,1,1,23\n2024-01-15,1,12,3\n2024-01-15,1,1+2,3\n2024-01-15,1,1,2+3\n"
    assert parse_transactions(text, columns={"account_id": "a+b"}).rows["account_id"].is_unique


@pytest.mark.parametrize(("debit", "credit"), [("$5.00", "2.00"), ("-5.00", "2.00"), ("5.00", "-2.00")])
def test_amount_is_debit_minus_credit(parse_transactions, debit, credit):
    result = parse_transactions(
        f"Date,Paid out,Paid in\n2024-01-15,{debit},\n2024-01-16,-,{credit}\n2024-01-17,,\n"
    )
    assert result.rows["amount"].tolist() == [5, -2]
    assert result.quarantined["line"].tolist() == [4]


def test_direction_column_sets_the_sign(parse_transactions):
    text = "Datum;Af Bij;Bedrag (EUR)\n20240115;Af;5,00\n20240116;Bij;2,00\n"
    assert parse_transactions(text, columns={"direction": "Af Bij"}).rows["amount"].tolist() == [5, -2]


def test_each_source_has_its_own_mapping_and_inherits_the_rules(parse_transactions):
    amex = {"files": "amex_*", "columns": {"amount": "Charge"}, "spending_is_negative": True}
    settings = {"sources": {"amex": amex}, "max_amount": 10, "columns": {"timestamp": "When"}}
    result = parse_transactions(
        "date,Charge\n2024-01-15,-1\n2024-01-15,-2\n2024-01-15,11\n", "AMEX_1.csv", **settings
    )
    assert (result.source, result.rows["spent"].tolist()) == ("amex", [1, 2])
    assert result.rows["amount"].tolist() == [-1, -2]
    assert parse_transactions("When,amount\n2024-01-15,1\n", **settings).source == "default"


def test_any_number_of_subtotals_and_notes_is_skipped(parse_transactions):
    filler = ",,500.00,,\n,,500.00,A,\nTotal,,500.00,,\n,Subtotal A,500.00,,\nPrinted 2018-08-09\n"
    result = parse_transactions(VALID_CSV + filler * 20)
    assert (len(result.rows), result.skipped, len(result.quarantined)) == (30, 100, 0)


def test_payment_without_a_date_is_not_a_subtotal(parse_transactions):
    text = "date,payee,amount\n" + "2024-01-15,Shop,1\n" * 3 + ",Shop,2\n31/02/2024,TOTAL,3\n,Total,8\n"
    result = parse_transactions(text)
    assert (result.quarantined["line"].tolist(), result.skipped) == ([5, 6], 1)


@pytest.mark.parametrize(
    ("timestamp", "amount", "reason"),
    [
        *(
            ("2018-08-08", invalid, "amount is not a number")
            for invalid in ("inf", "nan", "abc", "", "1e999")
        ),
        ("2018-08-08", "4111111111111111", "implausibly large"),
        ("2099-01-01", "1", "in the future"),
        ("2019-08-08", "1", "far after"),
        ("1900-01-01", "1", "before 1971"),
        ("0001-01-01", "1", "before 1971"),
        ("soon", "1", "not a date"),
    ],
)
def test_invalid_row_is_quarantined_as_written(parse_transactions, timestamp, amount, reason):
    result = parse_transactions(f"{VALID_CSV}bad,{timestamp},{amount},A,pos\n", timezone="America/Toronto")
    (row,) = result.quarantined.to_dict("records")
    assert (row["file"], row["line"], row["timestamp"], row["amount"]) == ("file.csv", 32, timestamp, amount)
    assert reason in row["reason"]
    assert (len(result.rows), result.reasons) == (30, {row["reason"]: 1})


def test_late_rows_are_not_quarantined(parse_transactions):
    assert parse_transactions(VALID_CSV + "late,2016-01-01,1,A,pos\n").quarantined.empty


def test_configured_validation_rules_are_applied(parse_transactions):
    text = (
        VALID_CSV
        + "a,2018-08-08,-1,A,pos\nb,2018-08-08,99,A,pos\nc,2018-08-08,1,A,atm\nd,2018-08-08,1,,pos\n"
    )
    result = parse_transactions(
        text, min_amount=0, max_amount=50, allowed_types=["pos"], required=["account_id"]
    )
    assert result.quarantined["reason"].tolist() == [
        "amount is below min_amount",
        "amount is above max_amount",
        "type is not in allowed_types",
        "account_id is missing",
    ]


def test_too_many_invalid_rows_reject_the_file_without_showing_a_card_number(parse_transactions):
    text = VALID_CSV + "".join(f"b{n},2018-08-08,abc,4111111111111111,pos\n" for n in range(6))
    with pytest.raises(
        FileRejectedError, match=r"(?s)6 of its 36 rows.*not a number, as on line 32"
    ) as error:
        parse_transactions(text)
    assert "4111111111111111" not in str(error.value)
    assert len(parse_transactions(text, max_bad_share=0.2).rows) == 30


def test_max_bad_share_of_zero_allows_no_invalid_row(parse_transactions):
    with pytest.raises(FileRejectedError):
        parse_transactions(VALID_CSV + "b,2018-08-08,abc,A,pos\n", max_bad_share=0)


def test_repeated_id_is_a_duplicate_or_a_conflict(parse_transactions):
    result = parse_transactions(
        VALID_CSV + "t0,2018-08-08 10:00:00,0.50,A,pos\nt1,2018-08-08 10:01:00,9,A,pos\n"
    )
    assert (len(result.rows), result.duplicate, result.quarantined["line"].tolist()) == (29, 1, [3, 33])


def test_ids_that_are_not_unique_can_be_unmapped(parse_transactions):
    text = HEADER + "t1,2024-01-15,1,A,pos\nt1,2024-01-15,2,A,pos\n"
    with pytest.raises(FileRejectedError, match='transaction_id = ""'):
        parse_transactions(text)
    assert len(parse_transactions(text, columns={"transaction_id": ""}).rows) == 2


def test_generated_ids_depend_on_content_and_occurrence(parse_transactions):
    first = parse_transactions("date,amount\n2024-01-15,1.5\n2024-01-15,1.5\n").rows["transaction_id"]
    again = parse_transactions("Amount;Date\n9;16.01.2024\n1,50;15.01.2024\n1,50;15.01.2024\n").rows[
        "transaction_id"
    ]
    # These ids are stored, so they must stay the same from release to release.
    assert first.tolist() == again[1:].tolist() == ["row-b24b0950cbf2ee29-1", "row-b24b0950cbf2ee29-2"]


def test_corrected_quarantine_file_is_read_with_the_formats_of_its_origin(parse_transactions, tmp_path):
    settings = {"sources": {"bank": {"files": "bank_*", "encoding": "cp1250"}}}
    valid_rows = "13/04/2024;1,50;1;Shop;\n" * 3
    text = f"date;amount;card;payee;reason\n{valid_rows}03/04/2024;1,234 oops;007;=Łódź();'+1\n"
    write_quarantine(
        parse_transactions(text.encode("cp1250"), "bank_1.csv", **settings).quarantined, tmp_path / "q.csv"
    )
    written = (tmp_path / "q.csv").read_text(encoding="utf-8")
    assert ",'007,'=Łódź(),''+1" in written

    known_formats = {"bank": {"date_format": "%m/%d/%Y", "decimal": "."}}
    result = parse_transactions(
        written.replace(" oops", ""), "corrected.csv", known=known_formats, **settings
    )
    assert result.source == "bank"
    assert result.rows.iloc[0, 1:5].tolist() == [
        pd.Timestamp("2024-04-03", tz="UTC"),
        1.234,
        "007",
        "=Łódź()",
    ]


def test_uncorrected_ragged_row_is_rejected_again(parse_transactions, tmp_path):
    write_quarantine(
        parse_transactions(VALID_CSV + "x,2018-08-08,1,234.50,A,pos\n").quarantined, tmp_path / "q.csv"
    )
    with pytest.raises(FileRejectedError, match="do not line up"):
        parse_transactions((tmp_path / "q.csv").read_bytes())


def test_public_exports_match_their_expected_totals(parse_transactions, public_data):
    for name, case in json.loads((public_data / "exports/expected.json").read_text("utf-8")).items():
        content = (public_data / "exports" / name).read_bytes()
        if "refusal" in case:
            with pytest.raises(FileRejectedError, match=case["refusal"]):
                parse_transactions(content, columns=case["columns"])
            continue
        rows = parse_transactions(content, columns=case["columns"]).rows
        first, last = rows["timestamp"].agg(["min", "max"]).dt.strftime("%F")
        actual = {"rows": len(rows), "total": round(rows["amount"].sum(), 2), "first": first, "last": last}
        assert actual == case["expect"], name


def test_large_file_with_a_few_irregular_rows_keeps_line_numbers_and_values(parse_transactions):
    lines = [f"t{n},2018-08-08 10:00:00,{n % 7},A,pos\n" for n in range(300_000)]
    lines[5], lines[280_000], lines[290_000] = "\n", "x,2018-08-08,1,5,A,pos\n", ",,9,,\n"
    result = parse_transactions(HEADER + "".join(lines))
    assert (len(result.rows), result.skipped) == (299_997, 2)
    assert result.quarantined["line"].tolist() == [280_002]
    assert (result.rows["transaction_id"].str[1:].astype(int) % 7 == result.rows["amount"]).all()
