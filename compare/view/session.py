"""What the window shows and changes: episodes that go on while their settings are swapped."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compare.harness import DEFAULT_BUDGET, Conditions, Controller, check_memory
from compare.view.beliefs import beliefs, kind_of
from compare.view.moment import Moment
from compare.view.thought import stages
from models import Dynamics, Model
from planners import Plan, Planner, PlanningError
from tasks import InputError, Task
from tasks.errors import explain
from tasks.settings import Array

LINGER = 30  # frames for which the end of an episode stays up


class Run:
    """One planner in its own world. The decision for the present state is always made already."""

    def __init__(self, planner: Planner, dynamics: Dynamics, conditions: Conditions, seed: int):
        self.world, self.seed = dynamics.task.world(conditions.noise), seed
        self.states = [self.world.reset(seed)]
        self.actions: list[Array] = []
        self.earlier: list[tuple[int, Array]] = []
        self.total_reward, self.over = 0.0, False
        self.hand_to(planner, dynamics, conditions)

    def hand_to(self, planner: Planner, dynamics: Dynamics, conditions: Conditions) -> None:
        """Go on from here with a new controller, which knows nothing of the old one's plans."""
        if conditions.budget is None and not planner.sized:
            conditions = conditions.replace(budget=DEFAULT_BUDGET)
        self.controller = Controller(planner, dynamics, conditions, self.seed)
        self.previous: Plan | None = None
        self.decide()

    @property
    def planner(self) -> Planner:
        return self.controller.planner

    def decide(self) -> None:
        """A planner that cannot act says why and waits; the lecture goes on."""
        controller, planner = self.controller, self.planner
        self.plan: Plan | None = None
        self.trouble, controller.plan = "", self.previous
        try:
            if self.previous is None:
                problem = controller.conditions.problem(controller.dynamics)
                if reason := planner.unsupported(problem):
                    raise InputError(f"{planner.label} {reason}")
                check_memory(planner.memory(problem), planner.label)
            if not self.over:
                self.u = controller.act(len(self.actions), self.states[-1], trace=True)
                self.plan = controller.plan
        except Exception as error:  # a user's planner may fail in any way
            self.trouble = explain(error)

    def advance(self) -> None:
        if not self.plan:
            return
        try:
            self.earlier.append((self.plan.start, self.plan.states))
            x, reward, self.over = self.world.step(self.u)
            if not (np.isfinite(x).all() and np.isfinite(reward)):
                raise PlanningError("the state or the reward is no longer finite")
        except Exception as error:  # as may a user's task, once it is pushed far enough
            self.plan, self.over, self.trouble = None, True, explain(error)
            return
        self.states.append(x)
        self.actions.append(self.u)
        self.total_reward += reward
        self.previous = self.plan
        self.decide()

    def move(self, x: Array) -> None:
        if not self.over:
            self.world.place(x)
            self.states[-1] = x
            self.decide()

    def moment(self, stage: int | None = None) -> Moment:
        dynamics = self.controller.dynamics
        actions = np.reshape(self.actions, (-1, dynamics.task.actions.size))
        return Moment(
            self.planner, dynamics, self.controller.conditions.horizon_for(dynamics.task),
            np.array(self.states), actions, self.total_reward, self.plan, self.earlier, stage,
            self.trouble,
        )  # fmt: skip


class Session:
    """One run, or two on the same seed, and the settings that they share."""

    def __init__(
        self, task: Task, planners: Sequence[Planner], model: Model, rules: Conditions, seed: int
    ) -> None:
        self.task, self.conditions, self.seed = task, rules, seed
        self.kind, self.beliefs = kind_of(model), beliefs(task, model, rules.noise)
        self.side = 0  # the run that a planner's key changes
        self.paused, self.notice = False, ""
        self.restart(planners)

    @property
    def dynamics(self) -> Dynamics:
        dynamics = self.beliefs[self.kind].dynamics
        assert dynamics
        return dynamics

    def restart(self, planners: Sequence[Planner] = ()) -> None:
        planners = planners or [run.planner for run in self.runs]
        self.runs: list[Run] = [Run(p, self.dynamics, self.conditions, self.seed) for p in planners]
        self.stage: int | None = None  # how far a decision has been stepped through
        self.lingered = 0

    def next_seed(self) -> None:
        self.seed += 1
        self.restart()

    def toggle_rival(self, rival: Planner) -> None:
        """Add a second planner, or keep the chosen one alone."""
        chosen = self.runs[self.side].planner
        self.restart([chosen, rival] if len(self.runs) == 1 else [chosen])
        self.side = len(self.runs) - 1

    def swap_planner(self, planner: Planner) -> None:
        self.runs[self.side].hand_to(planner, self.dynamics, self.conditions)
        self.stage = None

    def swap_model(self, kind: str) -> None:
        if self.beliefs[kind].dynamics is None:
            self.notice = self.beliefs[kind].label
        else:
            self.kind = kind
            self.change()

    def change(self, **conditions: Any) -> None:
        self.conditions, self.stage = self.conditions.replace(**conditions), None
        for run in self.runs:
            run.world.noise = self.conditions.noise
            if conditions.keys() != {"noise"}:  # which no planner is told about
                run.hand_to(run.planner, self.dynamics, self.conditions)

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
        if all(run.plan or run.over for run in self.runs):
            for run in self.runs:
                run.advance()

    def tick(self) -> None:
        """One frame of play."""
        self.advance()
        self.lingered += all(run.over for run in self.runs)
        if self.lingered > LINGER:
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
