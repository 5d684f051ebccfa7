"""What every task, model and planner must keep to. `planlab check` and the tests both run these."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import cloudpickle
import numpy as np

from compare import fitting
from compare.conditions import Unsupported
from compare.harness import run_episode
from models import Known, Model
from planners import Planner, Random, Shooting
from tasks import Box, Frozenlake, InputError, Pendulum, PointMass, Simulation, Task
from tasks.constraints import Constraints
from tasks.errors import explain
from tasks.gym import BlackBox, GymTask
from tasks.settings import Array
from tasks.task import CONSTRAINTS

Check = Callable[..., str | None]  # raises if broken, and may give a remark


def run_checks(
    subject: Task | Model | Planner, task: Task | None = None
) -> Iterator[tuple[str, bool, str]]:
    """Each rule, whether it holds, and a remark or the reason."""
    arguments: tuple[Any, ...] = (subject,)
    checks: tuple[Check, ...] = TASK_CHECKS if isinstance(subject, Task) else PLANNER_CHECKS
    if isinstance(subject, BlackBox):
        checks = _shapes_fit, _repeats
    elif isinstance(subject, GymTask):
        checks = _shapes_fit, _is_pure, _model_is_the_environment
    elif isinstance(subject, Task) and any(map(subject.defines, CONSTRAINTS)):
        checks += CONSTRAINT_CHECKS
    if isinstance(subject, Model):
        task = fitting.view_for(subject, task or Pendulum())
        checks, arguments = MODEL_CHECKS, (fitting.ready(subject, task), task)
    for check in checks:
        try:
            yield str(check.__doc__), True, check(*arguments) or ""
        except Unsupported as reason:
            yield str(check.__doc__), True, f"not tried: {reason}"
        except Exception as error:
            yield str(check.__doc__), False, explain(error)
            if check is checks[0]:
                return  # the rest would only say the same


def _expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _pickled_copy(value: Any) -> Any:
    """A copy, as a worker would get it."""
    content = cloudpickle.dumps(value)
    # Or cloudpickle would find a notebook's class here, and give it methods with frozen globals.
    with patch.dict(cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID, clear=True):
        return pickle.loads(content)


def _shapes_fit(task: Task) -> None:
    """its functions give the right shapes"""
    task.verify()


def _is_pure(task: Task) -> None:
    """a seed always gives the same episode, in a worker too"""
    a, b = (run_episode(each, Random(), seed=3) for each in (task, _pickled_copy(task)))
    _expect(
        (task.opaque or np.array_equal(a.states, b.states))
        and np.array_equal(a.rewards, b.rewards),
        "two runs differ; draw only from `rng` in start and from `w` in dynamics",
    )


def _repeats(task: BlackBox) -> str:
    """a seed always gives the same episode"""
    a, b = (run_episode(task, Random(), seed=3) for _ in range(2))
    same = np.array_equal(a.states, b.states) and np.array_equal(a.rewards, b.rewards)
    _expect(same, "two runs differ; it can be learned, but for results that repeat, seed its reset")
    return task.no_model


def _model_is_the_task(task: Task) -> str:
    """the known model agrees with its Python functions"""
    world, dynamics = Simulation(task), Known().bind(task)
    run_episode(task, Random(), seed=1, world=world)
    for real in world.log:
        modelled = dynamics.step(real.x[None], real.u[None], real.t, real.w[None], particle=0)
        ours, theirs = np.column_stack(modelled), np.hstack([real.x_next, real.reward, real.done])
        _expect(np.allclose(ours, theirs, 1e-7), f"they differ at step {real.t}")
    return dynamics.slow_because


def _model_is_the_environment(task: GymTask) -> str:
    """the known model agrees with the environment for 2,000 steps"""
    from tasks.gym.adapter import disagreement

    problem = disagreement(task, steps=2000)
    _expect(not problem, problem)
    return Known().bind(task).slow_because


def _angles_repeat(task: Task) -> None:
    """a full turn of a marked angle changes nothing"""
    episode, dynamics = run_episode(task, Random(), seed=2), Known().bind(task)
    x, u, t = episode.states[:-1], episode.actions, np.arange(episode.steps)
    a, b = dynamics.step(x, u, t), dynamics.step(x + 2 * np.pi * dynamics.is_angle, u, t)
    _expect(
        np.allclose(task.difference(a.x_next, b.x_next), 0, atol=1e-6)
        and np.allclose(a.reward, b.reward),
        "the next state or the reward changes; wrap the angle, or leave it out of `angles`",
    )


def _constraints_agree(task: Task) -> None:
    """its constraints are finite, and the known model agrees with them"""
    episode = run_episode(task, Random(), seed=1)
    x, u, t = episode.states, episode.actions, np.arange(episode.steps)
    compiled = Known().bind(task).constraint_values((x[:-1], u, x[1:], t))
    agree = np.isclose(compiled, episode.constraint_values, 1e-7).all(axis=1)
    _expect(agree.all(), f"they differ at step {agree.argmin()}")


def _starts_feasible(task: Task) -> str:
    """its constraints can be evaluated at its starts"""
    constraints, rng, broken = Constraints(task), np.random.default_rng(0), []
    actions = [task.actions.rest, *task.actions.sample(rng, 50)]  # one may bound the action too
    for seed in range(20):
        x = Simulation(task).reset(seed)
        values = np.array([constraints.along(np.array([x, x]), u[None])[0] for u in actions])
        if values[:, ~constraints.is_final].max(axis=1, initial=0).min() > constraints.tolerance:
            broken.append(seed)
    if not broken:
        return ""
    return (
        f"the start itself breaks an inequality on {len(broken)} of 20 seeds, such as seed "
        f"{broken[0]}; no planner may be feasible there"
    )


def _predicts(model: Model, task: Task) -> str:
    """it gives a finite next state for each row, whatever else is in the batch"""
    episode, dynamics = run_episode(task, Random()), _pickled_copy(model).bind(task)
    x, u = episode.states[:-1][:20], episode.actions[:20]
    together = dynamics.step(x, u).x_next
    alone = np.vstack([dynamics.step(x[[i]], u[[i]]).x_next for i in range(len(u))])
    _expect(np.isfinite(together).all(), "some predictions are NaN or infinite")
    _expect(np.allclose(together, alone, 1e-4, 1e-5), "a row's prediction changes between calls")
    return dynamics.slow_because


def _serves_a_planner(model: Model, task: Task) -> None:
    """planning on it gives the same episode twice"""
    brief = task.replace(steps=min(task.steps, 5))
    a, b = (run_episode(brief, Shooting(samples=20), model=model) for _ in range(2))
    _expect(np.array_equal(a.actions, b.actions), "two runs differ; draw only from `w`")


class Offset(Task):
    """The best action is 2.3, and 0 is illegal."""

    actions = Box(2, 3)
    steps, horizon, equilibrium = 6, 3, (0.0,)

    def start(self, rng: np.random.Generator) -> Array:
        return np.zeros(1)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Array:
        return 0.5 * x

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return float(-((u[0] - 2.3) ** 2))


class Fence(Task):
    """The reward draws the state to 2, and a constraint stops it at 1."""

    actions = Box(-1, 1)
    steps, horizon, equilibrium = 8, 3, (0.0,)

    def start(self, rng: np.random.Generator) -> Array:
        return np.zeros(1)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Array:
        return x + 0.4 * u

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return float(-((x_next[0] - 2) ** 2) - 0.1 * u[0] ** 2)

    def inequalities(self, x: Array, u: Array, x_next: Array, t: int) -> Array:
        return x_next - 1


def _budget(planner: Planner) -> int | None:
    return None if planner.sized else 1000


def _keeps_to_limits(planner: Planner) -> None:
    """it tries and plays only legal actions"""
    run_episode(Offset(), planner, _budget(planner))


def _keeps_to_budget(planner: Planner) -> None:
    """it keeps to any budget that it accepts"""
    for budget in 1, 15, 16, 47, 100, 333, 2000:
        try:
            run_episode(PointMass(steps=20), planner, budget)
        except Unsupported:
            continue


def _leaks_nothing(planner: Planner) -> None:
    """an episode does not depend on those before it, or on the worker"""
    task, budget, fresh = Pendulum(steps=25), _budget(planner), _pickled_copy(planner)
    run_episode(task, planner, budget, seed=1)
    a, b = (run_episode(task, each, budget, seed=2) for each in (planner, fresh))
    _expect(
        np.array_equal(a.actions, b.actions),
        "two runs differ; draw only from `rng`, and keep state in the plan",
    )


def _plans_ahead(planner: Planner) -> None:
    """its plans can be held for a whole horizon"""
    run_episode(PointMass(steps=17), planner, _budget(planner), horizon=5, hold=5)


def _takes_discrete_actions(planner: Planner) -> None:
    """it handles discrete actions and noise, or says that it cannot"""
    run_episode(Frozenlake(steps=12), planner, _budget(planner))


def _keeps_constraints(planner: Planner) -> str:
    """it keeps a simple constraint, or says that it cannot"""
    episode = run_episode(Fence(), planner, _budget(planner))
    if not episode.transitions:
        return "it does not use the model, so it keeps a constraint only by luck"
    _expect(
        episode.feasible,
        f"it broke x <= 1 by {episode.violation:.2g}; rank plans by problem.returns or "
        "problem.rank, or give a reason in `unsupported` if there are problem.constraints",
    )
    return ""


TASK_CHECKS = _shapes_fit, _is_pure, _model_is_the_task, _angles_repeat
CONSTRAINT_CHECKS = _constraints_agree, _starts_feasible
MODEL_CHECKS = _predicts, _serves_a_planner
PLANNER_CHECKS = (
    _keeps_to_limits,
    _keeps_to_budget,
    _leaks_nothing,
    _plans_ahead,
    _takes_discrete_actions,
    _keeps_constraints,
)
