"""What the window shows and changes: episodes that go on while their settings are swapped."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compare.conditions import Conditions, Unsupported
from compare.controller import require_kind
from compare.loop import ControlLoop, RecedingHorizon, python_fallback
from compare.view.frame import Frame
from compare.view.model_choices import kind_of, model_choices
from compare.view.search import stages
from models import Dynamics, Model
from planners import Plan, Planner
from tasks import InputError, Task
from tasks.errors import explain
from tasks.seeding import seeded_globals
from tasks.settings import Array, Whole, require

END_FRAMES = 30  # frames for which the end of an episode stays up


class Run(ControlLoop):
    """One planner in its own world. The decision for the present state is always made already."""

    @seeded_globals()
    def __init__(self, planner: Planner, dynamics: Dynamics, conditions: Conditions, seed: int):
        self.simulation, self.seed = dynamics.task.world(conditions.noise), seed
        controller = RecedingHorizon(planner, dynamics, conditions, seed)
        super().__init__(controller, self.simulation, seed)
        self.earlier: list[tuple[int, Array]] = []
        self.previous: Plan | None = None
        self.replan()

    def switch(self, planner: Planner, dynamics: Dynamics, conditions: Conditions) -> None:
        """Go on from here with a new controller, which knows nothing of the old one's plans."""
        self.controller = RecedingHorizon(planner, dynamics, conditions, self.seed)
        self.previous = None
        self.replan()

    @property
    def planner(self) -> Planner:
        return self.controller.planner

    def replan(self) -> None:
        """A planner that cannot act says why and waits; the lecture goes on."""
        self.plan: Plan | None = None
        self.error, self.controller.plan, self.controller.trace = "", self.previous, True
        try:
            if self.previous is None:
                self.controller.require_supported()
            if not self.done:
                self.u, self.plan = self.decide(), self.controller.plan
        except Exception as error:  # a user's planner may fail in any way
            self.error = explain(error)

    @seeded_globals()
    def advance(self) -> Dynamics | None:
        """Take one real step. Give the model in plain Python, if its compiled code proved wrong."""
        if not self.plan:
            return None
        try:
            self.earlier.append((self.plan.start, self.plan.states))
            self.step(self.u)
            fallback = python_fallback(self.controller.dynamics, self.simulation)
        except Exception as error:  # as may a user's task, once it is pushed far enough
            self.plan, self.done, self.error = None, True, explain(error)
            return None
        self.previous = self.plan
        self.replan()
        return fallback

    def move(self, x: Array) -> None:
        if not self.done:
            self.simulation.place(x)
            self.states[-1] = x
            self.replan()

    def frame(self, stage: int | None = None) -> Frame:
        dynamics = self.controller.dynamics
        actions = np.reshape(self.actions, (-1, dynamics.task.actions.size))
        return Frame(
            self.planner, dynamics, self.controller.conditions.horizon_for(dynamics.task),
            np.array(self.states), actions, sum(self.rewards), self.plan, self.earlier, stage,
            self.error,
        )  # fmt: skip


class Session:
    """One run, or two on the same seed, and the settings that they share."""

    @seeded_globals()
    def __init__(
        self, task: Task, planners: Sequence[Planner], model: Model, seed: int = 0, **settings: Any
    ) -> None:
        """What was asked for at the start must work; only later choices may be turned down."""
        require("seed", seed, Whole)
        if not 1 <= len(planners) <= 2:
            raise InputError(f"explore shows one planner, or two side by side, not {len(planners)}")
        for planner in planners:
            require_kind("planner", planner, Planner)
        require_kind("task", task, Task).verify()
        require_kind("model", model, Model)
        self.task, self.conditions, self.seed = task, Conditions(**settings), seed
        self.kind, self.models = kind_of(model), model_choices(task, model, self.conditions.noise)
        self.side = 0  # the run that a planner's key changes
        self.paused, self.notice = False, ""
        self.restart(planners)
        for run in self.runs:
            if run.error:
                raise Unsupported(run.error)

    @property
    def dynamics(self) -> Dynamics:
        dynamics = self.models[self.kind].dynamics
        assert dynamics
        return dynamics

    def restart(self, planners: Sequence[Planner] = ()) -> None:
        planners = planners or [run.planner for run in self.runs]
        self.runs: list[Run] = [Run(p, self.dynamics, self.conditions, self.seed) for p in planners]
        self.stage: int | None = None  # how far a decision has been stepped through
        self.frames_since_end = 0

    def next_seed(self) -> None:
        self.seed += 1
        self.restart()

    def toggle_second(self, second: Planner) -> None:
        """Add a second planner, or keep the chosen one alone."""
        chosen = self.runs[self.side].planner
        self.restart([chosen, second] if len(self.runs) == 1 else [chosen])
        self.side = len(self.runs) - 1

    def swap_planner(self, planner: Planner) -> None:
        self.runs[self.side].switch(planner, self.dynamics, self.conditions)
        self.stage = None

    def swap_model(self, kind: str) -> None:
        if self.models[kind].dynamics is None:
            self.notice = self.models[kind].label
        else:
            self.kind = kind
            self.change()

    def change(self, **conditions: Any) -> None:
        self.conditions, self.stage = self.conditions.replace(**conditions), None
        for run in self.runs:
            run.simulation.noise = self.conditions.noise
            if conditions.keys() != {"noise"}:  # which no planner is told about
                run.switch(run.planner, self.dynamics, self.conditions)

    def push(self, moved: Callable[[Array], Array]) -> None:
        """Both runs get the same push."""
        for run in self.runs:
            run.move(moved(run.states[-1]))
        self.stage = None

    def toggle_pause(self) -> None:
        self.paused, self.stage = not self.paused, None

    def advance(self) -> None:
        """One step of the world. Two runs keep in step, so if one must wait then both do."""
        self.stage = None
        if all(run.plan or run.done for run in self.runs):
            for run in self.runs:
                if fallback := run.advance():
                    self.models[self.kind] = self.models[self.kind]._replace(dynamics=fallback)
                    self.notice = fallback.slow_because
                    self.change()

    def tick(self) -> None:
        """One frame of play."""
        self.advance()
        self.frames_since_end += all(run.done for run in self.runs)
        if self.frames_since_end > END_FRAMES:
            self.restart()

    def step_through(self, by: int) -> None:
        """Move among the stages of the decision. After the last, act and begin on the next."""
        self.paused, last = True, max(len(stages(run.plan)) for run in self.runs)
        if self.stage is None:
            self.stage = 0 if by > 0 else max(last - 1, 0)
        elif self.stage + by > last:
            self.advance()
            self.stage = 0
        else:
            self.stage = max(self.stage + by, 0)
