"""Test the rules on a stored history, including against a pandas reference implementation."""

import shutil

import pandas as pd
import pytest
from ingestion import run_ingestion

from nightaudit.storage.run import begin_run
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.review.scored import find_pending_rule_hits
from nightaudit.workers import Workers

HEADER = "transaction_id,timestamp,amount,account_id,Merchant Name,Cost Centre\n"


def ingest_and_find_hits(workspace, rows=None):
    """Ingest `rows`, and return the hits among them joined with their full rows, and the warnings."""
    name = f"{len(list(workspace.get_inbox_directory('transactions').iterdir()))}.csv"
    run_ingestion(workspace, {name: HEADER + "\n".join(rows)} if rows else None)
    with begin_run(workspace.root, "transactions") as run:
        hits, history = find_pending_rule_hits(run, Workers()), History(run.ledger)
        run.ledger.execute("UPDATE batches SET scored_by = 'none'")
        run.ledger.connection.commit()
        keys = hits.table["key"].to_numpy()
        return hits.table.merge(history.read_full_rows(history.find_parts(keys), keys)), hits.warnings


def find_hit_ids(workspace, *rows):
    return "".join(sorted(ingest_and_find_hits(workspace, rows)[0]["transaction_id"]))


def write_rule_settings(workspace, text, preamble=""):
    workspace.settings_file.write_text(f'{preamble}\n[[rules]]\nname = "R"\n{text}')


def test_group_spans_runs_but_only_new_payments_are_hits(workspace):
    write_rule_settings(workspace, 'test = "duplicate"\nwithin_days = 7')
    assert find_hit_ids(workspace, "a,2026-03-10,50,1,Inn,", "b,2026-03-10,50,2,Inn,") == ""
    hits, _ = ingest_and_find_hits(workspace, ["c,2026-03-17,50,1,Inn,", "d,2026-03-18,50,2,Inn,"])
    assert hits[["transaction_id", "finding"]].to_numpy().tolist() == [
        ["c", "2 payments of 50.00 to this counterparty within 7 days"]
    ]
    assert find_hit_ids(workspace, "e,2026-03-03,50,2,Inn,") == "e"


def test_split_total_spans_history_chunks(workspace, monkeypatch):
    monkeypatch.setattr("nightaudit.transactions.history.files.MAX_CHUNK_ROWS", 1)
    write_rule_settings(
        workspace, 'test = "split"\nlimit = 100\nwithin_days = 30\nunless = { "Cost Centre" = "Own" }'
    )
    earlier = ["a,2026-03-01,40,1,Inn,", "b,2026-03-05,40,1,Inn,", "c,2026-03-09,40,1,Inn,Own"]
    assert find_hit_ids(workspace, *earlier, "d,2026-03-09,40,2,Inn,", "e,2026-03-10,40,1,Pub,") == ""
    hits, _ = ingest_and_find_hits(workspace, ["f,2026-03-20,40,1,Inn,", "g,2026-03-20,40,2,Inn,"])
    assert hits["finding"].tolist() == ["3 payments to this counterparty within 30 days come to 120.00"]


def test_refunds_and_payments_without_counterparty_are_not_grouped(workspace):
    write_rule_settings(workspace, 'test = "duplicate"')
    rows = [("Inn", 5), ("Inn", 5), ("Inn", -6), ("Inn", -6), ("", 7), ("", 7), ("Pub", 8), ("Bar", 9)]
    assert (
        find_hit_ids(
            workspace,
            *(f"{n},2026-03-10,{amount},1,{merchant}," for n, (merchant, amount) in enumerate(rows)),
        )
        == "01"
    )


def test_counterparty_is_new_until_any_account_has_paid_it(workspace):
    write_rule_settings(workspace, 'test = "new_counterparty"\nmin_amount = 100')
    assert (
        find_hit_ids(workspace, "a,2022-03-10,5,1,Inn,", "b,2022-03-10,-5,1,Pub,", "c,2022-03-11,500,1,Bar,")
        == "c"
    )
    assert (
        find_hit_ids(
            workspace, *(f"{merchant[0]},2026-03-10,500,2,{merchant}," for merchant in ("Inn", "Pub", "Bar"))
        )
        == "P"
    )


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("min_amount = 20\nmax_amount = 30", "bc"),
        ('weekdays = ["Sat", "Sun"]', "bc"),
        ('matches = { "MERCHANT NAME" = "(?i)inn", cost_centre = "^P" }', "a"),
        ('unless = { counterparty_id = "Pub", "Cost Centre" = "^$" }', "ad"),
        ("matches = { amount = '\\.50$', timestamp = ' 00:' }", "d"),
        ("matches = { 'Cost Centre' = '(x+)+y' }", ""),
    ],
)
def test_filters_accept_field_names_and_column_names(workspace, filters, expected):
    write_rule_settings(workspace, filters, preamble='timezone = "Asia/Tokyo"')
    rows = [
        "a,2026-03-13 23:30,10,1,Inn,Parks",
        "b,2026-03-14 00:30,20,1,INN,",
        "c,2026-03-15 23:30,30,1,Pub,P",
    ]
    assert find_hit_ids(workspace, *rows, f"d,2026-03-16 00:30,40.5,1,Bar,{'x' * 200}") == expected


def test_time_column_is_matched_without_the_date(workspace):
    write_rule_settings(workspace, 'matches = { Time = "^0[0-4]" }')
    rows = "transaction_id,Date,Time,amount\na,2026-03-01,02:10:00,5\nb,2026-03-01,12:10:00,6"
    run_ingestion(workspace, {"clock.csv": rows})
    assert find_hit_ids(workspace) == "a"


def test_unknown_column_produces_a_warning(workspace):
    write_rule_settings(workspace, 'unless = { "Cost Center" = "Parks" }')
    [warning] = ingest_and_find_hits(workspace, ["a,2026-03-13,10,1,Inn,Parks"])[1]
    assert warning.startswith('The rule "R" searches the column "Cost Center", which is missing')


COUNCIL_RULES = """
rules = [
  { name = "twice", test = "duplicate", within_days = 7, min_amount = 50 },
  { name = "twice by anyone", test = "duplicate", across_accounts = true },
  { name = "split", test = "split", limit = 500, unless = { "MERCHANT NAME" = "(?i)hotel|rail" } },
  { name = "slow split", test = "split", limit = 1000, within_days = 3 },
  { name = "new", test = "new_counterparty", min_amount = 100 },
  { name = "weekend", weekdays = ["Sat", "Sun"], max_amount = 200, matches = { Directorate = "(?i)school" } },
]
"""


def read_council_file(path):
    table = pd.read_csv(
        path, sep=None, engine="python", dtype="str", encoding="latin-1", skip_blank_lines=False
    )
    table = table.rename(columns=str.strip)
    amounts = table.get("BILLING GROSS AMT", table["ORIGINAL GROSS AMT"])
    rows = {
        "row": [(path.name, line) for line in table.index + 2],
        "date": pd.to_datetime(table["TRANS DATE"], format="%d/%m/%y"),
        "amount": amounts.str.replace(r"[^\d.-]", "", regex=True).astype(float),
        "card": table["CARD NUMBER"].str.strip(),
        "merchant": table["MERCHANT NAME"].str.strip(),
        "directorate": table["Directorate"],
    }
    return pd.DataFrame(rows).dropna(subset="date").query("amount > 0")


def compute_expected_hits(rows):
    def join_pairs(rows, key_columns, days):
        rows = rows.dropna(subset="merchant")
        pairs = rows.merge(rows, on=key_columns, suffixes=("", "_other"))
        return pairs[(pairs.date_other - pairs.date).dt.days.between(*days)]

    def find_duplicates(rows, key_columns, days):
        return (
            join_pairs(rows, [*key_columns, "merchant", "amount"], (-days, days))
            .query("row != row_other")
            .row
        )

    def find_splits(rows, limit, days):
        rows_under_limit = rows[rows.amount <= limit]
        starts = rows_under_limit.drop_duplicates(["card", "merchant", "date"]).row
        periods = join_pairs(rows_under_limit, ["card", "merchant"], (0, days))[
            lambda pairs: pairs.row.isin(starts)
        ]
        return periods.row_other[periods.groupby("row").amount_other.transform("sum").round(2) > limit]

    weekend = rows[(rows.date.dt.day_of_week >= 5) & (rows.amount <= 200)]
    return {
        "twice": find_duplicates(rows[rows.amount >= 50], ["card"], 7),
        "twice by anyone": find_duplicates(rows, [], 0),
        "split": find_splits(rows[~rows.merchant.str.contains("(?i)hotel|rail")], 500, 0),
        "slow split": find_splits(rows, 1000, 3),
        "new": rows.row[(rows.date == rows.groupby("merchant").date.transform("min")) & (rows.amount >= 100)],
        "weekend": weekend.row[weekend.directorate.str.contains("(?i)school")],
    }


def test_hits_on_council_data_match_pandas_reference(workspace, public_data):
    workspace.settings_file.write_text(COUNCIL_RULES)
    paths, ingested_tables = sorted((public_data / "council").glob("*.csv.gz")), []
    for run_paths in paths[:8], paths[8:9], paths[9:]:
        for path in run_paths:
            shutil.copy(path, workspace.get_inbox_directory("transactions"))
        new_rows = pd.concat(map(read_council_file, run_paths))
        ingested_tables.append(new_rows)
        hits, warnings = ingest_and_find_hits(workspace)
        hits["row"] = list(zip(hits.file.str.removeprefix("inbox/transactions/"), hits.line, strict=True))
        assert warnings == []
        for name, rows in compute_expected_hits(pd.concat(ingested_tables, ignore_index=True)).items():
            assert set(hits.row[hits.rule == name]) == set(rows) & set(new_rows.row), name
    assert hits.rule.nunique() == 6
