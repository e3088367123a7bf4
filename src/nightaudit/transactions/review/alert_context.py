"""Load what the report shows with the alerts: surrounding payments, earlier alerts and unreviewed alerts."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.storage.run import Run
from nightaudit.transactions.history.alerts import read_earlier_alerts, read_open_alerts
from nightaudit.transactions.history.days import build_isin_filter, to_day_numbers
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY
from nightaudit.transactions.history.signs import with_attempted_amounts
from nightaudit.transactions.history.transactions import History, select_newest_days, select_surrounding_parts

CHART_DAYS = 30
"""A case's chart shows the payments within this many days of its top alert."""
MAX_UNREVIEWED_ALERTS, MAX_UNREVIEWED_DAYS = 200, 60
_MAX_ACTIVITY_DAYS, _MAX_ACTIVITY_ROWS = 400, 2_000_000


@dataclass(frozen=True)
class AlertContext:
    activity: pd.DataFrame
    """The payments of the alerted accounts, for the charts."""
    related_payments: pd.DataFrame
    """The other payments in the groups that rules matched."""
    earlier_alerts_by_account: pd.DataFrame
    earlier_alerts_by_shared_value: pd.DataFrame

    @classmethod
    def from_run(cls, run: Run, new_alerts: pd.DataFrame, unreviewed_alerts: pd.DataFrame) -> Self:
        history, timezone = History(run.ledger), run.settings.timezone
        columns = ["account", "shared_value", "others"]
        alerts = pd.concat([new_alerts[columns], unreviewed_alerts[columns]])
        parts = history.list_parts().iloc[: None if len(alerts) else 0]
        days = [*to_day_numbers(new_alerts["timestamp"]), *parts["day"].tail(1)]
        parts = select_surrounding_parts(parts, days, CHART_DAYS)
        parts = select_newest_days(parts, _MAX_ACTIVITY_DAYS, _MAX_ACTIVITY_ROWS)
        activity = history.get_files(parts).read(
            ["key", "account", "timestamp", "amount"], build_isin_filter("account", alerts["account"])
        )
        related_keys = np.fromiter(chain.from_iterable(alerts["others"]), np.int64)
        related_payments = history.read_full_rows(
            history.find_parts(related_keys), related_keys, extra_columns=()
        )
        return cls(
            _convert_timezone(activity, timezone),
            _convert_timezone(related_payments, timezone),
            read_earlier_alerts(run, "account", alerts["account"]),
            read_earlier_alerts(run, "shared_value", alerts["shared_value"]),
        )


def load_unreviewed_alerts(run: Run) -> pd.DataFrame:
    """Return the full rows of up to `MAX_UNREVIEWED_ALERTS` open alerts of earlier runs.

    They are limited to `MAX_UNREVIEWED_DAYS` distinct days, because each day requires reading a file.
    """
    history, alerts = History(run.ledger), read_open_alerts(run, MAX_UNREVIEWED_ALERTS)
    day_indices, _ = pd.factorize(alerts["timestamp"] // MICROSECONDS_PER_DAY)
    alerts = alerts[day_indices < MAX_UNREVIEWED_DAYS].drop(columns="timestamp")
    keys = alerts["key"].to_numpy()
    rows = with_attempted_amounts(history.read_full_rows(history.find_parts(keys), keys))
    return _convert_timezone(rows.merge(alerts, on="key"), run.settings.timezone)


def _convert_timezone(rows: pd.DataFrame, timezone: str) -> pd.DataFrame:
    return rows.assign(timestamp=rows["timestamp"].dt.tz_convert(timezone))
