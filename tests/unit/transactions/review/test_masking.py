import pandas as pd
import pytest
from summaries import make_price_summary, make_transaction_summary

from nightaudit.settings.reports import ReportSettings
from nightaudit.transactions.review.masking import Masker


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111234",
        "4111 1111 1111 1234",
        "4111-1111-1111-1234",
        "4111\N{NO-BREAK SPACE}1111\N{NO-BREAK SPACE}1111\N{NO-BREAK SPACE}1234",
        "3782 822461 11234",
        "60416201234",
        "4111111111111111234",
        "VISA4111111111111234",
        "Refund to 4111 1111 1111 1234, thanks",
    ],
)
def test_only_last_four_digits_remain(masker, text):
    [masked] = masker(pd.Series([text]))
    visible_text, _, _ = masked.partition(" #")
    assert "".join(filter(str.isdigit, visible_text)) == "1234"


def test_values_without_card_numbers_are_unchanged(masker):
    ids = ["007", "12345678", "NA", "Parks department", "************5770", "Invoice 2026-03-04 1200"]
    assert list(masker(pd.Series(ids))) == ids


def test_cards_with_equal_last_digits_get_distinct_tags(masker):
    cards = pd.Series([f"4111{number:08}1234" for number in range(2000)])
    assert masker(cards).is_unique


def test_tag_depends_on_digits_and_salt(masker):
    card = pd.Series(["4111111111111234", "4111 1111 1111 1234"])
    assert masker(card).nunique() == 1
    assert Masker(b"another", ReportSettings())(card)[0] != masker(card)[0]


def test_null_values_stay_null(masker):
    assert masker(pd.Series([None, None])).isna().all()


def mask_transaction_id(masker, identifier, account="a"):
    rows = pd.DataFrame({"transaction_id": ["1", identifier], "account_id": [None, account]}, index=[7, 7])
    return masker.mask_table(rows)["transaction_id"].iloc[1]


@pytest.mark.parametrize(
    ("identifier", "account", "expected"),
    [
        ("TX-4111111111111111-7", "a", "TX-{}-7"),
        ("4111111111111111_20260304", None, "{}_20260304"),
        ("pos/2026/4111.1111.1111.1111/7", "a", "pos/2026/{}/7"),
        ("1234 4111 1111 1111 1111 07", "a", "1234 {} 07"),
        ("4111111111111111", "4111111111111111", "{}"),
        ("T0941111111111111110007", "4111 1111 1111 1111", "T09{}0007"),
        ("T4111-1111-1111-1111x", "VISA4111111111111111", "T{}x"),
        ("4111111111111111x4111 1111 1111 1111", "4111111111111111", "{0}x{0}"),
    ],
)
def test_id_containing_account_card_or_delimited_valid_card_is_masked(masker, identifier, account, expected):
    assert mask_transaction_id(masker, identifier, account) == expected.format(
        masker(pd.Series(["4111111111111111"]))[0]
    )


@pytest.mark.parametrize("account", ["a", "5555555555554444", "12345"])
@pytest.mark.parametrize(
    "identifier",
    [
        "4111111111111111",
        "TX4111111111111111",
        "TX-4111111111111112",
        "TX-20260304123457",
        "TX-1772616600000001",
        "41111111-1111-1111-a111-123456789012",
        "row-4111111111111111-1",
    ],
)
def test_other_ids_are_unchanged(masker, identifier, account):
    assert mask_transaction_id(masker, identifier, account) == identifier


def test_text_columns_and_column_names_are_masked(masker):
    card = "4111.1111.1111.1234"
    rows = pd.DataFrame({"new": [card], f"row {card}": pd.Categorical([card]), "key": [4111111111111234]})
    [expected] = masker(pd.Series([card]))
    assert masker.mask_table(rows).to_dict("list") == {
        "new": [expected],
        f"row {expected}": [expected],
        "key": [*rows.key],
    }


def test_all_summary_fields_are_masked():
    for summary in (
        make_transaction_summary(text="4111 1111 1111 1234"),
        make_price_summary(text="4111 1111 1111 1234"),
    ):
        assert "1111 1111" not in summary.model_dump_json()


def test_masking_can_be_disabled():
    masker = Masker(b"salt", ReportSettings(mask_cards=False))
    assert masker(pd.Series(["4111111111111234"]))[0] == "4111111111111234"
