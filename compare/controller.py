"""`Controller`: any planner on any model, as `u = controller(x)` in a loop of your own."""

import copy
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from compare.conditions import Conditions
from compare.fitting import ready, view_for
from compare.loop import RecedingHorizon
from models import Dynamics, Known, Model
from models.kernels.templates import Templates
from planners import Planner, Problem
from planners.clock import compile_seconds
from tasks import InputError, Task
from tasks.errors import explain
from tasks.gym import gym_task, is_environment
from tasks.seeding import seeded_globals
from tasks.settings import Array, Whole, in_form_of, require

if TYPE_CHECKING:
    from gymnasium import Env

REHEARSED_STEPS = 3  # a planner's first decision takes other paths than its later ones
MOST_REHEARSALS = 10


class Controller(RecedingHorizon):
    """Call it with each state, for the action. The other keywords are those of `Conditions`.

    It runs without end, unless it is `episodic` or the task has a final reward or constraints.
    """

    def __init__(
        self,
        task: "Task | Env[Any, Any]",
        planner: Planner,
        budget: int | None = None,
        seed: int = 0,
        *,
        model: Model | Dynamics | None = None,
        episodic: bool = False,
        **settings: Any,
    ) -> None:
        require("seed", seed, Whole)
        require("episodic", episodic, bool)
        require_kind("planner", planner, Planner)
        conditions = Conditions(budget=budget, **settings)
        task = view_for(model, cast(Task, gym_task(task) if is_environment(task) else task))
        self.episodic = episodic
        self.model = prepared(task, model, conditions)
        with seeded_globals():
            dynamics = self.model if isinstance(self.model, Dynamics) else self.model.bind(task)
        Problem(task, dynamics)  # refuses a model that is bound to another task
        super().__init__(planner, dynamics, conditions, seed)
        self.require_supported()
        self._templates = Templates()
        self._kernels: Callable[[], AbstractContextManager[None]] = nullcontext
        if conditions.deadline or self.model is not dynamics:
            self._rehearse()
        if self.model is not dynamics:
            # This compiles what updates will use. If the task cannot take any, they will say why.
            with seeded_globals(), suppress(InputError):
                copy.copy(self).update()

    @property
    def task(self) -> Task:
        """With the settings of the last `update`."""
        return self.dynamics.task

    def update(self, **settings: Any) -> None:
        """Change settings of the task, and keep the warm start. An error changes nothing."""
        if isinstance(self.model, Dynamics):
            raise InputError("to update a controller, give it a model that is not yet bound")
        if self.dynamics.guide:
            raise InputError(
                "the value and the policy were learned for the task as it is; make what changes "
                "a coordinate of the state, or make a new controller"
            )
        old, traced = self.task, self._templates.traced
        for name, new in settings.items():
            settings[name] = in_form_of(getattr(old, name, None), new, name)
        try:
            task = old.replace(**settings)
            if (task.size, task.actions.size) != (old.size, old.actions.size):
                raise InputError("that changes the size of the state or the action")
            with self._templates.in_use():
                dynamics = self.model.bind(task)
            if dynamics.slow_because:  # no template stands for it
                task.verify()
            changed = copy.copy(self)
            changed.dynamics, changed.steps = dynamics, self._steps_on(dynamics)
            changed._kernels = self._templates.in_use  # a terminal value is bound on first use
            reshaped = _outline(dynamics) != _outline(self.dynamics)
            if reshaped or self._templates.traced > traced:
                copy.copy(changed)._rehearse()
        except Exception as error:
            raise InputError(f"cannot update {', '.join(settings)}: {explain(error)}") from error
        if reshaped and (plan := self.plan):  # its gains and multipliers no longer fit
            changed.plan = plan.problem.follow(task.actions.clip(plan.problem.padded(plan.actions)))
        vars(self).update(vars(changed))

    def reset(self) -> None:
        super().reset()
        self.steps = self._steps_on(self.dynamics)

    def _steps_on(self, dynamics: Dynamics) -> float:
        task, constraints = dynamics.task, dynamics.constraints
        final = task.defines("final_reward") or (constraints and constraints.is_final.any())
        return task.steps if self.episodic or final else math.inf

    def _action(self, x: Array, began: float) -> Array:
        with self._kernels():
            try:
                return super()._action(x, began)
            except LookupError:  # perhaps the horizon has passed the end of a table that t indexes
                horizon = self.conditions.horizon or self.task.horizon
                ahead = self.conditions.predicted_steps + horizon
                endless = self._steps_on(self.dynamics) == math.inf  # or the table is too short
                if not (endless and (end := self._end_of_table(x, ahead))):
                    raise
            self.steps = end
            return super()._action(x, began)

    def _end_of_table(self, x: Array, ahead: int) -> int | None:
        """The first of so many steps that the task cannot take, if it can take those before."""
        dynamics, x, u = self.dynamics, x[None], self.task.actions.rest[None]
        first = max(self.t - 1, 0)
        for t in range(first, self.t + ahead):
            try:
                dynamics.constraint_values((x, u, dynamics.step(x, u, t).x_next, np.array([t])))
            except LookupError:
                return t if t > first else None
        return None

    def _why_over(self) -> str:
        if self.steps == self._steps_on(self.dynamics):
            return super()._why_over()
        return (
            f"{self.task.label} looks t up in a table that ends before step {self.steps}; "
            "call reset(), update the table, or index it by min(t, len(table) - 1)"
        )

    @seeded_globals()
    def _rehearse(self) -> None:
        """Take the first steps on the model until that compiles nothing, and then forget them."""
        self.reset()
        self.require_supported()
        start = np.ravel(self.task.start(np.random.default_rng(0))).astype(float)
        short = Problem(self.task, self.dynamics, horizon=2, tail=self.conditions.tail)
        with self._kernels():
            self.planner.prepare(short, start.copy())
        for _ in range(MOST_REHEARSALS):  # under a deadline, compiling cuts a decision short
            x, compiled = start, compile_seconds()
            for t in range(REHEARSED_STEPS * self.conditions.hold):
                if t >= self.steps or self._end_of_table(x, ahead=1):
                    break
                (x,), _, (done,) = self.dynamics.step(x[None], self(x)[None], t)
                if done or not np.isfinite(x).all():
                    break
            self.reset()
            if compile_seconds() == compiled:
                break


def _outline(dynamics: Dynamics) -> tuple[Any, ...]:
    """What planners and their compiled code rely on, apart from the task's functions."""
    task, constraints = dynamics.task, dynamics.constraints
    limits = task.actions.low.tolist(), task.actions.high.tolist()
    return task.steps, task.horizon, limits, dynamics.noise_size, constraints and constraints.sizes


def prepared(
    task: Task, model: Model | Dynamics | None, conditions: Conditions
) -> Model | Dynamics:
    """The model, fitted if it is a learner, once the task and the conditions have been checked."""
    conditions.horizon_for(require_kind("task", task, Task))
    if isinstance(model, Dynamics):
        return model
    task.verify()
    given = require_kind("model", model or Known(), Model)
    return ready(given, task, noise=conditions.noise, push=conditions.push)


def require_kind(name: str, value: Any, kind: type) -> Any:
    if isinstance(value, type) and issubclass(value, kind):
        raise InputError(f"{name} is the class {value.__name__}; make one, as {value.__name__}()")
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {value!r}")
    return value
