"""The known model of a robot: MuJoCo's rollouts, scored by the task's compiled reward."""

import numpy as np

from models.derivatives.differences import Differences
from models.dynamics import MOST_ROWS, Trajectory, Window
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
        (H, _, N), steps = actions.shape, 0
        returns, live, now = np.zeros(N), np.arange(N), np.tile(x, (N, 1))
        stretch = max(STRETCH[0], STRETCH[1] // self.physics.substeps)
        stretch = max(1, min(stretch if "done" in self.kernels else H, MOST_ROWS // N))
        for h in range(0, H, stretch):
            # Time comes first, so that the steps that earn a terminal value lie together.
            u = actions[h : h + stretch, :, live].mT
            after = self.physics.paths(now, u.swapaxes(0, 1)).swapaxes(0, 1)
            before = np.concatenate([now[None], after[:-1]])
            times = (t + h + np.arange(len(u))).repeat(len(live))
            before, u, arrivals = (part.reshape(len(times), -1) for part in (before, u, after))
            scored = self.score(before, u, arrivals, times, window)
            reward, done = (part.reshape(-1, len(live)) for part in scored[1:])
            counts = done.cumsum(axis=0) == done  # up to the first step that ends it
            returns[live] += reward.sum(axis=0, where=counts)
            steps += int(counts.sum())
            going = ~(done.any(axis=0) | np.isnan(returns[live]))
            live, now = live[going], after[-1, going]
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
