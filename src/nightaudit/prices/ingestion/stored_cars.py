"""The repository of stored cars.

It holds the latest content of each input file as text, so that a change of `roles` also applies to old rows.
"""

import hashlib

import pandas as pd
from pydantic import TypeAdapter

from nightaudit.prices.ingestion.car_layout import MIN_CAR_COUNT, Layout
from nightaudit.prices.ingestion.relisting import FileListings, find_superseded_lines
from nightaudit.settings.prices import PriceSettings
from nightaudit.sources.inbox import InputFile, add_batch
from nightaudit.storage.bundles import TrainingData
from nightaudit.storage.checksums import translate_parquet_errors
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import MetadataKey
from nightaudit.storage.run import Run
from nightaudit.summary import Record
from nightaudit.summary.outcome import format_count

CORRECTED_SUFFIX = " (corrected rows)"
"""The suffix of the stored name of a corrected quarantine file."""


class StoredCarFile(Record):
    """The ledger entry of one stored file."""

    name: str
    batch: int
    sha256: str
    cars: int
    """The number of rows with a price."""
    unpriced: int
    """The number of rows without a price."""
    median_price: float


_RelistingCache = tuple[list[str], list[list[int]]]
"""The fingerprints of the files and the layout, and the relisted lines of each distinct file."""

_FILES_KEY = MetadataKey[list[StoredCarFile]]("files of prices", TypeAdapter(list[StoredCarFile]), [])
_LAYOUT_KEY = MetadataKey[Layout | None]("layout of prices", TypeAdapter(Layout | None), None)
_RELISTED_KEY = MetadataKey[_RelistingCache]("relisted cars", TypeAdapter(_RelistingCache), ([], []))


def get_stored_layout(ledger: Ledger) -> Layout | None:
    """Return the layout inferred from the first file, without the settings applied."""
    return ledger.get_metadata(_LAYOUT_KEY)


def get_required_layout(ledger: Ledger) -> Layout | None:
    """Return the layout that a new file must match, or None until `MIN_CAR_COUNT` cars are stored."""
    return get_stored_layout(ledger) if _count_priced_rows(ledger) >= MIN_CAR_COUNT else None


def save_layout(ledger: Ledger, layout: Layout) -> None:
    ledger.set_metadata(_LAYOUT_KEY, layout)


def list_stored_files(ledger: Ledger) -> list[StoredCarFile]:
    """Return all stored files, oldest first."""
    return ledger.get_metadata(_FILES_KEY)


def list_distinct_files(ledger: Ledger) -> list[StoredCarFile]:
    """Return the oldest stored file for each `sha256`. A copy is included once its original has changed."""
    files_by_hash: dict[str, StoredCarFile] = {}
    for file in list_stored_files(ledger):
        files_by_hash.setdefault(file.sha256, file)
    return list(files_by_hash.values())


def store_file(run: Run, input_file: InputFile, name: str, cells: pd.DataFrame, prices: pd.Series) -> None:
    """Store `cells` as the newest file, replacing any stored file named `name`."""
    new_file = StoredCarFile(
        name=name,
        batch=add_batch(run, input_file),
        sha256=input_file.sha256,
        cars=len(prices),
        unpriced=len(cells) - len(prices),
        median_price=prices.median(),
    )
    with run.create_state_path(_get_state_name(new_file)) as path:
        cells.to_parquet(path, index=True)
    other_files = [file for file in list_stored_files(run.ledger) if file.name != name]
    run.ledger.set_metadata(_FILES_KEY, [*other_files, new_file])


def mark_as_newest(ledger: Ledger, sha256: str) -> None:
    """Move the files whose hash is `sha256` to the end of the list, so that their prices take precedence."""
    ledger.set_metadata(_FILES_KEY, sorted(list_stored_files(ledger), key=lambda file: file.sha256 == sha256))


def read_cells(ledger: Ledger, file: StoredCarFile) -> pd.DataFrame:
    with translate_parquet_errors(path := ledger.get_verified_path(_get_state_name(file))):
        return pd.read_parquet(path)


def remove_replaced_files(ledger: Ledger) -> None:
    """Delete the Parquet files that earlier runs have replaced.

    Call this before the run stores anything, because the files that it replaces must exist until it commits.
    """
    current_names = {_get_state_name(file) for file in list_stored_files(ledger)}
    for name in set(ledger.list_stored_file_names("cars/*")) - current_names:
        (ledger.workspace.state / name).unlink(missing_ok=True)
        ledger.unregister_stored_file(name)


def verify_stored_files(ledger: Ledger) -> None:
    """Raise `CorruptStateError` if a stored file is missing or does not match its checksum."""
    for file in list_stored_files(ledger):
        ledger.get_verified_path(_get_state_name(file))


def find_relisted_lines(ledger: Ledger, layout: Layout) -> dict[str, list[int]]:
    """Return, by file name, the lines whose car a later file lists again.

    The result is cached in the ledger until the files or `layout` change.
    """
    files, inferred_layout = list_distinct_files(ledger), get_stored_layout(ledger)
    if len(files) < 2 or not inferred_layout or not layout.features:
        return {}
    cache_key = [_compute_fingerprint(ledger), layout.model_dump_json()]
    stored_cache_key, lines_per_file = ledger.get_metadata(_RELISTED_KEY)
    if stored_cache_key != cache_key:
        listings = [
            FileListings.from_cells(
                read_cells(ledger, file), inferred_layout, layout, file.name.endswith(CORRECTED_SUFFIX)
            )
            for file in files
        ]
        lines_per_file = [lines.tolist() for lines in find_superseded_lines(listings)]
        ledger.set_metadata(_RELISTED_KEY, (cache_key, lines_per_file))
    return {file.name: lines for file, lines in zip(files, lines_per_file, strict=True)}


def count_relisted_cars(ledger: Ledger, settings: PriceSettings) -> int:
    if not (inferred_layout := get_stored_layout(ledger)):
        return 0
    return sum(map(len, find_relisted_lines(ledger, inferred_layout.apply_settings(settings)).values()))


def describe_cars(ledger: Ledger, settings: PriceSettings) -> TrainingData:
    car_count = _count_priced_rows(ledger) - count_relisted_cars(ledger, settings)
    file_count = len(list_distinct_files(ledger))
    description = f"{format_count(car_count, 'car')} from {format_count(file_count, 'file')}"
    return TrainingData(fingerprint=_compute_fingerprint(ledger), rows=car_count, description=description)


def _count_priced_rows(ledger: Ledger) -> int:
    return sum(file.cars for file in list_distinct_files(ledger))


def _compute_fingerprint(ledger: Ledger) -> str:
    """Hash the distinct files. Their order matters, because the last file that lists a car sets its price."""
    contents = [(file.sha256, file.cars) for file in list_distinct_files(ledger)]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def _get_state_name(file: StoredCarFile) -> str:
    """Return the path of the Parquet file of `file`, relative to the state directory."""
    return f"cars/{file.batch}.parquet"
