"""What a `Controller` costs in a long loop: python benchmarks/controller.py [CALLS]

It times `update`, and the part of a call that is not the planner's, and watches the memory.
"""

import gc
import sys
import time
from importlib.util import find_spec

import numpy as np
import psutil

from compare import Controller
from compare.report.render import Table
from models import PE
from planners import ICEM, ILQR, Hybrid, Planner, Random
from planners.clock import compile_seconds
from tasks import Cartpole, Discs, Linear, Obstacles, PointMass, Quadrotor

UPDATES = 500


class Tracking(Quadrotor):
    path: np.ndarray = np.zeros((2000, 3))

    def reward(self, x, u, x_next, t):
        error = x_next[:3] - self.path[min(t, len(self.path) - 1)]
        return -(error @ error) - 0.1 * (x_next[3:] @ x_next[3:]) - 0.05 * (u @ u)


class Crowd(Obstacles):
    discs: np.ndarray = np.tile([5.0, 5.0, 0.1], (10, 1))  # x, y and radius

    def inequalities(self, x, u, x_next, t):
        return self.discs[:, 2] ** 2 - np.sum((x_next[:2] - self.discs[:, :2]) ** 2, axis=1)


class Rest(Planner):
    def plan(self, problem, x, previous, rng):
        return problem.follow(problem.rest())


def cases():
    """A name, a task, a model, and the settings for a number between 0 and 1."""
    yield "point-mass: goal", PointMass(), None, lambda a: {"goal": a}
    yield "point-mass on pe: goal", PointMass(), PE(), lambda a: {"goal": a}
    yield "cartpole: mass", Cartpole(), None, lambda a: {"mass": 5 + a}
    yield "linear: Q", Linear(Q=np.eye(4), steps=999), None, lambda a: {"Q": (1 + a) * np.eye(4)}
    yield "discs: radius", Discs(steps=999), None, lambda a: {"radius": 0.4 * a}
    yield "quadrotor: 2,000 waypoints", Tracking(), None, lambda a: {"path": np.full((2000, 3), a)}
    yield "obstacles: 10 discs", Crowd(), None, lambda a: {"discs": Crowd().discs + a}
    if find_spec("mujoco"):
        from tasks.mujoco.arm import Arm

        yield "MuJoCo arm: goal", Arm(), None, lambda a: {"goal": (0.1, 0.4 * a, 0.7)}


def updates():
    table = Table("update", ["task", "planner", "median, ms", "99%, ms", "compiling, ms"])
    for name, task, model, settings in cases():
        for planner in ICEM(), ILQR():
            controller = Controller(task, planner, 3000, model=model)
            x, compiled, times = task.start(np.random.default_rng(0)), compile_seconds(), []
            for a in np.linspace(0, 1, UPDATES):
                new, began = settings(a), time.perf_counter()
                controller.update(**new)
                times.append(time.perf_counter() - began)
                if len(times) % 5 == 0:
                    controller(x)
            seconds = *np.percentile(times, [50, 99]), compile_seconds() - compiled
            table.rows.append([name, planner.label, *(f"{1000 * s:.2f}" for s in seconds)])
    table.show()


def overhead(calls=20_000):
    controller, x, times = Controller(Quadrotor(), Rest(), deadline=0.001), np.zeros(12), []
    for _ in range(calls):
        began = time.perf_counter()
        controller(x)
        times.append(time.perf_counter() - began)
    print(f"With a planner that does nothing, a call takes {1e6 * np.median(times):.0f} µs.")


def memory(planner, calls):
    """Closed loop on the point mass, with a new goal at every 200th call."""
    table = Table(f"memory of {planner.label}", ["calls", "resident, MB", "Python objects"])
    task, x, began = PointMass(horizon=4), np.zeros(2), time.perf_counter()
    controller = Controller(task, planner, 100)
    for t in range(1, calls + 1):
        x = task.dynamics(x, controller(x), None, t)
        if t % 200 == 0:
            controller.update(goal=np.sin(t))
        if t in (calls // 100, calls // 10, calls // 2, calls):
            gc.collect()
            resident = psutil.Process().memory_info().rss / 2**20
            table.rows.append([f"{t:,}", f"{resident:.1f}", f"{len(gc.get_objects()):,}"])
    table.notes.append(f"That took {time.perf_counter() - began:.0f} s.")
    table.show()


if __name__ == "__main__":
    updates()
    overhead()
    calls = int(sys.argv[1]) if sys.argv[1:] else 10**6
    memory(Random(), calls)
    memory(Hybrid(), calls // 100)
