import csv

import pandas as pd
import pytest
from summaries import make_payments, make_transaction_summary

from nightaudit.settings.sources import LabelSettings
from nightaudit.spreadsheet import write_csv
from nightaudit.transactions.history.keys import parse_keys
from nightaudit.transactions.intake.label_file import read_label_file
from nightaudit.transactions.review.alerts_table import build_alerts_table


@pytest.fixture
def round_trip_csv(tmp_path, masker):
    def round_trip_csv(alerts):
        write_csv(build_alerts_table(alerts, alerts, masker, "expected_loss"), tmp_path / "alerts.csv")
        with (tmp_path / "alerts.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return round_trip_csv


@pytest.mark.parametrize("probability", [float("nan"), 0.5])
def test_rows_are_in_queue_order(round_trip_csv, probability):
    rows = make_payments(probability=probability)
    summary = make_transaction_summary(rows)
    table = round_trip_csv(rows[rows["score"] > summary.threshold])
    assert [(row["account_id"], row["transaction_id"]) for row in table] == [
        (entry.account, alert.transaction_id) for entry in summary.queue for alert in entry.alerts
    ]
    assert {row["is_fraud"] for row in table} == {""}


def test_csv_has_byte_order_mark_and_local_timestamps(round_trip_csv, tmp_path):
    [row] = round_trip_csv(
        make_payments(1, timestamp=pd.Timestamp("2026-06-01 09:30:00.5", tz="Europe/London"))
    )
    assert row["timestamp"] == "2026-06-01 09:30:00"
    assert (tmp_path / "alerts.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_formulas_are_escaped_in_every_field(round_trip_csv):
    formula = '=HYPERLINK("x")'
    fields = ["transaction_id", "account_id", "counterparty_id", "type", "reasons"]
    [row] = round_trip_csv(make_payments(1, amount=-5.0, **dict.fromkeys(fields, formula)))
    assert {row[field] for field in fields} == {f"'{formula}"}
    assert float(row["amount"]) == -5


def test_cards_are_masked(round_trip_csv):
    fields = ["account_id", "counterparty_id", "type", "reasons"]
    assert "4111111111111234" not in str(
        round_trip_csv(make_payments(1, **dict.fromkeys(fields, "4111111111111234")))
    )


def test_table_without_alerts_has_only_a_header(round_trip_csv, tmp_path):
    assert round_trip_csv(make_payments().iloc[:0]) == []
    assert "transaction_id" in (tmp_path / "alerts.csv").read_text(encoding="utf-8")


def save_as_csv(table, output_directory):
    table.to_csv(output_directory / "verdicts.csv", sep=";", index=False, encoding="cp1252", decimal=",")
    return output_directory / "verdicts.csv"


def save_as_xlsx(table, output_directory):
    table.to_excel(output_directory / "verdicts.xlsx", index=False)
    return output_directory / "verdicts.xlsx"


@pytest.mark.parametrize("save_table", [save_as_csv, save_as_xlsx])
def test_verdicts_are_read_as_labels_despite_rounded_ids(round_trip_csv, tmp_path, save_table):
    ids = [f"229000000000000000{number}" for number in range(4)]
    alerts = make_payments(4, transaction_id=ids, account_id=list("abcd"), score=[12, 11, 10, 9])
    table = pd.DataFrame(round_trip_csv(alerts)).assign(
        transaction_id=2.29e18, is_fraud=["1", "", "0", "yes"]
    )

    labels = read_label_file(save_table(table, tmp_path), LabelSettings(), "Europe/London", {})

    assert list(parse_keys(labels.fields["key"])) == list(alerts["key"].iloc[[0, 2, 3]])
    assert list(labels.fields["is_fraud"]) == [True, False, True]
    assert labels.fields["known_at"].isna().all()
    assert not labels.faults.to_numpy().any()


def test_extra_columns_are_appended_as_text_and_not_read_as_label_fields(round_trip_csv, tmp_path):
    unreserved = {"Zip": "007", "ratio": "0.8571428571428571", "note": "=1+1", "payer": "4111111111111234"}
    reserved = {"Score": "9", "class": "1", "id": "x", "Reported At": "soon", "row Score": "8", "File": "a"}
    extra_columns = {
        f"row {name}": pd.Categorical([value]) for name, value in (unreserved | reserved).items()
    }
    [row] = round_trip_csv(make_payments(1).assign(**extra_columns))
    names = list(row)[list(row).index("line") + 1 : -2]
    assert names == [*unreserved, *(f"row {name}" for name in reserved)]
    assert [row[name][:9] for name in unreserved] == ["007", "0.8571428", "'=1+1", "•••• 1234"]

    labels = read_label_file(
        save_as_csv(pd.DataFrame([row]).assign(is_fraud="0", payer=""), tmp_path), LabelSettings(), "UTC", {}
    )
    assert labels.fields["is_fraud"].tolist() == [False]
    assert labels.fields["known_at"].isna().all()


def test_probability_and_expected_loss_come_last_and_do_not_collide_with_extra_columns(
    round_trip_csv, tmp_path
):
    extra_columns = {"row probability": "high", "row Expected Loss": "7"}
    alerts = make_payments(2, amount=-80.0, probability=[0.25, float("nan")]).assign(**extra_columns)
    rows = round_trip_csv(alerts)
    assert list(rows[0])[-5:] == ["line", *extra_columns, "probability", "expected_loss"]
    assert [list(row.values())[-4:] for row in rows] == [["high", "7", "0.25", "20.0"], ["high", "7", "", ""]]

    path = save_as_csv(pd.DataFrame(rows).assign(is_fraud=["1", "0"]), tmp_path)
    assert read_label_file(path, LabelSettings(), "UTC", {}).fields["is_fraud"].tolist() == [True, False]
