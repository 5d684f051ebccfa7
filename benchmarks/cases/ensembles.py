"""Planning on an ensemble, and training one, against mbrl-lib."""
# ruff: noqa: RUF001

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from measure import THREADS, OneThread, Remote, Row, race
from peer import Peer

from cases.sampling import ITERATIONS, decision, sampler
from models import PE, Known
from models.data import Dataset, System
from models.ensemble import Normaliser
from models.networks.passes import layers_of
from planners import Problem
from tasks import Cartpole

TASK, ROWS, BATCH, EPOCHS = Cartpole(), 3200, 32, 5


@cache
def transitions(seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    x, u = rng.normal(size=(ROWS, 4)) * (1, 3, 3, 6), TASK.actions.sample(rng, ROWS)
    return Dataset(System.of(TASK), x, u, Known().bind(TASK).step(x, u).x_next, np.zeros(ROWS))


def learner(layers: int, width: int) -> PE:
    """PETS's own loss, and patient enough that every update is made."""
    updates = EPOCHS * ROWS // BATCH
    return PE(
        layers=layers, width=width, batch=BATCH, updates=updates, patience=updates, beta=0,
        bootstrap=True, select_inputs=False, learning_rate=0.004,
    )  # fmt: skip


def shared_networks(layers: int, width: int) -> tuple[Any, Any]:
    """A fitted model, and the same as mbrl-lib holds it: one set of bounds, and plain targets."""
    model = learner(layers, width).fit(transitions(0), np.random.default_rng(0))
    matrices, bounds = layers_of(model.weights, model.sizes)
    bounds[:] = bounds.mean(axis=0)
    (centre, spread), last = model.normaliser.target_scale, matrices[-1].copy()
    last[..., :4] *= spread
    last[:, -1] += np.concatenate([centre, 2 * np.log(spread)])
    return model, (
        [*matrices[:-1], last],
        bounds[0] + 2 * np.log(spread),
        model.normaliser.input_scale,
    )


def planning(horizon: int = 25) -> Iterator[Row]:
    """The check is that both sides predict the same returns for a few random sequences."""
    probes = TASK.actions.sample(np.random.default_rng(0), 8, horizon)
    x, search = np.array([0.0, 0.1, 0.0, 0.0]), {"samples": 400, "iterations": ITERATIONS}
    with Peer("torch", "with_mbrl") as peer:
        for layers, width, target in (3, 64, 5), (4, 200, 2.5):
            model, networks = shared_networks(layers, width)
            problem = {"networks": networks, "x": x, "particles": model.particles, **search}
            many = model.replace(particles=500)
            ours = Problem(TASK, many, horizon=horizon).returns(x, probes)
            scorer = Remote(peer, "score", networks=networks, x=x, candidates=probes, particles=500)
            error = np.abs(ours - scorer(0)).max() / np.ptp(ours)
            yield race(
                f"CEM on five {layers} × {width} networks",
                "mbrl-lib, float32",
                decision(sampler("CEM", 400), TASK, x, horizon, model),
                [Remote(peer, "plan", **problem, horizon=horizon, threads=n) for n in THREADS],
                lambda *_, e=error: (e < 0.05, f"returns within {e:.1%} of their range"),
                target,
            )


def training() -> Iterator[Row]:
    data, unseen = transitions(0), transitions(1)[:200]
    normaliser = Normaliser.of(data)
    centre, spread = normaliser.target_scale

    def check(models: list[Any], theirs: list[Any]) -> tuple[bool, str]:
        """Both have learned, and ours about as well at least. A constant has error 1."""
        ours = (models[0].uncertainty(unseen.x, unseen.u).mean - unseen.x - centre) / spread
        a, b = (np.sqrt(np.mean((p - normaliser.targets(unseen)) ** 2)) for p in (ours, theirs[0]))
        return a < 1.25 * b < 0.5, f"errors {a:.3f} and {b:.3f}"

    with Peer("torch", "with_mbrl") as peer:
        for layers, width in (3, 64), (4, 200):
            pe = learner(layers, width)
            problem = {
                "data": (data.x, data.u, normaliser.targets(data)),
                "unseen": (unseen.x, unseen.u),
                "input_scale": normaliser.input_scale,
                "sizes": (pe.members, layers, width),
                "batch": BATCH,
                "epochs": EPOCHS,
                "rate": pe.learning_rate,
            }
            yield race(
                f"training five {layers} × {width} networks",
                "mbrl-lib, float32",
                lambda seed, pe=pe: pe.fit(data, np.random.default_rng(seed)),
                [Remote(peer, "train", **problem, threads=n) for n in THREADS],
                check,
                target=3,
            )


def cores(horizon: int = 25) -> Iterator[Row]:
    """Ours against itself on one thread, as a sweep's worker has it."""
    model = learner(3, 64).fit(transitions(0), np.random.default_rng(0))
    for work, believed, samples in ("known", Known(), 4096), ("five 3 × 64 networks", model, 400):
        planner = sampler("CEM", samples)
        ours, alone = (decision(planner, TASK, np.zeros(4), horizon, believed) for _ in range(2))
        yield race(
            f"CEM, `cartpole`, {work}, {samples:,} samples",
            "ours on one thread",
            ours,
            [OneThread(alone)],
            lambda a, b: (np.array_equal(a[-1].actions, b[-1].actions), "plans equal bit for bit"),
            seeds=2,
        )
