"""`Ensemble`: fitted members that each give a Gaussian over the change in state."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from models.data import Dataset, System
from models.dynamics import Dynamics
from models.kernels.block import PARTICLE, Callback, X
from models.model import Model, Particles
from models.networks import kernel
from models.networks.dense import aligned_zeros, padded
from models.simulators.propagation import EnsembleDynamics
from tasks import InputError, Task
from tasks.settings import Array

Propagation = Literal["tsinf", "ts1", "e", "ds", "mm"]


class Normaliser(NamedTuple):
    """How transitions become a network's inputs and targets: angles as sine and cosine, a
    discrete action one-hot, and everything standardised."""

    features: Array  # [inputs, 2], as in `kernel.Net`
    input_scale: Array  # [2, inputs]
    target_scale: Array  # [2, nx]
    levels: Array  # [nx, K], as in `kernel.Net`; they bind only tasks with finitely many states

    @classmethod
    def of(cls, data: Dataset, left_out: Sequence[int] = ()) -> "Normaliser":
        nx, nu, angles, choices = data.system[1:]
        turn = kernel.SINE, kernel.COSINE
        used = [i for i in range(nx) if i not in left_out]
        features = [(i, kind) for i in used for kind in (turn if i in angles else [kernel.PLAIN])]
        features += [
            (nx + i, kind) for i in range(nu) for kind in (range(choices) or [kernel.PLAIN])
        ]
        unit = np.array([[0.0], [1.0]]).repeat(len(features), axis=1)
        plain = np.array([kind == kernel.PLAIN for _, kind in features])
        sources = np.array(features)[plain, 0]
        unit[:, plain] = centre_and_spread(np.hstack([data.x, data.u])[:, sources], 1.0)
        return cls(np.array(features), unit, centre_and_spread(data.change, 1e-9), _levels(data))

    def inputs(self, data: Dataset) -> Array:
        """[N, padded inputs]"""
        inputs = np.zeros((len(data), padded(len(self.features))), np.float32)
        z = np.ascontiguousarray(np.hstack([data.x, data.u]).T, dtype=float)
        kernel.encode(self.features, self.input_scale, z, inputs.reshape(-1))
        return inputs

    def targets(self, data: Dataset) -> Array:
        return np.ascontiguousarray((data.change - self.target_scale[0]) / self.target_scale[1])


def centre_and_spread(values: Array, if_constant: float) -> Array:
    centre, spread = values.mean(axis=0), values.std(axis=0)
    return np.array([centre, np.where(spread > 1e-12 * (1 + np.abs(centre)), spread, if_constant)])


def _levels(data: Dataset) -> Array:
    """The values seen in each coordinate, if they recur, as those of a continuous one do not."""
    seen = [np.unique(values) for values in np.vstack([data.x, data.x_next]).T]
    most = max(map(len, seen))
    if most >= len(data):
        return np.empty((len(seen), 0))
    return np.array([np.pad(values, (0, most - len(values)), "edge") for values in seen], float)


class Uncertainty(NamedTuple):
    """A prediction, with its variance split by the law of total variance."""

    mean: Array
    aleatoric: Array  # the mean of the members' variances: noise that more data cannot remove
    epistemic: Array  # the variance of the members' means: what more data would


class Ensemble(Model):
    """What `pe`, `d`, `p`, `de` and `ridge` give when they are fitted."""

    system: System
    normaliser: Normaliser
    sizes: tuple[int, ...]
    weights: Any  # [members, size]; see `networks/passes.py`
    linear_units: int
    probabilistic: bool
    rows: int = 0  # that it has learned from, so that a refit knows which are new
    propagation: Propagation = "tsinf"
    particles: Particles = 5

    def changed(self) -> dict[str, Any]:
        return {k: v for k, v in super().changed().items() if k in ("propagation", "particles")}

    @property
    def members(self) -> int:
        return len(self.weights)

    @property
    def left_out(self) -> list[int]:
        """The state's coordinates that are no input."""
        return [i for i in range(self.system.nx) if i not in self.normaliser.features[:, 0]]

    def net(self, propagation: Propagation, finite: bool = False) -> kernel.Net:
        weights = aligned_zeros(*self.weights.shape)
        weights[:] = self.weights
        noisy = propagation != "e" and (self.probabilistic or self.members > 1)
        assignment = {"tsinf": kernel.TS_INFINITY, "ts1": kernel.TS_ONE}.get(
            propagation, kernel.MIXTURE
        )
        features, inputs, targets, levels = map(np.ascontiguousarray, self.normaliser)
        return kernel.Net(
            weights, np.array(self.sizes, np.int64), features, inputs, targets,
            levels if finite else levels[:, :0],
            self.linear_units, self.system.nu, int(self.probabilistic), int(noisy),
            assignment if noisy else kernel.MIXTURE,
        )  # fmt: skip

    def bind(self, task: Task) -> Dynamics:
        self.system.check(task, "the model")
        net = self.net(self.propagation, finite=bool(task.states))
        return EnsembleDynamics(task, net, self.particles, self.propagation == "mm")

    def __getstate__(self) -> dict[str, Any]:
        return self.settings()

    @cached_property
    def _kernel(self) -> Any:
        return kernel.net_kernel(self.net("tsinf"))

    def sample(self, x: Array, u: Array, member: int | Array, w: float | Array = 0.0) -> Array:
        """Next states [N, nx] by these members, with standard normal noise w [N, nx]."""
        nx, nu, n = self.system.nx, self.system.nu, len(x)
        if np.shape(x) != (n, nx) or np.shape(u) != (n, nu):
            raise InputError(
                f"x and u must have shapes (N, {nx}) and (N, {nu}), "
                f"not {np.shape(x)} and {np.shape(u)}"
            )
        block = np.zeros((X + 3 * nx + nu + 1, n))
        block[PARTICLE], block[X : X + nx + nu] = member, np.hstack([x, u]).T
        block[-nx - 1 : -1] = np.transpose(w)
        Callback(self._kernel.function)(self._kernel.data, block.ctypes.data, n, n)
        return block[X + nx + nu : X + 2 * nx + nu].T

    def gaussians(self, x: Array, u: Array) -> tuple[Array, Array]:
        """Each member's mean and variance of the next state, both [members, N, nx]."""
        means, above = (
            np.array([self.sample(x, u, m, w) for m in range(self.members)]) for w in (0, 1)
        )
        return means, (above - means) ** 2

    def uncertainty(self, x: Array, u: Array) -> Uncertainty:
        """One step on from each row of x [N, nx] and u [N, nu]."""
        means, variances = self.gaussians(x, u)
        return Uncertainty(means.mean(axis=0), variances.mean(axis=0), means.var(axis=0))

    def fan(self, x: Array, actions: Array, each: int = 20, seed: int = 0) -> Array:
        """Paths [H + 1, members, each, nx] under actions [H, nu]; a particle keeps its member."""
        rng, member = np.random.default_rng(seed), np.arange(self.members).repeat(each)
        states = [np.tile(np.asarray(x, dtype=float), (len(member), 1))]
        for u in np.asarray(actions, dtype=float):
            noise = rng.standard_normal(states[0].shape)
            states.append(self.sample(states[-1], np.tile(u, (len(member), 1)), member, noise))
        return np.reshape(states, (len(states), self.members, each, -1))

    def uncertainty_along(
        self, x: Array, actions: Array, each: int = 200, seed: int = 0
    ) -> Uncertainty:
        """The same split at every step of a rollout, each part [H + 1, nx]."""
        paths = self.fan(x, actions, each, seed)
        means = paths.mean(axis=2)
        return Uncertainty(means.mean(axis=1), paths.var(axis=2).mean(axis=1), means.var(axis=1))
