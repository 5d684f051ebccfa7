"""`Dynamics` on kernels: one for the next state, and the task's own for rewards and the end."""

import copy
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from models.derivatives import differences, exact
from models.dynamics import MEAN, Derivatives, Dynamics, Trajectory, Transitions, Window, cvar
from models.kernels.block import (
    DONE,
    PARTICLE,
    REWARD,
    Kernel,
    Plain,
    Simulator,
    X,
    call,
    last_rows,
    new_block,
    score,
    tidy,
)
from models.kernels.build import policy_kernel, task_kernel
from models.kernels.jit import compiled
from models.simulators import rollouts
from models.simulators.members import by_particle
from tasks import Task
from tasks.settings import Array
from tasks.threads import in_parallel, threads
from tasks.world import RealStep

# Seconds of rollouts that repay waking other threads. The numbers are the same either way.
WORTH_SHARING = 250e-6

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise each large
# population would be mapped afresh, and its page faults cost more than rolling it out.
np.empty(2**24, np.uint8)


@compiled
def _run(plain: Plain, block: Array, advance: bool, scored: bool) -> None:
    sim = Simulator(*plain)
    if advance:
        call(sim.dynamics, sim.dynamics_data, block, block.shape[1])
    if scored:
        score(sim, block, block.shape[1])


class CompiledDynamics(Dynamics):
    scorers: tuple[str, ...] = "reward", "done", "final_reward"  # unless the kernel gives them
    members: Sequence["CompiledDynamics"] = ()  # see `vary`
    _pace = 0.0  # seconds for one step of one particle, in the last rollout

    def __init__(
        self, task: Task, kernel: Kernel, noise_size: int = 0, particles: int = 1, width: int = 0,
        believed: Task | None = None,
    ) -> None:  # fmt: skip
        """`width` is the most sequences to roll out at once; by default they fit the L1 cache.

        `believed` is the task with the model's own settings, if it has any.
        """
        super().__init__(task, noise_size, particles)
        self.believed, self.whole = believed or task, Window(task.steps)
        self.kernels = {"dynamics": kernel}
        self.kernels |= {n: task_kernel(self.believed, n) for n in self.scorers if task.defines(n)}
        for name in ("constraints", "penalty") if self.constraints else ():
            self.kernels[name] = task_kernel(self.believed, name, self.constraints)
        self._made: dict[Any, Any] = {}  # from the kernels, when it is first needed
        # An odd multiple of 8, so that rows do not compete for the same cache sets.
        self.width = width or max(72, 3000 // self.simulator(self.whole).rows // 32 * 32 + 8)

    def vary(self, members: Sequence["CompiledDynamics"]) -> None:
        """Have one particle follow each of these models, while this one stays their mean."""
        self.members, self.particles, self.stochastic, self._made = members, len(members), True, {}
        self.time_varying |= any(member.time_varying for member in members)
        for name in self.kernels.keys() - {"constraints"}:  # whose values are for the mean alone
            theirs = [member.kernels[name] for member in members]
            self.kernels[name] = by_particle(self.kernels[name], theirs)

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def simulator(self, window: Window) -> Simulator:
        """What compiled code knows of this model."""
        if window not in self._made:
            if len(self._made) > 1000:  # an episode has a window for each step
                self._made = {k: v for k, v in self._made.items() if not isinstance(k, Window)}
            if window.tail and "tail" not in self.kernels:
                mean, *tails = (task_kernel(m.believed, "tail") for m in (self, *self.members))
                self.kernels["tail"] = by_particle(mean, tails)
            names: tuple[str, ...] = "dynamics", "reward", "done", "final_reward"
            names += "penalty" * window.penalised, "tail" * window.tail
            addresses = [n for name in names for n in self.kernels.get(name, Kernel())[:2]]
            nx, nu = self.task.size, self.task.actions.size
            sizes, rows = (nx, nu, self.noise_size), (X + nx, X + nx + nu, X + 2 * nx + nu)
            self._made[window] = Simulator(window.stop, self.task.steps, *sizes, *rows, *addresses)
        return self._made[window]

    def policy(self, function: Callable[[Array], Any]) -> Kernel:
        """A function from the state to an action."""
        return self._once(
            function, lambda: policy_kernel(function, self.task.size, self.task.actions)
        )

    @property
    def slow_because(self) -> str:
        return next((k.slow_because for k in self.kernels.values() if k.slow_because), "")

    # Transitions

    def step(
        self, x: Array, u: Array, t: int | Array = 0, w: Array | None = None,
        particle: float | Array = MEAN, window: Window | None = None,
    ) -> Transitions:  # fmt: skip
        sim = self.simulator(window or self.whole)
        block = new_block(sim, x, u, x, t)
        block[PARTICLE], block[sim.w :] = particle, 0.0 if w is None else w.T
        _run(sim[:], block, True, True)
        return Transitions(block[sim.next : sim.w].T, block[REWARD], block[DONE] != 0)

    def score(self, x: Array, u: Array, x_next: Array, t: Array, window: Window) -> Transitions:
        sim = self.simulator(window)
        _run(sim[:], block := new_block(sim, x, u, x_next, t), False, True)
        return Transitions(x_next, block[REWARD], block[DONE] != 0)

    def constraint_values(self, steps: tuple[Array, ...]) -> Array:
        if not self.constraints:
            return np.empty((len(steps[0]), 0))
        kernel = *self.kernels["constraints"][:2], *self._sizes[:2], len(self.constraints.is_final)
        return last_rows(kernel, tidy(*steps), np.empty((0, 0)), 0).T

    def predict(self, x: Array, u: Array, t: int | Array) -> Array:
        """The mean next states alone."""
        sim = self.simulator(self.whole)
        _run(sim[:], block := new_block(sim, x, u, x, t), True, False)
        return block[sim.next : sim.w].T

    def rollout(
        self, window: Window, x: Array, t: int, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, int]:
        (H, _, N), sim = actions.shape, self.simulator(window)
        returns = np.zeros((self.particles, N))
        job = sim[:], x, t, actions, *self.draw(rng, H), returns
        room = sim.w + sim.nw + 1, self.width if self.width < N else N + -N % 8 | 8
        work, began = H * returns.size or 1, perf_counter()
        if work * self._pace < WORTH_SHARING or not all(k.compiled for k in self.kernels.values()):
            steps = rollouts.roll_out(*job, np.empty(room), 0, 1)
        else:
            n = threads()
            steps = sum(
                in_parallel(lambda i: rollouts.roll_out(*job, np.empty(room), i, n), range(n))
            )
        self._pace = (perf_counter() - began) / work
        return cvar(returns, window.risk), steps

    def simulate(
        self, window: Window, x: Array, t: int, actions: Array, nominal: Array, gains: Array
    ) -> Trajectory:
        sim, space = self.simulator(window), self.task.actions
        states = np.empty((len(actions) + 1, sim.nx))
        T, total = rollouts.steer(
            sim[:], np.empty((sim.w + sim.nw, 1)), x, t, nominal, gains, self.is_angle,
            space.low, space.high, states, actions,
        )  # fmt: skip
        return Trajectory(states[: T + 1], actions[:T], total)

    # Derivatives: exact where a function was traced, and otherwise by finite differences

    rounding = float(np.finfo(float).eps)  # of the next state

    def _differences(self) -> differences.Differences:
        return self._once("differences", lambda: differences.Differences(self, self.predict))

    def _exact(self, order: int) -> Any:
        def make() -> Any:
            kernel = self.kernels["dynamics"]
            found = kernel.program and exact.of_dynamics(kernel.program, self._sizes, order)
            return found and found.given([kernel])

        return self._once(order, make)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        return self.task.size, self.task.actions.size, self.task.steps

    def linearise(self, x: Array, u: Array, t: int | Array = 0) -> Array:
        if jacobians := self._exact(1):
            return jacobians(x, u, t)
        F = self._differences().jacobians(x, u, t, rounding := self.rounding)
        return F if rounding == self.rounding else self.linearise(x, u, t)  # now it is known

    def hessians(self, x: Array, u: Array, t: Array) -> Array:
        return (self._exact(2) or self._differences().hessians)(x, u, t)

    def differentiate(
        self, window: Window, steps: tuple[Array, ...], F: Array, multipliers: Array
    ) -> Derivatives:
        def exact_cost() -> Any:
            self.simulator(window)
            names = *self.scorers, "constraints", "tail" * window.tail
            programs = tuple((n, self.kernels[n].program) for n in names if n in self.kernels)
            found = all(p for _, p in programs) and exact.of_cost(programs, self._sizes)
            return found and found.given(self.kernels[name] for name, _ in programs)

        cost = self._once(("cost", window.tail), exact_cost)
        if cost:
            return cost(window, steps, F, multipliers)
        single = any(k.single_precision for name, k in self.kernels.items() if name != "policy")
        rounding = float(np.finfo(np.float32 if single else float).eps)
        return self._differences().cost(window, steps, F, multipliers, rounding)

    # The check against the world

    def corrected(self, steps: list[RealStep]) -> Dynamics | None:
        if not (steps and self.believed is self.task and (mismatch := self._mismatch(steps))):
            return None
        reason = f"{self.task.label} runs as plain Python, far slower, because {mismatch}"
        twin = copy.copy(self)
        twin.kernels = {
            n: (k.python or k)._replace(slow_because=reason) for n, k in self.kernels.items()
        }
        twin._made = {}
        return twin

    def _mismatch(self, steps: list[RealStep]) -> str:
        real: Any = RealStep._make(map(np.array, zip(*steps, strict=True)))
        compiled, found = {name for name, k in self.kernels.items() if k.python}, dict[str, Any]()
        if compiled - {"dynamics"}:
            _, reward, done = self.score(real.x, real.u, real.x_next, real.t, self.whole)
            found = {"reward": (reward, real.reward), "done": (done, real.done)}
        if self.constraints and "constraints" in compiled:
            python = self.constraints.along(np.vstack([real.x, real.x_next[-1:]]), real.u)
            if np.array_equal(real.x[1:], real.x_next[:-1]):  # unless the state was set by hand
                found["constraints"] = (
                    self.constraint_values((real.x, real.u, real.x_next, real.t)),
                    python,
                )
        if "dynamics" in compiled:
            found["dynamics"] = self.step(real.x, real.u, real.t, real.w).x_next, real.undisturbed
        for name, (ours, theirs) in found.items():
            size = np.abs(np.nan_to_num(1.0 * theirs, posinf=0, neginf=0)).max(axis=0)
            # The tolerance is for sin and its kin, which round apart.
            close = np.isclose(ours, theirs, rtol=0, atol=1e-8 * size + 1e-13, equal_nan=True)
            if len(wrong := np.argwhere(~close)):
                t = wrong[0, 0]
                return (
                    f"{type(self.task).__name__}.{name} gave {theirs[t]} at step {real.t[t]}, but "
                    f"{ours[t]} when compiled (does it keep state?)"
                )
        return ""
