"""UCT (Kocsis and Szepesvari 2006), in the four phases of Browne et al. (2012), Algorithm 2.

Departures: c is scaled by the range of returns seen, so rewards need no units. Noisy outcomes, and
actions without a grid, are admitted by progressive widening (Couetoux et al. 2011). On a task with
finitely many states, equal states are merged into a graph. An action that leads to more violation
of the constraints than another has the lowest Q, and is never chosen. A model's learned policy is
the prior: its action is tried first, further continuous ones are drawn from it, and it plays out.
"""

from collections.abc import Callable
from math import inf, isfinite, sqrt
from typing import Any, Literal

import numpy as np

from models.kernels.jit import compiled, inline
from planners.plan import Plan
from planners.planner import Planner, too_small
from planners.problem import Problem
from planners.search import graph, stepper, violations
from planners.search.graph import Graph, GraphPlan, back_up_everywhere, grow_graph
from planners.search.stepper import Stepper, copy, same
from planners.search.tree import (
    Node,
    SearchSettings,
    Tree,
    TreePlan,
    add_child,
    children,
    exceeds,
    grow_tree,
    ln,
    mean_return,
    nth_child,
    path_to_root,
    return_range,
    violation_of,
)
from tasks.settings import Array, Count, Fraction, NonNegative, Whole

PRIME = 1_000_000_007  # steps of this length visit a whole grid, well spread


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

    takes_proposals = False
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
        if not self.sized:
            problem.require_budget()
        previous = previous if self.warm_start else None
        depth = problem.horizon if self.playout_depth is None else self.playout_depth
        with stepper.metered(problem, x, rng, self.grid, self.playout) as model:
            # A simulation inside a complete tree costs nothing, so their number is capped too.
            simulations = self.simulations or max(
                int(problem.remaining // problem.particle_cost), 1
            )
            settings = SearchSettings(simulations, self.exploration, self.widening, depth)
            if self.merge and problem.states and model.grid_points:
                table = grow_graph(search_graph, problem, previous, model, settings)
                return GraphPlan(problem, table, self.choose, model.grid())
            tree = grow_tree(search, problem, previous, model, settings)
            return TreePlan(problem, tree, self.choose)

    def prepare(self, problem: Problem, x: Array) -> None:
        Tree.rooted_at(x, 0, problem.nu).subtree(0)  # a tree is kept only near the episode's end
        if self.merge and problem.states:
            back_up_everywhere(Graph.empty(1, problem.nx, 1, 1, False))

    @property
    def sized(self) -> bool:
        return self.simulations is not None

    def unsupported(self, problem: Problem) -> str | None:
        needed = (self.simulations or 1) * self.candidate_cost(problem)
        return problem.no_lone_particles or too_small(problem, needed)

    def candidate_cost(self, problem: Problem) -> int:
        return problem.horizon * problem.particle_cost


@compiled
def search(tree: Tree, model: Stepper, settings: SearchSettings, simulations: int) -> int:
    """Run this many simulations, or as many as the budget and the tree can take; says how many."""
    for finished in range(simulations):
        if not stepper.can_simulate(model) or tree.size[0] + 2 > len(tree.nodes):
            return finished
        stepper.reset(model)
        state, is_new = tree.nodes[0], False
        while not (is_new or state.done or state.time == model.stop):
            if is_fully_expanded(state, model, settings.widening):
                action = select(tree, state, model, settings.exploration)
            else:
                action = expand(tree, state, model)
            state = outcome(tree, state, action, model, settings.widening)
            is_new = state.visits == 0
        G = play_out(state, model, settings.playout_depth)
        back_up(tree, state, G)
        if model.penalty[0]:
            violations.back_up(tree, state, G, stepper.take_violation(model), model.stochastic)
    return simulations


@inline
def ucb1(Q: float, c: float, N: int, n: int) -> float:
    """For an action with mean return Q, taken in n of the N visits to its state."""
    return Q + c * sqrt(ln(N) / n)


@inline
def select(tree: Tree, state: Node, model: Stepper, exploration: float) -> Node:
    """Phase 1: the action with the highest upper confidence bound."""
    c = exploration * return_range(state.lowest, state.highest)
    best, best_bound = nth_child(tree, state, 0), -inf
    least = violations.least_over_actions(tree, state) if model.penalty[0] else inf
    for action in children(tree.nodes, state):
        Q = mean_return(state, action)
        if least < inf and exceeds(violation_of(tree.violations, action.index), least):
            Q = min(Q, state.lowest)
        bound = ucb1(Q, c, state.visits, action.visits)
        if bound >= best_bound:
            best, best_bound = action, bound
    return best


@inline
def expand(tree: Tree, state: Node, model: Stepper) -> Node:
    """Phase 2: add an action that has not been tried in this state."""
    if model.prior[0] and not (model.grid_points and state.children):
        copy(model.x, tree.states[state.index])
        stepper.policy_action(model, model.prior, state.time, state.children > 0)
        tree.shuffles[state.index] = model.u[0]  # the other discrete actions follow this one
    elif model.grid_points:
        if not state.children:
            tree.shuffles[state.index] = stepper.random_integer(model, model.grid_size)
        index = tree.shuffles[state.index] + state.children * PRIME
        stepper.grid_action(model, index % model.grid_size)
    else:
        stepper.random_action(model)
    action = add_child(tree, state)
    copy(tree.actions[action.index], model.u)
    return action


@inline
def play_out(leaf: Node, model: Stepper, depth: int) -> float:
    """Phase 3: the return G of the playout policy, from the state just reached."""
    G, end = 0.0, min(leaf.time + depth, model.stop)
    if leaf.done:
        return G
    for t in range(leaf.time, end):
        reward, done = stepper.playout_step(model, t)
        G += reward
        if done:
            return G
    return G + stepper.terminal_value(model, end)


@inline
def back_up(tree: Tree, leaf: Node, G: float) -> None:
    """Phase 4: each node on the path counts a visit, and the return from there on."""
    for node in path_to_root(tree.nodes, leaf):
        node.visits += 1
        if isfinite(G):
            node.total += G
            node.lowest, node.highest = min(node.lowest, G), max(node.highest, G)
        else:
            node.nans += 1
        G += node.reward  # for arriving at a state; an action's is 0


@inline
def outcome(tree: Tree, state: Node, action: Node, model: Stepper, widening: float) -> Node:
    """The state that the action leads to this time, added to the tree if it is new."""
    if action.children and not model.stochastic:
        return nth_child(tree, action, 0)
    copy(model.x, tree.states[state.index])
    copy(model.u, tree.actions[action.index])
    reward, done = stepper.step(model, state.time)
    if model.penalty[0]:
        violations.record(tree, action, stepper.take_violation(model))
    for seen in children(tree.nodes, action):
        if seen.reward == reward and seen.done == done and same(model.x, tree.states[seen.index]):
            action.repeats = True
            return seen
    if action.repeats or may_widen(action, widening):
        new = add_child(tree, action)
        new.time, new.reward, new.done = state.time + 1, reward, done
        copy(tree.states[new.index], model.x)
        return new
    # Continuous noise never repeats, so to grow deeper, go on from an outcome already seen.
    return nth_child(tree, action, stepper.random_integer(model, action.children))


@inline
def is_fully_expanded(state: Node, model: Stepper, widening: float) -> bool:
    if model.grid_points:
        return state.children == model.grid_size
    return not may_widen(state, widening)


@inline
def may_widen(node: Node, alpha: float) -> bool:
    """Progressive widening: a node visited N times has about N ** alpha children."""
    return node.children == 0 or node.children <= node.visits**alpha


@compiled
def search_graph(table: Graph, model: Stepper, settings: SearchSettings, n: int) -> int:
    """The same as `search`, with equal states merged."""
    return graph.search(ucb1, table, model, settings, n)
