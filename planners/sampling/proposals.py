"""How any planner uses a learned policy: as its warm start, and as a plan to beat.

As in TD-MPC (Hansen et al. 2022), some of the budget goes on noisy rollouts of the policy. One has
no noise, and one follows the previous plan as far as that reaches.
"""

from typing import TYPE_CHECKING

import numpy as np

from planners.plan import OpenLoop, Plan
from planners.problem import Problem
from tasks.settings import Array

if TYPE_CHECKING:
    from planners.planner import Planner

WITHOUT_BUDGET = 32  # proposals for a planner whose own settings fix its work


def plan_from_proposals(
    planner: "Planner", problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
) -> Plan:
    last_look = 2 * problem.rollout_cost + problem.path_cost
    spare = problem.proposals * problem.remaining
    n = WITHOUT_BUDGET if spare == np.inf else int((spare - last_look) // problem.proposal_cost)
    with problem.at_most(problem.remaining - spare if spare < np.inf else spare):
        affordable = n > 0 and not planner.unsupported(problem)
    if not affordable:
        return planner.plan_in_time(problem, x, previous, rng)

    ahead = previous.actions[problem.t - previous.start :] if previous else problem.rest()[:0]
    candidates, returns = problem.propose(x, n, ahead, planner.worst_share)
    proposal = OpenLoop(problem, candidates[returns.argmax()])
    with problem.at_most(problem.remaining - last_look):
        plan = planner.plan_in_time(problem, x.copy(), proposal, rng)
    both = np.array([problem.padded(plan.actions), proposal.actions])
    own, proposed = problem.returns(x, both, planner.worst_share)
    return proposal if proposed > own else plan
