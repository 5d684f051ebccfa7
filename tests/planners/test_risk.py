"""Risk measures over particles, and a known model whose settings are ranges."""

import numpy as np
import pytest
from scipy.stats import norm

from compare import Controller, run_episode
from models import Known, Model
from models.dynamics import cvar
from planners import ICEM, ILQR, UCT, PlanningError, Problem, Shooting
from tasks import Box, Discrete, InputError, PointMass, Task
from tasks.gym import gym_task

TASK, X = PointMass(), np.array([-1.0, 0.0])
MASSES = np.linspace(0.5, 2, 8)
RANGED = Known(mass=(0.5, 2.0))


class Bet(Task):
    """One stake u, which pays u + 2 u w."""

    actions, noise_size, steps, horizon = Box(0, 1), 1, 1, 1

    def start(self, rng):
        return (0.0,)

    def dynamics(self, x, u, w, t):
        return (u[0] * (1 + 2 * w[0]),)

    def reward(self, x, u, x_next, t):
        return x_next[0]


class Batched(Model):
    noise_size = 1

    def predict(self, x, u, w, t):
        return u * (1 + 2 * w)


@pytest.mark.parametrize("kind", [Known, Batched])
@pytest.mark.parametrize("alpha", [0.05, 0.3, 1.0])
def test_cvar_of_a_normal_return(kind, alpha):
    problem = Problem(Bet(), kind(particles=10_000))
    (found,) = problem.returns(np.zeros(1), np.ones((1, 1, 1)), risk=alpha)
    assert found == pytest.approx(1 - 2 * norm.pdf(norm.ppf(alpha)) / alpha, abs=0.12)


def test_cvar_counts_a_particle_in_part_and_hides_no_failure():
    returns = np.array([[4.0, 1, 1], [1, np.nan, 2], [2, 2, 3], [3, 3, -np.inf]])
    assert np.allclose(cvar(returns, 0.375), [2 / 1.5, np.nan, -np.inf], equal_nan=True)
    assert np.allclose(cvar(returns, 0), [1, np.nan, -np.inf], equal_nan=True)
    with pytest.raises(PlanningError, match="from 0 to 1"):
        Problem(TASK).returns(X, np.zeros((1, 15, 1)), risk=5)


def test_only_the_mean_takes_a_bet_that_may_lose():
    risks = "mean", "cvar", "worst"
    stakes = [
        Shooting(risk=r).decide(Problem(Bet(), budget=3000), [0.0]).actions.item() for r in risks
    ]
    assert stakes == pytest.approx([1, 0, 0], abs=0.01)


@pytest.mark.parametrize("name", ["mass", "goal"])  # in the dynamics, and in the reward
def test_each_particle_keeps_one_value_of_the_range(name):
    problem = Problem(TASK, Known(**{name: (0.5, 2.0)}))
    candidates = problem.sample_actions(np.random.default_rng(0), 21)
    each = np.array([Problem(TASK.replace(**{name: v})).returns(X, candidates) for v in MASSES])
    assert np.allclose(problem.returns(X, candidates), each.mean(axis=0))
    assert np.allclose(problem.returns(X, candidates, 0.25), np.sort(each, axis=0)[:2].mean(axis=0))
    assert problem.meter.transitions == 2 * 21 * 15 * 8


def test_particles_may_be_mixed_in_one_step():
    particles = np.array([0, 0, 3, -1, 5, 5, 5, 1, 2, 4, 6, 7, 11.0])
    moved = RANGED.bind(TASK).step(np.zeros((13, 2)), np.ones((13, 1)), particle=particles)
    masses = TASK.dt / moved.x_next[:, 1]
    assert masses[3] == pytest.approx(1.25) and masses[2] == masses[-1] and masses[0] == masses[1]
    assert np.allclose(np.unique(np.delete(masses, 3)), MASSES)


def test_derivative_planners_take_the_middle_of_the_range():
    ranged, middle = (Problem(TASK, m, budget=2000) for m in (RANGED, Known(mass=1.25)))
    assert np.array_equal(ILQR().decide(ranged, X).actions, ILQR().decide(middle, X).actions)


def test_cvar_lowers_the_worst_loss_under_an_uncertain_mass():
    def losses(risk):
        problem = Problem(TASK, RANGED, horizon=30, budget=500_000)
        actions = ICEM(risk=risk).decide(problem, X).actions
        worlds = (Problem(TASK.replace(mass=mass), horizon=30) for mass in np.linspace(0.5, 2, 16))
        return -np.array([world.simulate(X, actions).total for world in worlds])

    mean, tail, worst = map(losses, ("mean", "cvar", "worst"))
    assert worst.max() < tail.max() < 0.98 * mean.max()
    assert tail.mean() > mean.mean()  # which is its price


class Wall(PointMass):
    def inequalities(self, x, u, x_next, t):
        return x_next[0] + 0.5


@pytest.mark.parametrize("risk", ["mean", "cvar"])
def test_constraints_hold_for_every_particle(risk):
    plan = ICEM(risk=risk).decide(Problem(Wall(), RANGED, budget=50_000), X)
    furthest = [Problem(Wall(mass=m)).simulate(X, plan.actions).states[:, 0].max() for m in MASSES]
    assert -0.55 < max(furthest) <= -0.5


class Toss(Task):
    """A sure 1.2, or the square of `luck`, whose mean over (0, 2) is more, but which is 1 at 1."""

    luck: float = 1.0
    actions, steps, horizon = Discrete(2), 1, 1

    def start(self, rng):
        return (0.0,)

    def dynamics(self, x, u, w, t):
        return (u * self.luck**2 + (1 - u) * 1.2,)

    def reward(self, x, u, x_next, t):
        return x_next[0]


def test_a_tree_search_averages_over_the_range():
    models = Known(luck=(0, 2)), Known()
    assert [run_episode(Toss(), UCT(), 20_000, model=m).actions.item() for m in models] == [1, 0]


def test_a_controller_keeps_its_range_across_an_update():
    controller = Controller(TASK, Shooting(), 500, model=RANGED)
    controller.update(goal=3.0)
    candidates = np.ones((1, 15, 1))
    found = Problem(controller.task, controller.dynamics).returns(X, candidates, risk=0)
    assert found == pytest.approx(
        Problem(PointMass(goal=3, mass=MASSES[-1])).returns(X, candidates)
    )


def test_a_robot_has_a_mass_for_each_particle():
    pytest.importorskip("mujoco")
    from tasks.mujoco import Arm

    task = Arm(horizon=4)
    x, problem = task.world().reset(0), Problem(task, Known(mass=(1, 3), particles=2))
    candidates = problem.sample_actions(np.random.default_rng(0), 3)
    each = [Problem(task, Known(mass=mass)).returns(x, candidates) for mass in (1, 3)]
    assert np.array_equal(problem.returns(x, candidates, risk=0), np.min(each, axis=0))


def test_a_gymnasium_environment_has_a_mass_for_each_particle():
    gymnasium = pytest.importorskip("gymnasium")
    task, actions, real = gym_task("Pendulum-v1"), np.full((1, 10, 1), 1.5), []
    for mass in 0.5, 3.0:
        (env := gymnasium.make("Pendulum-v1").unwrapped).reset(seed=0)
        env.m = mass
        real.append(sum(env.step(u)[1] for u in actions[0]))
    problem = Problem(task, Known(mass=(0.5, 3), particles=2), horizon=10)
    found = [problem.returns(task.world().reset(0), actions, risk)[0] for risk in (0, 1)]
    assert found == pytest.approx([min(real), np.mean(real)])


def test_a_pair_is_a_range_only_where_the_task_wants_a_number():
    class Aimed(PointMass):
        target: tuple = (0.0, 0.0)

    assert not Known(target=(0.5, 2.0)).bind(Aimed()).stochastic
    for bad, why in [((2, 0.5), "lower number first"), ((-1, 1), "above 0"), ((1, 2, 3), "mass")]:
        with pytest.raises(InputError, match=why):
            Known(mass=bad).bind(TASK)
