"""Time every planner on every kind of model: `python benchmarks/width.py [PART ...]`.

A time per transition is from the first decisions of an episode, on one thread. See docs/speed.md.
"""

import sys
import time
import tracemalloc
import warnings

from cases import stopwatch
from cases.chains import Chain, ThreeLinks, Uncompiled
from threadpoolctl import threadpool_limits

from compare.conditions import Conditions
from compare.fitting import ready
from compare.loop import RecedingHorizon
from compare.report.render import Table
from compare.specs import resolve
from models import PE, Known, Ridge
from planners import PLANNERS
from tasks import TASKS, Linear

NAMES = [name for name in PLANNERS if name not in ("random", "optimal")]
BUDGET, HORIZON = 10_000, 20


def bound(task, model=None):
    return ready(model or Known(), task).bind(task)


def measure(name, dynamics, budget=BUDGET, horizon=None, seconds=0.1):
    """Nanoseconds a transition and the peak bytes of a decision, or None if it cannot run."""
    planner, rules = PLANNERS[name](), Conditions(budget=budget, horizon=horizon)
    if planner.unsupported(rules.problem(dynamics)):
        return None
    task, world = dynamics.task, dynamics.task.world()
    x = world.reset(seed=77)
    RecedingHorizon(planner, dynamics, rules, 0)(x)  # loads the compiled code
    tracemalloc.start()
    RecedingHorizon(planner, dynamics, rules, 0)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    controller, began = RecedingHorizon(planner, dynamics, rules, 0), time.perf_counter()
    for _ in range(task.steps):
        x, _, done = world.step(controller(x))
        if done or time.perf_counter() - began > seconds:
            break
    return 1e9 * controller.seconds / controller.meter.transitions, peak


def table(title, rows, memory=False):
    """One row for each (label, dynamics, options)."""
    shown = Table(title, ["", *NAMES])
    for label, dynamics, options in rows:
        cells = [measure(name, dynamics, **options) for name in NAMES]
        shown.rows.append([label, *(f"{cell[0]:,.0f}" if cell else "" for cell in cells)])
        if memory:
            shown.rows.append(["MB", *(f"{cell[1] / 1e6:.2f}" if cell else "" for cell in cells)])
    print(shown.markdown(), flush=True)


def families():
    """Whole episodes of the built-in tasks. `parking` is one long plan, so its budget is larger."""
    rows = [
        (name, bound(task()), {"budget": max(BUDGET, 500 * task().horizon), "seconds": 0.5})
        for name, task in TASKS.items()
    ]
    table("Nanoseconds a transition on known dynamics", rows)


def kinds():
    chain = Chain()
    yield "known (`quadrotor`)", bound(TASKS["quadrotor"]())
    yield "a user's numbers", bound(ThreeLinks())
    yield "a user's NumPy", bound(chain)
    yield "a user's SciPy", bound(Uncompiled())
    yield "`pe`", bound(chain, PE(updates=1000))
    yield "`ridge`", bound(chain, Ridge())
    yield "MuJoCo (Reacher)", bound(resolve("task", "gym:Reacher-v5")[1])


def models():
    usual = {"horizon": HORIZON}
    table("Nanoseconds a transition", [(label, model, usual) for label, model in kinds()])


def sizes():
    """A tenth of the usual, and ten times it. A long horizon keeps the number of rollouts."""
    changes = {
        "budget 1,000": {"budget": BUDGET // 10, "horizon": HORIZON},
        "budget 10,000": {"budget": BUDGET, "horizon": HORIZON},
        "budget 100,000": {"budget": 10 * BUDGET, "horizon": HORIZON},
        "horizon 2": {"budget": BUDGET // 10, "horizon": HORIZON // 10},
        "horizon 200": {"budget": 10 * BUDGET, "horizon": 10 * HORIZON},
    }
    for label, dynamics in kinds():
        shrink = 5 if dynamics.slow_because or "MuJoCo" in label else 1  # or it takes an hour
        rows = [(k, dynamics, v | {"budget": v["budget"] // shrink}) for k, v in changes.items()]
        table(f"{label}, with budgets over {shrink}" if shrink > 1 else label, rows, memory=True)
    for label, build in {
        "known (`linear`)": lambda n: bound(Linear(nx=n, nu=max(1, n // 6))),
        "a user's NumPy": lambda n: bound(Chain(links=n // 2)),
        "`pe`": lambda n: bound(Chain(links=n // 2), PE(updates=1000)),
        "`ridge`": lambda n: bound(Chain(links=n // 2), Ridge()),
    }.items():
        rows = [(f"{n} states", build(n), {"horizon": HORIZON}) for n in (2, 6, 60)]
        table(f"{label}, by the size of the state", rows, memory=True)


def commands():
    """It goes first, since a child process starts with the peak memory of this one."""
    for shown in stopwatch.tables(NAMES):
        print(shown.markdown(), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (commands, families, models, sizes)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(f"choose from {', '.join(parts)}")
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
