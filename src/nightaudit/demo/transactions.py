"""Synthetic card transactions. The frauds are stolen and cloned cards, card testing, skimming and rings."""

import numpy as np
import pandas as pd

SECONDS_PER_DAY = 86_400
PAYMENTS_PER_DAY = 2.0
SKIMMING_DAYS = 21
CARDS_PER_RING = 10
# Each type's share of the payments, its median amount, and the word that follows its merchants' prefixes.
PAYMENT_TYPES = pd.DataFrame(
    [
        ("groceries", 0.30, 38, "Market"),
        ("cafe", 0.22, 9, "Coffee"),
        ("fuel", 0.12, 52, "Fuel"),
        ("restaurant", 0.13, 41, "Kitchen"),
        ("online", 0.15, 33, "Online"),
        ("electronics", 0.04, 120, "Electronics"),
        ("travel", 0.04, 160, "Travel"),
    ],
    columns=["name", "share", "amount", "merchant_suffix"],
)
ONLINE, ELECTRONICS, TRAVEL = 4, 5, 6
MERCHANT_PREFIXES = ["Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Oak", "Rowan", "Willow"]


def generate_transactions(
    accounts: int, days: int, seed: int, fraud_share: float = 0.006, start: str = "2026-01-01"
) -> pd.DataFrame:
    """Return about two payments per account and day, with `is_fraud`, sorted by their naive timestamps."""
    rng = np.random.default_rng(seed)
    merchants_per_type = max(len(MERCHANT_PREFIXES), accounts // 8)
    payments = _generate_legitimate_payments(rng, accounts, days, merchants_per_type)
    fraud_count = int(len(payments) * fraud_share)
    stolen_cards = _generate_fraud_bursts(
        rng, accounts, days, merchants_per_type, fraud_count * 4 // 10, burst_hours=14, median_amount=420
    )
    card_tests = _generate_fraud_bursts(
        rng, accounts, days, merchants_per_type, fraud_count * 2 // 10, burst_hours=0.5, median_amount=1.5
    )
    card_tests["merchant"] = card_tests.groupby("account")["merchant"].transform("first")
    card_tests["type"] = ONLINE
    _inject_skimming(rng, payments, days, merchants_per_type, fraud_count * 2 // 10)
    rows = pd.concat([payments, stolen_cards, card_tests], ignore_index=True)
    rows = _add_extra_columns(rng, rows, accounts, fraud_count // 10)
    rows = rows.query(f"second < {days * SECONDS_PER_DAY}")
    rows = rows.sort_values("second", kind="stable", ignore_index=True)

    card_numbers = 4_000_000_000_000_000 + rng.choice(10**14, accounts, replace=False)
    merchant_names = [
        f"{MERCHANT_PREFIXES[index % 10]} {suffix} {index // 10 + 1}"
        for suffix in PAYMENT_TYPES["merchant_suffix"]
        for index in range(merchants_per_type)
    ]
    return pd.DataFrame(
        {
            "transaction_id": f"T{seed}-" + pd.Series(np.arange(len(rows)) + 100_000).astype("str"),
            "timestamp": np.datetime64(start, "us") + rows["second"].to_numpy().astype("timedelta64[s]"),
            "account_id": pd.Series(card_numbers).astype("str").array.take(rows["account"].to_numpy()),
            "counterparty_id": pd.Series(merchant_names).array.take(
                _get_merchant_ids(rows, merchants_per_type)
            ),
            "type": PAYMENT_TYPES["name"].array.take(rows["type"].to_numpy()),
            "amount": rows["amount"].round(2),
            "device": "D" + pd.Series(rows["device"] + 1000).astype("str"),
            "entry": rows["entry"],
            "km_from_home": rows["distance_km"].round(1),
            "is_fraud": rows["is_fraud"].astype("int8"),
        }
    )


def _get_merchant_ids(rows: pd.DataFrame, merchants_per_type: int) -> np.ndarray:
    """Return merchant indices that are unique across types. `rows["merchant"]` is unique within a type."""
    return (rows["type"] * merchants_per_type + rows["merchant"]).to_numpy()


def _generate_legitimate_payments(
    rng: np.random.Generator, account_count: int, day_count: int, merchants_per_type: int
) -> pd.DataFrame:
    activity = rng.gamma(4, 1, account_count)
    row_count = int(account_count * day_count * PAYMENTS_PER_DAY)
    accounts = rng.choice(account_count, row_count, p=activity / activity.sum())
    types = rng.choice(len(PAYMENT_TYPES), row_count, p=PAYMENT_TYPES["share"].to_numpy())
    hours = rng.normal(rng.normal(14, 1.5, account_count)[accounts], 3.5) % 24
    median_amounts = (
        PAYMENT_TYPES["amount"].to_numpy()[types] * rng.lognormal(0, 0.35, account_count)[accounts]
    )
    refund_signs = np.where(rng.random(row_count) < 0.01, -1, 1)
    return pd.DataFrame(
        {
            "second": (rng.integers(day_count, size=row_count) * SECONDS_PER_DAY + hours * 3600).astype(
                np.int64
            ),
            "account": accounts,
            "type": types,
            "merchant": (accounts + rng.geometric(0.45, row_count)) % merchants_per_type,
            "amount": median_amounts * rng.lognormal(0, 0.45, row_count) * refund_signs,
            "is_fraud": False,
        }
    )


def _generate_fraud_bursts(
    rng: np.random.Generator,
    account_count: int,
    day_count: int,
    merchants_per_type: int,
    row_count: int,
    burst_hours: float,
    median_amount: float,
) -> pd.DataFrame:
    """Return `row_count` frauds in bursts of about five payments on one card, starting around midnight."""
    burst_count = row_count // 5 + 1
    burst_indices = rng.integers(burst_count, size=row_count)
    start_days = rng.integers(day_count, size=burst_count)
    start_seconds = start_days * SECONDS_PER_DAY + rng.uniform(-2, 4, burst_count) * 3600
    seconds = start_seconds[burst_indices] + rng.uniform(0, burst_hours * 3600, row_count)
    return pd.DataFrame(
        {
            "second": np.abs(seconds).astype(np.int64),
            "account": rng.integers(account_count, size=burst_count)[burst_indices],
            "type": rng.choice([ONLINE, ELECTRONICS, TRAVEL], row_count),
            "merchant": rng.integers(merchants_per_type, size=row_count),
            "amount": median_amount * rng.lognormal(0, 0.5, row_count),
            "is_fraud": True,
        }
    )


def _inject_skimming(
    rng: np.random.Generator,
    payments: pd.DataFrame,
    day_count: int,
    merchants_per_type: int,
    fraud_count: int,
) -> None:
    """Mark about `fraud_count` of `payments` as fraud, in place.

    A few merchants double the amount of every payment for `SKIMMING_DAYS`.
    """
    merchant_count = merchants_per_type * len(PAYMENT_TYPES)
    skimmer_count = round(fraud_count / len(payments) * merchant_count * max(1, day_count / SKIMMING_DAYS))
    skimmer_ids = rng.choice(merchant_count, min(merchant_count, skimmer_count), replace=False)
    start_seconds = np.full(merchant_count, np.inf)
    latest_start = max(1, day_count - SKIMMING_DAYS) * SECONDS_PER_DAY
    start_seconds[skimmer_ids] = rng.uniform(0, latest_start, len(skimmer_ids))
    merchant_ids = _get_merchant_ids(payments, merchants_per_type)
    elapsed_seconds = payments["second"].to_numpy() - start_seconds[merchant_ids]
    payments["is_fraud"] = (elapsed_seconds >= 0) & (elapsed_seconds < SKIMMING_DAYS * SECONDS_PER_DAY)
    payments.loc[payments["is_fraud"], "amount"] *= 2


def _add_extra_columns(
    rng: np.random.Generator, rows: pd.DataFrame, account_count: int, fraud_count: int
) -> pd.DataFrame:
    """Add `device`, `entry` and `distance_km`, and two kinds of fraud that only these columns reveal.

    Each kind has `fraud_count` payments: rings of many cards on one device, and cloned cards far from home.
    """
    rows = rows.sort_values("second", kind="stable", ignore_index=True)
    devices = rows["account"].to_numpy() * 2 + (rng.random(len(rows)) < 0.2)
    entry_modes = rng.choice(["contactless", "chip", "swipe"], len(rows), p=[0.7, 0.27, 0.03])
    entry_modes[rows["type"].isin([ONLINE, TRAVEL])] = "online"
    distances, is_fraud = rng.lognormal(1.5, 0.8, len(rows)), rows["is_fraud"].to_numpy(copy=True)
    ring_offsets = np.arange(CARDS_PER_RING) * (account_count // 50 + 1)
    for ring_index in range(fraud_count // CARDS_PER_RING):
        ring_rows = (rng.integers(len(rows)) + ring_offsets) % len(rows)
        devices[ring_rows], is_fraud[ring_rows] = 2 * account_count + ring_index, True
    cloned_rows = rng.choice(len(rows), fraud_count, replace=False)
    distances[cloned_rows] = rng.lognormal(6, 0.8, fraud_count)
    entry_modes[cloned_rows], is_fraud[cloned_rows] = "swipe", True
    return rows.assign(device=devices, entry=entry_modes, distance_km=distances, is_fraud=is_fraud)
