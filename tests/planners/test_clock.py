"""Planners under a deadline, on a clock that only the model moves."""

import numpy as np
import pytest

from models import Model
from planners import CEM, ICEM, ILQR, PLANNERS, UCT, Hybrid, Planner, Problem, Shooting, clock
from planners.sampler import Sampler
from tasks import InputError, Pendulum, Rail

TASK, START, DEADLINE = Pendulum(horizon=8), np.array([2.0, 0.0]), 1.0


class Machine:
    """Each call of the model takes `call` seconds, and `row` more for each transition."""

    def __init__(self):
        self.time, self.row, self.call = 0.0, 1e-3, 1e-3

    def model(machine, noise=0.0):
        class Slow(Model):
            noise_size = int(noise > 0)

            def predict(self, x, u, w, t):
                machine.time += machine.call + machine.row * len(x)
                speed = x[:, 1] + 0.05 * (15 * np.sin(x[:, 0]) + 3 * u[:, 0] + noise * w.sum(1))
                return np.column_stack([x[:, 0] + 0.05 * speed, speed])

        return Slow().bind(TASK)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(clock, "now", lambda: machine.time)
    return machine


def decisions(planner, model, plan=None, n=8, deadline=DEADLINE):
    """The share of the deadline that each takes, and the last plan."""
    used, rng = [], np.random.default_rng(0)
    for _ in range(n):
        began, t = clock.now(), plan.start + 1 if plan else 0
        problem = Problem(model.task, model, deadline=deadline, t=t, rng=rng)
        plan = planner.decide(problem, START, plan, rng)
        assert model.task.actions.contains(plan.action(t, START))
        used.append((clock.now() - began) / deadline)
    return np.array(used), plan


class Guess(Planner):
    def plan(self, problem, x, previous, rng):
        candidates = problem.sample_actions(rng, problem.affordable_rollouts)
        if previous:
            candidates[0] = previous.shifted(problem)
        return problem.follow(candidates[problem.returns(x, candidates).argmax()])


class Rounds(Planner):
    """It divides the budget at the start, and keeps something of its own in the plan."""

    def plan(self, problem, x, previous, rng):
        n, best = problem.remaining // problem.rollout_cost // 10, previous and previous.best
        for _ in range(10):
            candidates = problem.sample_actions(rng, n)
            best = candidates[problem.returns(x, candidates).argmax()]
        plan = problem.follow(best)
        plan.best = best
        return plan


class OneByOne(Planner):
    def plan(self, problem, x, previous, rng):
        paths = []
        while problem.remaining >= problem.path_cost:
            paths.append(problem.simulate(x, problem.sample_actions(rng, 1)[0]))
        return problem.follow(max(paths, key=lambda path: path.total).actions)


class Shared(ICEM):
    """A fifth of the budget goes on steps of its own."""

    def plan(self, problem, x, previous, rng):
        with problem.at_most(problem.remaining / 5):
            n = max(1, problem.remaining // problem.path_cost)
            for t in range(problem.horizon):
                problem.step(np.tile(x, (n, 1)), np.zeros((n, 1)), problem.t + t)
        return super().plan(problem, x, previous, rng)


OURS = [kind() for name, kind in PLANNERS.items() if name != "optimal"]
USERS = [Guess(), Rounds(), OneByOne(), Shared()]


@pytest.mark.parametrize("planner", OURS + USERS, ids=repr)
def test_on_time_as_the_machine_slows_down_and_speeds_up(machine, planner):
    model, plan = machine.model(noise=planner == UCT()), None  # or its tree has every step
    spends = isinstance(planner, Sampler | UCT | Hybrid) or planner in USERS
    for seconds in 4e-4, 6e-4, 3e-4:
        machine.row = machine.call = seconds
        used, plan = decisions(planner, model, plan)
        assert used.max() <= 1.1
        assert used[-3:].mean() >= 0.8 or not spends


def test_decisions_that_use_no_model_say_nothing_of_its_pace(machine):
    class Lazy(Guess):
        def plan(self, problem, x, previous, rng):
            if problem.t % 5:
                return problem.follow(previous.shifted(problem))
            return super().plan(problem, x, previous, rng)

    used, _ = decisions(Lazy(), machine.model(), n=16)
    assert used[5::5].min() >= 0.8 and used.max() <= 1.1


def test_a_deadline_that_is_ample_gives_the_plan_of_an_ample_budget(machine):
    model = machine.model()
    for planner in ILQR(), CEM(samples=30):
        problems = Problem(TASK, model, deadline=1e4), Problem(TASK, model, budget=10**7)
        timed, counted = (planner.decide(problem, START) for problem in problems)
        assert np.array_equal(timed.actions, counted.actions)


def test_a_population_that_is_too_large_is_cut_short_and_meets_one_noise(machine):
    model = machine.model(noise=5.0)
    problem = Problem(TASK, model, deadline=10.0)
    candidates = problem.sample_actions(np.random.default_rng(0), 1000)
    Guess().decide(Problem(TASK, model, deadline=10.0), START)  # which measures the pace
    began, problem = machine.time, Problem(TASK, model, deadline=10.0)
    problem.set_pace(Guess(), None)
    returns = problem.returns(START, candidates)
    scored = np.isfinite(returns).sum()
    assert 9 <= machine.time - began <= 10.1 and np.all(returns[scored:] == -np.inf)
    assert problem.meter.candidates == scored
    assert np.allclose(returns[:scored], Problem(TASK, model).returns(START, candidates)[:scored])


def test_a_planner_that_overruns_gives_the_best_candidate_that_it_scored(machine):
    seen = []

    class Endless(Planner):
        def plan(self, problem, x, previous, rng):
            while True:
                seen.extend(problem.returns(x, problem.sample_actions(rng, 5)))

    used, plan = decisions(Endless(), machine.model(), n=1)
    assert used[0] <= 1.1 and plan.predicted_return == pytest.approx(max(seen))


def test_a_model_whose_calls_cost_more_than_its_rows_gets_large_populations(machine):
    machine.call, machine.row = 0.04, 1e-5  # so a rollout takes a third of the deadline
    for planner in Shooting(), CEM():
        used, plan = decisions(planner, machine.model(), n=20)
        assert used[1:].max() <= 1.1 and plan.problem.meter.candidates > 1000


def test_an_iteration_that_does_not_fit_is_seldom_tried_until_it_does(machine):
    model = machine.model()
    ILQR().decide(Problem(TASK, model, budget=200), START)  # which compiles
    machine.row = machine.call = 0.03
    with pytest.warns(match="ilqr has no time for one iteration in 1 s"):
        used, plan = decisions(ILQR(), model, n=40)
    assert (used > 1.1).sum() <= 4 and not plan.problem.meter.jacobians
    machine.row = machine.call = 1e-3
    assert decisions(ILQR(), model, plan, n=30)[1].problem.meter.jacobians


@pytest.mark.parametrize("planner", OURS, ids=repr)
def test_a_deadline_that_has_passed_still_gives_a_plan_under_constraints(machine, planner):
    task = Rail()
    if not planner.unsupported(Problem(task, deadline=1e-3)):
        x, plan = np.array(task.start(np.random.default_rng(0))), None
        for t in range(2):
            machine.time, problem = 0.0, Problem(task, deadline=1e-9, t=t, began=-1.0)
            plan = planner.decide(problem, x, plan)
            assert task.actions.contains(plan.action(t, x))


@pytest.mark.parametrize(
    "given",
    [{"deadline": 0}, {"deadline": np.nan}, {"deadline": "1"}, {"deadline": 1, "budget": 9}],
)
def test_a_bad_deadline_is_refused(given):
    with pytest.raises(InputError, match="deadline"):
        Problem(TASK, **given)
