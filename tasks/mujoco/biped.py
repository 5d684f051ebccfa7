"""A planar biped with six motors. The reward has the terms of Tassa et al. (2012)'s humanoid."""

from tasks.mujoco.task import MujocoTask
from tasks.settings import Array


class Biped(MujocoTask):
    """Keep a planar biped upright, standing or walking. The episode ends if it falls."""

    speed: float = 0.0  # the one that is wanted, in m/s

    xml = "biped.xml"
    substeps = 3
    scatter = 0.005
    steps = 120
    horizon = 16

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        _, height, pitch = self.qpos(x_next)[:3]
        feet = (self.sensor(x_next, "left foot")[0] + self.sensor(x_next, "right foot")[0]) / 2
        balance = (self.sensor(x_next, "centre")[0] - feet) ** 2
        posture = 10 * (height - 0.8) ** 2 + pitch**2
        pace = (self.sensor(x_next, "velocity")[0] - self.speed) ** 2
        return float(2 - 5 * balance - posture - 0.3 * pace - 0.02 * u @ u)

    def done(self, x: Array, u: Array, x_next: Array, t: int) -> bool:
        return not self.success(x_next)

    def success(self, x: Array) -> bool:
        _, height, pitch = self.qpos(x)[:3]
        return bool(height > 0.45 and abs(pitch) < 1.2)
