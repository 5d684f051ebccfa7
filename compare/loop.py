"""Model-predictive control: replanning from each state, and the one loop that acts."""

import gc
import math
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from compare import defaults
from compare.conditions import Conditions, Unsupported, check_memory
from models import Dynamics
from models.dynamics import Window
from planners import Plan, Planner, PlanningError, clock
from planners.clock import LATE, compile_seconds
from planners.problem import Meter
from tasks import InputError, Simulation, Task, World
from tasks.seeding import SeededWorld
from tasks.settings import Array
from tasks.task import as_real


class RecedingHorizon:
    """Call it with each state, for the action. It replans every `hold` steps, and counts the cost.

    This is `Controller` for a model that is bound already.
    """

    def __init__(self, planner: Planner, dynamics: Dynamics, conditions: Conditions, seed: int):
        if not (conditions.budget or conditions.deadline or planner.sized):
            conditions = conditions.replace(budget=defaults.BUDGET)
        self.planner, self.dynamics, self.conditions = planner, dynamics, conditions
        self.seed = seed
        self.trace = False  # whether plans keep the stages of their search
        self.steps: float = dynamics.task.steps  # at which the run ends; infinite if it does not
        self.reset()

    def reset(self) -> None:
        """Begin again at step 0, with no warm start and with the same random numbers."""
        self.t = 0
        self.plan: Plan | None = None
        self.seconds, self.decisions, self.missed = 0.0, 0, 0
        self.rng = np.random.default_rng([self.seed, 1])  # the world draws from `seed` alone
        self._sensor_rng = np.random.default_rng([self.seed, 3])
        self._in_flight = at_rest(self.dynamics, self.conditions.predicted_steps)
        self._earlier, self._latest = Meter(), Meter()  # a plan may still spend as it acts
        self._planned_on: Dynamics | None = None

    @property
    def meter(self) -> Meter:
        total = replace(self._earlier)
        total.add(self._latest)
        return total

    def require_supported(self) -> None:
        planner, conditions = self.planner, self.conditions
        conditions.horizon_for(self.dynamics.task, self.steps)
        if reason := conditions.refusal(planner, self.dynamics, steps=self.steps):
            raise Unsupported(f"{planner.label} {reason}")
        problem = conditions.problem(self.dynamics, deadline=conditions.deadline, steps=self.steps)
        check_memory(planner.memory(problem), planner.label)

    def __call__(self, x: Any) -> Array:
        """The action [nu] for state x [nx]. After an error, the same step can be tried again."""
        began, compiled, decisions = clock.now(), compile_seconds(), self.decisions
        deadline = self.conditions.deadline
        if paused := deadline and gc.isenabled():  # a full collection takes tens of ms
            gc.disable()
        try:
            u = self._action(self._measured(x), began)
            self._in_flight.append(u.copy())
            self.t += 1
            took = clock.now() - began
            self.seconds += took - (compile_seconds() - compiled)
            self.missed += bool(deadline and self.decisions > decisions and took > LATE * deadline)
            return u
        finally:
            if paused:
                gc.enable()

    def _measured(self, given: Any) -> Array:
        task = self.dynamics.task
        try:
            x = np.atleast_1d(as_real(given))
        except (TypeError, ValueError):
            fault = f"a state must be {task.size} real numbers, not {given!r}"
            raise InputError(fault + _how_to_make_a_state(task)) from None
        if x.shape != (task.size,):
            fault = f"a state of {task.label} has shape {(task.size,)}, not {x.shape}"
            raise InputError(fault + _how_to_make_a_state(task))
        if not all(map(math.isfinite, numbers := x.tolist())):
            raise InputError(f"a state must hold finite numbers, not {numbers}")
        if deviation := self.conditions.sensor_noise:
            return task.with_noise(x, deviation, self._sensor_rng)
        return x

    def _action(self, x: Array, began: float) -> Array:
        conditions, space = self.conditions, self.dynamics.task.actions
        if self.t >= self.steps:
            raise InputError(self._why_over())
        t = self.t + len(self._in_flight)
        if t >= self.steps:  # it would arrive after the end
            return space.rest.copy()
        if self._in_flight:
            x = self._predicted(x)
        plan = self.plan
        if not plan or t >= plan.start + conditions.hold or self._planned_on is not self.dynamics:
            problem = conditions.problem(
                self.dynamics, t, deadline=conditions.deadline, began=began, steps=self.steps,
                rng=self.rng, trace=self.trace,
            )  # fmt: skip
            plan = self.planner.decide(problem, x, plan, self.rng)
        plan.problem.deciding = True
        u = np.array(plan.action(t, x), dtype=float, ndmin=1)
        plan.problem.deciding = False
        if not space.contains(u):
            raise PlanningError(f"{self.planner.label} chose {u.tolist()}, which is not in {space}")
        if plan is not self.plan:
            self.plan, self._planned_on = plan, self.dynamics
            self.decisions += 1
            self._earlier.add(self._latest)
            self._latest = plan.problem.meter
        return u

    def _predicted(self, x: Array) -> Array:
        """Where the actions that are on their way will take the state, by the model's mean."""
        actions, window = np.array(self._in_flight), Window(self.t + len(self._in_flight))
        no_gains = np.empty((0, actions.shape[1], len(x)))
        path = self.dynamics.simulate(window, x, self.t, actions, actions[:0], no_gains)
        cost = len(path.actions) * self.dynamics.mean_cost
        self._earlier.add(Meter(steps=cost, transitions=cost))
        return path.states[-1]

    def _why_over(self) -> str:
        return f"the {self.steps} steps of {self.dynamics.task.label} are over; call reset()"


def _how_to_make_a_state(task: Task) -> str:
    is_robot = hasattr(type(task), "physics_of")  # by name, since `MujocoTask` needs MuJoCo
    return "; pass task.state(data), or task.state(qpos, qvel)" if is_robot else ""


def at_rest(dynamics: Dynamics, steps: int) -> deque[Array]:
    """The actions on their way at the start. Each new one pushes out the oldest."""
    return deque([dynamics.task.actions.rest.copy() for _ in range(steps)], maxlen=steps)


class ControlLoop:
    """A controller and a world. Each pass through the loop is `step(decide())`."""

    def __init__(self, controller: RecedingHorizon, world: World, seed: int) -> None:
        self.controller, self.world = controller, SeededWorld(world)
        self.states = [self.world.reset(seed)]
        self.actions: list[Array] = []  # as they were applied
        self.rewards: list[float] = []
        self.done = False
        self._delayed = at_rest(controller.dynamics, controller.conditions.delay)

    @property
    def t(self) -> int:
        return len(self.actions)

    @property
    def terminated(self) -> bool:
        """Whether a black box ended the episode itself, and not by a time limit."""
        return getattr(self.world.world, "terminated", False)

    def decide(self) -> Array:
        self.controller.t = self.t  # the window decides a step again when a setting changes
        return self.controller(self.states[-1])

    def step(self, chosen: Array) -> None:
        u = self._delayed[0] if self._delayed else chosen
        self._delayed.append(chosen)
        x, reward, done = self.world.step(u)
        if not (np.isfinite(x).all() and np.isfinite(reward)):
            raise PlanningError(
                f"the world gave state {x.tolist()} and reward {reward} at step {self.t}"
            )
        self.states.append(x)
        self.actions.append(u)
        self.rewards.append(reward)
        self.done = done or self.t == self.controller.dynamics.task.steps


def python_fallback(dynamics: Dynamics, world: Simulation) -> Dynamics | None:
    """The same model in plain Python, if its compiled code disagrees with a real step so far."""
    if world.departure:
        raise InputError(world.departure)
    return dynamics.corrected(world.log)
