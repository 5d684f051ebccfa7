"""Second derivatives of the dynamics, as differences of Jacobians."""

import numpy as np

from models.derivatives import CURVATURE_STEP
from models.dynamics import Dynamics
from tasks.settings import Array


def hessians(dynamics: Dynamics, x: Array, u: Array, t: Array) -> Array:
    """[T, nx, n, n] at x [T, nx] and u [T, nu]. No action outside its limits is evaluated."""
    z, (T, nx), space = np.hstack([x, u]), x.shape, dynamics.task.actions
    n = z.shape[1]
    steps = np.eye(n)[:, None] * CURVATURE_STEP * np.maximum(1.0, np.abs(z))
    probes = np.array([z + steps, z - steps])  # [2, n, T, n]
    probes[..., nx:] = space.clip(probes[..., nx:])
    widths = (probes[0] - probes[1]).sum(axis=-1)
    flat = probes.reshape(-1, n)
    F = dynamics.linearise(flat[:, :nx], flat[:, nx:], np.tile(t, 2 * n)).reshape(nx, n, 2, n, T)
    F_zz = np.moveaxis((F[:, :, 0] - F[:, :, 1]) / np.where(widths > 0, widths, np.inf), -1, 0)
    return np.ascontiguousarray((F_zz + F_zz.mT) / 2)
