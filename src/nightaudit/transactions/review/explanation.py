"""Explains the score of a stored transaction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nightaudit.errors import UsageError
from nightaudit.privacy import mask_cards
from nightaudit.settings import Settings
from nightaudit.storage.bundles import Bundle, find_runnable_bundle, get_current_bundle
from nightaudit.storage.ledger import Ledger
from nightaudit.transactions.dataset import RowSelection, TransactionDataset
from nightaudit.transactions.history.alerts import LIST_SEPARATOR, find_alert
from nightaudit.transactions.history.batches import get_scoring_model_version
from nightaudit.transactions.history.days import build_isin_filter, to_day_number
from nightaudit.transactions.history.files import SCHEMA
from nightaudit.transactions.history.ids import find_keys_for_ids
from nightaudit.transactions.history.keys import hash_text, parse_keys, scope_to_source
from nightaudit.transactions.history.labels import read_labels
from nightaudit.transactions.history.transactions import (
    STORED,
    History,
    list_source_names,
    select_lookback_parts,
)
from nightaudit.transactions.review.risk import format_risks

RECENT_PAYMENT_COUNT = 12


@dataclass(frozen=True)
class ScoreExplanation:
    model_version: str
    score: float
    risk: str
    expected_loss: float | None
    """None unless the model is calibrated."""
    state: str
    """Whether the transaction was alerted, and by what."""
    reasons: list[str]
    published: bool
    """True if the values are those of the run's report, and False if they were computed just now."""


@dataclass(frozen=True)
class Explanation:
    recent: pd.DataFrame
    """The account's latest payments, ending with the explained one. `is_fraud` is the newest label."""
    score_explanation: ScoreExplanation | None
    """None if the transaction has not been scored, or no model can score it again."""


def explain_transaction(ledger: Ledger, settings: Settings, identifier: str) -> list[Explanation]:
    """Return an explanation for each payment whose transaction id or alert key is `identifier`."""
    text = pd.Series([identifier])
    id_hashes = [scope_to_source(hash_text(text), source) for source in list_source_names(ledger)]
    keys = [find_keys_for_ids(ledger, id_hash) for id_hash in id_hashes]
    keys.append(parse_keys(text[text.str.fullmatch("k[0-9a-f]{16}")]))
    rows = History(ledger, STORED).find(np.concatenate(keys), SCHEMA.names)
    if rows.empty:
        raise UsageError(f"No stored transaction has the id or alert key {mask_cards(identifier)}.")
    return [
        Explanation(_read_recent_payments(ledger, settings, row), _explain_score(ledger, settings, row))
        for _, row in rows.iterrows()
    ]


def _list_lookback_parts(history: History, row: pd.Series, lookback_days: int) -> pd.DataFrame:
    return select_lookback_parts(history.list_parts(), [to_day_number(row["timestamp"])], lookback_days)


def _read_recent_payments(ledger: Ledger, settings: Settings, row: pd.Series) -> pd.DataFrame:
    history = History(ledger, STORED)
    files = history.get_files(_list_lookback_parts(history, row, settings.detector.lookback_days))
    payments = files.read(["key", "timestamp"], build_isin_filter("account", np.array([row["account"]])))
    is_earlier = (payments["timestamp"] <= row["timestamp"]) & (payments["key"] != row["key"])
    keys = np.append(payments["key"][is_earlier].tail(RECENT_PAYMENT_COUNT - 1), row["key"])
    recent = history.read_full_rows(history.find_parts(keys), keys).set_index("key").loc[keys].reset_index()
    labels = read_labels(ledger, history.find_versions(recent["key"].to_numpy())["day"].unique(), keys)
    newest_labels = labels.drop_duplicates("key", keep="last").set_index("key")["is_fraud"]
    return recent.assign(
        timestamp=recent["timestamp"].dt.tz_convert(settings.timezone),
        is_fraud=recent["key"].map(newest_labels.astype("boolean")),
    )


def _explain_score(ledger: Ledger, settings: Settings, row: pd.Series) -> ScoreExplanation | None:
    if alert := find_alert(ledger, int(row["key"])):
        if alert.left_out:
            state = "left out as like a cleared payment"
        else:
            state = "alerted" if alert.by_model else "raised by a rule"
        return ScoreExplanation(
            alert.model_version,
            alert.score,
            alert.risk,
            alert.expected_loss,
            state,
            alert.reasons,
            published=True,
        )
    version = get_scoring_model_version(ledger, int(row["batch"]))
    bundle = find_runnable_bundle(ledger, version) or get_current_bundle(ledger, "transactions")
    return _rescore_row(ledger, settings, bundle, row) if version and bundle else None


def _rescore_row(ledger: Ledger, settings: Settings, bundle: Bundle, row: pd.Series) -> ScoreExplanation:
    """Score `row` with the history and labels as they are now."""
    # These import Dask, which explaining a stored alert does not need.
    from nightaudit.transactions.batch_scoring import compute_features
    from nightaudit.transactions.features.reasons import fill_reasons
    from nightaudit.transactions.stored_model import StoredModel

    history, model = History(ledger), StoredModel.from_bundle(ledger, bundle, settings.detector)
    model.start_loading()
    plan = model.manifest.create_feature_set()
    parts = _list_lookback_parts(history, row, plan.lookback_days)
    dataset = TransactionDataset.from_history(history, parts, settings.timezone)
    selection = RowSelection(np.array([to_day_number(row["timestamp"])]), "key", np.array([row["key"]]))
    features = compute_features(dataset, selection, plan).assign(timestamp=row["timestamp"])
    scored = model.score_features(features, explained="all")
    [reasons] = fill_reasons(
        scored["reasons"], dataset.read_rows(selection, sorted(plan.profile.column_names))
    )
    [score], [risk] = scored["score"], format_risks(model.detector, scored["score"])
    expected_loss = float(scored["expected_loss"].iloc[0]) if model.manifest.calibration else None
    return ScoreExplanation(
        bundle.version,
        score,
        risk,
        expected_loss,
        "not alerted",
        reasons.split(LIST_SEPARATOR),
        published=False,
    )
