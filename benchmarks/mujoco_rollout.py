"""Planning rollouts on MuJoCo tasks, against a bare `mujoco.rollout` of the same steps.

Ours is `Problem.returns`: checking the actions, the physics, the rewards and the meter. The peer
is one call on a kept pool with its checks skipped and its output allocated beforehand, and it
computes no reward. Prints one line of JSON for each case, with the least time of several turns.
"""

import contextlib
import json
import tempfile
import time
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from mujoco.rollout import Rollout
from threadpoolctl import threadpool_limits

from planners import Problem
from tasks.gym import gym_task
from tasks.threads import threads

# Sequences and horizon. The hopper's is too short to fall in, so both sides take every step.
CASES = [("HalfCheetah-v5", 100, 30), ("Reacher-v5", 100, 30), ("Hopper-v5", 100, 8)]
TURNS = 15


def least_ms(*functions: Callable[[], Any]) -> list[float]:
    """Turn and turn about, so that a slow spell of the machine falls on both."""
    times = np.empty((TURNS, len(functions)))
    for turn, i in np.ndindex(times.shape):
        began = time.perf_counter()
        functions[i]()
        times[turn, i] = time.perf_counter() - began
    return (1000 * times.min(axis=0)).tolist()


def measure(name: str, sequences: int, horizon: int) -> dict[str, Any]:
    task, count = gym_task(name), threads()
    world, problem = task.world(), Problem(task, horizon=horizon)
    x, env = world.reset(0), world.env
    candidates = problem.sample_actions(np.random.default_rng(0), sequences)

    controls = np.ascontiguousarray(candidates.repeat(env.frame_skip, axis=1))
    start = np.tile([0.0, *x], (sequences, 1))
    states = np.empty((*controls.shape[:2], 1 + len(x)))
    models, data = [env.model] * sequences, [mujoco.MjData(env.model) for _ in range(count)]
    with Rollout(nthread=count if count > 1 else 0) as pool:
        ours_ms, peer_ms = least_ms(
            lambda: problem.returns(x, candidates),
            lambda: pool.rollout(
                models, data, start, controls, nstep=states.shape[1], state=states, skip_checks=True
            ),
        )

    paths = np.hstack([start[:, None], states[:, env.frame_skip - 1 :: env.frame_skip]])[..., 1:]
    peer_returns = [
        sum(map(task.reward, path, actions, path[1:], range(horizon)))
        for path, actions in zip(paths, candidates, strict=True)
    ]
    gap = float(np.abs(problem.returns(x, candidates) - peer_returns).max())
    return {
        "work": f"{name}, {sequences} rollouts of {horizon} steps, {count} thread(s)",
        "peer": "mujoco.rollout",
        "ours_ms": ours_ms,
        "peer_ms": peer_ms,
        "agree": gap < 1e-2,
        "detail": f"returns differ by at most {gap:.1g}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo writes a log
        for case in CASES:
            for limit in sorted({1, threads()}):
                with threadpool_limits(limit):
                    print(json.dumps(measure(*case)), flush=True)
