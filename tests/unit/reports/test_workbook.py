import openpyxl
import pandas as pd
import pytest
from summaries import make_payments

from nightaudit.reports.workbook import write_workbook
from nightaudit.transactions.review.alerts_table import LABEL_CHOICES, build_alerts_table

TEXT_IDS = ["=1+1", "007", "2290000000000000001", "<r><t>x</t></r>", "https://example.invalid/"]


@pytest.fixture
def alerts(masker, tmp_path):
    rows = make_payments(
        5, transaction_id=TEXT_IDS, account_id=list("abcde"), score=[13, 12, 11, 10, 9], type="a\x07b"
    )
    write_workbook(build_alerts_table(rows, rows, masker, "risk"), tmp_path / "alerts.xlsx", LABEL_CHOICES)
    return rows


def read_column_cells(path, name):
    return next(
        column[1:] for column in openpyxl.load_workbook(path).active.columns if column[0].value == name
    )


def test_cells_keep_their_text_number_and_date_types(alerts, tmp_path):
    ids, amounts, times = (
        read_column_cells(tmp_path / "alerts.xlsx", name)
        for name in ("transaction_id", "amount", "timestamp")
    )
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in ids] == [
        (text, "s", None) for text in TEXT_IDS
    ]
    assert [cell.value for cell in amounts] == alerts["amount"].tolist()
    assert [pd.Timestamp(cell.value) for cell in times] == alerts["timestamp"].dt.tz_localize(None).tolist()
