"""Helpers for writing a task. Like any plain function, they are compiled along with it."""

import math
from collections.abc import Callable

import numpy as np

from tasks.settings import Array


def wrap(angle: float) -> float:
    """The same angle between -pi and pi."""
    return angle - 2 * math.pi * np.floor(angle / (2 * math.pi) + 0.5)


def vector(*coordinates: float) -> Array:
    """Like `np.array([...])`, but compiled code keeps it in registers."""
    return np.array(coordinates, dtype=np.float64)


def choice(w: float, n: int) -> int:
    """Turn one standard normal draw into one of 0 to n - 1, all equally likely."""
    return min(int(n * 0.5 * math.erfc(-w / math.sqrt(2.0))), n - 1)


def runge_kutta(rates: Callable[..., Array], x: Array, u: Array, dt: float) -> Array:
    """One classical fourth-order step of dx/dt = rates(x, u)."""
    k1 = rates(x, u)
    k2 = rates(x + dt / 2 * k1, u)
    k3 = rates(x + dt / 2 * k2, u)
    k4 = rates(x + dt * k3, u)
    return x + dt / 6 * (k1 + 2 * (k2 + k3) + k4)
