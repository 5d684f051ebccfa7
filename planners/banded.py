"""Collocation's quadratic subproblem, as one banded linear system."""

import numpy as np
from scipy.linalg import solve_banded

from models.dynamics import Expansion
from tasks.settings import Array

STIFFNESS = 1e9  # of the spring that holds an action at a limit, against its own curvature


def newton_step(
    expansion: Expansion, defects: Array, limits: tuple[Array, Array], mu: float
) -> tuple[Array, Array, Array]:
    """Changes of state [T + 1, nx] and action [T, nu], and the constraints' multipliers [T, nx].

    The unknowns of step t are its multiplier, dx and du, in that order. Its constraint is
    dx[t] = F[t - 1] (dx, du)[t - 1] + defects[t - 1], and dx[0] = 0.
    """
    F, g, H = (np.where(np.isfinite(part), part, 0.0).T for part in expansion)
    F = F.mT
    T, nx, n = F.shape
    curvatures, axes = np.linalg.eigh(H)
    H = (axes * (np.abs(curvatures) + mu + 1e-9)[:, None]) @ axes.mT

    size, reach = nx + n, nx + n - 1
    multiplier = size * np.arange(T)[:, None] + np.arange(nx)
    z = size * np.arange(T)[:, None] + nx + np.arange(n)
    band, right = np.zeros((2 * reach + 1, T * size)), np.zeros(T * size)

    def put(rows: Array, columns: Array, values: Array | float) -> None:
        band[reach + rows - columns, columns] = band[reach + columns - rows, rows] = values

    put(z[:, :, None], z[:, None, :], H)
    put(multiplier, z[:, :nx], 1.0)
    put(multiplier[1:, :, None], z[:-1, None, :], -F[:-1])
    right[z], right[multiplier[1:]] = -g, defects[:-1]

    # An action past a limit is tied to it, until the set of such actions settles.
    u, (low, high) = z[:, nx:], limits
    curvature, slope = band[reach, u], right[u]
    tie = np.where((low == 0) & (slope < 0), low, np.where((high == 0) & (slope > 0), high, np.nan))
    for _ in range(10):
        spring = np.where(np.isnan(tie), 0.0, STIFFNESS * (curvature + 1))
        band[reach, u], right[u] = (
            curvature + spring,
            slope + np.where(spring > 0, spring * tie, 0.0),
        )
        solution = solve_banded((reach, reach), band, right, check_finite=False)
        du, before = solution[u], tie
        tie = np.where(du <= low, low, np.where(du >= high, high, np.nan))
        if np.array_equal(tie, before, equal_nan=True):
            break
    du = np.clip(du, low, high)
    last = F[-1] @ np.append(solution[z[-1, :nx]], du[-1]) + defects[-1]
    dx = np.vstack([np.zeros(nx), solution[z[1:, :nx]], last])
    return dx, du, np.vstack([solution[multiplier[1:]], np.zeros(nx)])
