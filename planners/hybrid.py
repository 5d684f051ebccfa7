"""planlab's own planner: sampling finds the basin, and iLQR finishes."""

import numpy as np

from planners.coloured import coloured
from planners.local import carried_on
from planners.planner import Planner, too_small
from planners.polish import Polished
from tasks.settings import Count, Fraction, NonNegative, Positive


class Hybrid(Planner):
    """Sample to find the basin, and finish by iLQR on Jacobians that are reused."""

    rounds: Count = 2
    sampling: Fraction = 0.4
    beta: NonNegative = 2.0
    smallest: Positive = 0.1
    refresh: Fraction = 0.3
    tolerance: NonNegative = 1e-3
    generations: Count = 3

    def plan(self, problem, x, previous, rng):
        plan = Polished(problem, carried_on(problem, x, previous), previous)
        with problem.at_most(problem.remaining * (1 - self.sampling)):
            plan.polish(self.refresh, self.tolerance)
        full = (problem.nx + problem.nu + 2) * problem.path_cost
        rounds = int(max(1, min(self.rounds, problem.remaining // (8 * full))))
        for left in range(rounds, 0, -1):
            with problem.at_most(problem.remaining / left):
                rich = problem.remaining >= 6 * full
                with problem.at_most(
                    problem.remaining / 2 if rich else problem.remaining - problem.path_cost
                ):
                    actions, total = self.explore(problem, x, plan, rng, rich and left % 2 == 0)
                if actions is not None and (rich or total > plan.path.total):
                    rival = Polished(problem, problem.simulate(x, actions), plan)
                    rival.polish(self.refresh, self.tolerance)
                    if rival.path.total > plan.path.total:
                        plan = rival
        return plan

    def explore(self, problem, x, plan, rng, fresh):
        space, rollouts = problem.actions, problem.affordable_rollouts
        centre, record, found = problem.padded(plan.actions), plan.path.total, (None, -np.inf)
        if fresh:
            centre, record = problem.rest(), -np.inf
        generations = max(1, min(self.generations, rollouts // 4))
        for g in range(generations if rollouts > 0 else 0):
            n = rollouts // generations
            sizes = self.smallest ** rng.random((n, 1, 1)) * space.scale
            candidates = space.clip(centre + sizes * coloured(rng, n, *centre.shape, self.beta))
            returns = problem.returns(x, candidates)
            i = returns.argmax()
            if returns[i] > found[1]:
                found = candidates[i], returns[i]
            if returns[i] > record:
                centre, record = found
        return found

    def unsupported(self, problem):
        return too_small(problem, 3 * problem.path_cost)
