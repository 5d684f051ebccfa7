"""CEM and MPPI against lean JAX and pytorch-mppi, and CMA-ES against `cma`."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import geometric_mean
from typing import Any

import numpy as np
from measure import THREADS, Remote, Row, race, same_mean
from peer import Peer
from peers.serve import Work

from models import Known
from planners import CEM, CMAES, MPPI, Planner, Problem
from tasks import Box, Cartpole, Pendulum, Task
from tasks.settings import Array

STARTS = [(Pendulum(), np.array([2.0, 0.0])), (Cartpole(), np.array([0.0, 0.1, 0.0, 0.0]))]
HORIZON, ITERATIONS, SIGMA, TEMPERATURE = 30, 5, 0.5, 1.0
# XLA's defaults are far from its best on a CPU. WHOLE_LOOPS compiles a whole loop as one call.
WIDE = "--xla_cpu_prefer_vector_width=512 --xla_cpu_enable_fast_math=true"
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
TUNED = [
    {"XLA_FLAGS": WIDE},
    {"XLA_FLAGS": f"{WIDE} {WHOLE_LOOPS}"},
    {"XLA_FLAGS": f"{WIDE} {WHOLE_LOOPS}", "ONE_CORE": "1"},  # spares it waking other threads
]


@contextmanager
def jax_processes(settings: Sequence[dict[str, str]]) -> Iterator[list[Peer]]:
    with ExitStack() as stack:
        yield [stack.enter_context(Peer("jax", "with_jax", **each)) for each in settings]


def decision(planner: Planner, task: Task, x: Array, horizon: int, model: Any = None) -> Work:
    """What the harness does at each step: a new problem on a bound model, and one decision."""
    dynamics, rng = (model or Known()).bind(task), np.random.default_rng(0)
    return lambda _: planner.decide(Problem(task, dynamics, horizon=horizon, rng=rng), x, None, rng)


def same_returns(task: Task, x: Array, horizon: int) -> Any:
    """A check that scores both sides' action sequences on our equations."""

    def check(plans: list[Any], theirs: list[Array]) -> tuple[bool, str]:
        sides = np.array([plan.actions for plan in plans]), np.reshape(theirs, (-1, horizon, 1))
        problem = Problem(task, horizon=horizon)
        return same_mean("returns", *(problem.returns(x, task.actions.clip(s)) for s in sides))

    return check


def sampler(name: str, samples: int) -> Planner:
    sizes: dict[str, Any] = {"samples": samples, "iterations": ITERATIONS, "sigma": SIGMA}
    if name == "MPPI":
        return MPPI(**sizes, temperature=TEMPERATURE)
    return CEM(**sizes, elite_share=0.1, inertia=0.1, execute="mean")


def described(task: Task, x: Array, samples: int) -> dict[str, Any]:
    sizes = {"horizon": HORIZON, "samples": samples, "iterations": ITERATIONS, "sigma": SIGMA}
    return {"task": task.name(), "x": x, **sizes}


def against_jax() -> Iterator[Row]:
    rows = []
    with jax_processes(TUNED) as peers:
        for name, (task, x), n in itertools.product(("CEM", "MPPI"), STARTS, (64, 400, 4096)):
            problem = described(task, x, n) | {"temperature": TEMPERATURE * (name == "MPPI")}
            row = race(
                f"{name}, `{task.name()}`, {n:,} samples",
                "JAX, float32",
                decision(sampler(name, n), task, x, HORIZON),
                [Remote(peer, "sampler", **problem) for peer in peers],
                same_returns(task, x, HORIZON),
                target=3 if (name, task.name(), n) == ("CEM", "pendulum", 400) else 2,
                seeds=12,
            )
            rows.append(row)
            yield row
    times = (geometric_mean(row[column] for row in rows) for column in (2, 3))
    yield Row("geometric mean of these", "JAX, float32", *times, True, "", 5)  # type: ignore


def against_pytorch_mppi() -> Iterator[Row]:
    with Peer("torch", "with_pytorch_mppi") as peer:
        for task, x in STARTS:
            problem = described(task, x, 400) | {"temperature": TEMPERATURE}
            yield race(
                f"MPPI, `{task.name()}`, 400 samples",
                "pytorch-mppi, float32, eager",
                decision(sampler("MPPI", 400), task, x, HORIZON),
                [Remote(peer, "mppi", **problem, threads=n) for n in THREADS],
                same_returns(task, x, HORIZON),
                seeds=12,
            )


class Sphere(Task):
    """The squared distance of the actions from 1, so that the optimiser is all of the cost."""

    actions = Box(scale=1.0)
    steps = 1000

    def start(self, rng: np.random.Generator) -> Any:
        return (0.0,)

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Any:
        return x

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return -((u[0] - 1) ** 2)


def against_cma() -> Iterator[Row]:
    """Both at the tutorial's population, weights and learning rates, with a full covariance."""

    def check(plans: list[Any], theirs: list[Array]) -> tuple[bool, str]:
        sides = [plan.actions for plan in plans], theirs
        return same_mean("log costs", *([np.log(np.sum((u - 1) ** 2)) for u in s] for s in sides))

    generations = 100
    with Peer("cma", "with_cma") as peer, Peer("cma", "with_cma", OMP_NUM_THREADS="1") as single:
        for n, target in (30, 5), (300, 2):
            samples = 4 + int(3 * np.log(n))
            planner = CMAES(samples=samples, iterations=generations, parents=0.5, renewal=0)
            problem = {"n": n, "samples": samples, "generations": generations}
            yield race(
                f"CMA-ES generation, {n} variables",
                "cma, float64",
                decision(planner, Sphere(), np.zeros(1), n),
                [Remote(each, "sphere", **problem, sigma=planner.sigma) for each in (peer, single)],
                check,
                target,
                seeds=5,
                per=generations,
            )
