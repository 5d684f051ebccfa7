"""A policy and its value, learned inside a model by PPO (Schulman et al. 2017).

    delta_t = r_t + gamma V(x_t+1) - V(x_t),    A_t = delta_t + gamma lambda A_t+1      (11, 12)
    the policy maximises  min(rho A, clip(rho, 1 - epsilon, 1 + epsilon) A),  rho = pi / pi_old  (7)
    the value minimises   (V(x_t) - V_old(x_t) - A_t)^2

Departures: rollouts branch from recorded states, as in MBPO (Janner et al. 2019). One that leaves
the region where the model is trusted gets the lowest value. The policy's learning rate adapts to
keep each iteration's KL divergence near a target. Its deviations take a natural gradient step.
"""

from collections.abc import Iterator
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from models.dynamics import Dynamics
from models.networks.kernel import ROWS
from models.networks.network import Adam, Network
from models.policy import Policy, with_time
from tasks.settings import Array
from tasks.threads import in_parallel

# An iteration takes so many steps of so many rollouts. With more and shorter ones, each iteration
# sees a single phase of the episode, and the value forgets the others.
ACTORS, STEPS = ROWS, 80
TRANSITIONS = ACTORS * STEPS
BATCH, POLICY_EPOCHS, VALUE_EPOCHS = 5 * ROWS, 4, 3
EPSILON, TARGET_KL, ENTROPY = 0.2, 0.02, 0.01
VALUE_RATE, POLICY_RATES = 1e-3, (1e-5, 2e-3)
LOG_STDS = np.log([0.15, 0.8])  # with less, it would stop exploring a model that still changes


class Simulated(NamedTuple):
    """The transitions of one iteration, each [STEPS, ACTORS, ...]. A state includes its time."""

    z: Array
    outputs: Array  # of the policy's network
    a: Array
    reward: Array
    z_next: Array
    done: Array
    outside: Array  # the region where the model is trusted
    last: Array  # of its rollout, for any reason


class Region(NamedTuple):
    """Where rollouts start, and how far they go."""

    starts: Array  # [N, nx + 1]
    length: int  # in steps
    low: Array | float = -np.inf
    high: Array | float = np.inf
    deviations: float = np.inf  # from the mean of the states that the policy has visited lately

    def contains(self, z: Array, network: Network) -> Array:
        inside = ((self.low < z[:, :-1]) & (z[:, :-1] < self.high)).all(axis=1)
        return inside & (np.abs(network.inputs(z)).max(axis=1) < self.deviations)


def train(
    policy: Policy, value: Network, dynamics: Dynamics, region: Region, gamma: float,
    iterations: range, rng: np.random.Generator,
) -> None:  # fmt: skip
    """Improve both networks in place."""
    actor, critic, rate = Adam(policy.network, BATCH), Adam(value, BATCH), 3e-4
    for i, steps in zip(iterations, simulate(policy, dynamics, region, rng), strict=False):
        z, old_outputs, a = (part.reshape(TRANSITIONS, -1) for part in steps[:3])
        # Both networks standardise their inputs by the states that the policy visits.
        drift = max(0.4 / (i + 1) ** 0.7, 0.02)
        for network in policy.network, value:
            network.standardise_inputs(z, drift)
        inputs = value.inputs(z)
        A, returns = advantages(steps, value, inputs, gamma)
        value.standardise_outputs(returns, 0.3)
        old_log_pi, _ = policy.log_probability(old_outputs, a)
        A = (A - A.mean()) / (A.std() + 1e-300) - ENTROPY * (old_log_pi - old_log_pi.mean())

        rows, value_rows = batches(rng, POLICY_EPOCHS), batches(rng, VALUE_EPOCHS)
        improve = partial(improve_policy, policy, actor, inputs, a, old_log_pi, A, rows, rate)
        fit = partial(fit_value, critic, inputs, returns, value_rows)
        kl, _ = in_parallel(call, [improve, fit])
        rate = np.clip(rate * np.clip(TARGET_KL / (kl + 1e-9), 0.5, 2) ** 0.5, *POLICY_RATES)
        if not policy.discrete:
            gradient = (A * (((a - old_outputs) / np.exp(policy.log_std)) ** 2 - 1)).mean(axis=0)
            policy.log_std[:] = np.clip(policy.log_std + gradient / 4, *LOG_STDS)


def simulate(
    policy: Policy, dynamics: Dynamics, region: Region, rng: np.random.Generator
) -> Iterator[Simulated]:
    """Follow the policy for ever. Each iteration's rollouts go on from the last one's."""
    task, network, starts = dynamics.task, policy.network, region.starts
    timed, z = task.size in network.features[:, 0], rng.choice(starts, ACTORS)
    age = rng.integers(region.length, size=ACTORS)  # so that they do not all end together
    while True:
        steps = []
        for _ in range(STEPS):
            outputs = network.outputs(network.inputs(z))
            a, t = policy.draw(outputs, rng), z[:, -1] * timed
            particle = int(rng.integers(2**20))  # a new member at each step, as in TS1
            w = rng.standard_normal((ACTORS, dynamics.noise_size))
            x, reward, done = dynamics.step(
                z[:, :-1], policy.action(a, task.actions), t, w, particle
            )
            done |= t + 1 == task.steps
            z_next = with_time(x, t + 1)
            outside = ~(region.contains(z_next, network) & np.isfinite(reward))
            last = done | outside | (age + 1 == region.length)
            reward = np.where(outside, 0.0, reward)
            steps.append((z, outputs, a, reward, z_next, done, outside, last))
            z = np.where(last[:, None], starts[rng.integers(len(starts), size=ACTORS)], z_next)
            age = np.where(last, 0, age + 1)
        yield Simulated._make(map(np.array, zip(*steps, strict=True)))


def advantages(
    steps: Simulated, value: Network, inputs: Array, gamma: float
) -> tuple[Array, Array]:
    """A by generalised advantage estimation, and the returns V + A, both [TRANSITIONS, 1]."""
    centre, spread = value.output_scale
    V = (centre + spread * value.outputs(inputs)).reshape(STEPS, ACTORS)
    V_next, unseen = np.roll(V, -1, axis=0), steps.last.copy()
    unseen[-1] = True
    V_next[unseen] = value(steps.z_next[unseen])[:, 0]
    V_next[steps.outside] = 0.0  # it may be NaN
    # Leaving the region ends a rollout with the lowest value. The bound keeps that from feeding
    # on itself.
    lowest = max(V.min(), min(steps.reward.min(), 0) / (1 - gamma))
    reward = np.where(steps.outside, lowest, steps.reward)
    discount = gamma * ~(steps.done | steps.outside)
    # Bootstrapping finds the level of V slowly, so go halfway to where delta has a mean of 0.
    shift = np.mean(reward + discount * V_next - V) / np.mean(1 - discount) / 2
    value.output_scale[0] += shift
    V, V_next = V + shift, V_next + shift
    A = reward + discount * V_next - V
    lambda_ = max(1 - 10 * (1 - gamma), 0.9)  # its horizon is a tenth of gamma's
    for t in reversed(range(STEPS - 1)):
        A[t] += gamma * lambda_ * ~steps.last[t] * A[t + 1]
    return A.reshape(-1, 1), (V + A).reshape(-1, 1)


def improve_policy(
    policy: Policy, adam: Adam, inputs: Array, a: Array, old_log_pi: Array, A: Array, rows: Array,
    rate: float,
) -> float:  # fmt: skip
    """Climb the clipped objective. Gives an estimate of the KL divergence from the old policy."""
    limit = 5.0 if policy.discrete else 1.0  # outputs far past it would no longer explore
    for i in rows:
        outputs = adam.outputs(inputs[i])
        log_pi, score = policy.log_probability(outputs, a[i])
        rho = np.exp(np.minimum(log_pi - old_log_pi[i], 3))
        unclipped = np.where(A[i] > 0, rho < 1 + EPSILON, rho > 1 - EPSILON)
        excess = outputs - outputs.clip(-limit, limit)
        adam.step((0.01 * excess - unclipped * rho * A[i] * score) / BATCH, rate)
    log_pi, _ = policy.log_probability(policy.network.outputs(inputs), a)
    return float(np.mean((log_pi - old_log_pi) ** 2) / 2)


def fit_value(adam: Adam, inputs: Array, returns: Array, rows: Array) -> None:
    value = adam.network
    targets = (returns - value.output_scale[0]) / value.output_scale[1]
    for i in rows:
        adam.step((adam.outputs(inputs[i]) - targets[i]) / BATCH, VALUE_RATE)


def batches(rng: np.random.Generator, epochs: int) -> Array:
    return np.array([rng.permutation(TRANSITIONS) for _ in range(epochs)]).reshape(-1, BATCH)
