import numpy as np
import pytest
from scipy import stats

from planners import noise


def test_draws_are_independent_standard_normals():
    z = noise.standard_normal(np.random.default_rng(0), 40_000, 8)
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    assert np.mean(np.abs(z) > 3) == pytest.approx(2 * stats.norm.sf(3), rel=0.12)
    for values in z, z**2:  # Box and Muller's pairs share a radius
        assert np.abs(np.corrcoef(values.T) - np.eye(8)).max() < 0.02


def test_single_draws_are_normal_too():
    rng = np.random.default_rng(0)
    z = [noise.standard_normal(rng, 1, 1).item() for _ in range(2000)]
    assert stats.kstest(z, "norm").pvalue > 0.01


def test_moments_equal_numpys():
    samples, chosen = np.random.default_rng(0).normal(size=(20, 3, 2)), np.array([4, 9, 1])
    plain = np.array([samples[chosen].mean(axis=0), samples[chosen].var(axis=0)])
    assert np.allclose(noise.moments(samples, chosen), plain)
    old = np.ones((3, 2)), np.ones((3, 2))
    assert np.allclose(noise.moments(samples, chosen, old, 0.25), 0.25 + 0.75 * plain)
