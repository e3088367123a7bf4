import numpy as np
import pandas as pd
import pytest
from car_listings import generate_listings
from hypothesis import given, settings
from hypothesis import strategies as st

from nightaudit.prices.ingestion.car_layout import Layout
from nightaudit.prices.ingestion.relisting import FileListings, find_superseded_lines
from nightaudit.settings.prices import PriceSettings

CARS, OTHER_CARS = generate_listings(200), generate_listings(200, seed=1)
PERMUTATION = np.random.default_rng(0).permutation(200)
IDS = {
    "VIN": [f"WAUZZZ8V{number:09}" for number in PERMUTATION],
    "stock_id": PERMUTATION + 1,
    "registration": [f"AB{number:03} CDE" for number in PERMUTATION],
}


def find_relisted_rows(*files, is_correction=False, **overrides):
    """Return, for each of `files`, the indices of the rows that a later file lists again."""
    cells = [file.reset_index(drop=True).astype("str").fillna("") for file in files]
    price_settings = PriceSettings(**overrides)
    inferred_layout = Layout.infer(cells[0], price_settings)
    listings = [
        FileListings.from_cells(
            file_cells, inferred_layout, inferred_layout.apply_settings(price_settings), is_correction
        )
        for file_cells in cells
    ]
    return [list(lines) for lines in find_superseded_lines(listings)]


def reduce_prices(cars):
    return cars.assign(price=cars.price - 250)


def test_overlapping_exports_keep_the_latest_listing_of_each_car():
    files = CARS[:100], reduce_prices(CARS[30:130])[::-1], CARS[60:160]
    assert find_relisted_rows(*files) == [list(range(30, 100)), list(range(70)), []]


def test_a_subset_overlaps_its_superset_in_either_order():
    assert find_relisted_rows(CARS[:40], OTHER_CARS, reduce_prices(CARS)) == [list(range(40)), [], []]
    assert find_relisted_rows(CARS, reduce_prices(CARS[:5])) == [list(range(5)), []]


def test_a_few_equal_rows_in_unrelated_files_are_not_matched():
    assert find_relisted_rows(CARS, pd.concat([OTHER_CARS, CARS[:20]])) == [[], []]


def test_duplicates_within_a_file_are_kept_and_matched_one_to_one():
    with_triplicate, with_duplicate = pd.concat([CARS, CARS[:1], CARS[:1]]), pd.concat([CARS, CARS[:1]])
    old, new = find_relisted_rows(with_triplicate, with_duplicate)
    assert (len(old), new) == (201, [])


def test_with_few_columns_an_overlap_requires_equal_prices():
    cars, other_cars = CARS.drop(columns="mileage"), OTHER_CARS.drop(columns="mileage")
    assert find_relisted_rows(cars, other_cars) == [[], []]
    assert len(find_relisted_rows(cars, cars[::-1])[0]) == 200


@pytest.mark.parametrize("name", IDS)
def test_an_id_matches_despite_changed_mileage_and_a_small_overlap(name):
    cars = CARS.assign(**{name: IDS[name]})
    later_cars = reduce_prices(cars[95:]).assign(mileage=cars.mileage + 40)
    assert find_relisted_rows(cars[:100], later_cars) == [list(range(95, 100)), []]


def test_an_id_matches_even_if_its_role_is_ignore():
    cars = CARS.assign(VIN=IDS["VIN"])
    assert (
        len(find_relisted_rows(cars, cars.assign(mileage=cars.mileage + 1), roles={"vin": "ignore"})[0])
        == 200
    )


def test_different_ids_never_match_and_blank_ids_match_by_features():
    cars = CARS.assign(VIN=IDS["VIN"])
    later_cars = cars.assign(VIN=["NEW" + vin for vin in cars.VIN[:10]] + [""] * 10 + list(cars.VIN[20:]))
    assert find_relisted_rows(cars, later_cars) == [list(range(10, 200)), []]


@pytest.mark.parametrize("name", ["id", "column1", "Unnamed: 0"])
def test_row_numbers_are_not_ids(name):
    def add_row_numbers(cars):
        return cars.assign(**{name: range(len(cars))})

    assert find_relisted_rows(add_row_numbers(CARS), add_row_numbers(OTHER_CARS)) == [[], []]
    assert find_relisted_rows(add_row_numbers(CARS), add_row_numbers(CARS[50:])) == [list(range(50, 200)), []]


def test_an_id_that_is_reused_for_another_car_replaces_nothing():
    cars = CARS.assign(VIN=IDS["VIN"])
    assert find_relisted_rows(cars, cars[:1].assign(model="Van", year=1999, mileage=1, colour="white")) == [
        [],
        [],
    ]


def test_stock_numbers_that_restart_in_each_file_do_not_match():
    numbers = [f"S{number:03}" for number in range(200)]
    assert find_relisted_rows(CARS.assign(stock_no=numbers), OTHER_CARS.assign(stock_no=numbers)) == [[], []]


@pytest.mark.parametrize("with_ids", [False, True])
def test_days_in_stock_is_ignored_in_matching(with_ids):
    cars = CARS.assign(days_in_stock=PERMUTATION * 2)
    later_cars = cars.assign(days_in_stock=cars.days_in_stock + 6)
    if with_ids:
        numbers = {"stock_no": range(1000, 1200)}
        cars, later_cars = cars.assign(**numbers), later_cars.assign(**numbers, mileage=cars.mileage + 15)
    assert find_relisted_rows(cars, later_cars) == [list(range(200)), []]


def test_volatile_columns_are_detected_and_ignored_in_matching():
    cars = CARS.assign(views=PERMUTATION * 7, saved=PERMUTATION % 13)
    later_cars = cars.assign(views=cars.views + 30, saved=cars.saved + 1)
    assert find_relisted_rows(
        cars[:150], pd.concat([later_cars[50:140], reduce_prices(later_cars[140:])])
    ) == [
        list(range(50, 150)),
        [],
    ]


def test_different_cars_with_equal_prices_are_not_matched():
    cars, other_cars = CARS.sort_values("price"), OTHER_CARS.sort_values("price")
    assert find_relisted_rows(cars, other_cars.assign(price=cars.price.to_numpy())) == [[], []]


def test_a_row_without_a_price_replaces_nothing():
    assert find_relisted_rows(CARS, CARS.assign(price=["POA", *CARS.price[1:]]))[0] == list(range(1, 200))


def test_corrected_rows_are_not_matched_by_features():
    assert find_relisted_rows(CARS, CARS[:1], is_correction=True) == [[], []]


@settings(derandomize=True, database=None, max_examples=8, deadline=None)
@given(st.lists(st.sets(st.integers(0, 59), min_size=1), max_size=4))
def test_with_ids_every_car_counts_exactly_once_and_in_its_last_file(later_row_sets):
    cars, rows_per_file = CARS.assign(VIN=IDS["VIN"]), [list(range(40)), *map(sorted, later_row_sets)]
    relisted_rows = find_relisted_rows(*(cars.iloc[rows] for rows in rows_per_file))
    remaining_rows = [
        (car, file)
        for file, rows in enumerate(rows_per_file)
        for line, car in enumerate(rows)
        if line not in relisted_rows[file]
    ]
    assert sorted(remaining_rows) == sorted(
        {car: file for file, rows in enumerate(rows_per_file) for car in rows}.items()
    )
