"""Random actions: the baseline in every table."""

import numpy as np

from planners.plan import Plan
from planners.planner import Planner
from planners.problem import Problem
from tasks.settings import Array


class Random(Planner):
    """Uniformly random actions, with no look at the model."""

    takes_proposals = False

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        return problem.follow(problem.sample_actions(rng, 1)[0])

    def unsupported(self, problem: Problem) -> None:
        return None
