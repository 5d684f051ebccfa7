"""`run_episode`: one planner on one task for one seed, and the record of what happened."""

import html
import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from compare.conditions import Conditions
from compare.controller import Controller, prepared, require_kind
from compare.fitting import view_for
from compare.loop import ControlLoop, python_fallback
from models import Dynamics, Known, Model
from models.kernels.build import SlowTaskWarning
from planners import Plan, Planner
from planners.problem import Meter
from tasks import InputError, Simulation, Task, World
from tasks.gym import BlackBox, gym_task, is_environment
from tasks.seeding import seeded_globals
from tasks.settings import Array, Whole, require

if TYPE_CHECKING:
    from gymnasium import Env


@dataclass(repr=False)
class Episode:
    """What happened, and what deciding it cost."""

    task: Task
    planner: Planner
    states: Array  # [T + 1, nx]
    actions: Array  # [T, nu]
    rewards: Array  # [T]
    success: bool | None
    decisions: int
    meter: Meter
    plan_seconds: float  # without compiling
    missed: float | None  # under a deadline, the share of decisions that took over 1.1 times it
    slow_because: str  # why the model was not compiled; empty if it was
    plans: list[Plan]  # with `keep_plans` or `trace`
    audited_returns: list[tuple[float, float]]  # with `audit`: each plan's (predicted, true)
    dynamics: Dynamics  # the model that was planned on
    terminated: bool = False  # a black box ended it, and not by a time limit
    network_calls: int = 0  # rows that a learned value and policy evaluated; they are not charged

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @cached_property
    def constraint_values(self) -> Array:
        """[T, m]; see `Constraints.values`."""
        if not (constraints := self.dynamics.constraints):
            return np.empty((self.steps, 0))
        values = constraints.along(self.states, self.actions)
        if len(steps := np.flatnonzero(~(constraints.violations(values) < np.inf).all(axis=1))):
            raise InputError(
                f"a constraint of {self.task.label} is NaN or infinite at step {steps[0]}; "
                "it must be a finite number, also where it is broken"
            )
        return values

    @property
    def violation(self) -> float:
        """The most by which any constraint was broken; 0 if all held."""
        constraints = self.dynamics.constraints
        return float(constraints.violations(self.constraint_values).max()) if constraints else 0.0

    @property
    def feasible(self) -> bool:
        return self.violation <= self.task.constraint_tolerance

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def transitions(self) -> int:
        return self.meter.transitions

    def records(self) -> list[dict[str, Any]]:
        """One row for each step, with the state that it began in; `pandas.DataFrame` takes it."""
        names = [f"x{i}" for i in range(self.states.shape[1])]
        names += [f"u{i}" for i in range(self.actions.shape[1])] + ["reward"]
        rows = np.column_stack([self.states[:-1], self.actions, self.rewards]).tolist()
        return [{"t": t} | dict(zip(names, row, strict=True)) for t, row in enumerate(rows)]

    def png(self) -> bytes:
        """A figure of the states, actions, rewards and constraints against time."""
        from compare.report.episode import episode_figure  # Matplotlib is slow to import
        from compare.report.style import png

        return png(episode_figure(self))

    def _repr_html_(self) -> str:
        from compare.report.render import image_tag

        return f"<p>{html.escape(repr(self))}</p>" + image_tag(self.png(), "episode")

    def __repr__(self) -> str:
        verdict = {True: ", success", False: ", no success", None: ""}[self.success]
        if self.dynamics.constraints:
            broken = f", broke a constraint by {self.violation:.3g}"
            verdict += ", feasible" if self.feasible else broken
        per_step = self.network_calls / self.steps
        calls = f" and {per_step:,.0f} network calls" if per_step else ""
        return (
            f"{self.planner.label} on {self.task.label}: return {self.total_reward:.6g} in "
            f"{self.steps} steps{verdict}; {self.transitions / self.steps:,.0f} transitions"
            f"{calls} per step, {1000 * self.plan_seconds / self.decisions:.3g} ms per decision"
        ) + ("" if self.missed is None else f", {self.missed:.1%} of deadlines missed")


@seeded_globals()
def run_episode(
    task: "Task | Env[Any, Any]",
    planner: Planner,
    budget: int | None = None,
    seed: int = 0,
    *,
    model: Model | Dynamics | None = None,
    world: World | None = None,
    keep_plans: bool = False,
    trace: bool = False,
    audit: bool = False,
    **settings: Any,
) -> Episode:
    """Plan, act for `hold` steps, and repeat. The other keywords are those of `Conditions`."""
    require("seed", seed, Whole)
    require_kind("planner", planner, Planner)
    conditions = Conditions(budget=budget, **settings)
    noise, push = conditions.noise, conditions.push
    simulation: Simulation | None = None  # a world of the task's own, to check the model against
    if is_environment(env := task):  # the very object is acted in, so it can record or render
        task = gym_task(env)
    task = view_for(model, cast(Task, task))
    model = prepared(task, model, conditions)
    model = model if isinstance(model, Dynamics) else model.bind(task)
    comparable = not (isinstance(model.task, BlackBox) or (model.guide and model.guide.has_value))
    true_model = Known().bind(task) if audit and comparable else None
    if world is None:
        world = simulation = model.task.world(noise, push, *[env] * is_environment(env))

    def play(dynamics: Dynamics) -> Episode:
        controller = Controller(
            task, planner, budget, seed, model=dynamics, episodic=True, **settings
        )
        controller.trace, calls_before = trace, dynamics.network_calls
        loop, plans, audited = ControlLoop(controller, world, seed), [], []
        while not loop.done:
            earlier, u = controller.plan, loop.decide()
            if (plan := controller.plan) and plan is not earlier:
                plans += [plan] if keep_plans or trace else []
                audited += [_audit(plan, true_model)] if true_model else []
            loop.step(u)
        success = dynamics.task.success(loop.states[-1])
        missed = controller.missed / controller.decisions if conditions.deadline else None
        return Episode(
            dynamics.task, planner, np.array(loop.states), np.array(loop.actions),
            np.array(loop.rewards), None if success is None else bool(success),
            controller.decisions, controller.meter, controller.seconds, missed,
            dynamics.slow_because, plans, audited, dynamics, loop.terminated,
            dynamics.network_calls - calls_before,
        )  # fmt: skip

    episode = play(model)
    if simulation and (fallback := python_fallback(model, simulation)):
        warnings.warn(fallback.slow_because, SlowTaskWarning, stacklevel=3)
        episode = play(fallback)
    return episode


def _audit(plan: Plan, true_model: Dynamics) -> tuple[float, float]:
    """The plan's return on its model and on the true one. The planner is charged for neither."""
    problem = plan.problem
    accounts, problem.meter, problem.budget = (problem.meter, problem.budget), Meter(), math.inf
    actions = problem.padded(plan.actions)
    problem.meter, problem.budget = accounts
    return problem.forecast_return(actions), problem.forecast_return(actions, true_model)
