"""Generated transactions and labels, and shortcuts to compute features, train and score on them."""

import numpy as np
import pandas as pd

from nightaudit.demo.transactions import generate_transactions
from nightaudit.settings.detector import DetectorSettings
from nightaudit.transactions.dataset import TransactionDataset
from nightaudit.transactions.extra_columns import infer_columns
from nightaudit.transactions.features.feature_set import FeatureSet
from nightaudit.transactions.features.profile import Profile
from nightaudit.transactions.features.reasons import NO_REASON, fill_reasons
from nightaudit.transactions.model.frames import FrameData

DAY, MINUTE = pd.Timedelta(days=1), pd.Timedelta(minutes=1)
SETTINGS = DetectorSettings(lookback_days=20)


def get_day(number):
    return pd.Timestamp("2026-01-01", tz="UTC") + number * DAY


def generate_rows(account_count, day_count, seed, fraud_share):
    rows = generate_transactions(account_count, day_count, seed, fraud_share)
    return rows.assign(timestamp=rows["timestamp"].dt.tz_localize("UTC"), is_fraud=rows["is_fraud"] == 1)


def create_payments(account, times, amount, counterparty="Elm Online 1", type="online", is_fraud=True):
    """Return rows whose ids start with "added"."""
    rows = pd.DataFrame({"timestamp": times, "account_id": account, "amount": amount, "is_fraud": is_fraud})
    ids = "added " + rows["account_id"] + rows["timestamp"].astype("str") + rows.index.astype("str")
    return rows.assign(transaction_id=ids, counterparty_id=counterparty, type=type)


def append_rows(rows, *more):
    return pd.concat([rows, *more]).sort_values("timestamp", kind="stable", ignore_index=True)


def select_added(rows):
    return rows["transaction_id"].str.startswith("added")


def create_labels(rows, delay=7 * DAY):
    return rows[["transaction_id", "is_fraud"]].assign(known_at=rows["timestamp"] + delay)


def create_frame_data(rows, labels=None):
    return FrameData.from_frames([rows.drop(columns="is_fraud")], labels)


def create_dataset(rows, labels=None):
    data = create_frame_data(rows, labels)
    return TransactionDataset.from_frames(data.rows, data.labels)


def train_until(rows, end, labels=None, settings=SETTINGS):
    from nightaudit.transactions.training import train_candidate

    known_labels = None if labels is None else labels[labels["known_at"] <= end]
    return train_candidate(create_dataset(rows, known_labels).truncate_at(end), settings)


def score_selected(detector, rows, selected, labels=None, explained="alerts"):
    """Return the results of the `selected` rows, with their index and in their order."""
    data = create_frame_data(rows, labels)
    targets = data.rows[np.asarray(selected)[data.rows.index]]
    features = data.compute_features(targets, detector.manifest_.create_feature_set())
    results = detector.score_features(features, explained)
    results["reasons"] = fill_reasons(results["reasons"], targets)
    return results.take(np.argsort(targets.index)).set_axis(rows.index[np.asarray(selected)])


def compute_all_features(rows, labels=None):
    """Return the features of `rows` in their order, and their FeatureSet. No model is trained."""
    data = create_frame_data(rows, labels)
    full_rows = data.read_rows(data.rows)
    profile = Profile.fit(full_rows, infer_columns(full_rows, {}))
    feature_set = FeatureSet(profile, SETTINGS.lookback_days, SETTINGS.window)
    features = data.compute_features(data.rows, feature_set)
    return features.take(np.argsort(data.rows.index)).reset_index(drop=True), feature_set


def list_reasons(rows, features, feature_set, spec_name):
    """Return the reason of one feature for each row, or ""."""
    templates = pd.Series(feature_set.format_reasons(features, [[spec_name]] * len(features)))
    cells = create_frame_data(rows).rows.sort_index()
    return fill_reasons(templates, cells).replace(NO_REASON, "").tolist()
