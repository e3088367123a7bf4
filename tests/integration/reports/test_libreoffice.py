"""Edit alerts.xlsx in LibreOffice and read it back as a labels file."""

import os
import shutil
import subprocess

import pandas as pd
import pytest
from summaries import make_payments

from nightaudit.reports.workbook import write_workbook
from nightaudit.settings.sources import LabelSettings
from nightaudit.transactions.history.keys import parse_keys
from nightaudit.transactions.intake.label_file import read_label_file
from nightaudit.transactions.review.alerts_table import LABEL_CHOICES, build_alerts_table

TEXT_IDS = ["=1+1", "007", "2290000000000000001", "<r><t>x</t></r>", "https://example.invalid/"]
MACRO = """<?xml version="1.0" encoding="UTF-8"?>
<script:module xmlns:script="http://openoffice.org/2000/script"
  script:name="Module1" script:language="StarBasic">
Sub Review(address)
  Dim hidden As New com.sun.star.beans.PropertyValue
  hidden.Name = "Hidden"
  hidden.Value = True
  book = StarDesktop.loadComponentFromURL(address, "_blank", 0, Array(hidden))
  book.Sheets(0).getCellRangeByName("B2").String = "fraud"
  book.Sheets(0).getCellRangeByName("B3").String = "false alarm"
  book.Sheets(0).getCellRangeByName("B5").Value = 1
  book.store()
  book.close(True)
End Sub
</script:module>"""


@pytest.fixture
def alerts(masker, tmp_path):
    rows = make_payments(
        5, transaction_id=TEXT_IDS, account_id=list("abcde"), score=[13, 12, 11, 10, 9], type="a\x07b"
    )
    write_workbook(build_alerts_table(rows, rows, masker, "risk"), tmp_path / "alerts.xlsx", LABEL_CHOICES)
    return rows


def test_verdicts_entered_in_libreoffice_are_read_as_labels(alerts, tmp_path):
    if not shutil.which("soffice"):
        fail_or_skip = pytest.fail if os.environ.get("NIGHTAUDIT_REQUIRE_BROWSER") == "1" else pytest.skip
        fail_or_skip("no LibreOffice on the PATH")
    path, profile = tmp_path / "alerts.xlsx", tmp_path / "profile"
    command = ["soffice", "--headless", f"-env:UserInstallation={profile.as_uri()}"]
    subprocess.run([*command, "--terminate_after_init"], check=True, timeout=200)
    (profile / "user/basic/Standard/Module1.xba").write_text(MACRO)
    subprocess.run(
        [*command, f'macro:///Standard.Module1.Review("{path.as_uri()}")'], check=True, timeout=200
    )

    labels = read_label_file(path, LabelSettings(), "UTC", {})
    assert list(parse_keys(labels.fields["key"])) == list(alerts["key"].iloc[[0, 1, 3]])
    assert list(labels.fields["is_fraud"]) == [True, False, True]
    assert not labels.faults.to_numpy().any()
    assert pd.read_excel(path, dtype=object, engine="openpyxl")["transaction_id"].tolist() == TEXT_IDS
