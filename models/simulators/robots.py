"""The known model of a robot: MuJoCo's rollouts, scored by the task's compiled reward."""

import numpy as np

from models.derivatives.differences import Differences
from models.dynamics import MOST_ROWS, Trajectory, Window, cvar
from models.kernels.block import (
    DONE,
    LIVE,
    REWARD,
    TIME,
    Plain,
    Simulator,
    X,
    clear,
    fill,
    put,
    score,
)
from models.kernels.jit import allocating
from models.simulators.batched import BatchedDynamics
from tasks import Task
from tasks.mujoco import MujocoTask
from tasks.settings import Array

STRETCH = 8, 32  # the fewest steps, and physics steps, between looks at which rollouts have ended

# The products q i, q j and q k, as matrices that multiply a quaternion q.
TURNS = np.array([
    [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, -1, 0]],
    [[0, 0, -1, 0], [0, 0, 0, -1], [1, 0, 0, 0], [0, 1, 0, 0]],
    [[0, 0, 0, -1], [0, 0, 1, 0], [0, -1, 0, 0], [1, 0, 0, 0]],
])  # fmt: skip


@allocating
def _score_paths(
    plain: Plain,
    x: Array,  # [N, nx]
    start: int,
    actions: Array,  # [N, H, nu]
    paths: Array,  # [N, H, nx]: the state after each action
    sequences: Array,  # [N]: whose paths these are
    returns: Array,  # of all the sequences, added to
) -> tuple[Array, Array, int]:
    """Gives the sequences that have not ended, their last states, and the steps that counted."""
    sim, (N, H, _), steps = Simulator(*plain), paths.shape, 0
    block = np.empty((sim.w, N))
    clear(sim, block)
    for h in range(H):
        fill(block[TIME], start + h, N)
        put(block, X, paths[:, h - 1] if h else x)
        put(block, sim.u, actions[:, h])
        put(block, sim.next, paths[:, h])
        score(sim, block, N)
        for i in range(N):
            if block[LIVE, i]:
                unstable = np.isnan(paths[i, h, 0])
                returns[sequences[i]] += np.nan if unstable else block[REWARD, i]
                block[LIVE, i] = not (unstable or block[DONE, i])
                steps += 1
    going = block[LIVE] != 0
    return sequences[going], paths[:, H - 1][going], steps


class MujocoDynamics(BatchedDynamics):
    """MuJoCo's threads get many steps at a time, since waking them for each one is slow."""

    believed: MujocoTask

    def __init__(self, task: Task, believed: MujocoTask) -> None:
        self.physics = physics = believed.physics
        super().__init__(
            task, lambda x, u, w, t: physics.paths(x, u[:, None])[:, 0], believed=believed
        )
        self.input_size = physics.first_sensor - len(physics.quaternions) + task.actions.size

    def rollout(
        self, window: Window, x: Array, t: int, actions: Array, rng: np.random.Generator
    ) -> tuple[Array, int]:
        if self.members:  # each is a robot of its own
            for member in self.members if self.guide and self.guide.has_value else ():
                member.kernels["tail"] = self.kernels["tail"]
            found = [member.rollout(window, x, t, actions, rng) for member in self.members]
            return cvar(np.array([r for r, _ in found]), window.risk), sum(n for _, n in found)
        (H, _, N), sim, steps = actions.shape, self.simulator(window), 0
        returns, live, now = np.zeros(N), np.arange(N), x[None].repeat(N, axis=0)
        stretch = max(STRETCH[0], STRETCH[1] // self.physics.substeps)
        stretch = max(1, min(stretch if sim.done else H, MOST_ROWS // N))
        for h in range(0, H, stretch):
            u = actions[h : h + stretch].transpose(2, 0, 1).take(live, axis=0)
            paths = np.ascontiguousarray(self.physics.paths(now, u))
            live, now, taken = _score_paths(sim[:], now, t + h, u, paths, live, returns)
            steps += taken
            if not len(live):
                break
        return returns, steps

    def simulate(
        self, window: Window, x: Array, t: int, actions: Array, nominal: Array, gains: Array
    ) -> Trajectory:
        x = self.believed.aligned(x, nominal[0]) if len(nominal) else x
        return super().simulate(window, x, t, actions, nominal, gains)

    def _differences(self) -> Differences:
        return self._once("differences", lambda: TangentDifferences(self, self.predict))


class TangentDifferences(Differences):
    """A quaternion is probed along its three rotations, and a sensor's reading not at all."""

    model: MujocoDynamics

    def state_scale(self) -> Array:
        return np.ones(self.nx)  # MuJoCo's units are metres, radians and seconds

    def directions(self, z: Array) -> Array:
        physics, axes = self.model.physics, super().directions(z).copy()
        for q in physics.quaternions:
            unit = z[:, q] / np.linalg.norm(z[:, q], axis=1, keepdims=True)
            axes[:, q[1:, None], q] = np.einsum("kij,nj->nki", TURNS, unit)
        needless = [*physics.quaternions[:, 0], *range(physics.first_sensor, self.nx)]
        return np.delete(axes, needless, axis=1)
