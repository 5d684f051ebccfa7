"""After `Controller.update`, the model must be the one that a new controller would have."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest

from compare import Controller
from models import Known
from models.dynamics import Window
from planners import CEM, DDP, ICEM, ILQR, LQR, UCT, Collocation, Hybrid, Problem, Random
from planners.clock import compile_seconds
from tasks import Frozenlake, InputError, Linear, PointMass

RNG = np.random.default_rng(0)
X, U, T = RNG.normal(size=(9, 2)), RNG.uniform(-1, 1, (9, 1)), np.arange(9)


@dataclass
class Bump:
    centre: float
    width: float

    def height(self, position):
        return math.exp(-(((position - self.centre) / self.width) ** 2))


class Awkward(PointMass):
    """Its first settings are those that a compiler would fold away, or take for one another."""

    goal: float = 0.0
    weight: float = 0.0
    power: float = 2.0
    mirrored: bool = False
    row: int = 0
    wall: tuple = (1.0, 1.0)
    path: np.ndarray = np.zeros((12, 2))
    bumps: tuple = (Bump(0.0, 1.0), Bump(0.0, 1.0))
    repeats: int = 1
    norm: str = "l2"

    @cached_property
    def scale(self):
        return np.linalg.inv([[1 + self.goal**2]])[0, 0]

    def dynamics(self, x, u, w, t):
        for _ in range(self.repeats):
            x = np.array(super().dynamics(x, u, w, t))
        return x

    def reward(self, x, u, x_next, t):
        error = x_next - self.path[t] + self.path[self.row, 0]
        cost = error @ error if self.norm == "l2" else np.abs(error).sum()
        if self.goal > 0.5 or self.mirrored:
            cost += self.scale * x[0] ** 3
        cost += sum(bump.height(x[0]) for bump in self.bumps) + (1 + x[1] ** 2) ** self.power
        return super().reward(x, u, x_next, t) - self.weight * x[0] * u[0] - cost

    def inequalities(self, x, u, x_next, t):
        return x_next[0] - np.array(self.wall)

    def tail(self, x):
        return -((x[0] - self.goal) ** 2)


@pytest.fixture(scope="module")
def awkward():
    return Controller(Awkward(horizon=3), ILQR(), 200, tail=True)


def answers(dynamics):
    window = Window(5, tail=True)
    x_next, reward, _ = dynamics.step(X, U, T, window=window)
    multipliers = np.ones((9, len(dynamics.task.wall)))
    derivatives = dynamics.differentiate(
        window, (X, U, x_next, T), dynamics.linearise(X, U, T), multipliers
    )
    return np.hstack([np.ravel(part) for part in (x_next, reward, *derivatives)])


def test_new_numbers_give_the_new_task_and_compile_nothing(awkward):
    changes = [
        {"goal": 2, "weight": 1.0, "mass": 3.0, "power": 1.5},
        {"path": RNG.normal(size=(12, 2)).tolist(), "row": np.int64(3), "wall": np.array([2, 3])},
        {"goal": np.float64(0), "mirrored": True, "bumps": [Bump(1.0, 0.5), Bump(-1.0, 2.0)]},
    ]
    compiled, traced, models = compile_seconds(), awkward._templates.traced, []
    for settings in changes:
        awkward.update(**settings)
        awkward([0, 0])
        models.append(awkward.dynamics)
    assert (compile_seconds(), awkward._templates.traced) == (compiled, traced)
    assert awkward.task.wall == (2.0, 3.0) and awkward.task.mass == 3.0
    for dynamics in models:  # the earlier ones are as they were, for the plans made on them
        assert answers(dynamics) == pytest.approx(answers(Known().bind(dynamics.task)), rel=1e-12)


def test_other_changes_are_compiled_by_the_update_and_not_by_the_next_call(awkward):
    awkward([0, 0])
    awkward.update(repeats=2, norm="l1", wall=(1.0, 2.0, 3.0), path=RNG.normal(size=(20, 2)))
    compiled = compile_seconds()
    awkward([0, 0])
    assert compile_seconds() == compiled
    assert answers(awkward.dynamics) == pytest.approx(answers(Known().bind(awkward.task)))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"gaol": 1.0}, "did you mean 'goal'"),
        ({"goal": 1.0, "mass": -1}, "mass must be a finite number above 0"),
        ({"goal": "far"}, "goal must be a finite number"),
        ({"path": np.full((12, 2), np.nan)}, "path must not hold NaN"),
        ({"path": [[1, 2], [3]]}, "path must have rows of equal length"),
        ({"path": np.zeros((12, 3))}, "cannot update path: Awkward.reward fails"),
        ({"path": None}, "cannot update path: Awkward.reward fails"),
    ],
)
def test_a_bad_update_changes_nothing(awkward, settings, complaint):
    before = dict(vars(awkward))
    with pytest.raises(InputError, match=complaint):
        awkward.update(**settings)
    assert all(value is before[name] for name, value in vars(awkward).items())
    awkward.update()
    assert not awkward.dynamics.slow_because


@pytest.mark.filterwarnings("ignore:.*no time for one iteration")
@pytest.mark.parametrize(("planner", "power"), [(Collocation(), 3), (DDP(), 4)], ids=str)
def test_derivatives_that_a_planner_reaches_only_later_are_compiled_on_construction(planner, power):
    class Curved(PointMass):
        def dynamics(self, x, u, w, t):
            return x[0] + 0.1 * x[1], x[1] + u[0] ** power

    controller = Controller(Curved(), planner, deadline=1e-6)
    compiled = compile_seconds()
    controller.dynamics.hessians(X, U, T)
    assert compile_seconds() == compiled


@pytest.mark.parametrize("planner", [UCT(), Hybrid()], ids=str)
def test_what_a_search_needs_only_later_is_prepared(planner, monkeypatch):
    """A tree is first reused near the end, and a graph is swept only after a long search."""
    run = set()
    monkeypatch.setattr("planners.uct.Tree.subtree", lambda *_: run.add("subtree"))
    monkeypatch.setattr("planners.uct.back_up_everywhere", lambda _: run.add("sweep"))
    planner.prepare(Problem(Frozenlake()), np.zeros(Frozenlake().size))
    assert run == {"subtree", "sweep"}


def test_the_size_of_the_state_is_fixed():
    with pytest.raises(InputError, match="size of the state"):
        Controller(Linear(nx=2, nu=1, noise=0.1), Random()).update(nx=3)


@pytest.mark.parametrize(
    "planner", [CEM(), ICEM(), LQR(), ILQR(), Collocation(), UCT(), Hybrid()], ids=str
)
def test_each_new_goal_is_reached(planner):
    controller, x = Controller(PointMass(), planner, 1500), np.zeros(2)
    for goal in 1.0, -1.0, 0.0:
        controller.update(goal=goal)
        for t in range(60):
            x = np.array(controller.task.dynamics(x, controller(x), None, t))
        assert abs(x[0] - goal) < 0.15


def test_the_warm_start_is_kept():
    updated, plain = (Controller(PointMass(), ICEM(), 300) for _ in range(2))
    for x in X:
        updated.update(goal=1.0)
        assert updated(x) == plain(x)


def test_a_held_plan_is_made_again_after_an_update():
    controller = Controller(PointMass(), ILQR(), 1500, hold=10)
    assert controller([0, 0]) > 0
    controller.update(goal=-1)
    assert controller([0, 0]) < 0


def test_a_wrong_belief_outlasts_an_update():
    controller = Controller(PointMass(), Random(), model=Known(mass=2))
    controller.update(goal=3, mass=4)
    believed = Known().bind(PointMass(goal=3, mass=2))
    assert np.array_equal(controller.dynamics.step(X, U).reward, believed.step(X, U).reward)
