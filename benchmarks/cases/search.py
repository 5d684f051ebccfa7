"""UCT against mctx and OpenSpiel, per simulation, with one search at a time."""

from collections.abc import Iterator
from statistics import mode
from typing import Any

import numpy as np
from measure import Remote, Row, race, same_mean
from peer import Peer

from cases.sampling import TUNED, decision, jax_processes
from planners import UCT
from tasks import Discrete, Pendulum, Task
from tasks.settings import Array


def against_mctx(simulations: int = 500, horizon: int = 20, grid: int = 3) -> Iterator[Row]:
    """The pendulum has begun to fall, and the best first action is full torque against it."""
    x = np.array([0.3, 0.2])
    planner = UCT(simulations=simulations, grid=grid, exploration=1.0, playout="random")

    def check(plans: list[Any], theirs: list[float]) -> tuple[bool, str]:
        ours = mode(plan.action(0, x)[0] for plan in plans)
        # A simulation that adds no node would be less work than one of mctx's.
        all_grew = all(plan.tree.size[0] == 2 * simulations + 1 for plan in plans)
        return all_grew and ours == mode(theirs), f"torques {ours:g} and {mode(theirs):g}"

    problem = {"x": x, "horizon": horizon, "simulations": simulations, "grid": grid}
    for name, settings in ("XLA's defaults", [{}]), ("XLA tuned", TUNED):
        with jax_processes(settings) as peers:
            yield race(
                "UCT simulation, `pendulum`",
                f"mctx, float32, {name}",
                decision(planner, Pendulum(), x, horizon),
                [Remote(peer, "tree_search", **problem) for peer in peers],
                check,
                target=25,
                seeds=9,
                per=simulations,
            )


class Catch(Task):
    """OpenSpiel's game: a ball falls down 10 rows of 5. State: its row and column, the paddle."""

    actions = Discrete(3)
    steps = 9

    def start(self, rng: np.random.Generator) -> Any:
        return 0.0, 0.0, 2.0

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Any:
        return x[0] + 1, x[1], min(max(x[2] + u - 1, 0.0), 4.0)

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return 0.0 if x_next[0] < 9 else 1.0 if x_next[1] == x_next[2] else -1.0


def against_openspiel(simulations: int = 1000) -> Iterator[Row]:
    """Both grow a plain tree. Our bonus is in units of the range of returns, which is 2."""

    def check(plans: list[Any], theirs: list[float]) -> tuple[bool, str]:
        roots = [plan.tree.nodes[0] for plan in plans]
        return same_mean("root values", [r["total"] / r["visits"] for r in roots], theirs)

    planner = UCT(simulations=simulations, exploration=1.0, playout="random")
    with Peer("openspiel", "with_openspiel") as peer:
        yield race(
            "UCT simulation, catch",
            "OpenSpiel",
            decision(planner, Catch(), np.array([0.0, 0.0, 2.0]), Catch().steps),
            [Remote(peer, "catch", column=0, simulations=simulations, exploration=2.0)],
            check,
            target=2,
            seeds=12,
            per=simulations,
        )
