"""Features and samples are the same for any partitioning of the history."""

import pickle
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from ingestion import run_ingestion

from nightaudit import workers
from nightaudit.demo.transactions import generate_transactions
from nightaudit.storage.ledger import open_ledger
from nightaudit.transactions import batch_scoring
from nightaudit.transactions import dataset as dataset_module
from nightaudit.transactions.batch_scoring import compute_features, partition_dataset, score_rows
from nightaudit.transactions.dataset import RowSelection, TransactionDataset, subsample_rows
from nightaudit.transactions.feature_plan import WindowGroup, WindowPartition
from nightaudit.transactions.history.keys import add_key_columns, hash_text
from nightaudit.transactions.history.microseconds import MICROSECONDS_PER_DAY, to_microseconds
from nightaudit.transactions.history.transactions import History
from nightaudit.transactions.label_events import LabelEvents
from nightaudit.workers import Workers

DAY = pd.Timedelta(days=1)
LOOKBACK_DAYS = 3


def generate_rows(accounts, days, seed, unit="s"):
    """A fifth of the devices are missing."""
    rows = generate_transactions(accounts, days, seed, fraud_share=0.02)
    rows = rows.assign(
        timestamp=rows["timestamp"].dt.floor(unit).dt.as_unit("us").dt.tz_localize("UTC"),
        device=rows["device"].mask(np.random.default_rng(seed).random(len(rows)) < 0.2),
    )
    rows = add_key_columns(rows.rename(columns={"device": "row device", "entry": "row entry"}))
    return rows.astype({"is_fraud": bool}).sort_values(["timestamp", "key"], ignore_index=True)


def create_labels(rows, alerted=False):
    return rows[["key", "is_fraud"]].assign(known_at=rows["timestamp"] + DAY, alerted=alerted)


def set_partition_bytes(monkeypatch, size):
    monkeypatch.setattr(Workers, "choose_partition_bytes", lambda *_: size)


@dataclass
class BruteForcePlan:
    """Compares each target row with every other row, so that it relies on no order but the documented one."""

    lookback_days = LOOKBACK_DAYS
    extra_columns = ["device"]
    row_columns = ["entry"]
    partitions: list = field(default_factory=list)

    @property
    def window_groups(self):
        return [
            WindowGroup(
                key, ["amount", "is_retry"], lambda partition, key=key: self.aggregate(key, partition)
            )
            for key in ("account", "device")
        ]

    def encode_rows(self, rows):
        is_retry = rows.groupby("account")["timestamp"].diff() < pd.Timedelta(hours=1)
        return pd.DataFrame({"device": hash_text(rows["row device"]), "is_retry": is_retry})

    def compute_row_features(self, rows):
        return pd.DataFrame({"is_online": rows["row entry"] == "online"})

    def aggregate(self, key, partition):
        self.partitions.append((key, partition))
        rows, targets, events = partition.rows, partition.target_indices[:, None], partition.label_events
        keys, times = rows[key].to_numpy(), to_microseconds(rows["timestamp"])
        now, start = times[targets], times[targets] - LOOKBACK_DAYS * MICROSECONDS_PER_DAY
        in_window = (keys == keys[targets]) & (keys != 0) & (times > start) & (np.arange(len(rows)) < targets)
        is_known_fraud = events.is_fraud & (events.known_at <= now) & (events.reversed_at > now)
        assert (np.diff(events.known_at) >= 0).all()
        features = {
            "amount": in_window @ rows["amount"].to_numpy(),
            "retries": (in_window & rows["is_retry"].to_numpy()).sum(axis=1),
            "frauds": (in_window[:, events.row_indices] & is_known_fraud).sum(axis=1),
            "all rows": ((partition.all_timestamps > start) & (partition.all_timestamps <= now)).sum(axis=1),
        }
        return pd.DataFrame(features).add_prefix(f"{key} ")


def compute_features_in_memory(rows, labels, is_target):
    plan = BruteForcePlan()
    encoded = pd.concat([rows, plan.encode_rows(rows)], axis=1)
    events, timestamps = LabelEvents.from_labels(rows, labels), to_microseconds(rows["timestamp"])
    partition = WindowPartition(encoded, np.flatnonzero(is_target), events, timestamps)
    targets = rows[is_target].reset_index(drop=True)
    window_features = [group.compute(partition) for group in plan.window_groups]
    return pd.concat([targets[["key"]], *window_features, plan.compute_row_features(targets)], axis=1)


@pytest.mark.parametrize("partition_bytes", [1e9, 1.5e5])
@pytest.mark.parametrize(("unit", "target_share"), [("s", 1), ("D", 0.3), ("min", 0.02)])
def test_features_equal_those_of_the_whole_history(unit, target_share, partition_bytes, monkeypatch):
    rows = generate_rows(accounts=80, days=6, seed=1, unit=unit)
    labels = create_labels(rows[rows["timestamp"].dt.day != 2].sample(frac=0.7, random_state=0))
    reversals = labels.head(100).assign(is_fraud=~labels["is_fraud"], known_at=labels["known_at"] + DAY)
    labels = pd.concat([labels, reversals]).sort_values("known_at", kind="stable")
    is_target = np.random.default_rng(0).random(len(rows)) < target_share
    set_partition_bytes(monkeypatch, partition_bytes)

    dataset = TransactionDataset.from_frames(rows, labels)
    features = compute_features(dataset, RowSelection.from_rows(rows[is_target]), BruteForcePlan())

    assert features["account frauds"].any()
    pd.testing.assert_frame_equal(features, compute_features_in_memory(rows, labels, is_target))


def test_few_target_rows_load_little_more_than_the_rows_that_share_their_keys():
    rows, plan = generate_rows(accounts=300, days=4, seed=3), BruteForcePlan()
    targets = rows.tail(3)
    compute_features(
        TransactionDataset.from_frames(rows, create_labels(rows)), RowSelection.from_rows(targets), plan
    )
    [loaded] = (partition.rows for key, partition in plan.partitions if key == "account")
    assert loaded["account"].isin(targets["account"]).sum() == rows["account"].isin(targets["account"]).sum()
    assert len(loaded) < len(rows) / 8


def test_scores_come_in_time_order_beside_stored_columns_and_leave_no_files(tmp_path, monkeypatch):
    rows = generate_rows(accounts=80, days=6, seed=2)
    dataset = TransactionDataset.from_frames(rows, create_labels(rows))
    dataset, start = replace(dataset, workers=Workers(scratch_directory=tmp_path)), rows["timestamp"][500]
    set_partition_bytes(monkeypatch, 2e5)

    def score(features):
        return pd.DataFrame({"score": features["amount"] * 2, "reason": "text"})

    results = score_rows(dataset, dataset.select_since(start), BruteForcePlan(), score)
    frames, expected = list(results.iter_frames(["transaction_id"])), rows[rows["timestamp"] >= start]
    assert len(frames) > 2 and results.row_count == len(expected)
    assert pd.concat(frames)["transaction_id"].tolist() == expected["transaction_id"].tolist()
    assert results.to_frame()["score"].tolist() == (expected["amount"] * 2).tolist()
    del results
    assert list(tmp_path.iterdir()) == []


def test_an_empty_selection_gives_no_features_and_no_scores():
    rows = generate_rows(accounts=10, days=2, seed=2)
    dataset, selection = (
        TransactionDataset.from_frames(rows, create_labels(rows)),
        RowSelection.from_rows(rows[:0]),
    )
    assert compute_features(dataset, selection, BruteForcePlan()).empty
    assert score_rows(dataset, selection, BruteForcePlan(), pd.DataFrame.copy).row_count == 0
    assert dataset.read_rows(selection, ["device"]).empty


def test_a_shuffle_spills_to_the_scratch_directory_and_holds_no_text(tmp_path, monkeypatch):
    rows, spilled = generate_rows(accounts=80, days=4, seed=2), []
    dataset = TransactionDataset.from_frames(rows, create_labels(rows))
    set_partition_bytes(monkeypatch, 2e5)
    monkeypatch.setattr(workers, "_SHUFFLE_BUFFER_BYTES", 0)

    def score(features):
        spilled.append(b"".join(path.read_bytes() for path in tmp_path.glob("shuffle-*/*/*")))
        return features[[]]

    dataset = replace(dataset, workers=Workers(scratch_directory=tmp_path))
    score_rows(dataset, RowSelection.from_rows(rows), BruteForcePlan(), score)
    assert rows["account"].to_numpy()[0].tobytes() in spilled[0]
    cells = {*rows["account_id"], *rows["counterparty_id"], *rows["transaction_id"]}
    assert [cell for cell in cells if cell.encode() in spilled[0]] == []


def test_a_plan_that_would_shuffle_text_is_rejected():
    class TextPlan(BruteForcePlan):
        def encode_rows(self, rows):
            return super().encode_rows(rows).assign(card=rows["row device"])

    rows = generate_rows(accounts=10, days=2, seed=2)
    dataset = TransactionDataset.from_frames(rows, create_labels(rows))
    with pytest.raises(TypeError, match=r"\['card'\] are not numeric"):
        compute_features(dataset, RowSelection.from_rows(rows), TextPlan())


def test_partitions_shrink_with_the_available_memory_and_grow_with_the_data(monkeypatch):
    def choose_size(total_bytes, available_bytes):
        monkeypatch.setattr(
            workers, "_measure_available_memory", lambda: available_bytes * workers.THREAD_COUNT
        )
        return Workers().choose_partition_bytes(total_bytes)

    assert choose_size(1e10, 4e8) == 1e8
    assert choose_size(1e8, 1e11) < choose_size(1e10, 1e11) < choose_size(1e12, 1e11)


@pytest.mark.parametrize("labelled", ["all", "verdicts"])
def test_a_subsample_keeps_all_frauds_and_is_the_same_for_any_partitioning(labelled, monkeypatch):
    rows = generate_rows(accounts=500, days=20, seed=4, unit="h")
    labelled_rows = rows if labelled == "all" else rows[rows["is_fraud"] | (rows.index % 50 == 0)]
    dataset = TransactionDataset.from_frames(rows, create_labels(labelled_rows, labelled == "verdicts"))
    monkeypatch.setattr(dataset_module, "MAX_SAMPLE_ROWS", 4000)

    sample, labels = subsample_rows(dataset, seed=0)

    assert len(sample) < 5500
    assert labels["is_fraud"].sum() == rows["is_fraud"].sum()
    assert (len(labels) == len(labelled_rows)) == (labelled == "verdicts")
    assert sample["weight"].sum() == pytest.approx(len(rows), rel=0.05)
    assert not subsample_rows(dataset, seed=1)[0].equals(sample)
    set_partition_bytes(monkeypatch, 2e5)
    for actual, expected in zip(subsample_rows(dataset, seed=0), (sample, labels), strict=True):
        pd.testing.assert_frame_equal(actual, expected)


def load_stored_dataset(workspace):
    with open_ledger(workspace) as ledger:
        history = History(ledger)
        return TransactionDataset.from_history(history, history.list_parts(), "UTC")


def test_a_label_follows_its_payment_when_a_correction_moves_it_to_another_day(workspace, monkeypatch):
    header = "transaction_id,timestamp,account_id,amount"
    run_ingestion(
        workspace, {"a.csv": f"{header},is_fraud\na,2026-01-13 23:00,x,5,1\nb,2026-01-13 12:00,x,6,0\n"}
    )
    run_ingestion(workspace, {"b.csv": f"{header}\na,2026-01-14 01:00,x,5\n"})
    set_partition_bytes(monkeypatch, 200)
    rows, labels = subsample_rows(load_stored_dataset(workspace), seed=0)
    assert rows.merge(labels)[["amount", "is_fraud"]].to_numpy().tolist() == [[6, False], [5, True]]


def test_partitions_read_a_linked_history_without_the_workspace(workspace, tmp_path):
    for name in "history", "labels":
        (tmp_path / "shared" / name).mkdir(parents=True)
        (workspace.state / name).symlink_to(tmp_path / "shared" / name)
    rows = generate_transactions(20, 3, seed=6, fraud_share=0.05)
    run_ingestion(workspace, {"all.csv": rows})
    dataset = load_stored_dataset(workspace)
    selection = dataset.select_since(pd.Timestamp("2026-01-01", tz="UTC"))
    sent = pickle.dumps(partition_dataset(dataset, selection, BruteForcePlan()).time_partitions)
    workspace.root.rename(tmp_path / "unreachable")

    [partition] = pickle.loads(sent)
    stored = partition.read_rows(batch_scoring.FIELDS)
    assert len(stored) == len(partition.read_labels(stored)) == len(rows)
