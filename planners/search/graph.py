"""UCT with equal states merged, for tasks with finitely many.

Every visit to a state, at any depth, adds to one count of what each action led to. Values are
kept for each number of steps left, and are backed up by Bellman's rule over those counts. So are
violations of constraints, and only the actions with the least of those compete by value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.kernels.jit import compiled, inline
from planners.plan import Plan
from planners.problem import Problem
from planners.search import stepper
from planners.search.stepper import Stepper, copy
from planners.search.tree import NONE, SearchSettings, exceeds, final_choice, return_range
from tasks.settings import Array

OUTCOME = np.dtype([("state", np.int32), ("sibling", np.int32), ("count", np.float64)])
Bound = Callable[[float, float, int, int], float]  # UCB1, of Q, c, N and n


class Graph(NamedTuple):
    """States are numbered as they are found, and actions by their place in the grid."""

    keys: Array  # [states, nx + 1]: x, then the time if that matters
    slots: Array  # [2 states]: a hash table from key to state
    value: Array  # [states, H + 1], by steps left
    visits: Array  # [states, H + 1, actions]
    tries: Array  # [states, actions], with any number of steps left
    rewards: Array  # [states, actions], summed over the tries
    violation: Array  # like `value`, or [states, 0] on a task without constraints
    penalties: Array  # like `rewards`, or [states, 0]
    newest: Array  # [states, actions]: the head of a list of the outcomes that did not end it all
    outcomes: Array  # [capacity] of OUTCOME
    used: Array  # [2]: states and outcomes
    extremes: Array  # [2]: the lowest and highest Q so far
    path: Array  # [H + 1]: the present simulation's states, by steps left
    key: Array  # [nx + 1], scratch

    @classmethod
    def empty(cls, states: int, nx: int, horizon: int, actions: int, constrained: bool) -> "Graph":
        return cls(
            np.empty((states, nx + 1)), np.full(2 * states, NONE), np.zeros((states, horizon + 1)),
            np.zeros((states, horizon + 1, actions), np.float32), np.zeros((states, actions)),
            np.zeros((states, actions)), np.zeros((states, (horizon + 1) * constrained)),
            np.zeros((states, actions * constrained)), np.full((states, actions), NONE),
            np.empty(4 * states * actions, OUTCOME), np.zeros(2, np.int64),
            np.array([np.inf, -np.inf]), np.empty(horizon + 1, np.int64), np.empty(nx + 1),
        )  # fmt: skip

    def with_room(self) -> "Graph":
        """A copy that at least one more simulation fits into."""
        states, steps, actions = self.visits.shape
        states = states if has_room(self) else 2 * states + steps
        larger = Graph.empty(states, len(self.key) - 1, steps - 1, actions, self.penalties.size > 0)
        for new, old in zip(larger, self, strict=True):
            if new is not larger.slots:
                new[: len(old)] = old
        _rehash(larger)
        return larger


@inline
def search(ucb1: Bound, graph: Graph, model: Stepper, settings: SearchSettings, n: int) -> int:
    """Run n simulations, or as many as the budget and the graph can take; says how many."""
    horizon = model.stop - model.start
    for finished in range(n):
        if not (stepper.can_simulate(model) and has_room(graph)):
            return finished
        stepper.reset(model)
        state, _ = find_or_add(graph, model.x, model.start * model.timed)
        left, is_new = horizon, False
        while left and not is_new and state != NONE:
            t, graph.path[left] = model.stop - left, state
            action = select(ucb1, graph, model, state, left, settings.exploration)
            stepper.grid_action(model, action)
            reward, done = stepper.step(model, t)
            graph.visits[state, left, action] += 1
            if model.penalty[0]:
                graph.penalties[state, action] += stepper.take_violation(model)
            following = NONE
            if not done:
                following, is_new = find_or_add(graph, model.x, (t + 1) * model.timed)
            record(graph, state, action, reward, following)
            state, left = following, left - 1
        if is_new:
            play_out(
                model, graph.value[state], model.stop - left, min(left, settings.playout_depth)
            )
            stepper.take_violation(model)  # a new state is taken to be safe until it is searched
        for steps in range(left + 1, horizon + 1):
            back_up(graph, graph.path[steps], steps)
    return n


@inline
def select(ucb1: Bound, graph: Graph, model: Stepper, state: int, left: int, c: float) -> int:
    """An action not yet tried here with this many steps left, or else the highest bound."""
    visits, N = graph.visits[state, left], 0
    offset = stepper.random_integer(model, len(visits))
    for i in range(offset, offset + len(visits)):
        action = i if i < len(visits) else i - len(visits)
        if not visits[action]:
            return action
        N += int(visits[action])
    c *= return_range(graph.extremes[0], graph.extremes[1])
    best, best_bound, least = 0, -np.inf, least_violation(graph, state, left)
    for action in range(len(visits)):
        Q = q_value(graph, state, left, action)
        if is_ruled_out(graph, state, left, action, least):
            Q = min(Q, graph.extremes[0])
        bound = ucb1(Q, c, N, visits[action])
        if bound > best_bound:
            best, best_bound = action, bound
    return best


@inline
def play_out(model: Stepper, value: Array, start: int, steps: int) -> None:
    """One playout values a new state for every number of steps left."""
    done = False
    for left in range(1, len(value)):
        reward = 0.0
        if left <= steps and not done:
            reward, done = stepper.playout_step(model, start + left - 1)
        elif left == steps + 1 and not done:
            reward = stepper.terminal_value(model, start + steps)
        value[left] = value[left - 1] + reward


@inline
def back_up(graph: Graph, state: int, left: int) -> None:
    """V = max Q, over the actions tried that lead to the least violation."""
    V, extremes, least = -np.inf, graph.extremes, least_violation(graph, state, left)
    for action in range(graph.tries.shape[1]):
        if graph.tries[state, action]:
            Q = q_value(graph, state, left, action)
            if np.isfinite(Q):
                extremes[0], extremes[1] = min(extremes[0], Q), max(extremes[1], Q)
                V = V if is_ruled_out(graph, state, left, action, least) else max(V, Q)
    graph.value[state, left] = V
    if least < np.inf:
        graph.violation[state, left] = least


@inline
def least_violation(graph: Graph, state: int, left: int) -> float:
    """Over the actions tried that have a value; inf if there is none, or no constraint."""
    least = np.inf
    for action in range(graph.penalties.shape[1]):
        if graph.tries[state, action] and np.isfinite(q_value(graph, state, left, action)):
            least = min(least, violation_of(graph, state, left, action))
    return least


@inline
def is_ruled_out(graph: Graph, state: int, left: int, action: int, least: float) -> bool:
    return least < np.inf and exceeds(violation_of(graph, state, left, action), least)


@inline
def violation_of(graph: Graph, state: int, left: int, action: int) -> float:
    return expected(graph, graph.penalties, graph.violation, state, left, action)


@inline
def q_value(graph: Graph, state: int, left: int, action: int) -> float:
    return expected(graph, graph.rewards, graph.value, state, left, action)


@inline
def expected(graph: Graph, rewards: Array, V: Array, state: int, left: int, action: int) -> float:
    """Q = the mean, over the tries, of the reward plus the V that followed."""
    total: float = rewards[state, action]
    index = graph.newest[state, action]
    while index != NONE:
        seen = graph.outcomes[index]
        total += seen["count"] * V[seen["state"], left - 1]
        index = seen["sibling"]
    return total / graph.tries[state, action]


@compiled
def back_up_everywhere(graph: Graph) -> None:
    """A simulation refreshes only its own path, so other values lag."""
    for left in range(1, graph.value.shape[1]):
        for state in range(graph.used[0]):
            if graph.tries[state].any():
                back_up(graph, state, left)


@inline
def record(graph: Graph, state: int, action: int, reward: float, following: int) -> None:
    graph.tries[state, action] += 1
    graph.rewards[state, action] += reward
    if following == NONE:
        return
    index = graph.newest[state, action]
    while index != NONE and graph.outcomes[index].state != following:
        index = graph.outcomes[index].sibling
    if index == NONE:
        index = graph.used[1]
        graph.used[1] += 1
        new = graph.outcomes[index]
        new.state, new.sibling, new.count = following, graph.newest[state, action], 0.0
        graph.newest[state, action] = index
    graph.outcomes[index].count += 1


@inline
def has_room(graph: Graph) -> bool:
    """For a new root, a new leaf, and a new outcome at every step."""
    states, outcomes = graph.used[0] + 2, graph.used[1] + len(graph.path)
    return states <= len(graph.keys) and outcomes <= len(graph.outcomes)


@inline
def find_or_add(graph: Graph, x: Array, t: int) -> tuple[int, bool]:
    """The number of this state, and whether it is new."""
    copy(graph.key[:-1], x)
    graph.key[-1] = t
    slot = _slot(graph, graph.key)
    is_new = graph.slots[slot] == NONE
    if is_new:
        graph.slots[slot] = graph.used[0]
        copy(graph.keys[graph.used[0]], graph.key)
        graph.used[0] += 1
    return graph.slots[slot], is_new


@inline
def _slot(graph: Graph, key: Array) -> int:
    """Where this key is in the hash table, or would go."""
    mixed = 0.0
    for coordinate in key:
        mixed = (mixed + coordinate) * 1031.6180339887
        mixed -= np.floor(mixed)
    slot = int(mixed * (len(graph.slots) - 1)) if np.isfinite(mixed) else 0
    while graph.slots[slot] != NONE and not stepper.same(key, graph.keys[graph.slots[slot]]):
        slot = slot + 1 if slot + 1 < len(graph.slots) else 0
    return slot


@compiled
def _rehash(graph: Graph) -> None:
    for state in range(graph.used[0]):
        graph.slots[_slot(graph, graph.keys[state])] = state


@compiled
def _q_values(graph: Graph, key: Array, left: int, Q: Array) -> int:
    state: int = graph.slots[_slot(graph, key)]
    if state == NONE:
        return state
    least = least_violation(graph, state, left)
    for action in range(len(Q)):
        if graph.tries[state, action] and not is_ruled_out(graph, state, left, action, least):
            Q[action] = q_value(graph, state, left, action)
    return state


class GraphPlan(Plan):
    """Acts by the state's values in the graph, and rests in a state never tried."""

    def __init__(self, problem: Problem, graph: Graph, choose: str, grid: Array) -> None:
        super().__init__(problem)
        self.graph, self.choose, self.grid = graph, choose, grid

    def action(self, t: int, x: Array) -> Array:
        state, Q, visits = self.statistics(t, x)
        if state == NONE or not self.graph.tries[state].any():
            return self.problem.actions.rest
        return self.grid[final_choice(Q, visits, self.choose)]

    @property
    def predicted_return(self) -> float:
        _, Q, visits = self.statistics(self.start, self.problem.origin)
        return float(Q[final_choice(Q, visits, self.choose)])

    def statistics(self, t: int, x: Array) -> tuple[int, Array, Array]:
        """The state's number or NONE, and each action's Q (-inf if it is ruled out) and visits."""
        left, Q = self.start + self.problem.horizon - t, np.full(len(self.grid), -np.inf)
        state = _q_values(self.graph, np.append(x, float(t * self.problem.timed)), left, Q)
        return state, Q, self.graph.visits[state, left]


def grow_graph(
    search: Callable[..., int], problem: Problem, previous: Plan | None, model: Stepper,
    settings: SearchSettings,
) -> Graph:  # fmt: skip
    """Values by steps left outlast a decision, unless they depend on when the window ends."""
    graph = Graph.empty(16, problem.nx, problem.horizon, model.grid_size, bool(problem.constraints))
    if isinstance(previous, GraphPlan) and problem.continues(earlier := previous.problem):
        fits = problem.horizon <= earlier.horizon and model.grid_size == len(previous.grid)
        timeless = not (earlier.timed or problem.timed)
        if fits and (timeless or earlier.t + earlier.horizon == model.stop):
            graph = previous.graph
    left = settings.simulations
    while left and stepper.can_simulate(model):
        graph = graph.with_room()
        left -= stepper.in_time(problem, search, graph, model, settings, left)
        if problem.out_of_time:
            break
    if graph.used[0] * problem.horizon <= model.taken[0]:  # it costs no more than the search did
        back_up_everywhere(graph)
    problem.meter.candidates += settings.simulations - left
    return graph
