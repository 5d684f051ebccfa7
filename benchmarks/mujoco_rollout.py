"""Planning on MuJoCo tasks, against a bare `mujoco.rollout` of the same steps.

Ours is a whole decision of iCEM, or else `Problem.returns` alone: checking the actions, the
physics, the sensors, the rewards and the meter. The peer rolls out all the same candidates in one
call, on a kept pool with its checks skipped and its output allocated beforehand. It returns no
sensors and computes no reward. A sampler must wait for each batch before it draws the next, so the
peer is also timed with a call for each. Prints one line of JSON for each case, with the least time
of several turns.
"""

import contextlib
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import mujoco
import numpy as np
from mujoco.rollout import Rollout
from threadpoolctl import threadpool_limits

from compare.specs import resolve
from models import Known
from planners import ICEM, Problem
from tasks import Task
from tasks.settings import Array
from tasks.threads import threads

SAMPLER = ICEM()
BUDGET, SEQUENCES, TURNS = 3000, 100, 15
# The legged ones have horizons too short to drop a fallen rollout, so both sides take every step.
SAMPLED = {"mujoco:arm": 12, "mujoco:biped": 10, "gym:Pusher-v5": 30}
ROLLED_OUT = {"gym:HalfCheetah-v5": 30, "gym:Reacher-v5": 30, "gym:Hopper-v5": 8}


def sample(problem: Problem, x: Array) -> None:
    SAMPLER.decide(problem, x)


def roll_out(problem: Problem, x: Array) -> None:
    problem.returns(x, problem.sample_actions(np.random.default_rng(0), SEQUENCES))


def least_ms(*functions: Callable[[], Any]) -> list[float]:
    """Turn and turn about, so that a slow spell of the machine falls on both."""
    times = np.empty((TURNS, len(functions)))
    for turn, i in np.ndindex(times.shape):
        began = time.perf_counter()
        functions[i]()
        times[turn, i] = time.perf_counter() - began
    return (1000 * times.min(axis=0)).tolist()


def python_return(task: Task, x: Array, actions: Array, path: Array) -> float:
    total = 0.0
    for step in zip([x, *path], actions, path, range(len(path)), strict=False):
        total += task.reward(*step)
        if task.done(*step):
            break
    return total


def measure(name: str, horizon: int, work: Callable[[Problem, Array], None]) -> dict[str, Any]:
    task, count = resolve("task", name)[1], threads()
    x, dynamics, model = task.world().reset(0), Known().bind(task), task.mj_model()

    def ours() -> None:
        work(Problem(task, dynamics, budget=BUDGET, horizon=horizon), x)

    # A first run shows which candidates it tries.
    batches, rollout = [], dynamics.rollout

    def recorded(window: Any, x: Array, t: int, actions: Array, *rest: Any) -> Any:
        batches.append(actions.transpose(2, 0, 1).copy())
        return rollout(window, x, t, actions, *rest)

    with patch.object(dynamics, "rollout", recorded):
        ours()
    candidates = np.concatenate(batches)
    n, size = len(candidates), task.physics.first_sensor

    controls = np.ascontiguousarray(candidates.repeat(task.substeps, axis=1))
    start, states = np.tile([0.0, *x[:size]], (n, 1)), np.empty((*controls.shape[:2], 1 + size))
    models, data = [model] * n, [mujoco.MjData(model) for _ in range(count)]
    edges = np.cumsum([0, *map(len, batches)])

    def bare(*parts: slice) -> None:
        for part in parts:
            pool.rollout(
                models[part], data, start[part], controls[part], nstep=states.shape[1],
                state=states[part], skip_checks=True,
            )  # fmt: skip

    peers = [partial(bare, slice(n))]
    peers += [partial(bare, *map(slice, edges, edges[1:]))] if len(batches) > 1 else []
    with Rollout(nthread=count if count > 1 else 0) as pool:
        ours_ms, peer_ms, *batched_ms = least_ms(ours, *peers)

    # The reward's own Python, on the peer's states with our readings of the sensors.
    paths = task.physics.paths(np.tile(x, (n, 1)), candidates)
    paths[..., :size] = states[:, task.substeps - 1 :: task.substeps, 1:]
    peer_returns = [python_return(task, x, *pair) for pair in zip(candidates, paths, strict=True)]
    returns = Problem(task, dynamics, horizon=horizon).returns(x, candidates)
    gap = float(np.abs(returns - peer_returns).max())
    in_batches = (f"; in our {len(batches)} batches it takes {ms:.3g} ms" for ms in batched_ms)
    what = "a decision of `icem`, " if work is sample else ""
    return {
        "work": f"`{name}`, {what}{n} rollouts of {horizon} steps, {count} thread(s)",
        "peer": "mujoco.rollout",
        "ours_ms": ours_ms,
        "peer_ms": peer_ms,
        "agree": gap < 1e-2,
        "detail": f"returns differ by at most {gap:.1g}" + "".join(in_batches),
        "target": 1 / 1.2 if work is sample else 1 / 1.1,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo writes a log
        for work, cases in (sample, SAMPLED), (roll_out, ROLLED_OUT):
            for case in cases.items():
                for limit in sorted({1, threads()}):
                    with threadpool_limits(limit):
                        print(json.dumps(measure(*case, work)), flush=True)
