"""The reward and the end of an episode, learned from transitions beside a model of the dynamics."""

from collections.abc import Callable
from math import cos, pi
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from models.data import Dataset, System
from models.dynamics import Dynamics
from models.ensemble import centre_and_spread
from models.kernels.block import DONE, REWARD, Kernel
from models.model import Wrapper
from models.networks.kernel import COSINE, PLAIN, SINE
from models.networks.network import NUMBERS, POSITIVE, Adam, Network
from tasks import Task
from tasks.gym import BlackBox
from tasks.gym.black_box import outside
from tasks.settings import Array

HIDDEN, BATCH, RATE, DECAY = (48, 48), 64, 0.005, 0.3
FEWEST_UPDATES, MOST_UPDATES, UPDATES_PER_NEW_ROW = 500, 4000, 10


class Limits(NamedTuple):
    """An episode ends when a coordinate of the next state leaves its range."""

    low: Array
    high: Array


class NetworkFunction(NamedTuple):
    """A network as a task's `reward` or `done`."""

    network: Network
    row: int  # of a block

    def __call__(self, x: Array, u: Any, x_next: Array) -> Any:
        value = self.network(np.hstack([x, u, x_next])[None]).item()
        return value > 0 if self.row == DONE else value

    def kernel(self) -> Kernel:
        return self.network.kernel(self.row, POSITIVE if self.row == DONE else NUMBERS)


class LearnedReward(Wrapper):
    """A model of the dynamics, with a reward and an end for a task that gives none."""

    system: System
    reward: Network | None = None
    done: Limits | Network | None = None  # None if no episode has ended
    end_reward: float = 0.0  # added at an end, such as a penalty for a crash
    rows: int = 0  # that they were fitted to

    @property
    def label(self) -> str:
        return str(self.model.label)

    def validate(self) -> None:
        for part in self.reward, self.done:
            if isinstance(part, Network) and part.sizes[-1] != 1:
                raise ValueError("a reward or an end is one number")
        if isinstance(self.done, Limits) and np.shape(self.done) != (2, self.system.nx):
            raise ValueError("each coordinate needs its limits")

    @property
    def reward_function(self) -> Any:
        """Of (x, u, x_next), without `end_reward`; None if no reward was learned."""
        return self.reward and NetworkFunction(self.reward, REWARD)

    @property
    def done_function(self) -> Any:
        end = self.done
        return outside(*end) if isinstance(end, Limits) else end and NetworkFunction(end, DONE)

    def completed(self, task: Task) -> Task:
        """The task with these functions where it has none of its own."""
        if not isinstance(task := self.system.view_of(task, rewarded=True), BlackBox):
            return task
        self.system.check(task, "the model")
        if self.reward and not task.reward_function:
            task = task.replace(reward_function=self.reward_function, end_reward=self.end_reward)
        return task.replace(done_function=task.done_function or self.done_function)

    def bind(self, task: Task) -> Dynamics:
        return self.model.bind(self.completed(task))

    def refit(self, data: Dataset, rng: np.random.Generator, task: Task | None) -> "LearnedReward":
        """Carry on with what the data show and the task does not give. `model` stays as it is."""
        new_rows, reward, end_reward, done = len(data) - self.rows, None, 0.0, None
        updates = min(max(UPDATES_PER_NEW_ROW * new_rows, FEWEST_UPDATES), MOST_UPDATES)
        if data.reward is not None and not getattr(task, "reward_function", None):
            reward, end_reward = fit_reward(data, self.reward, updates, rng)
        if data.done is not None and not getattr(task, "done_function", None):
            done = fit_end(data, self.done, updates, rng)
        return self.replace(reward=reward, done=done, end_reward=end_reward, rows=len(data))


def fit_reward(
    data: Dataset, earlier: Network | None, updates: int, rng: np.random.Generator
) -> tuple[Network, float]:
    """A linear function of (x, u, x_next), which extrapolates, plus a network for what is left.

    Also the reward for ending, which is a jump that the network would smear.
    """
    assert data.reward is not None
    network, inputs = _network(data, earlier, rng)
    ends = np.zeros(len(data)) if data.done is None else data.done
    features = np.column_stack([inputs[:, : network.sizes[0]], np.ones(len(data)), ends])
    linear = _sparse_regression(features, data.reward - data.reward.mean())
    residual = data.reward - data.reward.mean() - features @ linear
    scale = residual.std() + 1e-4 * data.reward.std() + 1e-30
    network.output_scale[:, 0] = data.reward.mean(), scale

    _set_linear_term(network, None)
    batches, targets = rng.integers(len(data), size=(updates, BATCH)), residual[:, None] / scale
    _train(network, inputs, batches, lambda outputs, rows: outputs - targets[rows])
    _set_linear_term(network, linear[:-1] / scale)
    return network, float(linear[-1])


def _sparse_regression(features: Array, targets: Array) -> Array:
    """Few coefficients, by reweighted ridge regression (MacKay's relevance determination)."""
    gram, moment = features.T @ features, features.T @ targets
    prior = np.full(len(gram), variance := targets.var() + 1e-30)
    noise = 0.01 * variance
    for _ in range(30):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / prior))
        weights = covariance @ moment / noise
        determined = np.clip(1 - np.diag(covariance) / prior, 1e-9, 1)
        prior = weights**2 / determined + 1e-12 * variance
        errors = targets @ targets - weights @ (2 * moment - gram @ weights)
        noise = max(errors / max(len(targets) - determined.sum(), 1), 1e-6 * variance)
    return np.asarray(weights)


def _set_linear_term(network: Network, linear: Array | None) -> None:
    """Two units of each layer carry it, as swish(z) - swish(-z) = z. Without it, they lie idle."""
    first, second, last = network.layers()
    first[:, :2] = second[:2] = second[:, :2] = last[:2] = 0
    if linear is not None:
        first[:, :2] = np.outer(linear, [1, -1])
        second[:2, :2], last[:2, 0] = [[1, -1], [-1, 1]], [1, -1]


def fit_end(
    data: Dataset, earlier: Limits | Network | None, updates: int, rng: np.random.Generator
) -> Limits | Network | None:
    """Limits if they explain every end, since a few ends fix them; and otherwise a classifier."""
    assert data.done is not None
    ends = data.done != 0
    if (ends & (last := data.t == data.t.max())).sum() > 1 and data.t.max() > 0:
        data, ends = data[~last], ends[~last]  # a time limit that calls itself termination
    if not ends.any():
        return None
    if not ends.all() and (limits := _limits(data.x_next[~ends], data.x_next[ends])):
        return limits
    carries_on = isinstance(earlier, Network)
    network, inputs = _network(data, earlier if isinstance(earlier, Network) else None, rng)
    # Ends are rare, so a quarter of each batch are ends; the offset undoes that in the log-odds.
    batches = rng.integers(len(data), size=(updates if carries_on else MOST_UPDATES, BATCH))
    batches[:, : BATCH // 4] = rng.choice(np.flatnonzero(ends), (len(batches), BATCH // 4))
    network.output_scale[0] = -np.log(1 + 1 / (3 * ends.mean()))
    _train(network, inputs, batches, lambda outputs, rows: expit(outputs) - ends[rows, None])
    return network


def _limits(alive: Array, ended: Array) -> Limits | None:
    """As few as greed finds, each halfway between the states that went on and those that ended."""
    alive, ended = np.hstack([-alive, alive]), np.hstack([-ended, ended])  # upper limits alone
    furthest = alive.max(axis=0)
    beyond, limits = ended > furthest, np.full(len(furthest), np.inf)
    if not beyond.any(axis=1).all():
        return None
    while len(ended):
        i = beyond.sum(axis=0).argmax()
        limits[i] = (furthest[i] + ended[beyond[:, i], i].min()) / 2
        ended, beyond = ended[~beyond[:, i]], beyond[~beyond[:, i]]
    low, high = np.split(limits, 2)
    return Limits(-low, high)


def _network(
    data: Dataset, earlier: Network | None, rng: np.random.Generator
) -> tuple[Network, Array]:
    """A network of (x, u, x_next) to train, and its inputs. A discrete action is one-hot."""
    nx, z = data.system.nx, np.hstack([data.x, data.u, data.x_next])
    angles = [first + i for first in (0, nx + data.system.nu) for i in data.system.angles]
    encoded = [*angles, nx] if data.system.choices else angles
    features = [(i, PLAIN) for i in range(z.shape[1]) if i not in encoded]
    plain, count = z[:, [i for i, _ in features]], len(features)
    features += [(i, kind) for i in angles for kind in (SINE, COSINE)]
    features += [(nx, action) for action in range(data.system.choices)]
    network = earlier.copy() if earlier else Network.new(rng, features, HIDDEN)
    network.input_scale[:, :count] = centre_and_spread(plain, 1.0)
    return network, network.inputs(z)


def _train(
    network: Network, inputs: Array, batches: Array, slope: Callable[[Array, Array], Array]
) -> None:
    """`slope(outputs, rows)` is the derivative of each row's loss."""
    adam = Adam(network, BATCH)
    for update, rows in enumerate(batches):
        rate = RATE * min(update / 50, (1 + cos(pi * update / len(batches))) / 2)
        adam.step(slope(adam.outputs(inputs[rows]), rows) / BATCH, rate, DECAY)
