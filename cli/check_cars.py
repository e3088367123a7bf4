"""`check prices`: parses and validates a car file as a run would."""

from pathlib import Path

from nightaudit.errors import UsageError
from nightaudit.parsing.cells import format_for_message
from nightaudit.prices.ingestion.car_file import read_car_file
from nightaudit.prices.ingestion.stored_cars import get_required_layout
from nightaudit.prices.ingestion.validation import validate_cars
from nightaudit.reports.formatting import format_money
from nightaudit.settings.prices import PriceSettings
from nightaudit.spreadsheet import write_csv
from nightaudit.storage.ledger import read_ledger_if_exists
from nightaudit.workspace import Workspace

from ..schemas.cars import build_car_schema
from .check_output import PREVIEW_ROW_COUNT, print_key_values, print_quarantined_rows, print_rows
from .options import out

PREVIEW_COLUMN_COUNT = 5


def check_cars(
    name: str,
    path: Path,
    workspace: Workspace,
    settings: PriceSettings,
    mapping: dict[str, str],
    output: Path | None,
) -> None:
    if set(mapping) - {"price"} or "" in mapping.values():
        raise UsageError(
            "For prices, --column takes only price=NAME. Other columns have `roles` in the settings."
        )
    settings = settings.model_copy(update={"price_column": mapping.get("price", settings.price_column)})
    file = read_car_file(path, settings)
    validated = validate_cars(
        file, read_ledger_if_exists(workspace, get_required_layout), settings, build_car_schema
    )
    cars, prices, layout = validated.cars, validated.cars.price, validated.cars.layout
    out.print(f"{format_for_message(name, 200)} can be read: {file.table.format_description}.\n")
    non_record_count = validated.skipped_count - validated.unpriced_count
    row_counts = (
        f"{validated.read_count:,} read: {len(cars):,} accepted, "
        f"{len(validated.quarantined):,} quarantined, "
        f"{validated.unpriced_count:,} without a price, {non_record_count:,} skipped as no record"
    )
    price_range = f"from {format_money(prices.min())} to {format_money(prices.max())}"
    median = format_money(prices.median())
    schema = "that of auto_price.csv" if layout.auto_price else "inferred from the first file"
    unparsed_line = (
        [("Unreadable", f"{validated.unparsed_description}, taken as unknown")]
        if validated.unparsed_counts
        else []
    )
    print_key_values(
        [
            ("Rows", row_counts),
            ("Prices", f"{price_range}, median {median} {format_for_message(layout.currency)}".strip()),
            ("Schema", schema),
            *unparsed_line,
        ]
    )
    print_key_values(layout.roles.items())
    print_rows(
        cars.frame[[*cars.features.columns[:PREVIEW_COLUMN_COUNT], layout.price]]
        .head(PREVIEW_ROW_COUNT)
        .convert_dtypes()
    )
    print_quarantined_rows(validated.quarantined)
    if mapping:
        price_column = format_for_message(layout.price)
        out.print(f'For runs, set price_column = "{price_column}" under [prices] in nightaudit.toml.')
    if output:
        write_csv(cars.frame.rename(columns={layout.price: "price"}), output)
