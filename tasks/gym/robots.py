"""Gymnasium's eleven MuJoCo environments, as `MujocoTask`s with the environments' own rewards."""

import copy
from math import cos, sin, sqrt
from typing import Any, ClassVar, Self

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import expand_model_path

from tasks.gym.base import GymTask
from tasks.gym.factory import Factory
from tasks.gym.sensors import ContactPhysics, add_contact_sensors, add_offset_sensors, with_sensors
from tasks.mujoco import MujocoTask
from tasks.mujoco.mjb import Mjb, has_hidden_state
from tasks.mujoco.physics import Physics
from tasks.settings import Array
from tasks.task import Numbers

GEOMETRY = "body_pos", "body_quat", "jnt_type", "jnt_pos", "jnt_axis", "qpos0", "site_pos"
Range = tuple[float, float]


def effort(u: Array) -> float:
    return float(u @ u)


def clipped(value: float, limits: Range) -> float:
    return min(max(value, limits[0]), limits[1])


class Robot(GymTask, MujocoTask):
    """The environment's own `MjModel` moves it, with any change that was made to that."""

    geometry: ClassVar[str] = ""  # Gymnasium's file, if the reward has its lengths written in
    sensors: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, factory: Factory, env: Any, **settings: Any) -> Self:
        return super().of(factory, env, mjb=Mjb(cls.model_of(env.unwrapped)), **settings)

    @classmethod
    def model_of(cls, inner: Any) -> Any:
        return copy.copy(inner.model)

    @classmethod
    def _attributes(cls, env: Any) -> dict[str, str]:
        """An environment's own `mass` would not be our factor."""
        found, ours = super()._attributes(env), MujocoTask.__dataclass_fields__
        return {k: v for k, v in found.items() if k not in ours} | {"substeps": "frame_skip"}

    @classmethod
    def unusual(cls, inner: Any) -> set[str]:
        model, found = inner.model, super().unusual(inner)
        if has_hidden_state(model):
            found.add("state")
        if cls.geometry:
            usual = mujoco.MjModel.from_xml_path(expand_model_path(cls.geometry))
            found |= {
                f"model.{name}"
                for name in GEOMETRY
                if not np.array_equal(getattr(model, name), getattr(usual, name))
            }
        return found

    def environment(self) -> Any:
        env = super().environment()
        self.apply_settings(env.unwrapped.model, env.unwrapped.data)
        return env

    def read(self, inner: Any, observation: Any, reward: float = 0.0, done: bool = False) -> Array:
        return self.state(inner.data)

    def write(self, inner: Any, x: Array) -> None:
        inner.data.act[:] = self.act(x)
        inner.set_state(self.qpos(x), self.qvel(x))

    def same_state(self, a: Array, b: Array) -> bool:
        """The model has no warm start, and PGS may run out of iterations before it converges."""
        converges = self.physics.model.opt.solver != mujoco.mjtSolver.mjSOL_PGS
        return bool(
            np.abs(a - b)[: self.physics.first_sensor].max() < (1e-5 if converges else 0.01)
        )


class Balancer(Robot):
    @property
    def equilibrium(self) -> Numbers:
        return np.zeros(self.size)


class InvertedPendulum(Balancer):
    horizon = 25

    def success(self, x: Array) -> bool:
        return abs(x[1]) <= 0.2

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return 1.0 * self.success(x_next)

    def done(self, x: Array, u: Array, x_next: Array, t: int) -> bool:
        return not self.success(x_next)


# An environment reads its bodies' places and forces where the integrator's last stage left them.
# Under RK4 that is nearly the state after the step, and `tolerance` allows for the difference.


class InvertedDoublePendulum(Balancer):
    healthy_reward: float

    angles = (1, 2)
    geometry = "inverted_double_pendulum.xml"
    tolerance = 5e-3

    def height(self, x: Array) -> float:
        return 0.6 * (cos(x[1]) + cos(x[1] + x[2]))

    def success(self, x: Array) -> bool:
        return self.height(x) > 1

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        cart, lower, upper, _, lower_rate, upper_rate = x_next[:6]
        across = cart + 0.6 * (sin(lower) + sin(lower + upper))
        distance = 0.01 * across**2 + (self.height(x_next) - 2) ** 2
        motion = 0.001 * lower_rate**2 + 0.005 * upper_rate**2
        return self.healthy_reward * self.success(x_next) - distance - motion

    def done(self, x: Array, u: Array, x_next: Array, t: int) -> bool:
        return not self.success(x_next)


class Reacher(Robot):
    reward_dist_weight: float
    reward_control_weight: float

    horizon = 50
    angles = (0,)
    geometry = "reacher.xml"

    @property
    def tolerance(self) -> float:
        return 5e-3 * abs(self.reward_dist_weight)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        upper, lower = x_next[0], x_next[0] + x_next[1]
        dx = 0.1 * cos(upper) + 0.11 * cos(lower) - x_next[2]
        dy = 0.1 * sin(upper) + 0.11 * sin(lower) - x_next[3]
        distance = sqrt(dx**2 + dy**2)
        return -self.reward_dist_weight * distance - self.reward_control_weight * effort(u)


class Pusher(Robot):
    """Its Euler integrator has one stage, so it reads the bodies before the last physics step."""

    reward_near_weight: float
    reward_dist_weight: float
    reward_control_weight: float

    horizon = 30
    sensors = ("tips_arm", "goal")  # where each is, as seen from the object

    @classmethod
    def model_of(cls, inner: Any) -> Any:
        return with_sensors(inner, lambda spec: add_offset_sensors(spec, cls.sensors, "object"))

    def physics_of(self, model: Any) -> Physics:
        physics = Physics(self.mjb, model, self.substeps, self.sensors)
        physics.lags[:] = True
        return physics

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        near = self.reward_near_weight * np.linalg.norm(self.sensor(x_next, "tips_arm"))
        distance = self.reward_dist_weight * np.linalg.norm(self.sensor(x_next, "goal"))
        return float(-distance - near - self.reward_control_weight * effort(u))


class Runner(Robot):
    """Swimmer and HalfCheetah are rewarded for speed, less effort."""

    forward_reward_weight: float
    ctrl_cost_weight: float

    forward: ClassVar[int] = 0  # the coordinate that says how far it has come

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        speed = (x_next[self.forward] - x[self.forward]) / self.dt
        return self.forward_reward_weight * speed - self.ctrl_cost_weight * effort(u)


class Legged(Runner):
    """The others are also rewarded for staying healthy, and end when they are not."""

    healthy_reward: float
    terminate_when_unhealthy: bool
    healthy_z_range: Range

    def healthy(self, x: Array) -> bool:
        raise NotImplementedError

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return super().reward(x, u, x_next, t) + self.healthy_reward * self.healthy(x_next)

    def done(self, x: Array, u: Array, x_next: Array, t: int) -> bool:
        return self.terminate_when_unhealthy and not self.healthy(x_next)


class Walker(Legged):
    healthy_angle_range: Range

    horizon = 75

    def healthy(self, x: Array) -> bool:
        high = self.healthy_z_range[0] < x[1] < self.healthy_z_range[1]
        return high & (self.healthy_angle_range[0] < x[2] < self.healthy_angle_range[1])


class Hopper(Walker):
    healthy_state_range: Range

    def healthy(self, x: Array) -> bool:
        fine = super().healthy(x)
        for value in np.concatenate([self.qpos(x)[2:], self.qvel(x)]):
            fine &= self.healthy_state_range[0] < value < self.healthy_state_range[1]
        return fine


class Contacts(Robot):
    """The last coordinate of its state is the sum of the squared contact forces."""

    outliers = 0.1  # at an impact, even nearly the same state has quite other forces

    @classmethod
    def model_of(cls, inner: Any) -> Any:
        return with_sensors(inner, add_contact_sensors)

    def physics_of(self, model: Any) -> Physics:
        return ContactPhysics(self.mjb, model, self.substeps)


class Ant(Contacts, Legged):
    contact_cost_weight: float
    contact_force_range: Range

    assumes = {"_main_body": 1}

    @property
    def tolerance(self) -> float:
        contacts = 20 * self.contact_cost_weight * max(map(abs, self.contact_force_range)) ** 2
        return 0.05 * abs(self.forward_reward_weight) + abs(contacts)

    def physics_of(self, model: Any) -> Physics:
        return ContactPhysics(self.mjb, model, self.substeps, force_range=self.contact_force_range)

    def healthy(self, x: Array) -> bool:
        return self.healthy_z_range[0] <= x[2] <= self.healthy_z_range[1]

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return super().reward(x, u, x_next, t) - self.contact_cost_weight * x_next[-1]


class Humanoid(Contacts, Legged):
    """The last coordinate but one is how far its centre of mass has come."""

    contact_cost_weight: float
    contact_cost_range: Range

    horizon = 40
    forward = -2

    @property
    def tolerance(self) -> float:
        return 0.01 * abs(self.forward_reward_weight) + 2e5 * abs(self.contact_cost_weight)

    def physics_of(self, model: Any) -> Physics:
        return ContactPhysics(self.mjb, model, self.substeps, with_centre=True)

    def healthy(self, x: Array) -> bool:
        return self.healthy_z_range[0] < x[2] < self.healthy_z_range[1]

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        impact = clipped(self.contact_cost_weight * x_next[-1], self.contact_cost_range)
        return super().reward(x, u, x_next, t) - impact


class HumanoidStandup(Contacts):
    ctrl_cost_weight: float
    impact_cost_weight: float
    impact_cost_range: Range

    horizon = 40

    @property
    def tolerance(self) -> float:
        return 2e5 * abs(self.impact_cost_weight)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        impact = clipped(self.impact_cost_weight * x_next[-1], self.impact_cost_range)
        height = x_next[2] * self.substeps / self.dt
        return height - self.ctrl_cost_weight * effort(u) - impact + 1
