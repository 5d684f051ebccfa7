"""The tasks for array libraries (`xp` is jax.numpy or torch), with one array per coordinate.

A step gives the next state and the reward.
"""

from math import pi
from typing import Any

LIMITS = {"pendulum": 2.0, "cartpole": 3.0}


def pendulum(xp: Any, x: Any, u: Any) -> tuple[Any, Any]:
    angle, speed = x
    upright = angle - 2 * pi * xp.floor(angle / (2 * pi) + 0.5)
    reward = -(upright**2 + 0.1 * speed**2 + 0.001 * u**2)
    speed = xp.clip(speed + (15 * xp.sin(angle) + 3 * u) * 0.05, -8.0, 8.0)
    return (angle + speed * 0.05, speed), reward


def cartpole(xp: Any, x: Any, u: Any) -> tuple[Any, Any]:
    lever, dt = 5.01859 * 0.3, 0.02
    a, c = 10.47198 + 5.01859, 0.18875 + lever * 0.3

    def rates(x: Any) -> Any:
        _, angle, speed, spin = x
        sine, b = xp.sin(angle), lever * xp.cos(angle)
        force, torque = 100 * u - speed - lever * sine * spin**2, -spin - lever * 9.81 * sine
        scale = 1 / (a * c - b * b)
        return speed, spin, scale * (c * force + b * torque), scale * (b * force + a * torque)

    def moved(x: Any, k: Any, h: float) -> Any:
        return tuple(xi + h * ki for xi, ki in zip(x, k, strict=True))

    for _ in range(2):
        k1 = rates(x)
        k2 = rates(moved(x, k1, dt / 2))
        k3 = rates(moved(x, k2, dt / 2))
        k4 = rates(moved(x, k3, dt))
        x = moved(
            x, [p + 2 * (q + r) + s for p, q, r, s in zip(k1, k2, k3, k4, strict=True)], dt / 6
        )
    return x, cartpole_reward(xp, x[0], x[1], u)


def cartpole_reward(xp: Any, position: Any, angle: Any, u: Any) -> Any:
    tip_error = (position - 0.6 * xp.sin(angle)) ** 2 + (0.6 * xp.cos(angle) + 0.6) ** 2
    return xp.exp(-tip_error / 0.36) - 0.01 * u**2
