"""A stored model refers to features by name, and depends on their values."""

from pathlib import Path

import numpy as np
from detector_examples import compute_all_features, create_labels, generate_rows
from golden_files import assert_matches_golden

from nightaudit.transactions.features.definition import is_input_column


def test_feature_columns_are_unchanged():
    rows = generate_rows(account_count=80, day_count=30, seed=1, fraud_share=0.03)
    features, _ = compute_all_features(rows, create_labels(rows))
    # The weighted mean changes if values move to other rows.
    weights = np.cos(np.arange(len(features)))
    statistics = {
        name: [
            round(float(statistic), 6)
            for statistic in (values.count(), values.mean(), values.std(), (values * weights).mean())
        ]
        for name, values in features[list(filter(is_input_column, features))].astype(float).items()
    }
    assert_matches_golden(Path(__file__).with_name("features.json"), statistics, tolerance=1e-5)
