"""UCT (Kocsis and Szepesvari 2006). The phases are in `tree.py`, and in `graph.py` when merging.

Departures: the bonus is scaled by the range of returns seen, so rewards need no units. Noisy
outcomes, and actions without a grid, are admitted by progressive widening (Couetoux et al. 2011).
A subtree is kept only while the window ends at the same step, since its returns end there.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from planners import graph, tree
from planners.plan import Plan
from planners.planner import Planner, too_small
from planners.problem import Problem
from planners.searched import GraphPlan, TreePlan
from planners.stepper import Stepper, Stepping
from tasks.settings import Array, Count, Fraction, NonNegative, Whole

TRACED = 50  # simulations that a trace shows one by one


class UCT(Planner):
    """Grow a search tree: select by UCB1, expand, play out, and back up."""

    simulations: Count | None = None  # by default, what the budget allows
    exploration: NonNegative = 0.7
    grid: Count | None = 3  # points on each continuous axis; None is progressive widening
    widening: Fraction = 0.3
    playout: Literal["random", "repeat", "rest"] | Callable[[Array], Any] = "random"
    playout_depth: Whole | None = None  # by default, to the horizon
    choose: Literal["mean", "visits"] = "mean"
    merge: bool = True  # equal states, where the task has finitely many
    warm_start: bool = True

    tuning = {
        "exploration": (0.7, 1.0, 1.5, 3.0),  # with less, it can give up on a good gamble
        "grid": (None, 3, 5),
        "widening": (0.2, 0.3, 0.4, 0.5),
        "playout_depth": (None, 5, 10),
        "choose": ("mean", "visits"),
    }

    def plan(
        self, problem: Problem, x: Array, previous: Plan | None, rng: np.random.Generator
    ) -> Plan:
        grow = self.grow_graph if self.merges(problem) else self.grow_tree
        with Stepping(problem, x, rng, self.grid, self.playout) as stepper:
            # A simulation inside a complete tree costs nothing, so their number is capped too.
            simulations = self.simulations or stepper.allowed
            return grow(problem, x, previous if self.warm_start else None, stepper, simulations)

    def grow_tree(
        self, problem: Problem, x: Array, previous: Plan | None, stepper: Stepper, wanted: int
    ) -> Plan:
        kept = previous.subtree(problem, x) if isinstance(previous, TreePlan) else None
        grown = kept or tree.Tree.seedling(x, problem.t, problem.nu)
        rules = tree.Rules(self.exploration, self.widening, self.depth(problem), problem.stochastic)
        simulations = wanted
        while simulations and stepper.can_take(problem.horizon):
            batch = 1 if problem.trace is not None and len(problem.trace) < TRACED else simulations
            grown = grown.with_room(2 * min(batch, 4 * stepper.allowed // problem.horizon) + 2)
            simulations -= tree.search(grown, stepper, rules, problem.t, batch)
            problem.show(grown)
        problem.meter.candidates += wanted - simulations
        return TreePlan(problem, grown, self.choose)

    def grow_graph(
        self, problem: Problem, x: Array, previous: Plan | None, stepper: Stepper, wanted: int
    ) -> Plan:
        timed = problem.time_varying or problem.has_end_value
        if isinstance(previous, GraphPlan) and previous.still_holds(problem):
            grown = previous.graph
        else:
            grown = graph.Graph.empty(16, problem.nx, problem.horizon, stepper.levels**problem.nu)
        rules = self.exploration, self.depth(problem), timed
        simulations = wanted
        while simulations and stepper.can_take(problem.horizon):
            grown = grown.with_room()
            simulations -= graph.search(grown, stepper, *rules, x, problem.t, simulations)
        if grown.used[0] * problem.horizon <= stepper.taken[0]:  # no dearer than the search was
            graph.settle(grown)
        problem.meter.candidates += wanted - simulations
        return GraphPlan(problem, grown, self.choose, timed, stepper.grid())

    def merges(self, problem: Problem) -> bool:
        return bool(self.merge and problem.states and (problem.discrete or self.grid))

    def depth(self, problem: Problem) -> int:
        return problem.horizon if self.playout_depth is None else self.playout_depth

    @property
    def sized(self) -> bool:
        return self.simulations is not None

    def unsupported(self, problem: Problem) -> str | None:
        needed = (self.simulations or 1) * self.candidate_cost(problem)
        return problem.no_lone_particles or too_small(problem, needed)

    def candidate_cost(self, problem: Problem) -> int:
        return problem.horizon * problem.particle_cost

    def memory(self, problem: Problem) -> float:
        simulations = self.simulations or 4 * problem.budget / problem.horizon
        return 4.0 * simulations * (tree.NODE.itemsize + 8 * max(problem.nx, problem.nu))
