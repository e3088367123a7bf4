"""The parts of the stored history that scoring, training and a backtest each read."""

import hashlib
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from nightaudit.errors import NightauditError
from nightaudit.settings import Settings
from nightaudit.settings.detector import DetectorSettings
from nightaudit.storage.bundles import TrainingData
from nightaudit.storage.ledger import Ledger
from nightaudit.storage.metadata import LAST_LABEL_PART
from nightaudit.transactions.dataset import RowSelection, TransactionDataset
from nightaudit.transactions.history.alerts import get_alert_keys_for_days
from nightaudit.transactions.history.batches import list_flipped_batches
from nightaudit.transactions.history.days import to_day_number
from nightaudit.transactions.history.transactions import (
    TRAINABLE,
    History,
    select_lookback_parts,
    select_newest_days,
)
from nightaudit.transactions.model.hyperparameters import Hyperparameters
from nightaudit.workers import Workers

_MAX_DEFAULT_BACKTEST_DAYS = 28


def list_pending_parts(history: History) -> pd.DataFrame:
    """Return the parts that have not been scored yet."""
    return history.list_parts().query("unscored == 1")


def open_scoring_dataset(
    ledger: Ledger, timezone: str, lookback_days: int, workers: Workers
) -> tuple[TransactionDataset, RowSelection]:
    """Return all that the pending rows' scores can depend on, and those rows."""
    history = History(ledger)
    pending = list_pending_parts(history)
    parts = select_lookback_parts(history.list_parts(), pending["day"], lookback_days)
    selection = RowSelection(np.unique(pending["day"]), "batch", np.unique(pending["batch"]))
    return TransactionDataset.from_history(history, parts, timezone, workers), selection


def open_training_dataset(
    ledger: Ledger, settings: Settings, workers: Workers | None = None
) -> TransactionDataset:
    parts = _select_training_parts(History(ledger, TRAINABLE).list_parts(), settings.detector)
    return _open_labelled_dataset(ledger, parts, settings.timezone, workers).exclude_future_labels()


def describe_training_data(ledger: Ledger, settings: Settings) -> TrainingData:
    """The fingerprint changes with every batch or label that retraining would see."""
    parts = _select_training_parts(History(ledger, TRAINABLE).list_parts(), settings.detector)
    batches = parts["batch"].unique().tolist() + [-batch for batch in list_flipped_batches(ledger)]
    identity = (batches, ledger.get_metadata(LAST_LABEL_PART), settings.timezone)
    first, last = pd.to_datetime(parts["newest"].agg(["min", "max"]), unit="us", utc=True)
    return TrainingData(
        fingerprint=hashlib.sha256(repr(identity).encode()).hexdigest()[:16],
        rows=int(parts["rows"].sum()),
        description=f"{first.date()} to {last.date()}" if len(parts) else "no transactions",
    )


def choose_backtest_start(ledger: Ledger, timezone: str) -> date:
    """Return the first of the last quarter of the days that have data, and of four weeks at most."""
    newest = History(ledger, TRAINABLE).list_parts().groupby("day")["newest"].max()
    if newest.empty:
        raise NightauditError("There is no history to replay. Run `nightaudit run transactions` first.")
    day_count = min(_MAX_DEFAULT_BACKTEST_DAYS, max(1, len(newest) // 4))
    return pd.Timestamp(newest.iloc[-day_count], unit="us", tz=timezone).date()


def open_backtest_dataset(
    ledger: Ledger, settings: Settings, start: date, day_count: int | None
) -> tuple[TransactionDataset, pd.Timestamp]:
    """Return the data to train before `start` and to score `day_count` days, and the start's time."""
    start_time, parts = _get_midnight(start, settings.timezone), History(ledger, TRAINABLE).list_parts()
    first_day = to_day_number(start_time)
    tested_days = parts["day"][parts["day"].between(first_day, first_day + (day_count or np.inf) + 1)]
    training_parts = _select_training_parts(parts[parts["day"] <= first_day], settings.detector)
    scoring_parts = select_lookback_parts(parts, tested_days, settings.detector.lookback_days)
    dataset = _open_labelled_dataset(
        ledger, parts.loc[training_parts.index.union(scoring_parts.index)], settings.timezone
    )
    if day_count:
        dataset = dataset.truncate_at(_get_midnight(start + timedelta(day_count), settings.timezone))
    return dataset, start_time


def _select_training_parts(parts: pd.DataFrame, settings: DetectorSettings) -> pd.DataFrame:
    """Return the days to learn from, and before them those that their features look back on."""
    learned = select_newest_days(parts, settings.training_days, settings.training_rows)
    day_count = max(learned["day"].nunique(), Hyperparameters().min_days)
    return select_newest_days(parts, day_count + settings.lookback_days)


def _open_labelled_dataset(
    ledger: Ledger, parts: pd.DataFrame, timezone: str, workers: Workers | None = None
) -> TransactionDataset:
    dataset = TransactionDataset.from_history(History(ledger, TRAINABLE), parts, timezone, workers)
    return replace(dataset, alerted_keys=get_alert_keys_for_days(ledger, parts["day"]))


def _get_midnight(day: date, timezone: str) -> pd.Timestamp:
    return pd.Timestamp(day).tz_localize(timezone, ambiguous=True, nonexistent="shift_forward")
