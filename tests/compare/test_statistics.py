import numpy as np
import pandas as pd
import pytest
import scipy.stats

from compare import run_episode
from compare.statistics import estimate, leaders
from models import Known
from planners import CEM
from tasks import Pendulum


def by_seed(values):
    values = np.atleast_2d(values)
    return pd.Series(values.ravel(), pd.MultiIndex.from_product(map(range, values.shape)))


def coverage(samples, truth):
    return np.mean(
        [abs(mean - truth) <= half for mean, half in map(estimate, map(by_seed, samples))]
    )


def test_one_model_gets_students_interval():
    values = np.random.default_rng(0).normal(size=10)
    mean, half = estimate(by_seed(values))
    assert (mean - half, mean + half) == pytest.approx(
        scipy.stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_the_interval_covers_at_ten_seeds_on_real_returns():
    task = Pendulum(steps=60)
    dynamics = Known().bind(task)
    returns = np.array(
        [run_episode(task, CEM(), 600, s, model=dynamics).total_reward for s in range(200)]
    )
    assert (
        0.92 < coverage(np.random.default_rng(0).choice(returns, (1500, 10)), returns.mean()) < 0.98
    )


def test_the_interval_includes_the_variance_between_fits():
    rng = np.random.default_rng(0)
    samples = (
        2 * rng.normal(size=(800, 5, 1))
        + rng.normal(size=(800, 1, 10))
        + rng.normal(size=(800, 5, 10))
    )
    assert 0.93 < coverage(samples, 0) < 0.98
    assert coverage(samples.reshape(800, 1, 50), 0) < 0.7


def test_the_truly_best_is_rarely_left_unmarked_among_many_equals():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(150):
        best, tied = leaders(
            {str(i): by_seed(row) for i, row in enumerate(rng.normal(size=(8, 10)))}
        )
        missed += "0" not in [best, *tied]
    assert missed / 150 <= 0.05


def test_pairing_separates_what_the_seeds_would_hide():
    rng = np.random.default_rng(0)
    luck = 100 * rng.normal(size=10)
    returns = {
        "a": luck + 1,
        "twin": luck + 1 - 1e-13,
        "b": luck + 0.1 * rng.normal(size=10),
        "erratic": luck - 3.0 ** np.arange(10),
    }
    assert leaders({name: by_seed(values) for name, values in returns.items()}) == ("a", ["twin"])
