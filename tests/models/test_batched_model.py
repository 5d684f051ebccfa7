"""A user's own batched function as the model."""

import numpy as np
import pytest

from compare import run_episode
from models import Known, Model
from planners import CEM, ILQR, Problem
from tasks import InputError, Pendulum


class Batched(Model):
    """The pendulum, as a network would give it. It notes the size of each batch."""

    sizes = []

    def predict(self, x, u, w, t):
        self.sizes.append(len(x))
        speed = np.clip(x[:, 1] + 0.05 * (15 * np.sin(x[:, 0]) + 3 * u[:, 0]), -8, 8)
        return np.column_stack([x[:, 0] + 0.05 * speed, speed])


@pytest.fixture
def sizes():
    Batched.sizes.clear()
    return Batched.sizes


def test_a_population_takes_one_call_a_step(sizes):
    problem = Problem(Pendulum(), Batched())
    candidates, x = problem.sample_actions(np.random.default_rng(0), 5000), np.array([1.0, 0.0])
    assert problem.returns(x, candidates) == pytest.approx(
        Problem(Pendulum()).returns(x, candidates)
    )
    assert sizes == [5000] * 20


def test_particles_join_the_same_call(sizes):
    class Noisy(Batched):
        noise_size = 1

        def predict(self, x, u, w, t):
            return super().predict(x, u + w, w, t)

    problem = Problem(Pendulum(), Noisy(particles=6), horizon=4)
    candidates = problem.sample_actions(np.random.default_rng(0), 50).repeat(2, axis=0)
    returns = problem.returns(np.array([1.0, 0.0]), candidates)
    assert sizes == [600] * 4
    assert problem.meter.transitions == 2400
    assert np.array_equal(returns[::2], returns[1::2])  # every candidate meets the same noise


def test_all_the_jacobians_of_a_path_take_one_call(sizes):
    x = np.random.default_rng(0).normal(size=(30, 2))
    u = np.linspace(-2, 2, 30)[:, None]  # from limit to limit
    ours = Batched().bind(Pendulum()).linearise(x, u)
    assert sizes == [2 * 3 * 30]
    assert ours == pytest.approx(Known().bind(Pendulum()).linearise(x, u), abs=1e-8)


def test_single_precision_still_gives_usable_derivatives():
    class Single(Batched):
        def predict(self, x, u, w, t):
            return super().predict(x.astype("f4"), u.astype("f4"), w, t)

    x, u = np.random.default_rng(0).normal(size=(30, 2)), np.zeros((30, 1))
    ours = Single().bind(Pendulum()).linearise(x, u)
    assert ours == pytest.approx(Known().bind(Pendulum()).linearise(x, u), abs=2e-4)


@pytest.mark.parametrize("planner", [CEM(), ILQR(restarts=0)])
def test_planning_on_it_is_planning_on_the_same_equations(planner):
    ours, known = (run_episode(Pendulum(steps=8), planner, model=m) for m in (Batched(), Known()))
    assert ours.total_reward == pytest.approx(known.total_reward, rel=1e-5)


def test_a_wrong_shape_is_named():
    class Flat(Model):
        def predict(self, x, u, w, t):
            return x[:, 0]

    with pytest.raises(InputError, match="one next state for each row"):
        run_episode(Pendulum(), CEM(), model=Flat())
