"""Transactions and labels that a caller holds in DataFrames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from nightaudit.errors import UsageError
from nightaudit.settings.location import DEFAULT_SOURCE
from nightaudit.transactions.extra_columns import EXTRA_PREFIX, list_extra_columns, normalize_column_name
from nightaudit.transactions.feature_plan import FeaturePlan, WindowPartition
from nightaudit.transactions.history.keys import add_key_columns, hash_text, scope_to_source
from nightaudit.transactions.history.microseconds import to_microseconds
from nightaudit.transactions.label_events import LabelEvents

_FIELDS = ["transaction_id", "timestamp", "amount", "account_id", "counterparty_id", "type"]
_LABEL_FIELDS = ["is_fraud", "known_at"]


@dataclass(frozen=True)
class FrameData:
    """Implements TrainingSource. `rows` have their key columns, and are sorted by time and key."""

    rows: pd.DataFrame
    labels: pd.DataFrame
    """key, is_fraud, known_at and alerted, oldest first."""

    @classmethod
    def from_frames(cls, frames: list[pd.DataFrame], labels: pd.DataFrame | None = None) -> Self:
        """Combine `frames`. The index of `rows` is each row's position in their concatenation.

        Of rows with the same `transaction_id`, the last is kept. Labels come from `labels` and from any
        `is_fraud` column. One without `known_at` becomes known just after its frame ends.
        """
        converted = [_convert_transactions(frame, number) for number, frame in enumerate(frames)]
        rows = pd.concat(converted, ignore_index=True)
        label_frames = [_convert_labels(frame, frame["timestamp"].max()) for frame in converted]
        if labels is not None:
            _require_columns(labels, "labels", "transaction_id", "is_fraud")
            label_frames.append(_convert_labels(labels, converted[0]["timestamp"].max()))
        rows = add_key_columns(rows.drop(columns=_LABEL_FIELDS, errors="ignore"), DEFAULT_SOURCE)
        rows = rows.assign(account=rows["account"].where(rows["account_id"].notna(), 0))
        rows = rows.drop_duplicates("key", keep="last").sort_values(["timestamp", "key"])
        return cls(rows, pd.concat(label_frames).sort_values("known_at", kind="stable"))

    def list_rows(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        rows = self.rows[["key", "account", "timestamp", "amount"]].reset_index(drop=True)
        return rows.assign(weight=1.0), self.labels

    def read_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        selected = self.rows[self.rows["key"].isin(rows["key"])].reset_index(drop=True)
        return selected.astype(dict.fromkeys(list_extra_columns(selected.columns), "category"))

    def compute_features(self, rows: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
        all_rows = self._align_columns([*plan.extra_columns, *plan.row_columns])
        targets = np.flatnonzero(all_rows["key"].isin(rows["key"]))
        encoded = plan.encode_rows(all_rows).assign(timestamp=all_rows["timestamp"])
        events = LabelEvents.from_labels(all_rows, self.labels)
        partition = WindowPartition(encoded, targets, events, to_microseconds(all_rows["timestamp"]))
        target_rows = all_rows.iloc[targets].reset_index(drop=True)
        windows = [group.compute(partition) for group in plan.window_groups]
        return pd.concat(
            [target_rows[["key", "timestamp"]], plan.compute_row_features(target_rows), *windows], axis=1
        )

    def _align_columns(self, names: list[str]) -> pd.DataFrame:
        """Return the rows with these extra columns, however they are spelled here. Absent ones are blank."""
        spellings = {normalize_column_name(name): name for name in list_extra_columns(self.rows.columns)}
        blank = pd.Series(index=self.rows.index, dtype="str")
        columns = {
            name: self.rows.get(spellings.get(normalize_column_name(name), name), blank)
            for name in (EXTRA_PREFIX + name for name in names)
        }
        fields = self.rows[["key", "account", "counterparty", "timestamp", "amount", "type"]]
        return pd.concat([fields, pd.DataFrame(columns, fields.index)], axis=1).reset_index(drop=True)


def _require_columns(frame: pd.DataFrame, description: str, *names: str) -> None:
    for name in names:
        if name not in frame:
            raise UsageError(f"The {description} have no column {name!r}. They need {' and '.join(names)}.")


def _convert_times(values: pd.Series) -> pd.Series:
    times = pd.to_datetime(values, format="ISO8601").dt.as_unit("us")
    return times if times.dt.tz else times.dt.tz_localize("UTC")


def _convert_transactions(frame: pd.DataFrame, frame_number: int) -> pd.DataFrame:
    _require_columns(frame, "transactions", "timestamp", "amount")
    frame = frame.reset_index(drop=True).rename(columns=str)
    is_extra = ~frame.columns.isin([*_FIELDS, *_LABEL_FIELDS])
    rows = frame.loc[:, ~is_extra].join(frame.loc[:, is_extra].astype("str").add_prefix(EXTRA_PREFIX))
    rows = rows.assign(timestamp=_convert_times(rows["timestamp"]), amount=rows["amount"].astype(float))
    if len(invalid := np.flatnonzero(rows["timestamp"].isna() | ~np.isfinite(rows["amount"]))):
        raise UsageError(f"timestamp or amount is missing in the rows at positions {invalid[:5].tolist()}.")
    if "transaction_id" not in rows:
        rows["transaction_id"] = f"frame {frame_number} row " + rows.index.astype("str")
    if len(repeated := np.flatnonzero(rows["transaction_id"].duplicated())):
        raise UsageError(f"transaction_id is repeated in the rows at positions {repeated[:5].tolist()}.")
    return rows.astype(dict.fromkeys(rows.columns.intersection(["transaction_id", *_FIELDS[3:]]), "str"))


def _convert_labels(frame: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
    labels = frame.reindex(columns=["transaction_id", *_LABEL_FIELDS, "alerted"]).dropna(subset="is_fraud")
    if not labels["is_fraud"].isin([0, 1]).all():
        raise UsageError("is_fraud must hold only 0, 1, False, True or missing values.")
    columns = {
        "key": scope_to_source(hash_text(labels["transaction_id"]), DEFAULT_SOURCE),
        "is_fraud": labels["is_fraud"].astype(bool),
        "known_at": _convert_times(labels["known_at"])
        .dt.tz_convert("UTC")
        .fillna(end + pd.Timedelta(microseconds=1)),
        "alerted": labels["alerted"].eq(True),
    }
    return pd.DataFrame(columns)
