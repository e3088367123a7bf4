"""Parsing and validation of label files."""

import pandas as pd
import pytest

from nightaudit.errors import FileRejectedError

KEYS = [f"k{n:016x}" for n in range(12)]


def format_as_excel_csv(label_values):
    rows = (
        f"{value};15.01.2024 09:30;1,5;2,29E+15;{key}\r\n"
        for value, key in zip(label_values, KEYS, strict=False)
    )
    return "is_fraud;timestamp;amount;transaction_id;alert_key\r\n" + "".join(rows)


def test_labels_match_by_alert_key_when_excel_has_rounded_the_ids(parse_labels):
    label_values = ["yes", "Y", "x", "1", "TRUE", "Fraud ", "no", "n", "0", "legit", "", "?"]
    result = parse_labels(format_as_excel_csv(label_values), columns={"transaction_id": "Ref"})
    assert result.rows["key"].tolist() == KEYS[:10]
    assert result.rows["is_fraud"].tolist() == [True] * 6 + [False] * 4
    assert result.rows[["transaction_id", "known_at"]].isna().all(axis=None)
    assert result.skipped == 2


def test_file_with_only_blank_labels_is_valid(parse_labels):
    result = parse_labels(format_as_excel_csv(["", ""]))
    assert (len(result.rows), result.skipped) == (0, 2)


def test_invalid_labels_are_quarantined(parse_labels):
    valid_rows = "".join(f"t{n},1,\n" for n in range(5))
    result = parse_labels(
        f"transaction_id,is_fraud,known_at\n{valid_rows}a,maybe,\n,1,\nb,1,soon\n2.29E+15,1,\n"
    )
    assert result.quarantined["line"].tolist() == [7, 8, 9, 10]
    assert len(result.reasons) == 4


def test_later_row_replaces_an_earlier_one_unless_both_have_known_at(parse_labels):
    result = parse_labels("transaction_id,is_fraud,known_at\na,1,\na,0,\nb,1,2024-01-15\nb,0,2024-01-20\n")
    assert (result.rows["is_fraud"].tolist(), result.duplicate) == ([False, True, False], 1)
    assert result.rows["known_at"].iloc[-1] == pd.Timestamp("2024-01-20", tz="UTC")


def test_file_without_a_label_column_requires_lists_of_frauds(parse_labels):
    with pytest.raises(FileRejectedError, match="lists_of_frauds"):
        parse_labels("transaction_id\n007\n8\n")
    rows = parse_labels("transaction_id\n007\n8\n", lists_of_frauds=True).rows
    assert (rows["transaction_id"].tolist(), rows["is_fraud"].all()) == (["007", "8"], True)


def test_ids_written_as_floats_are_read_as_integers(parse_labels):
    assert parse_labels("id,label\n1001.0,1.0\n1002.0,0.0\n").rows["transaction_id"].tolist() == [
        "1001",
        "1002",
    ]
