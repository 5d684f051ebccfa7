"""planlab's own planner: iCEM finds the basin, and iLQR finishes.

Two searches run side by side from one decision to the next. iLQR refines the incumbent plan, on
Jacobians that are mostly reused. iCEM looks for a better basin on its own, and its candidate is
refined in turn. While sampling keeps winning it gets more of the budget; once it loses it starts
afresh, or it would settle in the incumbent's basin. Neither finds a long balancing act easily, so
LQR's path is a third candidate. With discrete actions, or no derivatives, there is nothing to
refine, so it falls back on another planner. With constraints, iLQR has an augmented Lagrangian.
"""

from functools import cache

import numpy as np

from models.dynamics import Trajectory
from planners.cem import CEM
from planners.icem import ICEM
from planners.ilqr import ILQR
from planners.lqr import LQR, Regulator, regulate
from planners.plan import Plan
from planners.planner import Planner, too_small
from planners.problem import Problem
from planners.trajopt.jacobians import StoredJacobians
from planners.trajopt.lagrangian import Ranked, constrained
from planners.trajopt.local import best_of, warm_start
from planners.trajopt.regularisation import Regularisation
from planners.trajopt.scales import negligible
from planners.uct import UCT
from tasks.settings import Array, Fraction, NonNegative

SAMPLER = ICEM(iterations=4, elites=5, sigma=0.5, beta=2.0, inertia=0.1, knots=None)
REFINER, REGULATOR = ILQR(), LQR()
MOST_SAMPLING = 0.9
TRIES = 4  # forward passes on one set of Jacobians


class Candidate(Ranked):
    """A path with its Jacobians, and what the next decision needs of the other searches."""

    sampled: Plan | None = None
    regulator: Regulator | None = None
    sampling_fraction = 0.5  # of the budget
    negligible = 0.0  # the least improvement that counts
    stuck = False  # fresh Jacobians expected a gain that no step found, as at a jump in the cost

    def __init__(self, problem: Problem, path: Trajectory, source: Plan | None = None) -> None:
        super().__init__(problem, path)
        self.jacobians = StoredJacobians(problem)
        if isinstance(source, Candidate) and problem.continues(source.problem):
            self.jacobians.inherit(source.jacobians)
            self.mu = source.mu
            if elapsed := problem.t - source.start:
                self.gains, self.search = source.gains[elapsed:], source.search


class Hybrid(Planner):
    """Sample to find the basin, and finish by iLQR on Jacobians that are reused."""

    refresh: Fraction = 0.3  # the share of the Jacobians that an iteration evaluates again
    tolerance: NonNegative = 1e-3  # as iLQR's
    least_sampling: Fraction = 0.05  # the share of the budget that iLQR may never take
    inertia: Fraction = 0.8  # of the split between the two

    tuning = {
        "refresh": (0.15, 0.3, 0.5, 1.0),
        "tolerance": (1e-4, 1e-3, 1e-2),
        "least_sampling": (0.05, 0.1, 0.3),
        "inertia": (0.5, 0.8, 0.95),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        if fallback := self.fallback(problem):
            return fallback.plan(problem, x, previous, rng)
        fraction, sampled, regulator = 0.5, previous, None
        spare = max(problem.remaining / 20, 2 * problem.rollout_cost)  # worth more sampling
        if isinstance(previous, Candidate):
            fraction, sampled = previous.sampling_fraction, previous.sampled
            regulator = previous.regulator

        # Refine the last plan, or LQR's path if that is better.
        incumbent = Candidate(problem, warm_start(problem, x, previous), previous)
        if can_afford_lqr(problem):
            regulator = regulate(problem, np.asarray(problem.equilibrium, dtype=float), regulator)
            if regulator and (steady := regulator.simulate(x)).total > incumbent.path.total:
                incumbent = Candidate(problem, steady, incumbent)
        # Under constraints, half a search is infeasible and so worth nothing.
        with problem.at_most(problem.remaining * (1 if problem.constraints else 1 - fraction)):
            self.refine(incumbent)

        candidate, sampled = self.challenge(incumbent, x, sampled, rng)
        while problem.deadline and sampling_allowance(problem) > spare:  # iLQR converged early
            another, sampled = self.challenge(incumbent, x, sampled, rng)
            candidate = best_of([candidate, another])

        # Keep the better, and move the next decision's budget towards the search that won.
        plan = best_of([incumbent, candidate])
        gain = candidate.path.total - incumbent.path.total
        useful = plan.stuck or (plan is not incumbent and not 0 <= gain <= incumbent.negligible)
        if plan is not incumbent and incumbent.search and not incumbent.search.finished:
            plan.search = incumbent.search._replace(played=False)
        target = MOST_SAMPLING if useful else self.least_sampling
        plan.sampling_fraction = target + self.inertia * (fraction - target)
        plan.sampled, plan.regulator = sampled if useful else None, regulator
        return plan

    def challenge(
        self, incumbent: Candidate, x: Array, sampled: Plan | None, rng: np.random.Generator
    ) -> tuple[Candidate, Plan | None]:
        """Sample a candidate, and refine that; if sampling is beyond the budget, the incumbent."""
        problem, candidate = incumbent.problem, incumbent
        if (allowance := sampling_allowance(problem)) >= 2 * problem.rollout_cost:
            with problem.at_most(allowance):
                sampled = SAMPLER.plan(problem, x, sampled, rng)
            candidate = Candidate(problem, problem.simulate(x, sampled.actions), incumbent)
        self.refine(candidate)
        return candidate, sampled

    def refine(self, plan: Candidate) -> None:
        """iLQR, until converged or out of budget, on Jacobians that are partly out of date."""
        problem, ilqr = plan.problem, refiner(self.tolerance)
        if problem.constraints:  # which only fresh Jacobians can meet closely
            found = constrained(
                REFINER.optimise, problem, plan.path, plan, REFINER.iteration_cost(problem)
            )
            plan.path, plan.gains = found.path, found.gains
            plan.rank, plan.search = found.rank, found.search
            return
        cost = problem.input_size * problem.path_cost // problem.horizon  # of a Jacobian
        wanted = max(1, round(self.refresh * problem.horizon))
        while np.isfinite(plan.path.total) and problem.remaining >= problem.path_cost + cost:
            spare = max(problem.remaining - 2 * problem.path_cost, cost)
            F, up_to_date = plan.jacobians.along(plan.path, int(min(wanted, spare // cost)))
            (states, actions, _), steps = plan.path, problem.meter.steps
            d = problem.differentiate(states[:-1], actions, states[1:], F=F)
            regularisation = Regularisation(plan.mu)
            plan.negligible = negligible(d, self.tolerance)
            with problem.at_most(TRIES * problem.path_cost):
                better, K = ilqr.improve(problem, plan.path, d, regularisation)
            plan.mu = min(regularisation.mu, 1.0)
            plan.gains = plan.gains if K is None else K
            if better is not None:
                plan.path = better
                problem.show(better)
            elif up_to_date:
                plan.stuck = problem.meter.steps > steps
                return
            else:
                wanted = problem.horizon

    def prepare(self, problem: Problem, x: Array) -> None:
        if fallback := self.fallback(problem):
            return fallback.prepare(problem, x)
        REFINER.prepare(problem, x)
        with problem.at_most(20 * REFINER.iteration_cost(problem)):
            self.plan(problem, x, None, np.random.default_rng(0))

    def fallback(self, problem: Problem) -> Planner | None:
        if problem.discrete:
            return UCT() if problem.states else CEM()
        return ICEM() if problem.no_derivatives else None

    def unsupported(self, problem: Problem) -> str | None:
        fallback = self.fallback(problem)
        least = 2 * problem.path_cost + 2 * problem.rollout_cost
        return fallback.unsupported(problem) if fallback else too_small(problem, least)


@cache
def refiner(tolerance: float) -> ILQR:
    return ILQR(tolerance=tolerance)


def can_afford_lqr(problem: Problem) -> bool:
    plenty = problem.remaining > 4 * REFINER.iteration_cost(problem)
    return plenty and not REGULATOR.unsupported(problem)


def sampling_allowance(problem: Problem) -> float:
    """What is left, less a rollout of the candidate and, if there is plenty, its refinement."""
    spare, iteration = problem.remaining - problem.path_cost, REFINER.iteration_cost(problem)
    return spare - (min(spare / 2, 8 * iteration) if spare > 4 * iteration else 0)
