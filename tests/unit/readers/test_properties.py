import contextlib
import csv
import io
from datetime import datetime

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.errors import FileRejectedError
from nightaudit.spreadsheet import unescape_cells, write_csv

fast_settings = settings(derandomize=True, database=None, deadline=None, max_examples=60)

DATE_FORMATS = [
    "%Y-%m-%dT%H:%M:%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%d.%m.%Y %X",
    "%d %b %Y %X",
]
NUMBER_FORMATTERS = [
    lambda value: f"{value:.2f}",
    lambda value: f"£{value:,.2f}",
    lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda value: f"({-value:,.2f})" if value < 0 else f"{value:,.2f}",
    lambda value: f"{value:,.2f}".replace(",", " ").replace(".", ","),
]
payments = st.tuples(
    st.datetimes(datetime(2000, 1, 1), datetime(2024, 1, 1)).map(lambda time: time.replace(microsecond=0)),
    st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    st.sampled_from(["007", "NA", "Café Müller", "Smith, Jones; Co", 'The "Crown"', "a|b", "two\nlines"]),
)


@fast_settings
@given(
    rows=st.lists(payments, min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Payments, all cards"], []], [["Account", "12345"], ["From", "1 May"]]]),
    date=st.sampled_from(DATE_FORMATS),
    number=st.sampled_from(NUMBER_FORMATTERS),
)
def test_any_dialect_parses_to_the_same_rows_or_is_rejected_as_ambiguous(
    parse_transactions, rows, delimiter, quoting, ending, encoding, title, date, number
):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([*title, ["Date", "Amount", "Payee"]])
    writer.writerows((time.strftime(date), number(amount), payee) for time, amount, payee in rows)
    try:
        actual = parse_transactions(text.getvalue().encode(encoding)).rows
    except FileRejectedError as error:
        assert "read two ways" in str(error)
        assert date in DATE_FORMATS[1:4] and all(time.day <= 12 for time, _, _ in rows)
    else:
        times = actual["timestamp"].dt.tz_localize(None)
        assert list(zip(times, actual["amount"], actual["counterparty_id"], strict=True)) == rows


lines = st.lists(
    st.sampled_from(["", "t1", "t2", "2024-01-15", "2099-01-01", "1.50", "7", "abc", "Total"]), max_size=4
) | st.tuples(st.sampled_from(["", "t1", "t2"]), st.just("2024-01-15"), st.sampled_from(["1.50", "7"]))


@fast_settings
@given(st.lists(lines.map(",".join), max_size=20))
def test_every_row_is_accounted_for(parse_transactions, lines):
    text = "\n".join(["transaction_id,date,amount", "t0,2024-01-15,1.50", *lines]) + "\n"
    checked = parse_transactions(text, max_bad_share=1)
    assert checked.read == len(lines) + 1
    assert checked.read == len(checked.rows) + checked.duplicate + len(checked.quarantined) + checked.skipped
    assert checked.rows["transaction_id"].is_unique


@fast_settings
@given(st.lists(st.text(',;"\n\r 01.-:/aé\x00', max_size=12) | st.just("2024-01-15,1\n"), max_size=6))
def test_random_text_is_rejected_or_parsed_without_a_crash(parse_transactions, pieces):
    with contextlib.suppress(FileRejectedError):
        checked = parse_transactions("date,amount\n" + "".join(pieces))
        assert checked.rows[["timestamp", "amount"]].notna().all(axis=None)


@fast_settings
@given(st.lists(st.text("'=+-@ \t01a.", min_size=1, max_size=4), min_size=1, max_size=20))
def test_escaped_text_starts_no_formula_and_round_trips(write_file, texts):
    write_csv(pd.DataFrame({"n": 1, "text": texts}), path := write_file(""), keep_digits=True)
    written = pd.read_csv(path, dtype="str", keep_default_na=False)["text"]
    assert not (written.str.match(r"\t|\s*[=+@-]") & ~written.str.fullmatch(r"-[\d.]+")).any()
    assert unescape_cells(written).tolist() == texts
