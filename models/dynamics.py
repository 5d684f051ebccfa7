"""`Dynamics`: a model bound to a task, in plain arrays. `simulators/` has the implementations.

A state has nx numbers and an action nu. Together they are z = (x, u), which has n.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tasks import Task
from tasks.constraints import Constraints
from tasks.settings import Array
from tasks.world import RealStep

if TYPE_CHECKING:
    from models.policy import Policy

MEAN = -1.0  # in place of a particle's number: the model's noise-free mean
MOST_ROWS = 2**16  # in one step of a rollout
_ONLY_THE_MEAN = np.array([MEAN]), np.empty((1, 0, 0))


class Window(NamedTuple):
    """The part of the episode that a decision looks at."""

    stop: int  # the step at which it ends
    tail: bool = False  # whether its last reward includes the task's terminal value
    penalised: bool = False  # whether its rewards are less `Constraints.penalty`
    risk: float = 1.0  # the share of the particles that a score averages, the worst first


def cvar(returns: Array, share: float) -> Array:
    """[N]: the mean of the lowest share of returns [P, N]. At 1 it is the mean, at 0 the least."""
    if len(returns) == 1:
        return returns[0]
    if share == 1:
        return np.asarray(returns.mean(axis=0))
    count = max(share * len(returns), 1.0)
    weights = np.minimum(count - np.arange(np.ceil(count)), 1.0)  # the last may count in part
    lowest = -np.sort(-returns, axis=0)[::-1]  # with any NaN first
    return np.asarray(weights @ lowest[: len(weights)] / count)


class Transitions(NamedTuple):
    x_next: Array  # [N, nx]
    reward: Array  # [N], with any final reward or terminal value
    done: Array  # [N]


class Trajectory(NamedTuple):
    """A path of T steps; T is less than the horizon if the episode ends on the way."""

    states: Array  # [T + 1, nx]
    actions: Array  # [T, nu]
    total: float  # the return


class Expansion(NamedTuple):
    """Linear dynamics and a quadratic cost in z, about each step of a path."""

    F: Array  # [T, nx, n]: the Jacobian [A B]
    g: Array  # [T, n]: the gradient of the cost, which is minus the reward
    H: Array  # [T, n, n]: its Hessian


class Derivatives(NamedTuple):
    """An `Expansion`, and more. Where the cost reads the next state, that moves along F."""

    F: Array
    g: Array
    H: Array
    cost: Array  # [T]
    g_next: Array  # [T, nx]: the cost's gradient in the next state alone
    c: Array  # [T, m]: the constraints
    C: Array  # [T, m, n]: their Jacobians
    C_next: Array  # [T, m, nx]
    enough: float = 0.0  # an improvement that need not be pursued, as in an inner solve


class Guide(NamedTuple):
    """What a model has learned beyond its dynamics; see `guided.py`."""

    has_value: bool  # which takes the place of the task's terminal value
    proposals: float  # the share of a budget that goes on rollouts of the policy
    policy: "Policy"
    calls: Array  # [1]: the rows that the two networks have evaluated
    trained: int  # the simulated transitions that they were trained on


class Dynamics(ABC):
    """Nothing here is metered: planners come through `Problem`."""

    guide: Guide | None = None
    particle_cost = 1  # transitions in one step of one particle
    mean_cost = 1  # transitions in one step of the noise-free mean
    keeps_states = False  # whether a task with finitely many states still has that few
    no_derivatives = ""  # why there are no Jacobians, if there are none
    no_lone_particles = ""  # why a particle cannot be stepped by itself, if it cannot

    def __init__(self, task: Task, noise_size: int = 0, particles: int = 1) -> None:
        self.task, self.noise_size, self.stochastic = task, noise_size, noise_size > 0
        self.particles = particles if self.stochastic else 1
        self.input_size = task.size + task.actions.size  # the directions that a Jacobian probes
        self.time_varying = task.time_varying  # a model that reads `t` itself sets this too
        self.constraints = Constraints.of(task)
        self.is_angle = np.isin(np.arange(task.size), task.angles)

    @abstractmethod
    def step(
        self, x: Array, u: Array, t: int | Array = 0, w: Array | None = None,
        particle: float | Array = MEAN, window: Window | None = None,
    ) -> Transitions:  # fmt: skip
        """One transition for each row of x [N, nx], u [N, nu] and w [N, noise_size]."""

    @abstractmethod
    def score(self, x: Array, u: Array, x_next: Array, t: Array, window: Window) -> Transitions:
        """The same, for next states that are given."""

    @abstractmethod
    def simulate(
        self, window: Window, x: Array, t: int, actions: Array, nominal: Array, gains: Array
    ) -> Trajectory:
        """The mean path under u = clip(actions[h] - gains[h] (x - nominal[h])).

        The feedback ends where the nominal states or the gains do, and corrects `actions` in place.
        """

    @abstractmethod
    def linearise(self, x: Array, u: Array, t: int | Array = 0) -> Array:
        """The Jacobians [N, nx, n] of the mean next state."""

    @abstractmethod
    def hessians(self, x: Array, u: Array, t: Array) -> Array:
        """Its second derivatives, [N, nx, n, n]."""

    @abstractmethod
    def constraint_values(self, steps: tuple[Array, ...]) -> Array:
        """[N, m], on the transitions (x, u, x_next, t)."""

    @abstractmethod
    def differentiate(
        self, window: Window, steps: tuple[Array, ...], F: Array, multipliers: Array
    ) -> Derivatives:
        """About transitions with Jacobians F. H includes the constraints' by multipliers [N, m]."""

    @property
    def network_calls(self) -> int:
        return int(self.guide.calls[0]) if self.guide else 0

    @property
    def slow_because(self) -> str:
        """Why some part runs as plain Python; empty if none does."""
        return ""

    def corrected(self, steps: list[RealStep]) -> "Dynamics | None":
        """If these steps show that the task was compiled wrongly, the model without compiling."""
        return None

    def draw(self, rng: np.random.Generator, horizon: int) -> tuple[Array, Array]:
        """Particle numbers [P] and their noise [P, H, noise_size], in mirrored pairs."""
        if not self.stochastic:
            return _ONLY_THE_MEAN
        noise = rng.standard_normal((self.particles, horizon, self.noise_size))
        noise[1::2] = -noise[: self.particles - 1 : 2]
        return rng.integers(2**20) + np.arange(self.particles, dtype=float), noise

    def rollout(
        self, window: Window, x: Array, t: int, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, int]:
        """The `cvar` of the returns of each sequence in actions [H, nu, N], and the steps taken."""
        (H, _, N), P, steps = actions.shape, self.particles, 0
        noise = self.draw(rng, H)[1] if self.stochastic else np.empty((1, H, 0))
        returns = np.zeros((1 if window.risk == 1 else P, N))  # a mean needs no particle's own
        for first in range(0, N, size := max(1, MOST_ROWS // P)):
            states = np.tile(x, (P, min(size, N - first), 1))
            live = np.ones(states.shape[:2], bool)
            for h in range(H):
                p, i = live.nonzero()
                if not len(p):
                    break
                moved = self.step(
                    states[live], actions[h].T[first + i], t + h, noise[p, h], p, window
                )
                if len(returns) == P:
                    returns[p, first + i] += moved.reward
                else:
                    returns += np.bincount(first + i, moved.reward, N) / P
                states[live], live[p, i], steps = moved.x_next, ~moved.done, steps + len(p)
                states = self.resampled(states, live, rng)
        return cvar(returns, window.risk), steps

    def resampled(self, states: Array, live: Array, rng: np.random.Generator) -> Array:
        """The particles [P, N, nx] that the next step of `rollout` starts from."""
        return states
