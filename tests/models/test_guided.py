"""A learned value and policy, against the Riccati solution, and under every planner."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from compare import Controller, fitting, run_episode
from compare.specs import resolve
from models import PE, Guided, Known, Ridge, load_model, save_model
from models.guided import features_that_matter
from planners import CEM, ICEM, PLANNERS, UCT, Random
from tasks import Box, Discrete, InputError, Task

A, B, GAMMA = np.array([[1, 0.2], [0, 1]]), np.array([[0], [0.2]]), 0.95


class Slide(Task):
    """A push moves the mass only on the next step, so a horizon of 1 sees no reason to push."""

    unit: float = 1.0

    steps, horizon, actions, equilibrium = 40, 1, Box(-4, 4), (0, 0)

    def start(self, rng):
        return rng.uniform(-1, 1, 2)

    def dynamics(self, x, u, w, t):
        return A @ x + B @ u

    def reward(self, x, u, x_next, t):
        return -self.unit * (x[0] ** 2 + 0.1 * u @ u)


class Corridor(Task):
    """Leaving at once earns 1, and walking six steps to the far end earns 10."""

    steps, horizon, actions = 12, 1, Discrete(2)

    def start(self, rng):
        return [0.0]

    def dynamics(self, x, u, w, t):
        return [x[0] + 2 * u - 1]

    def reward(self, x, u, x_next, t):
        return 10.0 if x_next[0] == 6 else 1.0 * (x_next[0] < 0)

    def done(self, x, u, x_next, t):
        return x_next[0] == 6 or x_next[0] < 0


@cache
def fitted(task):
    return fitting.ready(Guided(model=Known(), training=120_000, discount=GAMMA, data=1000), task)


def total(task, planner, model, budget=300, **settings):
    episodes = [run_episode(task, planner, budget, s, model=model, **settings) for s in range(2)]
    assert all(episode.transitions <= budget * episode.steps for episode in episodes)
    return sum(episode.total_reward for episode in episodes)


@pytest.mark.parametrize("unit", [1.0, 1e-7])
def test_the_policy_and_the_value_approach_the_riccati_solution(unit):
    P = solve_discrete_are(GAMMA**0.5 * A, GAMMA**0.5 * B, np.diag([1, 0]), 0.1)
    K = np.linalg.solve(0.1 + GAMMA * B.T @ P @ B, GAMMA * B.T @ P @ A)
    model, x = fitted(Slide(unit=unit)), np.random.default_rng(0).uniform(-0.7, 0.7, (200, 2))
    assert np.std(model.actor.network(x) + x @ K.T) < 0.25 * np.std(x @ K.T)
    # The policy's own noise adds a constant to its cost.
    cost = np.einsum("ni,ij,nj->n", x, P, x)
    assert np.std(model.critic(x)[:, 0] / unit + cost) < 0.3 * cost.std()


@pytest.mark.parametrize("name", sorted(PLANNERS.keys() - {"random", "optimal"}))
def test_every_planner_sees_past_a_short_horizon(name):
    best = total(Slide(), PLANNERS["lqr"](), Known(), 1000, horizon=40)
    assert total(Slide(), PLANNERS[name](), fitted(Slide())) > 1.15 * best
    assert total(Slide(), ICEM(), Known()) < 3 * best


@pytest.mark.parametrize("name", ["icem", "ilqr", "uct"])
def test_the_value_alone_is_enough(name):
    model, best = fitted(Slide()), total(Slide(), PLANNERS["lqr"](), Known(), 1000, horizon=40)
    planner = UCT(grid=41) if name == "uct" else PLANNERS[name]()
    assert total(Slide(), planner, model.replace(proposals=0)) > 1.3 * best


@pytest.mark.parametrize("planner", [CEM(), UCT()], ids=str)
def test_discrete_actions(planner):
    assert total(Corridor(), planner, Known(), 20) == 2
    assert total(Corridor(), planner, fitted(Corridor()), 20) == 20


def test_a_tree_search_tries_the_policy_first():
    model, x = fitted(Slide()), np.array([0.5, 0.1])
    u = Controller(Slide(), UCT(simulations=1), model=model)(x)
    assert u == pytest.approx(model.actor.network(x[None])[0], abs=1e-5)


def test_the_random_baseline_stays_random():
    assert total(Slide(), Random(), fitted(Slide())) == total(Slide(), Random(), Known())


def test_network_calls_and_training_are_counted():
    model = fitted(Slide()).replace(proposals=0)
    episode = run_episode(Slide(), CEM(samples=10, iterations=2), model=model)
    assert episode.network_calls == 20 * 39  # the last step has nothing beyond it
    assert 120_000 <= episode.dynamics.guide.trained < 125_000
    assert "network calls" in repr(episode)


def test_it_carries_on_inside_a_learned_model_and_is_saved_whole(tmp_path):
    task, learner = Slide(), Guided(model=Ridge(), training=4000)
    data = fitting.collect(task, 200)
    first = fitting.fit(learner, data[:100], 0, task)
    before = first.critic.weights.copy()
    second = fitting.fit(learner, data, 1, task, first)
    assert second.trained == 2 * first.trained and np.array_equal(first.critic.weights, before)
    save_model(second, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert total(task, ICEM(), loaded) == total(task, ICEM(), second)


def test_it_passes_on_the_warning_that_an_ensemble_cannot_see_time():
    class Windy(Slide):
        def dynamics(self, x, u, w, t):
            return A @ x + B @ u + 0.01 * t

    with pytest.warns(UserWarning, match="change with t"):
        fitting.ready(Guided(model=Ridge(data=50), training=1), Windy())


def test_the_networks_read_only_what_matters():
    class Runner(Task):
        wall: float = 1e30
        tiring: float = 0.0

        actions = Box(-1, 1)

        def start(self, rng):
            return [0.0, 0.0]

        def dynamics(self, x, u, w, t):
            return [x[0] + x[1], (0.9 * x[1] + u[0] / (1 + self.tiring * t)) * (x[0] < self.wall)]

        def reward(self, x, u, x_next, t):
            return x_next[0] - x[0]

    def inputs(**settings):
        task, rng = Runner(**settings), np.random.default_rng(0)
        features = features_that_matter(Known().bind(task), fitting.collect(task, 200), rng)
        return [i for i, _ in features]

    assert (inputs(), inputs(wall=2000), inputs(tiring=0.1)) == ([1], [0, 1], [1, 2])


def test_names_and_refusals():
    model = resolve("model", "guided(model=pe(members=3, data=700), value=False)")[1]
    assert (model.model, model.data) == (PE(members=3, data=700), 700)
    assert resolve("model", model.label)[1] == model
    with pytest.raises(InputError, match="no model 'knwon'"):
        resolve("model", "guided(model=knwon)")
    with pytest.raises(InputError, match="learned for the task as it is"):
        Controller(Slide(), ICEM(), 100, model=fitted(Slide())).update(unit=2.0)


def test_it_is_saved_with_known_dynamics(tmp_path):
    save_model(fitted(Slide()), tmp_path / "model.npz")
    assert load_model(tmp_path / "model.npz") == fitted(Slide())
    with pytest.raises(InputError, match="cannot be saved"):  # by itself, it could not be loaded
        save_model(Known(), tmp_path / "known.npz")
