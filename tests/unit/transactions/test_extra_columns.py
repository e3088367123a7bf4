import numpy as np
import pandas as pd
import pytest

from nightaudit.transactions.extra_columns import ExtraColumn, infer_columns, parse_numeric_column

ROW_COUNT = 600
TIMESTAMPS = pd.date_range("2026-01-01", periods=ROW_COUNT, freq="h", tz="UTC")


def sample_values(values):
    return np.random.default_rng(0).choice(np.array(list(values), dtype=object), ROW_COUNT)


def infer_column(name, values, dtype="category", **role_overrides):
    cells = pd.Series(values, dtype="str").astype(dtype)
    rows = pd.DataFrame({"timestamp": TIMESTAMPS, "amount": 1.0, f"row {name}": cells})
    (column,) = infer_columns(rows.sample(frac=1, random_state=0), role_overrides)
    return column


@pytest.mark.parametrize("dtype", ["category", "str"])
@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("logins", [*range(90), "n/a", None], "number"),
        ("fee", [f"{cents / 100:.2f} €".replace(".", ",") for cents in range(400)], "number"),
        ("id_01", range(-50, 50), "number"),
        ("paid", range(100), "number"),
        ("payments_per_card", range(100), "number"),
        ("channel", ["web", "app", "shop"], "category"),
        ("currency", ["GBP", "EUR"], "category"),
        ("matched", ["T", "F"], "category"),
        ("flag", ["1", None], "category"),
        ("mcc", [5411, 5812, 7995], "category"),
        ("device", [f"d{n}" for n in range(500)], "identifier"),
        ("origin", [f"10.20.{n}.7" for n in range(10, 99)], "identifier"),
        ("cardBin", range(400_000, 400_100), "identifier"),
        ("Zip", [f"{n}.0" for n in range(91_700, 91_800)], "identifier"),
        ("area", [f"{n:05}" for n in range(100)], "identifier"),
        ("contact", range(447_700_900_000, 447_700_900_100), "identifier"),
    ],
)
def test_role_is_inferred_from_name_and_values(name, values, role, dtype):
    column = infer_column(name, sample_values(values), dtype)
    assert (column.name, column.role) == (name, role)


@pytest.mark.parametrize(
    ("name", "values", "expected_reason"),
    [
        ("note", [None] * ROW_COUNT, "empty"),
        *[
            ("disputed", sample_values([*TIMESTAMPS[::30].strftime(date_format), *[None] * 200]), "dates")
            for date_format in (
                "%F",
                "%F %T",
                "%d/%m/%y",
                "%m-%d-%Y",
                "%d-%b-%y",
                "%B %d, %Y",
                "%Y%m%d",
                "%H:%M",
            )
        ],
        ("disputed_at", sample_values(range(46_020, 46_060)), "dates"),
        ("receipt", [f"x{n * 7919 % 1009}" for n in range(ROW_COUNT)], "ids"),
        ("order_id", [n * 7919 % 100_003 for n in range(ROW_COUNT)], "ids"),
        ("comment", sample_values([f"{n} words and more " * 5 for n in range(9)]), "free text"),
        ("n", range(ROW_COUNT), "rises"),
        ("place", [n % 200 for n in range(ROW_COUNT)], "rises"),
        ("batch", [n // 24 for n in range(ROW_COUNT)], "rises"),
        ("Class", sample_values("0001"), "label"),
        ("g", sample_values(["M", "F", None]), "sex"),
    ],
)
def test_unusable_column_is_ignored_with_a_reason(name, values, expected_reason):
    column = infer_column(name, values)
    assert column.role == "ignore"
    assert expected_reason in column.why


def test_values_increasing_only_in_newest_rows_are_not_a_counter():
    assert infer_column("attempts", [0] * (ROW_COUNT - 40) + list(range(40))).role == "number"


PROTECTED_NAMES = (
    "age customerAge CUSTAGE age_group cardholder_age card_holder_age cust_gender Sex dob birth_year "
    "Alter Âge edad leeftijd race ethnicity Religion nationality Staatsangehörigkeit citizenship "
    "sexe is_female Geburtsjahr"
)
UNPROTECTED_NAMES = (
    "account_age_days cardAge device_age customer_account_age email_age Kontoalter average usage language "
    "trace mileage essex international alternative"
)


@pytest.mark.parametrize("name", PROTECTED_NAMES.split())
def test_protected_attribute_is_ignored_unless_overridden(name):
    assert infer_column(name, sample_values(range(18, 90))).why.startswith("a person's")
    assert (
        infer_column(name, sample_values(range(18, 90)), **{name.upper().replace("_", " "): "number"}).role
        == "number"
    )


@pytest.mark.parametrize("name", UNPROTECTED_NAMES.split())
def test_names_resembling_protected_attributes_are_used(name):
    assert infer_column(name, sample_values(range(18, 90))).role != "ignore"


@pytest.mark.parametrize(
    ("values", "grouped_number"), [(["1,5", "20,25"], "1.234"), (["1.5", "20.25"], "1,234")]
)
def test_cell_is_parsed_independently_of_other_cells(values, grouped_number):
    column = ExtraColumn.model_validate_json(infer_column("fee", sample_values(values)).model_dump_json())
    cells = ["1,5", "1.5", grouped_number, "5 DR", "5 CR", "(2)", "12 %", "1e3", "1e999", "abc", None]
    expected = [1.5, 1.5, 1234, 5, -5, -2, 12, 1000, np.nan, np.nan, np.nan]
    np.testing.assert_array_equal(parse_numeric_column(pd.Series(cells, dtype="category"), column), expected)
    individual_values = [parse_numeric_column(pd.Series([cell], dtype="str"), column)[0] for cell in cells]
    np.testing.assert_array_equal(individual_values, expected)
    assert len(parse_numeric_column(pd.Series([], dtype="category"), column)) == 0
