"""What `planlab fit` reports, on models whose answers are known."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats

from compare.report.assessment import Assessment, hold_out
from models import Dataset, Ensemble, System

N = 20_000


def assess(changes, means, deviations, angles=()):
    """A walk with these changes, and members that each predict one Gaussian for every change."""
    path = np.append(0, np.cumsum(changes))[:, None]
    blank = np.zeros((len(changes), 1))
    data = Dataset(System("", 1, 1, angles), path[:-1], blank, path[1:], blank[:, 0])
    means, variances = np.reshape(means, (-1, 1, 1)), np.reshape(deviations, (-1, 1, 1)) ** 2
    model = Mock(Ensemble, probabilistic=True)
    model.gaussians = lambda x, u: (x + means, variances + 0 * x)
    model.uncertainty = lambda x, u: SimpleNamespace(mean=x + means.mean())
    return Assessment(model, data)


def test_densities_and_quantiles_are_those_of_the_mixture_of_members():
    changes, members = np.linspace(-4, 6, 41), stats.norm([-1, 0.5, 3], [0.3, 1, 2])
    log_densities, quantiles = assess(changes, members.mean(), members.std()).scores
    assert log_densities[:, 0] == pytest.approx(np.log(members.pdf(changes[:, None]).mean(axis=1)))
    assert quantiles[:, 0] == pytest.approx(members.cdf(changes[:, None]).mean(axis=1))


@pytest.mark.parametrize("deviation", [1.0, 2.0, 4.0])
def test_the_table_of_a_model_that_is_too_sure_right_or_not_sure_enough(deviation):
    truth, predicted = stats.norm(0, 2), stats.norm(0, deviation)
    assessment = assess(truth.ppf((np.arange(N) + 0.5) / N), 0, deviation)

    def coverage(level):
        return 2 * truth.cdf(predicted.interval(level)[1]) - 1

    for level in 0.2, 0.5, 0.9:
        assert assessment.coverage(level) == pytest.approx(coverage(level), abs=1e-3)
    likelihood = -0.5 * np.log(2 * np.pi * deviation**2) - 0.5 * (2 / deviation) ** 2
    expected = ["x0", "2", "100.0%", "100.0%", f"{likelihood:.2f}", f"{coverage(0.9):.0%}"]
    assert assessment.table().rows[0][:6] == expected


def test_an_angle_that_is_out_by_a_full_turn_is_right():
    assessment = assess(np.full(5, 2 * np.pi), 0, 1, angles=(0,))
    assert assessment.scores[0] == pytest.approx(stats.norm.logpdf(0))


def test_a_bias_adds_up_over_consecutive_rows_and_not_across_a_gap():
    assessment = assess(np.ones(60), 1.25, 1)
    assert assessment.rms_errors[:, 0] == pytest.approx(0.25 * np.arange(1, 21))
    rows = np.arange(60) % 4 < 3
    gapped = Assessment(assessment.model, assessment.data[rows])
    assert gapped.rms_errors[:, 0] == pytest.approx([0.25, 0.5, 0.75])


@pytest.mark.parametrize("order", [np.arange(1000), np.random.default_rng(0).permutation(1000)])
def test_a_fifth_is_held_out_far_in_time_from_what_is_trained_on(order):
    training, held_out = hold_out(assess(np.ones(1000), 0, 1).data[order])
    assert held_out.x[:, 0].tolist() == [*range(400, 500), *range(900, 1000)]
    assert training.x[:, 0].tolist() == [*range(380), *range(520, 880)]
