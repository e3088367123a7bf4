"""Which types, amounts and hours are typical of spending bursts, learned without labels.

A burst shows in the account's other spending of the day. Learning what its payments look like also
reveals the first payment of a burst, and its small ones.
"""

from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from nightaudit.arrays import Floats, Ints
from nightaudit.summary import Record
from nightaudit.transactions.features.feature_set import AMOUNT_COLUMN, HOUR_COLUMN, TYPE_CODE_COLUMN
from nightaudit.transactions.features.profile import Profile
from nightaudit.transactions.model.hyperparameters import Hyperparameters

PATTERN_COLUMN = "pattern/log_odds"
BURST_COLUMN = "account/daily_amount/others_to_usual"

_BIN_COUNT, _BINS_PER_LOG_UNIT = 64, 6
_MAX_ROWS_PER_ACCOUNT, _MIN_ACCOUNTS = 16, 25


class BurstPattern(Record):
    """Log likelihood ratios of burst rows to all rows."""

    by_type_and_amount: list[float]
    by_hour: list[float]

    @classmethod
    def fit(
        cls, features: pd.DataFrame, accounts: Ints, profile: Profile, parameters: Hyperparameters
    ) -> Self:
        spending = np.nan_to_num(features[BURST_COLUMN].to_numpy(), nan=-np.inf)
        in_burst = spending > max(np.quantile(spending, 1 - parameters.burst_share, method="lower"), 0)
        # A few busy accounts must not set the pattern, so each has a bounded weight and many are needed.
        codes, _ = pd.factorize(accounts)
        row_counts = np.bincount(codes, in_burst)
        weights = in_burst * _MAX_ROWS_PER_ACCOUNT / np.maximum(row_counts, _MAX_ROWS_PER_ACCOUNT)[codes]
        confidence = min(np.count_nonzero(row_counts) / _MIN_ACCOUNTS, 1)

        def compute_log_ratios(
            bins: Ints, shape: tuple[int, int], pseudo_count: float, sigma: float
        ) -> list[float]:
            observed, total = (
                gaussian_filter1d(np.bincount(bins, each, shape[0] * shape[1]).reshape(shape), sigma)
                for each in (weights, np.ones(len(bins)))
            )
            ratios = (observed + pseudo_count) / (total * weights.mean() + pseudo_count)
            return (confidence * np.log(ratios)).ravel().tolist()

        cells, hours = _assign_bins(features, profile)
        return cls(
            by_type_and_amount=compute_log_ratios(cells, (profile.type_count, _BIN_COUNT), 0.5, sigma=1),
            by_hour=compute_log_ratios(hours, (1, 24), 5, sigma=0.1),
        )

    def compute_log_odds(self, features: pd.DataFrame, profile: Profile) -> Floats:
        """Return the log ratio in excess of 1. Smaller ratios arise by chance."""
        cells, hours = _assign_bins(features, profile)
        log_ratios = np.array(self.by_type_and_amount)[cells] + np.array(self.by_hour)[hours]
        return np.maximum(log_ratios - 1, 0).astype(np.float32)


def _assign_bins(features: pd.DataFrame, profile: Profile) -> tuple[Ints, Ints]:
    log_amounts = profile.to_log_scale(np.abs(features[AMOUNT_COLUMN].to_numpy()))
    bands = ((log_amounts - profile.to_log_scale(np.zeros(1))) * _BINS_PER_LOG_UNIT).astype(int)
    cells = features[TYPE_CODE_COLUMN].to_numpy(int) * _BIN_COUNT + np.minimum(bands, _BIN_COUNT - 1)
    return cells, features[HOUR_COLUMN].to_numpy().astype(int)
