"""Lean JAX: float32, one array per coordinate, and a whole decision in one jitted call."""

from typing import Any

import equations
import jax
import jax.numpy as jnp
import mctx
import numpy as np
from jax import lax
from serve import Work


def sampler(
    task: str,
    x: Any,
    horizon: int,
    samples: int,
    iterations: int,
    sigma: float,
    temperature: float | None,  # None for CEM
) -> Work:
    limit, step = equations.LIMITS[task], getattr(equations, task)

    def returns(x: Any, actions: Any) -> Any:
        def advance(carry: Any, u: Any) -> Any:
            state, reward = step(jnp, carry[0], u)
            return (state, carry[1] + reward), None

        start = tuple(jnp.full(samples, coordinate) for coordinate in x), jnp.zeros(samples)
        return lax.scan(advance, start, actions)[0][1]

    @jax.jit
    def decide(x: Any, seed: int) -> Any:
        def iterate(belief: Any, noise: Any) -> Any:
            mean, variance = belief
            actions = jnp.clip(mean[:, None] + jnp.sqrt(variance)[:, None] * noise, -limit, limit)
            scores = returns(x, actions)
            if temperature:
                return (actions @ jax.nn.softmax(scores / temperature), variance), None
            elites = actions[:, lax.top_k(scores, round(samples / 10))[1]]
            return (0.1 * mean + 0.9 * elites.mean(1), 0.1 * variance + 0.9 * elites.var(1)), None

        noise = jax.random.normal(jax.random.key(seed), (iterations, horizon, samples))
        belief = jnp.zeros(horizon), jnp.full(horizon, (sigma * limit) ** 2, jnp.float32)
        return lax.scan(iterate, belief, noise)[0][0]

    start = jnp.asarray(x, jnp.float32)
    return lambda seed: np.asarray(decide(start, seed))


def tree_search(x: Any, horizon: int, simulations: int, grid: int) -> Work:
    """mctx on the pendulum, with uniform priors and a random playout as each new leaf's value."""
    torques, priors = jnp.linspace(-2, 2, grid), jnp.zeros((1, grid))

    def playout(key: Any, x: Any, t: Any) -> Any:
        actions = torques[jax.random.randint(key, (horizon,), 0, grid)]

        def advance(h: Any, carry: Any) -> Any:
            state, reward = equations.pendulum(jnp, carry[0], actions[h])
            return state, carry[1] + reward

        return lax.fori_loop(t[0], horizon, advance, (x, jnp.zeros(1)))[1]

    def expand(_: Any, key: Any, action: Any, node: Any) -> Any:
        (x, reward), t = equations.pendulum(jnp, node[0], torques[action]), node[1] + 1
        output = mctx.RecurrentFnOutput(
            reward=reward, discount=jnp.ones(1), prior_logits=priors, value=playout(key, x, t)
        )
        return output, (x, t)

    @jax.jit
    def decide(x: Any, seed: int) -> Any:
        first, key = jax.random.split(jax.random.key(seed))
        node = (x[:1], x[1:]), jnp.zeros(1, jnp.int32)
        root = mctx.RootFnOutput(prior_logits=priors, value=playout(first, *node), embedding=node)
        found = mctx.muzero_policy(
            (), key, root, expand, simulations, max_depth=horizon, dirichlet_fraction=0.0,
            temperature=0.0,
        )  # fmt: skip
        return torques[found.action[0]]

    start = jnp.asarray(x, jnp.float32)
    return lambda seed: float(decide(start, seed))
