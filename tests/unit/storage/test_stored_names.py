"""Names that existing workspaces contain. A change to one of them needs a migration."""

import pytest

from nightaudit.prices.ingestion import stored_cars
from nightaudit.prices.ingestion.car_layout import Column, Layout
from nightaudit.storage import metadata
from nightaudit.storage.bundles import Bundle, TrainingData
from nightaudit.storage.inputs import HeldBatch, RejectedFile
from nightaudit.storage.ledger import RunRecord
from nightaudit.storage.metadata import MetadataKey, ScopedMetadataKey
from nightaudit.summary import Comparison, Decision
from nightaudit.transactions.summary import OpenRun, RunStatistics

STORED_FIELD_NAMES = {
    RunRecord: "run pipeline status verdict started_at seconds report_dir model_version",
    OpenRun: "run started_at report_dir alerts",
    RunStatistics: "run day scored alerts threshold model_version is_cost_threshold",
    RejectedFile: "name inbox message",
    HeldBatch: "batch name standing reason",
    Bundle: "format_version version pipeline run created_at data settings threshold decision checksums",
    TrainingData: "fingerprint rows description",
    Decision: "outcome reason candidate previous warnings figures curves",
    Comparison: "name candidate current",
    stored_cars.StoredCarFile: "name batch sha256 cars unpriced median_price",
    Layout: "price columns auto_price currency rates",
    Column: "name role why unit typical",
}


def test_metadata_keys_keep_their_stored_names():
    declarations = [*vars(metadata).values(), *vars(stored_cars).values()]
    keys = [value["<scope>"] if isinstance(value, ScopedMetadataKey) else value for value in declarations]
    assert sorted(key.name for key in keys if isinstance(key, MetadataKey)) == [
        "current <scope>",
        "files of prices",
        "formats of <scope>",
        "hold on <scope>",
        "label deliveries",
        "label deliveries that alerts have seen",
        "last training of <scope>",
        "layout of prices",
        "relisted cars",
        "salt",
        "sign of <scope>",
    ]


@pytest.mark.parametrize("record_type", STORED_FIELD_NAMES, ids=lambda record_type: record_type.__name__)
def test_records_keep_their_stored_field_names(record_type):
    names = [field.serialization_alias or name for name, field in record_type.model_fields.items()]
    assert names == STORED_FIELD_NAMES[record_type].split()
