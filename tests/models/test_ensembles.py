from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from compare import fitting, run_episode
from models import (
    DE,
    PE,
    D,
    Dataset,
    Identified,
    Known,
    P,
    Ridge,
    System,
    load_model,
    pets,
    save_model,
)
from models.ensemble import Normaliser
from models.networks import training
from models.networks.dense import aligned_zeros
from models.networks.descent import BOUND_PENALTY, Loss, descend
from models.networks.passes import SWISH, Shape, Work, layers_of
from planners import CEM, ILQR, LQR, UCT, Problem, Random
from tasks import Box, Cartpole, Discrete, InputError, Linear, Pendulum, PointMass, Task, wrap


def noise_at(x):
    return 0.05 + 0.1 * (x + 2)


def noisy_curve(rows, seed=0):
    """x' = x + sin 2x, with noise that grows from left to right."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 1))
    x_next = x + np.sin(2 * x) + noise_at(x) * rng.normal(size=x.shape)
    return Dataset(System("", 1, 1), x, np.zeros_like(x), x_next, np.zeros(rows))


@cache
def curve_model(rows):
    return fitting.fit(PE(), noisy_curve(rows))


def reference_outputs(weights, sizes, inputs):
    """The network as the paper writes it, in double precision."""
    layers, ((low, high),) = layers_of(weights[None], sizes)
    inputs = inputs[:, : sizes[0]]
    for i, (layer,) in enumerate(layers):
        inputs = inputs @ layer[:-1] + layer[-1]
        inputs = inputs * expit(inputs) if i < len(layers) - 1 else inputs
    mean, raw = np.split(inputs, 2, axis=1)
    log_variance = low + np.logaddexp(0, high - np.logaddexp(0, high - raw) - low)
    return mean, log_variance, (low, high)


@pytest.mark.parametrize(("likelihood", "beta"), [(True, 0.0), (True, 0.5), (False, 0.5)])
def test_the_training_gradient_equals_finite_differences(likelihood, beta):
    rng, data, sizes = np.random.default_rng(0), fitting.collect(Pendulum(), 13), (4, 20, 70, 4)
    normaliser, (weights,) = Normaliser.of(data), pets.first_weights(rng, 1, sizes)
    inputs, targets = normaliser.inputs(data), normaliser.targets(data)
    layers_of(weights[None], sizes)[1][:] = [[-1.0], [0.5]]  # so that both bounds matter

    # β-NLL weighs the likelihood's terms by constants: no gradient flows through them.
    factors = np.exp(beta * likelihood * reference_outputs(weights, sizes, inputs)[1])

    def loss(w):
        mean, log_variance, (low, high) = reference_outputs(w, sizes, inputs)
        penalty = BOUND_PENALTY * (np.exp(0.5 * beta) * high - np.exp(-beta) * low).sum()
        log_variance = log_variance * likelihood
        terms = (mean - targets) ** 2 * np.exp(-log_variance) + log_variance
        return (factors * terms).sum(axis=1).mean() + penalty * likelihood

    shape, adam, exact = (
        Shape(np.array(sizes), SWISH),
        aligned_zeros(3, len(weights)),
        weights.astype(float),
    )
    batches, work = np.arange(13)[None], Work.of(shape, 13)
    examples, kind, rates = (inputs, targets), Loss(likelihood, beta), np.zeros(1)
    descend(shape, weights, examples, batches, kind, work, adam, 0, rates, 0.0, weights.copy())
    expected = [(loss(exact + h) - loss(exact - h)) / 2e-6 for h in 1e-6 * np.eye(len(exact))]
    assert_allclose(adam[0], expected, atol=2e-5)


@pytest.mark.parametrize("learner", [PE(updates=200, width=40), Ridge()], ids=["pe", "ridge"])
def test_jacobians_equal_finite_differences(learner):
    data = fitting.collect(Cartpole(), 300)
    dynamics, z = fitting.fit(learner, data).bind(Cartpole()), np.hstack([data.x, data.u])[:55]

    def mean(z):
        return dynamics.step(z[:, :4], z[:, 4:]).x_next

    expected = [(mean(z + h) - mean(z - h)).T / 0.02 for h in 0.01 * np.eye(5)]
    assert_allclose(dynamics.linearise(z[:, :4], z[:, 4:]), np.transpose(expected), atol=3e-3)


def test_the_kernel_computes_the_papers_network():
    model, data = curve_model(4000), noisy_curve(101, seed=5)
    means, variances = model.gaussians(data.x, data.u)
    (centre, spread), inputs = model.normaliser.target_scale[:2], model.normaliser.inputs(data)
    for member, weights in enumerate(model.weights):
        mean, log_variance, _ = reference_outputs(weights.astype(float), model.sizes, inputs)
        assert_allclose(means[member], data.x + centre + spread * mean, atol=1e-5)
        assert_allclose(variances[member], spread**2 * np.exp(log_variance), rtol=1e-4)


def test_the_aleatoric_part_is_recovered_and_intervals_cover():
    data = noisy_curve(4000, seed=1)
    mean, aleatoric, epistemic = curve_model(4000).uncertainty(data.x, data.u)
    assert np.abs(np.sqrt(aleatoric) / noise_at(data.x) - 1).mean() < 0.08
    inside = np.abs(data.x_next - mean) < 1.645 * np.sqrt(aleatoric + epistemic)
    for half in data.x < 0, data.x > 0:
        assert 0.85 < inside[half].mean() < 0.95


def test_the_epistemic_part_is_large_off_the_data_and_shrinks_with_more():
    def epistemic(rows, *span):
        x = np.linspace(*span, 50)[:, None]
        return curve_model(rows).uncertainty(x, 0 * x).epistemic.mean()

    assert epistemic(4000, 5, 6) > 20 * epistemic(4000, -2, 2)
    assert epistemic(60, -2, 2) > 4 * epistemic(4000, -2, 2)


class Walk(Task):
    """Pays the square of the distance reached."""

    actions, steps, horizon = Box(-1, 1), 10, 10

    def start(self, rng):
        return [0.0]

    def dynamics(self, x, u, w, t):
        return x

    def reward(self, x, u, x_next, t):
        return x_next[0] ** 2 * (t == 9)


def drifting(drifts, deviation=1e-9, **settings):
    """An ensemble whose members each add their own constant, and noise."""
    model = fitting.fit(Ridge(features="linear", members=len(drifts), **settings), noisy_curve(20))
    weights, scale = model.weights.copy(), model.normaliser.target_scale.copy()
    output = layers_of(weights, model.sizes)[0][-1]
    output[:], scale[:2] = 0, [[0], [1]]
    output[:, -1, 0], output[:, -1, 1] = drifts, 2 * np.log(deviation)
    return model.replace(weights=weights, normaliser=model.normaliser._replace(target_scale=scale))


@pytest.mark.parametrize(
    ("propagation", "expected"), [("tsinf", 100), ("ts1", 10), ("e", 0), ("ds", 10), ("mm", 10)]
)
def test_only_tsinf_keeps_a_particles_member(propagation, expected):
    """Ten steps of -1 or +1 reach a distance of 10 with one member, and sqrt(10) if dealt anew."""
    problem = Problem(Walk(), drifting([-1, 1], propagation=propagation, particles=4000))
    (found,) = problem.returns([0.0], problem.rest()[None])
    assert found == pytest.approx(expected, rel=0.1, abs=1e-6)


@pytest.mark.parametrize(("propagation", "expected"), [("tsinf", 100), ("ts1", 10)])
def test_uct_draws_one_member_a_simulation(propagation, expected):
    problem = Problem(Walk(), drifting([-1, 1], propagation=propagation))
    planner = UCT(simulations=1, playout_depth=None)
    plans = [planner.decide(problem, [0.0], rng=np.random.default_rng(s)) for s in range(400)]
    assert np.mean([plan.predicted_return for plan in plans]) == pytest.approx(expected, rel=0.2)


def test_the_two_variances_along_a_rollout():
    found = drifting([-1, 1], 0.5).uncertainty_along([0.0], np.zeros((8, 1)), each=3000)
    assert_allclose(found.aleatoric[:, 0], 0.25 * np.arange(9), rtol=0.1)
    assert_allclose(found.epistemic[:, 0], np.arange(9) ** 2, rtol=0.1)


@pytest.mark.parametrize("propagation", ["tsinf", "ts1", "ds", "mm"])
def test_no_candidate_is_favoured_by_the_members_it_drew(propagation):
    problem = Problem(Walk(), drifting([1, 2, 3, 4, 5], 0.3, propagation=propagation, particles=3))
    returns = problem.returns([0.0], problem.sample_actions(np.random.default_rng(0), 7))
    assert returns.shape == (7,)
    assert np.isfinite(returns).all()
    assert_allclose(returns, returns[0], rtol=1e-9)


@pytest.mark.parametrize("propagation", ["tsinf", "ts1", "e", "ds", "mm"])
def test_exact_members_reproduce_the_known_model(propagation):
    task = Linear(steps=15)
    model = fitting.ready(
        Ridge(features="linear", penalty=1e-9, data=200, propagation=propagation), task
    )
    known, learned, x = Problem(task), Problem(task, model), np.ones(4)
    candidates = known.sample_actions(np.random.default_rng(0), 300)
    assert_allclose(learned.returns(x, candidates), known.returns(x, candidates), rtol=1e-4)
    for planner in LQR(), ILQR():
        ours, exact = (run_episode(task, planner, model=m).total_reward for m in (model, Known()))
        assert ours == pytest.approx(exact, rel=1e-5)


def test_each_member_keeps_its_own_bootstrap_sample(monkeypatch):
    seen = {}

    def spy(shape, weights, examples, batches, *rest):
        seen.setdefault(weights.ctypes.data, []).append(frozenset(batches.ravel()))
        descend(shape, weights, examples, batches, *rest)

    monkeypatch.setattr(training, "descend", spy)
    fitting.fit(PE(updates=300, width=16, bootstrap=True), noisy_curve(1000))
    samples = [set(rounds) for rounds in seen.values()]  # every round is several epochs
    assert [len(sample) for sample in samples] == [1] * 5
    assert len(set.union(*samples)) == 5
    assert all(590 < len(rows) < 675 for rows in set.union(*samples))


def test_the_four_kinds_of_network():
    x, data = np.zeros((1, 1)), noisy_curve(50)
    found = [fitting.fit(kind(updates=100), data).uncertainty(x, x) for kind in (D, P, DE, PE)]
    kinds = [(u.aleatoric.item() > 0, u.epistemic.item() > 0) for u in found]
    assert kinds == [(False, False), (True, False), (False, True), (True, True)]


def test_targets_stay_small_across_the_wrap():
    class Wrapped(Pendulum):
        def dynamics(self, x, u, w, t):
            return wrap(x[0] + 0.2), x[1]

    data = fitting.collect(Wrapped(), 300)
    assert np.abs(data.x_next - data.x).max() > 6
    assert_allclose(data.change[:, 0], 0.2)


class Thrusters(PointMass):
    actions = Discrete(3)

    def dynamics(self, x, u, w, t):
        speed = x[1] + 0.1 * (1.0, -1.0, 0.0)[u]  # out of order, so u is no use as a number
        return x[0] + 0.1 * speed, speed

    def reward(self, x, u, x_next, t):
        return -((x_next[0] - 1) ** 2)


@pytest.mark.parametrize(
    "learner", [PE(updates=500, data=1000), Ridge(data=1000)], ids=["pe", "ridge"]
)
def test_discrete_actions(learner):
    task = Thrusters()
    for planner in CEM(), UCT():
        known, learned = (run_episode(task, planner, 5000, model=m) for m in (Known(), learner))
        assert (
            learned.total_reward
            > 1.3 * known.total_reward
            > run_episode(task, Random()).total_reward
        )


def test_identification_finds_the_parameters():
    truth = Pendulum(mass=1.3, gravity=9.0)
    assert fitting.ready(Identified(), truth).believed == pytest.approx({"mass": 1.3})
    data = fitting.collect(truth, 1000, noise=0.01)
    found = fitting.fit(Identified(mass=3, gravity=5), data, task=Pendulum())
    assert found.believed == pytest.approx({"mass": 1.3, "gravity": 9.0}, rel=0.02)
    with pytest.raises(
        InputError, match="no parameter 'lenght' to identify; did you mean 'length'"
    ):
        fitting.ready(Identified(lenght=2), truth)


@pytest.mark.parametrize(
    "learner", [PE(updates=100, data=100), Ridge(data=100), Identified()], ids=lambda m: m.name()
)
def test_a_saved_model_comes_back_whole_and_only_for_its_task(learner, tmp_path):
    task, path = Pendulum(steps=5), tmp_path / "model.npz"
    model = fitting.ready(learner, task)
    save_model(model, path)
    before, after = (run_episode(task, CEM(), model=m).actions for m in (model, load_model(path)))
    assert np.array_equal(before, after)
    with pytest.raises(InputError, match="is for pendulum, not point-mass"):
        load_model(path).bind(PointMass())
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut short"):
        load_model(path)


def test_a_damaged_or_newer_model_file_is_refused(tmp_path):
    path = tmp_path / "model.npz"
    save_model(curve_model(60), path)
    arrays = dict(np.load(path))
    newer = str(arrays["planlab_model"]).replace('"format": 2', '"format": 99')
    cut = arrays["model.weights"][:, :-1]
    changes = {"damaged": {"model.weights": cut}, "newer": {"planlab_model": newer}}
    for message, change in changes.items():
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=message):
            load_model(path)


def test_fits_are_cached_until_something_that_matters_changes(monkeypatch):
    learner, fit, fits = Ridge(data=123), fitting.fit, []
    monkeypatch.setattr(fitting, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    fitting.ready(learner, Pendulum())
    assert fitting.ready(learner.replace(propagation="ts1"), Pendulum()).propagation == "ts1"
    assert len(fits) == 1
    fitting.ready(learner, Pendulum(mass=2))
    fitting.ready(learner, Pendulum(), seed=1)
    fitting.ready(learner.replace(penalty=1.0), Pendulum())
    assert len(fits) == 4
