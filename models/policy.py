"""`Policy`: a network that gives a distribution over the actions, Gaussian or categorical."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from models.networks.network import Network
from tasks.settings import Array
from tasks.spaces import Space


class Policy(NamedTuple):
    """A draw `a` is one-hot if actions are discrete, and otherwise in half-ranges, unclipped."""

    network: Network  # of (x, t); its outputs are the logits, or the mean of `a`
    log_std: Array  # [nu]; empty for discrete actions

    @property
    def discrete(self) -> bool:
        return not len(self.log_std)

    def __call__(
        self, x: Array, t: int, space: Space, rng: np.random.Generator, spread: Array | float = 1.0
    ) -> Array:
        """Actions [N, nu] for the states x [N, nx]."""
        outputs = self.network.outputs(self.network.inputs(with_time(x, t)))
        return self.action(self.draw(outputs, rng, spread), space)

    def draw(self, outputs: Array, rng: np.random.Generator, spread: Array | float = 1.0) -> Array:
        """For each row of the network's outputs. A spread of 0 gives the most likely draw."""
        if self.discrete:
            scores = outputs + spread * rng.gumbel(size=outputs.shape)
            return np.eye(outputs.shape[1])[scores.argmax(axis=1)]
        return outputs + spread * np.exp(self.log_std) * rng.standard_normal(outputs.shape)

    def action(self, a: Array, space: Space) -> Array:
        if self.discrete:
            return a.argmax(axis=1, keepdims=True).astype(float)
        return space.clip(self.network.output_scale[0] + self.network.output_scale[1] * a)

    def log_probability(self, outputs: Array, a: Array) -> tuple[Array, Array]:
        """log pi(a) [N, 1], less a constant, and its gradient in the outputs."""
        if self.discrete:
            log_pi = log_softmax(outputs, axis=1)
            return np.vecdot(a, log_pi)[:, None], a - np.exp(log_pi)
        gradient = (a - outputs) * np.exp(-2 * self.log_std)
        return -0.5 * np.vecdot(a - outputs, gradient)[:, None], gradient


def with_time(x: Array, t: Array | int) -> Array:
    """What a policy and a value may read, [N, nx + 1]."""
    z = np.empty((len(x), x.shape[1] + 1))
    z[:, :-1], z[:, -1] = x, t
    return z
