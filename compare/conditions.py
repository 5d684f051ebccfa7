"""`Conditions`: what a planner is given for each decision, and what the world does to it."""

from typing import Annotated, Any

import psutil

from models import Dynamics
from planners import Planner, Problem
from tasks import InputError, Task
from tasks.settings import Between, NonNegative, Settings
from tasks.task import Steps

Budget = Annotated[int, Between(1, 10**10, "from 1 to 10,000,000,000")]
Seconds = Annotated[float, Between(1e-6, 3600, "of seconds, from 0.000001 to 3,600")]
Delay = Annotated[int, Between(0, 10**6, "from 0 to 1,000,000")]


class Unsupported(InputError):
    """This planner cannot take this task, model or budget."""


class Conditions(Settings):
    """What an episode is run under, apart from its task, model, planner and seed."""

    budget: Budget | None = None  # transitions a control step; None for a planner that is `sized`
    deadline: Seconds | None = None  # for a decision, in place of a budget
    horizon: Steps | None = None  # the task's own unless given
    hold: Steps = 1  # steps between decisions
    noise: NonNegative = 0.0  # see `Simulation`
    push: NonNegative = 0.0
    tail: bool = False  # add the task's terminal value at the horizon
    delay: Delay = 0  # steps from choosing an action to applying it
    predict: bool = True  # plan from the state in which the delayed action will be applied
    sensor_noise: NonNegative = 0.0  # the standard deviation of the error in each coordinate

    def validate(self) -> None:
        if self.budget and self.deadline:
            raise InputError("give a budget or a deadline, not both")

    @property
    def predicted_steps(self) -> int:
        return self.delay if self.predict else 0

    def horizon_for(self, task: Task, steps: float | None = None) -> int:
        """The horizon in a run of so many steps, if these conditions fit the task."""
        steps = steps or task.steps
        horizon = int(min(self.horizon or task.horizon, steps))
        if min(self.hold, steps) > horizon:
            raise InputError(
                f"hold ({self.hold}) is longer than the horizon on {task.label} ({horizon}); "
                "lower the one or raise the other"
            )
        if self.tail and not task.defines("tail"):
            raise InputError(f"{task.label} has no tail value; give it a `tail` method")
        if self.delay >= steps:
            raise InputError(
                f"with a delay of {self.delay}, no action arrives within the {steps} steps of "
                f"{task.label}; lower the delay"
            )
        if self.sensor_noise:
            task.require_continuous_states("sensor noise")
        return horizon

    def problem(self, dynamics: Dynamics, t: int = 0, **options: Any) -> Problem:
        """The planner gets what prediction leaves of the budget."""
        budget = self.budget and (self.budget - self.prediction_cost(dynamics)) * self.hold
        task = dynamics.task
        return Problem(
            task, dynamics, budget=budget, horizon=self.horizon, t=t, tail=self.tail, **options
        )

    def prediction_cost(self, dynamics: Dynamics) -> int:
        """In transitions, at each control step."""
        return self.predicted_steps * dynamics.mean_cost

    def refusal(self, planner: Planner, dynamics: Dynamics, **options: Any) -> str | None:
        """Why this planner cannot work under these conditions, if it cannot."""
        problem = self.problem(dynamics, deadline=self.deadline, **options)
        cost, reason = self.prediction_cost(dynamics), planner.unsupported(problem)
        if problem.budget < 0 or (reason and cost and "transitions" in reason):
            needs = f"{reason}, and" if reason else "needs"
            return f"{needs} {cost:,} transitions a step to predict across the delay"
        return reason


def check_memory(size: float, planner: str, workers: int = 1) -> None:
    if size > 2**26 and size * workers > (memory := psutil.virtual_memory().total) / 2:
        raise InputError(
            f"{planner} would need about {size * workers / 2**30:,.1f} GB in {workers} "
            f"process(es), and this machine has {memory / 2**30:.0f} GB; "
            "lower the budget, the horizon or --jobs"
        )
