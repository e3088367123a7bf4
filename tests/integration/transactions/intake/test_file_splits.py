"""Each payment is stored once, however the payments are split into files."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from ingestion import read_report_table, run_ingestion
from pipeline_runs import read_stored_transactions

from nightaudit.transactions.intake.recognition import ASSUMED

PAYMENT_COLUMNS = ["timestamp", "account_id", "counterparty_id", "amount"]
SEEDS = [*range(12), 14, 105, 141, 145]


def generate_payments(rng, dates_only):
    seconds = np.sort(rng.integers(12 * 86_400, size=110))
    rows = pd.DataFrame(
        {
            "timestamp": pd.to_datetime(seconds, unit="s", origin="2026-01-01"),
            "account_id": rng.choice([*"ABC"], 110),
            "counterparty_id": rng.choice(["inn", "bar", "shop", "rail"], 110),
            "amount": rng.integers(1, 80, 110) / 2,
            "type": "first",
        }
    )
    rows["timestamp"] = rows.timestamp.dt.floor("D" if dates_only else "s")
    rows = pd.concat([rows, rows.sample(12, random_state=rng)]).sort_index(kind="stable", ignore_index=True)
    return rows.assign(transaction_id="t" + rows.index.astype(str))


def split_into_files(rows, rng, is_unambiguous):
    """Return `rows` as shuffled, overlapping files with edits, one late row and one repeated file.

    If `is_unambiguous`, no boundary separates equal rows and the files overlap by many rows or none, so that
    the files determine the payments exactly.
    """
    cut_indices = (
        np.flatnonzero(rows.timestamp.diff() != pd.Timedelta(0)) if is_unambiguous else np.arange(len(rows))
    )
    bounds = [
        0,
        *(cut_indices[np.searchsorted(cut_indices, target + rng.integers(-5, 5))] for target in (30, 60, 90)),
        len(rows),
    ]
    files = []
    for start, end in pairwise(bounds):
        overlap_rows = rng.choice([0, 20] if is_unambiguous else [0, 0, 1, 2, 20])
        file = rows[cut_indices[np.searchsorted(cut_indices, max(start - overlap_rows, 0))] : end]
        files.append(file.assign(type=np.where(rng.random(len(file)) < 0.3, f"edit {start}", file.type)))
    # Move one row from the first file to the last.
    late_row = files[0][~files[0].duplicated(PAYMENT_COLUMNS, keep=False) | (not is_unambiguous)].head(1)
    files[0], files[-1] = files[0].drop(late_row.index), pd.concat([files[-1], late_row])
    files.append(files[rng.integers(len(files))])
    return [files[index].sample(frac=1, random_state=rng) for index in rng.permutation(len(files))]


def count_payments(rows):
    times = pd.to_datetime(rows.timestamp, utc=True)
    return Counter(rows.assign(timestamp=times)[PAYMENT_COLUMNS].itertuples(index=False, name=None))


@pytest.mark.parametrize("seed", SEEDS)
def test_stored_payments_match_the_input_or_the_assumption_is_reported(workspace, seed):
    rng = np.random.default_rng(seed)
    is_unambiguous, dates_only, with_ids = seed % 2 == 0, seed % 4 < 2, seed % 16 in (5, 14)
    payments = generate_payments(rng, dates_only)
    files = split_into_files(
        payments if with_ids else payments.drop(columns="transaction_id"), rng, is_unambiguous
    )
    run_indices = rng.integers(3, size=len(files))
    for run_index in np.unique(run_indices):
        run_ingestion(
            workspace, {f"{index}.csv": files[index] for index in np.flatnonzero(run_indices == run_index)}
        )

    stored = read_stored_transactions(workspace)
    mismatches = (count_payments(stored) - count_payments(payments)) + (
        count_payments(payments) - count_payments(stored)
    )
    assert stored.key.is_unique
    if is_unambiguous or with_ids:
        assert not mismatches
    elif mismatches:
        assert set(mismatches) <= set(
            count_payments(read_report_table(workspace)[lambda rows: rows.why.isin(ASSUMED)])
        )
