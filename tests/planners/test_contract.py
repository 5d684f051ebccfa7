"""One set of rules for every planner, task and model."""

import numpy as np
import pytest

from compare import Unsupported, fitting, run_episode
from compare.contracts import run_checks
from models import DE, MODELS, PE, Guided, Known, Model
from planners import CEM, DDP, ILQR, PLANNERS, Planner, PlanningError, Problem, Shooting
from tasks import TASKS, Box, Frozenlake, Pendulum, PointMass, Task

QUICK = {"updates": 100, "data": 200}
SUBJECTS = [cls() for cls in (*TASKS.values(), *PLANNERS.values())]
SUBJECTS += [Guided(model=PE(**QUICK), training=1)]
SUBJECTS += [c(**QUICK) if issubclass(c, PE) else c() for c in MODELS.values() if c is not Guided]


@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name())
def test_built_ins_pass_the_checks_that_users_get(subject):
    assert [(rule, why) for rule, holds, why in run_checks(subject) if not holds] == []


@pytest.mark.parametrize("task", TASKS)
def test_every_planner_runs_compiled_and_within_budget(task):
    task = TASKS[task](steps=6)
    dynamics, ran = Known().bind(task), 0
    for name, planner in PLANNERS.items():
        try:
            episode = run_episode(task, planner(), 1500, model=dynamics)
        except Unsupported:
            assert name == "optimal" or task.states or (name == "lqr" and dynamics.constraints)
            continue
        assert episode.transitions <= 1500 * episode.steps
        assert not episode.slow_because
        ran += 1
    assert ran >= 6


@pytest.mark.parametrize("propagation", ["tsinf", "ts1", "e", "ds", "mm"])
def test_every_planner_runs_on_an_ensemble(propagation):
    task = Pendulum(steps=4)
    dynamics = fitting.ready(PE(propagation=propagation, **QUICK), Pendulum()).bind(task)
    for name, planner in PLANNERS.items():
        if name == "uct" and propagation in ("ds", "mm"):
            with pytest.raises(Unsupported, match="ds and mm"):
                run_episode(task, planner(), 2000, model=dynamics)
        else:
            assert run_episode(task, planner(), 2000, model=dynamics).transitions <= 2000 * 4


class Counting(Model):
    """The point mass in plain Python, with a count of the rows that it is asked for."""

    rows: list = []
    noise_size = 1

    def predict(self, x, u, w, t):
        self.rows.append(len(x))
        speed = x[:, 1] + 0.1 * u[:, 0] + 0.01 * w[:, 0]
        return np.column_stack([x[:, 0] + 0.1 * speed, speed])


class Cliff(PointMass):
    def done(self, x, u, x_next, t):
        return x_next[1] < -0.15


@pytest.mark.parametrize("name", [name for name in PLANNERS if name != "optimal"])
@pytest.mark.parametrize("task", [PointMass(steps=8), Cliff(steps=8)], ids=["whole", "ending"])
def test_the_meter_equals_an_independent_count(name, task):
    """Central differences take 2n rows a Jacobian, and 2n of those a Hessian; here n is 3."""
    model = Counting(particles=3)
    meter = run_episode(task, PLANNERS[name](), 700, model=model).meter
    assert sum(model.rows) == meter.steps + 6 * meter.jacobians + 36 * meter.hessians
    assert meter.transitions == meter.steps + 3 * meter.jacobians + 6 * meter.hessians
    assert (meter.hessians > 0) == (name == "ddp") or name == "collocation"


def test_the_tariff_by_hand():
    def spent(planner, model=None):
        problem = Problem(Pendulum(horizon=10), model and fitting.ready(model, Pendulum()))
        planner.decide(problem, [2.0, 0.0])
        return problem.meter.transitions

    cem, once = CEM(samples=7, iterations=2), {"iterations": 1, "restarts": 0, "step": "full"}
    assert spent(cem) == 7 * 2 * 10
    assert spent(cem, PE(particles=3, **QUICK)) == 7 * 2 * 10 * 3
    assert spent(cem, PE(propagation="e", **QUICK)) == 7 * 2 * 10 * 5
    assert spent(cem, PE(propagation="ds", particles=3, **QUICK)) == 7 * 2 * 10 * 3 * 5
    assert spent(ILQR(**once)) == 10 + 10 * 3 + 10
    assert spent(ILQR(**once), DE(**QUICK)) == 5 * (10 + 10 * 3 + 10)
    assert spent(DDP(**once)) == 10 + 10 * (3 + 6) + 10


class Guess(Planner):
    extra: int = 0
    scale: float = 1.0

    def plan(self, problem, x, previous, rng):
        count = problem.affordable_rollouts + self.extra
        candidates = self.scale * problem.sample_actions(rng, count)
        return problem.follow(candidates[problem.returns(x, candidates).argmax()])


def test_a_planner_of_ones_own_is_held_to_the_rules():
    assert all(holds for _, holds, _ in run_checks(Guess()))
    twins = Guess(), Shooting(warm_start=False)
    assert np.array_equal(*(run_episode(Frozenlake(), p, 2000).actions for p in twins))
    with pytest.raises(PlanningError, match="spent 320 transitions of a budget of 300"):
        run_episode(Pendulum(), Guess(extra=1), 300)
    with pytest.raises(PlanningError, match="outside Box"):
        run_episode(Pendulum(), Guess(scale=2), 300)


def test_an_illegal_action_is_rejected_and_a_forecast_is_not_free():
    class Reckless(Planner):
        def plan(self, problem, x, previous, rng):
            return problem.follow(problem.rest() + 5)

    class Peeking(Planner):
        def plan(self, problem, x, previous, rng):
            plans = [problem.follow(actions) for actions in problem.sample_actions(rng, 100)]
            return max(plans, key=lambda plan: plan.predicted_return)

    with pytest.raises(PlanningError, match=r"chose \[5.0\]"):
        run_episode(Pendulum(), Reckless())
    with pytest.raises(PlanningError, match="budget"):
        run_episode(Pendulum(), Peeking(), 300)


@pytest.mark.filterwarnings("ignore::models.kernels.build.SlowTaskWarning")
def test_the_checks_catch_broken_rules():
    class OwnDice(Task):
        actions, steps = Box(-1, 1), 5

        def start(self, rng):
            return [0.0]

        def dynamics(self, x, u, w, t):
            return x + np.random.default_rng().normal()

        def reward(self, x, u, x_next, t):
            return 0.0

    class Remembers(Planner):
        calls: list = []

        def plan(self, problem, x, previous, rng):
            self.calls.append(1)
            return problem.follow(problem.actions.clip(problem.rest() + len(self.calls) % 7 // 3))

    def broken(subject):
        return " ".join(rule for rule, holds, _ in run_checks(subject) if not holds)

    assert "same episode" in broken(OwnDice())
    assert "before it" in broken(Remembers())
    assert "legal" in broken(Guess(scale=2))
