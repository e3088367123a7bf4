import numpy as np
import pandas as pd
import pytest
from car_listings import generate_listings, generate_named_listings
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.demo.cars import generate_cars
from nightaudit.errors import FileRejectedError
from nightaudit.parsing.file_checks import EmptyFileError
from nightaudit.prices.ingestion.car_file import read_car_file
from nightaudit.prices.ingestion.cell_parsing import parse_categories, parse_prices, parse_quantities
from nightaudit.prices.ingestion.validation import validate_cars
from nightaudit.schemas.cars import build_car_schema
from nightaudit.settings.prices import PriceSettings


def validate_path(path, first_file=None, **overrides):
    price_settings = PriceSettings(**overrides)
    file = read_car_file(path, price_settings)
    return validate_cars(file, first_file and first_file.cars.layout, price_settings, build_car_schema)


@pytest.fixture
def validate_content(tmp_path):
    def validate_content(content, first_file=None, **overrides):
        csv_text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "cars.csv").write_text(csv_text, encoding="utf-8")
        return validate_path(tmp_path / "cars.csv", first_file, **overrides)

    return validate_content


def make_cells(*cells):
    return pd.Series(cells, dtype="str")


def replace_cells(frame, **changes):
    """Return a copy of `frame` with each of `changes`, given as `column=(row, value)`, applied."""
    frame = frame.astype(object)
    for column, (row, cell) in changes.items():
        frame.loc[row, column] = cell
    return frame


@pytest.mark.parametrize(
    ("cells", "prices"),
    [
        (["£8,000", " £13,400"], [8000, 13400]),
        (["12.500", "9.999"], [12500, 9999]),
        (["12.500,50 €", "900 €"], [12500.5, 900]),
        (["16500.0", "12k", "5.5 Lakh"], [16500, np.nan, np.nan]),
    ],
)
def test_only_plain_amounts_are_parsed_as_prices(cells, prices):
    np.testing.assert_array_equal(parse_prices(make_cells(*cells)), prices)


def test_a_quantity_in_another_unit_is_nan():
    np.testing.assert_array_equal(
        parse_quantities(make_cells("1248 CC", "998cc", "1.2 L"), "cc", None), [1248, 998, np.nan]
    )
    np.testing.assert_array_equal(parse_quantities(make_cells("38,852", "45k"), "", None), [38852, np.nan])


@pytest.mark.parametrize(("expected_magnitude", "value"), [(1.6, 1.498), (20_000, 1498)])
def test_an_ambiguous_number_is_resolved_by_the_expected_magnitude(expected_magnitude, value):
    assert parse_quantities(make_cells("1.498"), "", expected_magnitude).tolist() == [value]


@settings(derandomize=True, database=None, max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=6), st.sampled_from(",. "))
def test_integer_prices_round_trip_with_any_thousands_separator(prices, mark):
    assert parse_prices(make_cells(*(f"{price:,}".replace(",", mark) for price in prices))).tolist() == prices


def test_categories_are_normalized():
    assert parse_categories(make_cells(" Fiesta", "ＦIESTA.", "3.0", "?")).tolist() == [
        "fiesta",
        "fiesta",
        "3",
        "",
    ]


def test_roles_are_inferred_and_ids_and_free_text_are_ignored(validate_content):
    cars = generate_listings(60).assign(
        engine="1248 CC",
        listing_id=np.arange(60) * 7919,
        advert=[f"One owner, viewing number {number}" for number in range(60)],
        listed="2026-03-01",
        predicted_price=1000,
    )
    validated = validate_content(cars.rename(columns={"price": "Price (£)"}).to_csv())
    assert validated.cars.layout.roles == {
        "Price (£)": "price",
        "column1": "left out (an id)",
        "model": "category",
        "year": "number",
        "mileage": "number",
        "colour": "category",
        "engine": "number",
        "listing_id": "left out (an id)",
        "advert": "left out (ids or free text)",
        "listed": "left out (dates)",
        "predicted_price": "left out (a prediction)",
    }
    assert set(validated.cars.features.engine) == {1248}


def test_settings_override_the_roles_and_the_price_column(validate_content):
    cars = generate_listings(40).rename(columns={"price": "Asking"})
    with pytest.raises(FileRejectedError, match="price_column"):
        validate_content(cars)
    validated = validate_content(cars, price_column="asking", roles={"Year": "category", "colour": "ignore"})
    assert list(validated.cars.features.dtypes.astype(str).items()) == [
        ("model", "str"),
        ("year", "str"),
        ("mileage", "float64"),
    ]


def test_every_row_is_accounted_for(validate_content):
    cars = replace_cells(
        replace_cells(generate_listings(100), price=(0, "?"), mileage=(1, "lots"), year=(2, "?")),
        price=(3, "-5"),
    )
    validated = validate_content(
        replace_cells(cars, price=(4, "POA")).to_csv(index=False)
        + "Hatch,2020,1,red,9000,x\n,,,,\nTotal,,,,5\n"
    )
    assert (validated.read_count, len(validated.cars), validated.unpriced_count, validated.skipped_count) == (
        103,
        97,
        2,
        4,
    )
    assert validated.quarantined[["line", "reason"]].to_numpy().tolist() == [
        [5, "the price is not a positive sum"],
        [102, "its fields do not line up with the header"],
    ]


def test_a_later_file_must_match_the_layout_of_the_first(validate_content):
    first_file = validate_content(generate_listings(40))
    with pytest.raises(FileRejectedError, match='lacks the column "mileage"'):
        validate_content(generate_listings(40).drop(columns="mileage"), first_file)
    with pytest.raises(FileRejectedError, match="year is not a number"):
        validate_content(generate_listings(40).assign(year="recent"), first_file)
    reordered = validate_content(generate_listings(40).rename(columns=str.upper).iloc[:, ::-1], first_file)
    pd.testing.assert_frame_equal(reordered.cars.frame, first_file.cars.frame)


def test_a_file_without_any_price_is_empty(validate_content):
    with pytest.raises(EmptyFileError, match="none of its 40 rows"):
        validate_content(generate_listings(40).assign(price="?"))


def test_auto_price_is_detected_by_its_header_and_range_checked(validate_content):
    validated = validate_content(
        replace_cells(generate_cars(60, 0), horsepower=(0, 9000), make=(1, "audi")).to_csv()
    )
    features = validated.cars.features
    assert (features.shape[1], len(features.select_dtypes("str").columns)) == (24, 10)
    assert list(validated.reason_counts) == [
        "horsepower is not between 10 and 1,500",
        "make is not a number code",
    ]


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("auto_price", (194, 194, 0, 0)),
        ("Automobile_data", (205, 201, 4, 0)),
        ("unclean_focus", (5604, 5548, 0, 0)),
    ],
)
def test_public_tables_are_read_without_settings(public_data, name, expected_counts):
    validated = validate_path(public_data / "prices" / f"{name}.csv")
    assert (
        validated.read_count,
        len(validated.cars),
        validated.unpriced_count,
        len(validated.quarantined),
    ) == expected_counts


def test_cells_in_another_unit_become_missing_and_keep_their_rows(validate_content):
    cars = generate_listings(60).assign(
        economy=[f"{10 + n}.5 {'kmpl' if n % 4 else 'km/kg'}" for n in range(60)]
    )
    validated = validate_content(replace_cells(cars, year=(7, "2 gx")))
    assert (len(validated.cars), validated.unparsed_counts) == (60, {"year": 1, "economy": 15})


def test_selling_price_and_postal_code_are_recognized(validate_content):
    cars = (
        generate_listings(60)
        .rename(columns={"price": "selling_price"})
        .assign(postalCode=np.arange(60) * 97 + 10_115)
    )
    first_file = validate_content(cars)
    assert (
        first_file.cars.layout.roles.items() >= {"selling_price": "price", "postalCode": "category"}.items()
    )
    assert len(validate_content(cars.rename(columns={"selling_price": "price"}), first_file).cars) == 60


def test_prices_in_another_currency_need_a_rate(validate_content):
    mixed_currencies = "year,price\n2016,$8000\n2017,₴400000\n"
    with pytest.raises(FileRejectedError, match=r"(?s)mixes currencies: \$, UAH.*\[prices\]"):
        validate_content(mixed_currencies)
    assert validate_content(mixed_currencies, rates={"UAH": 0.025}).cars.price.tolist() == [8000, 10_000]
    with pytest.raises(FileRejectedError, match="other currencies than EUR: PLN"):
        validate_content(
            "year,price,unit\n2016,8000,PLN\n", validate_content("year,price,unit\n2016,8000,EUR\n")
        )


def test_a_later_file_reclassifies_names_as_a_category_but_not_license_plates(validate_content):
    cars = generate_named_listings(300).assign(plate=[f"AB{number:03} CDE" for number in range(300)])
    first_file = validate_content(
        cars[:40].assign(name=[f"Make{number} Model{number}" for number in range(40)])
    )
    assert not {"name", "plate"} & set(first_file.cars.features)
    assert set(validate_content(cars[:10], first_file).cars.features) == set(first_file.cars.features)
    assert set(validate_content(cars, first_file).cars.features) == {"name", *first_file.cars.features}
