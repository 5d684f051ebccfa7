"""`Planner`: frozen settings and one method."""

import warnings
from functools import partial
from typing import Any, ClassVar

import numpy as np

from planners.clock import PATHS
from planners.plan import OpenLoop, Plan
from planners.problem import OutOfTime, PlanningError, Problem
from planners.sampling.proposals import plan_from_proposals
from tasks import InputError
from tasks.settings import Array, Settings


class Interrupted(OpenLoop):
    """The best candidate of a planner that overran its deadline."""


class Planner(Settings):
    """Subclass this with `plan`. A planner keeps no state: what carries over is in `previous`."""

    # The values that `planlab tune` tries for each setting; if empty, it works them out.
    tuning: ClassVar[dict[str, tuple[Any, ...]]] = {}
    takes_proposals: ClassVar[bool] = True  # from a model's learned policy, as its warm start

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        """Decide what to do from state x. `previous` is this episode's last plan, if any."""
        raise InputError(f"{type(self).__name__} needs `plan(self, problem, x, previous, rng)`")

    def unsupported(self, problem: Problem) -> str | None:
        """Why this planner cannot take the problem, if it cannot."""
        return too_small(problem, problem.rollout_cost)

    @property
    def sized(self) -> bool:
        """Whether the settings fix the amount of work, so that no budget is needed."""
        return False

    def prepare(self, problem: Problem, x: Array) -> None:
        """Use whatever the first few decisions may not, so that a controller can compile it ahead.

        The problem is short, and has no budget or deadline.
        """

    @property
    def worst_share(self) -> float:
        """The `risk` by which it scores candidates; see `Problem.returns`."""
        return 1.0

    def candidate_cost(self, problem: Problem) -> int:
        """The transitions that it takes to try one plan."""
        return problem.rollout_cost

    def memory(self, problem: Problem) -> float:
        """Roughly the most bytes that a decision holds, by one rule for all planners.

        It may keep a few copies of the candidates that the budget allows, and of one matrix over
        all the actions of a plan.
        """
        budget, samples = problem.budget, getattr(self, "samples", None)
        candidates = samples or (budget / problem.rollout_cost if budget < np.inf else 1)
        variables = problem.horizon * problem.nu
        return 16.0 * variables * (candidates + min(variables, 2**14))

    def decide(
        self,
        problem: Problem,
        x: Array,
        previous: Plan | None = None,
        rng: np.random.Generator | None = None,
    ) -> Plan:
        """Call `plan` under the rules; this is how the harness does it."""
        problem.origin, problem.deciding = np.array(x, float), True
        if problem.clock:
            problem.set_pace(self, previous.problem if previous else None)
        if isinstance(previous, Interrupted):  # it lacks whatever the planner keeps in its plans
            previous = None
        try:
            guided = problem.proposals and self.takes_proposals
            method = partial(plan_from_proposals, self) if guided else self.plan_in_time
            plan = method(problem, problem.origin.copy(), previous, rng or np.random.default_rng(0))
        except PlanningError as error:
            error.args = (f"{self.label} cannot plan: {error}",)
            raise
        problem.deciding = False
        if problem.clock:
            problem.clock.stop()
            if problem.clock.pace.prices[PATHS].out_of_reach:
                warnings.warn(
                    f"{self.label} has no time for one iteration in {problem.deadline:g} s, and "
                    "follows its warm start; raise the deadline or shorten the horizon",
                    stacklevel=2,
                )
        if not isinstance(plan, Plan):
            name = type(self).__name__
            raise InputError(f"{name}.plan must return a Plan, as problem.follow(actions) does")
        return plan

    def plan_in_time(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        """`plan`, or the best candidate so far if it goes on scoring more after its deadline."""
        if not problem.clock:
            return self.plan(problem, x, previous, rng)
        problem.clock.interrupts = True
        try:
            return self.plan(problem, x, previous, rng)
        except OutOfTime as error:
            return Interrupted(problem, error.args[0])
        finally:
            problem.clock.interrupts = False


def too_small(problem: Problem, needed: int) -> str | None:
    """The usual reason for `unsupported`."""
    return f"needs {needed:,} transitions a decision" if problem.budget < needed else None


def needs_derivatives(problem: Problem) -> str | None:
    return needs_continuous(problem) or problem.no_derivatives or None


def needs_continuous(problem: Problem) -> str | None:
    return "needs continuous actions" if problem.discrete else None
