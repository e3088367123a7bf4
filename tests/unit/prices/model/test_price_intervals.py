import numpy as np
import pytest

from nightaudit.prices.model.intervals import Intervals, compute_conformal_quantile


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_from_few_errors_cover_their_level_on_average(level):
    errors = np.abs(np.random.default_rng(0).standard_t(3, (2000, 30)))
    is_covered = [sample[0] <= compute_conformal_quantile(sample[1:], level) for sample in errors]
    assert np.mean(is_covered) == pytest.approx(level, abs=0.025)


def test_intervals_cover_cheap_cars_and_a_noisy_group():
    rng, row_count = np.random.default_rng(0), 12_000
    is_noisy, predicted = rng.random((row_count, 1)) < 0.2, rng.lognormal(9.5, 0.5, row_count)
    is_cheap = predicted < 8000
    actual = predicted * np.exp(
        rng.normal(0, 0.04, row_count) * (1 + 2 * is_noisy[:, 0]) * (1 + 2 * is_cheap)
    )
    x, holdout_mask = is_noisy.astype(np.float32), np.arange(6000)[:, None] % 5 == np.arange(5)
    intervals = Intervals.fit(x[:6000], actual[:6000], predicted[:6000], holdout_mask, 0.9)
    factors = intervals.predict_factors(x, predicted, np.full((row_count, 5), 0.2))
    is_covered = (np.abs(np.log(actual / predicted)) <= np.log(factors))[6000:]
    for is_in_group in is_cheap, ~is_cheap, is_noisy[:, 0], ~is_noisy[:, 0]:
        assert is_covered[is_in_group[6000:]].mean() == pytest.approx(0.9, abs=0.035)


def test_coverage_is_cross_validated():
    actual, ones = np.repeat([2.0, 1.01], [10, 90]), np.ones(100)
    assert Intervals.from_constant_factor(2).estimate_coverage(actual, ones, 2 * ones, 0.95) == 0.9
