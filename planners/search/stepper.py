"""A problem's model one transition at a time, metered. Of the search, only this knows kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from models.kernels import block
from models.kernels.block import DONE, PARTICLE, REWARD, TIME, VALUE, Simulator, X, call
from models.kernels.jit import inline
from models.kernels.random import STRIDE, scramble
from models.simulators.compiled import CompiledDynamics
from planners.clock import ROLLOUTS
from planners.problem import PlanningError, Problem
from tasks import Discrete
from tasks.settings import Array
from tasks.spaces import Space

RANDOM, REPEAT, REST, FUNCTION = range(4)  # playout policies
FIRST, LAST, SPACING, LOW, HIGH, RESTING = range(6)  # the rows of `Stepper.space`
QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)  # of the normal


class Stepper(NamedTuple):
    start: int  # the window, in steps of the episode
    stop: int
    origin: Array  # the state at the start
    stochastic: bool
    timed: bool  # whether a state's value depends on the step, and not just on the steps left
    budget: int  # in steps
    taken: Array  # [1]: steps so far
    grid_points: int  # on each axis, or 0 for no grid
    grid_size: int
    space: Array  # [6, nu]: the searched range, the grid's spacing, the limits, and rest
    seed: Array  # [1]: the state of a SplitMix64 generator
    quantiles: Array
    playout: int
    policy: tuple[int, int]  # a FUNCTION playout's kernel and its data
    prior: tuple[int, int]  # those of the model's learned policy, or 0
    prior_std: Array  # [nu]; empty for discrete actions
    tail: tuple[int, int]  # the terminal value's, or 0
    penalty: tuple[int, int]  # that of `Constraints.penalty`, or 0
    violation: Array  # [1]: the penalties since `take_violation`
    sim: Simulator
    block: Array  # one column
    column: Array  # these three are views of it
    x: Array
    u: Array

    def grid(self) -> Array:
        """Every action of the grid, in the order of `grid_action`."""
        points = np.indices((self.grid_points,) * self.sim.nu).reshape(self.sim.nu, -1)[::-1].T
        return np.minimum(self.space[FIRST] + points * self.space[SPACING], self.space[LAST])


@contextmanager
def metered(
    problem: Problem, x: Array, rng: np.random.Generator, grid: int | None, playout: Any
) -> Iterator[Stepper]:
    """Charges the problem for every step taken inside the `with`."""
    dynamics, window, with_tail = problem.unmetered()
    if not isinstance(dynamics, CompiledDynamics):
        raise PlanningError("a tree search needs a model with kernels; write it as a `Model`")
    # A playout that stops short needs the terminal value even in the episode's last window.
    tail = dynamics.simulator(window._replace(tail=with_tail))[-2:]
    penalised = dynamics.simulator(window._replace(penalised=True))
    sim, x = dynamics.simulator(window), np.asarray(x, float)[None]
    rows = block.new_block(sim, x, problem.actions.rest[None], x, 0)
    policy = dynamics.policy(playout)[:2] if callable(playout) else None
    prior, prior_std = (0, 0), np.empty(0)
    if dynamics.guide and problem.proposals:  # the policy takes the place of uniform choices
        prior, grid = dynamics.kernels["policy"][:2], None
        prior_std = np.exp(dynamics.guide.policy.log_std) * problem.actions.scale
        policy = prior if playout == "random" else policy
    column, (space, points) = rows.reshape(-1), _gridded(problem.actions, grid)
    steps = int(min(problem.budget - problem.spent, 2**40)) // problem.particle_cost
    model = Stepper(
        problem.t, sim.stop, column[X : sim.u].copy(), problem.stochastic, problem.timed,
        max(steps, problem.horizon) if problem.clock else steps, np.zeros(1, np.int64),
        points, min(points**sim.nu, 2**53), space, rng.bit_generator.random_raw(1), QUANTILES,
        FUNCTION if policy else ("random", "repeat", "rest").index(playout), policy or (0, 0),
        prior, prior_std,
        tail, (penalised.penalty, penalised.penalty_data), np.zeros(1), sim, rows, column,
        column[X : sim.u], column[sim.u : sim.next],
    )  # fmt: skip
    try:
        yield model
    finally:
        problem.charge(int(model.taken[0]) * problem.particle_cost)


def in_time(
    problem: Problem, search: Callable[..., int], tree: Any, model: Stepper, settings: Any, n: int
) -> int:
    """Run a search for n simulations. Compiled code reads no clock, so it may go in batches."""
    if not (clock := problem.clock):
        return search(tree, model, settings, n)
    finished = 0
    for size in clock.batches(n, problem.horizon * problem.particle_cost, clock.aim):
        taken = model.taken.item()
        finished += (ran := search(tree, model, settings, size))
        clock.record(ROLLOUTS, max(model.taken.item() - taken, ran) * problem.particle_cost)
        if ran < size:  # the budget is spent, or there is no more room
            break
    return finished


@lru_cache(maxsize=64)
def _gridded(space: Space, grid: int | None) -> tuple[Array, int]:
    """A stepper's `space` and `grid_points`."""
    last = space.high if isinstance(space, Discrete) else space.search_high
    points = space.n if isinstance(space, Discrete) else grid or 0
    spacing = (last - space.search_low) / max(points - 1, 1)
    return np.array([space.search_low, last, spacing, space.low, space.high, space.rest]), points


@inline
def can_simulate(model: Stepper) -> bool:
    """Whether the budget has a whole window's steps left."""
    return model.budget - model.taken[0] >= model.stop - model.start


@inline
def reset(model: Stepper) -> None:
    """Start a simulation at the origin, as one particle of the model."""
    copy(model.x, model.origin)
    model.column[PARTICLE] = random_integer(model, 2**20)


@inline
def step(model: Stepper, t: int) -> tuple[float, bool]:
    """Move `model.x` on by `model.u`; gives the reward, and whether the episode ends there."""
    column, sim = model.column, model.sim
    column[TIME] = t
    for j in range(sim.nw):
        column[sim.w + j] = _normal(model)
    block.step(sim, model.block, 1)
    if model.penalty[0]:
        call(model.penalty[0], model.penalty[1], model.block, 1)
        if np.isnan(column[VALUE]):
            column[REWARD] = np.nan
        else:
            model.violation[0] += column[VALUE]
    model.taken[0] += 1
    copy(model.x, column[sim.next :])
    return column[REWARD], column[DONE] != 0


@inline
def take_violation(model: Stepper) -> float:
    """The violation of the steps since this was last called."""
    violation: float = model.violation[0]
    model.violation[0] = 0.0
    return violation


@inline
def playout_step(model: Stepper, t: int) -> tuple[float, bool]:
    """Step by the playout policy."""
    if model.playout == RANDOM:
        random_action(model)
    elif model.playout == REST:
        copy(model.u, model.space[RESTING])
    elif model.playout == FUNCTION:
        policy_action(model, model.policy, t, False)
    return step(model, t)


@inline
def policy_action(model: Stepper, policy: tuple[int, int], t: int, noisy: bool) -> None:
    """Set `model.u` for the state `model.x`."""
    model.column[TIME] = t
    call(policy[0], policy[1], model.block, 1)
    for j in range(model.sim.nu):
        noise = model.prior_std[j] * _normal(model) if noisy else 0.0
        model.u[j] = min(max(model.u[j] + noise, model.space[LOW, j]), model.space[HIGH, j])


@inline
def terminal_value(model: Stepper, t: int) -> float:
    """Of the state just reached, at step t. At the horizon, the last reward has included it."""
    if not model.tail[0] or t == model.stop:
        return 0.0
    call(model.tail[0], model.tail[1], model.block, 1)
    return float(model.column[VALUE])


@inline
def random_action(model: Stepper) -> None:
    """Like `grid_action`, it sets `model.u`."""
    for j in range(model.sim.nu):
        if model.grid_points:
            _set_point(model, j, random_integer(model, model.grid_points))
        else:
            first, last = model.space[FIRST, j], model.space[LAST, j]
            model.u[j] = first + _uniform(model) * (last - first)


@inline
def grid_action(model: Stepper, index: int) -> None:
    for j in range(model.sim.nu - 1):
        index, point = divmod(index, model.grid_points)
        _set_point(model, j, point)
    _set_point(model, model.sim.nu - 1, index)


@inline
def _set_point(model: Stepper, j: int, point: int) -> None:
    space = model.space
    model.u[j] = min(space[FIRST, j] + point * space[SPACING, j], space[LAST, j])


@inline
def random_integer(model: Stepper, n: int) -> int:
    """From 0 to n - 1."""
    return int(_uniform(model) * n)


@inline
def _normal(model: Stepper) -> float:
    return float(model.quantiles[random_integer(model, len(model.quantiles))])


@inline
def _uniform(model: Stepper) -> float:
    model.seed[0] += STRIDE
    return np.int64(scramble(model.seed[0]) >> np.uint64(11)) * 2.0**-53


@inline
def copy(target: Array, source: Array) -> None:
    block.copy(target, source, len(target))


@inline
def same(a: Array, b: Array) -> bool:
    equal = True
    for i in range(len(a)):
        equal &= a[i] == b[i]
    return equal
