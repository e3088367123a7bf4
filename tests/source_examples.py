"""The example settings of docs/sources.md, and payments to load into a database."""

import re
from uuid import UUID

from pipeline_runs import (
    select_days,
)
from repository import DOCS

MANUAL = (DOCS / "sources.md").read_text(encoding="utf-8")
CORE_SETTINGS, LAKE_SETTINGS, LABEL_SETTINGS = re.findall(r"(?ms)^```toml\n(.*?)^```", MANUAL)
PAYMENT_COLUMNS = (
    "transaction_id uuid, timestamp timestamptz, account_id text, counterparty_id text, type text,"
    " amount numeric(12, 2), online boolean, loaded_at timestamptz DEFAULT now()"
)


def build_payments(day):
    rows = select_days(day)[
        ["transaction_id", "timestamp", "account_id", "counterparty_id", "type", "amount"]
    ]
    return rows.assign(
        transaction_id=[str(UUID(int=number)) for number in rows.index],
        timestamp=rows.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        type=rows.type.mask(rows.index % 50 == 0),
        online=(rows.amount > 30).astype("boolean").mask(rows.index % 7 == 0),
    )
