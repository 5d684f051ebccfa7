"""Whether each planner keeps a deadline, and how much of it it uses, in closed loop.

A time is that of the whole call of the controller. Run it with nothing else on the machine.
"""

import argparse
import time

import numpy as np

from compare import Controller
from compare.conditions import Unsupported
from compare.specs import resolve
from models import Model
from planners import PLANNERS, UCT, Hybrid, Planner, clock
from planners.sampler import Sampler
from tasks import InputError, Task
from tasks.settings import Array

ON_TIME, USED = 0.99, 0.8  # the targets
SPENDERS = Sampler, UCT, Hybrid  # the others stop once they have converged
HEADER = (
    "task",
    "planner",
    "deadline",
    "on time",
    "mean used",
    "99th percentile",
    "transitions",
    "target",
)


def measure(controller: Controller, task: Task, decisions: int) -> tuple[Array, float]:
    """The seconds of each decision, and their mean transitions, over episodes of seeds 0, 1, ..."""
    seconds, transitions, world, seed = list[float](), 0, task.world(), 0
    while len(seconds) < decisions:
        x, done, seed = world.reset(seed), False, seed + 1
        controller.reset()
        while not done and controller.t < task.steps and len(seconds) < decisions:
            began = clock.now()
            u = controller(x)
            seconds.append(clock.now() - began)
            x, _, done = world.step(u)
        transitions += controller.meter.transitions
    return np.array(seconds), transitions / decisions


def row(task: Task, planner: Planner, model: Model, deadline: float, decisions: int) -> list[str]:
    labels = [task.label, planner.label, f"{1000 * deadline:g} ms"]
    try:
        controller = Controller(task, planner, model=model, deadline=deadline)
    except Unsupported as reason:
        return [*labels, *[""] * 4, str(reason)]
    seconds, transitions = measure(controller, task, decisions)
    used = seconds / deadline
    on_time, mean = np.mean(used <= clock.LATE), np.minimum(used, 1).mean()
    met = on_time >= ON_TIME and (mean >= USED or not isinstance(planner, SPENDERS))
    figures = (
        f"{on_time:.1%}",
        f"{mean:.0%}",
        f"{np.quantile(used, 0.99):.2f}",
        f"{transitions:,.0f}",
    )
    return [*labels, *figures, "met" if met else "**missed**"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs="+", default=["cartpole", "quadrotor"])
    parser.add_argument("--planner", nargs="+", default=[p for p in PLANNERS if p != "optimal"])
    parser.add_argument("--model", default="known")
    parser.add_argument("--ms", nargs="+", type=float, default=[1, 5, 20], help="the deadlines")
    parser.add_argument("--decisions", type=int, default=2000)
    parser.add_argument(
        "--thread-time", action="store_true", help="count this thread's CPU time, on a busy machine"
    )
    given = parser.parse_args()
    if given.decisions < 1:
        parser.error("--decisions must be at least 1")
    if given.thread_time:
        clock.now = time.thread_time
    try:
        tasks = [resolve("task", name)[1] for name in given.task]
        planners = [resolve("planner", name)[1] for name in given.planner]
        model = resolve("model", given.model)[1]
        for cells in HEADER, ["---"] * len(HEADER):
            print("|", " | ".join(cells), "|")
        for task in tasks:
            for planner in planners:
                for ms in given.ms:
                    cells = row(task, planner, model, ms / 1000, given.decisions)
                    print("|", " | ".join(cells), "|", flush=True)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
