"""The equations of Gymnasium's five classic-control environments, for the compiler."""

from math import cos, pi, sin

from tasks import pendulum
from tasks.acrobot import Link, two_link_rates
from tasks.gym.base import GymTask
from tasks.maths import runge_kutta, vector, wrap
from tasks.settings import Array, Positive
from tasks.task import Numbers


def clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


class Classic(GymTask):
    has_equations = True


class Pendulum(Classic, pendulum.Pendulum):  # type: ignore[misc]
    """State: angle from upright, speed."""

    spellings = {"mass": "m", "length": "l", "gravity": "g"}
    assumes = {"max_speed": 8, "max_torque": 2}


class CartPole(Classic):
    """State: position, its rate, angle from upright, its rate. Success: it has not fallen."""

    gravity: float
    masspole: Positive
    total_mass: Positive
    length: Positive
    polemass_length: Positive
    force_mag: float
    tau: Positive
    x_threshold: float
    theta_threshold_radians: float
    sutton_barto_reward: bool = False

    kind = "discrete"
    horizon = 50
    equilibrium = (0.0, 0.0, 0.0, 0.0)
    assumes = {"kinematics_integrator": "euler"}

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Numbers:
        _, speed, angle, spin = x
        lever = self.polemass_length / self.total_mass
        drive = (2 * u - 1) * self.force_mag / self.total_mass + lever * spin**2 * sin(angle)
        inertia = self.length * (4 / 3 - self.masspole / self.total_mass * cos(angle) ** 2)
        turning = (self.gravity * sin(angle) - drive * cos(angle)) / inertia
        return x + self.tau * vector(speed, drive - lever * turning * cos(angle), spin, turning)

    def fallen(self, x: Array) -> bool:
        return (abs(x[0]) > self.x_threshold) | (abs(x[2]) > self.theta_threshold_radians)

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return -1.0 * self.fallen(x_next) if self.sutton_barto_reward else 1.0

    def done(self, x: Array, u: int, x_next: Array, t: int) -> bool:
        return self.fallen(x_next)

    def success(self, x: Array) -> bool:
        return not self.fallen(x)


class Acrobot(Classic):
    """State: shoulder angle from hanging, elbow angle, their rates. Success: the tip is up."""

    dt: Positive
    link_length_1: Positive
    link_mass_1: Positive
    link_mass_2: Positive
    link_com_pos_1: float
    link_com_pos_2: float
    link_moi: Positive
    max_vel_1: Positive
    max_vel_2: Positive

    kind = "discrete"
    horizon = 100  # nothing is rewarded before the goal, so the goal must be in sight
    angles = (0, 1)
    assumes = {"book_or_nips": "book", "torque_noise_max": 0, "AVAIL_TORQUE": [-1, 0, 1]}

    def rates(self, x: Array, torque: Array) -> Array:
        one = Link(self.link_mass_1, self.link_com_pos_1, self.link_moi)
        two = Link(self.link_mass_2, self.link_com_pos_2, self.link_moi)
        return two_link_rates(x, torque[0], one, two, self.link_length_1, 9.8)

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Numbers:
        y = runge_kutta(self.rates, x, vector(u - 1.0), self.dt)
        return wrap(y[0]), wrap(y[1]), clamp(y[2], self.max_vel_1), clamp(y[3], self.max_vel_2)

    def success(self, x: Array) -> bool:
        return cos(x[0]) + cos(x[0] + x[1]) < -1

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return 0.0 if self.success(x_next) else -1.0

    def done(self, x: Array, u: int, x_next: Array, t: int) -> bool:
        return self.success(x_next)


class Valley(Classic):
    """A car too weak to climb straight out. State: position, speed. Success: it is out."""

    min_position: float
    max_position: float
    max_speed: Positive
    goal_position: float
    goal_velocity: float

    horizon = 200
    equilibrium = (-pi / 6, 0.0)

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [(self.min_position, self.max_position), (-self.max_speed, self.max_speed)]

    def roll(self, x: Array, push: float, gravity: float) -> Numbers:
        speed = clamp(x[1] + push - gravity * cos(3 * x[0]), self.max_speed)
        position = min(max(x[0] + speed, self.min_position), self.max_position)
        return position, max(speed, 0.0) if position == self.min_position else speed

    def success(self, x: Array) -> bool:
        return (x[0] >= self.goal_position) & (x[1] >= self.goal_velocity)

    def done(self, x: Array, u: Array, x_next: Array, t: int) -> bool:
        return self.success(x_next)


class MountainCar(Valley):
    force: float
    gravity: float

    kind = "discrete"

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Numbers:
        return self.roll(x, (u - 1) * self.force, self.gravity)

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return -1.0


class ContinuousMountainCar(Valley):
    """The environment rounds its state to float32. This does not, so that it has derivatives."""

    power: float

    kind = "long"
    assumes = {"min_action": -1, "max_action": 1}

    def dynamics(self, x: Array, u: Array, w: Array, t: int) -> Numbers:
        return self.roll(x, u[0] * self.power, 0.0025)

    def reward(self, x: Array, u: Array, x_next: Array, t: int) -> float:
        return 100.0 * self.success(x_next) - 0.1 * u[0] ** 2
