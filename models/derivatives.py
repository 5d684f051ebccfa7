"""Finite differences along a whole path at once: column t of the block is time step t.

z = (x, u) has n coordinates. No action outside its limits is ever evaluated.
"""

from typing import Any

from models.kernels.block import REWARD, Simulator, X, call, copy, score
from models.kernels.jit import called, compiled, inline
from models.rollouts import wrapped
from tasks.settings import Array

# Relative steps that balance rounding against truncation, for first and second derivatives.
SLOPE_STEP = 2.0**-17
CURVATURE_STEP = 2.0**-13


@inline
def _move(row: Array, centre: Array, h: Array, sign: float, low: float, high: float) -> None:
    for t in range(len(row)):
        row[t] = min(max(centre[t] + sign * h[t], low), high)


@compiled
def jacobians(
    sim: Simulator,
    block: Array,  # holds the path
    low: Array,  # [n], infinite for states
    high: Array,
    is_angle: Array,  # [nx]
    scratch: Array,  # [nx + 3, T]
    F: Array,  # [nx, n, T], filled with d(next state) / dz
) -> None:
    T = block.shape[1]
    centre, h, scale, below = scratch[0], scratch[1], scratch[2], scratch[3:]
    for j in range(sim.nx + sim.nu):
        z = block[X + j]
        for t in range(T):
            centre[t], h[t] = z[t], SLOPE_STEP * max(1.0, abs(z[t]))
        _move(z, centre, h, -1.0, low[j], high[j])
        call(sim.dynamics, sim.dynamics_data, block, T)
        copy(scale, z, T)
        for i in range(sim.nx):
            copy(below[i], block[sim.next + i], T)
        _move(z, centre, h, 1.0, low[j], high[j])
        call(sim.dynamics, sim.dynamics_data, block, T)
        for t in range(T):
            scale[t] = 1 / (z[t] - scale[t]) if z[t] > scale[t] else 0.0
        for i in range(sim.nx):
            slope, up, down, angle = F[i, j], block[sim.next + i], below[i], is_angle[i]
            for t in range(T):
                change = up[t] - down[t]
                slope[t] = (wrapped(change) if angle else change) * scale[t]
        copy(z, centre, T)


@compiled
def cost_derivatives(
    sim: Simulator,
    block: Array,  # holds the path, next states included
    low: Array,
    high: Array,
    F: Array,  # [nx, n, T]
    scratch: Array,  # [5, n, T]
    g: Array,  # [n, T], filled with the gradient of the cost, which is minus the reward
    H: Array,  # [n, n, T], filled with its Hessian
) -> None:
    """The reward reads the next state too, so each probe moves that along F."""
    n, T = g.shape
    centre, shift, h, ahead, centre_next = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    for i in range(sim.nx):
        copy(centre_next[i], block[sim.next + i], T)
    for j in range(n):  # step back from the limits, far enough to probe on both sides
        z, least, most = block[X + j], low[j], high[j]
        for t in range(T):
            h[j, t] = min(CURVATURE_STEP * max(1.0, abs(z[t])), (most - least) / 2)
            centre[j, t] = min(max(z[t], least + h[j, t]), most - h[j, t])
            shift[j, t] = centre[j, t] - z[t]
        copy(z, centre[j], T)
        for i in range(sim.nx if j >= sim.nx else 0):
            for t in range(T):
                centre_next[i, t] += F[i, j, t] * shift[j, t]

    reward, here = block[REWARD], centre_next[n - 1]  # a row that the next state leaves free
    probing = sim, block, low, high, F, centre, centre_next, h
    _probe(probing, 0, 0.0, 0, 0.0)
    copy(here, reward, T)
    for j in range(n):
        _probe(probing, j, 1.0, j, 0.0)
        copy(ahead[j], reward, T)
        _probe(probing, j, -1.0, j, 0.0)
        for t in range(T):
            inverse = 1 / h[j, t] if h[j, t] else 0.0
            g[j, t] = (reward[t] - ahead[j, t]) * inverse / 2
            H[j, j, t] = (2 * here[t] - ahead[j, t] - reward[t]) * inverse**2
        for k in range(j):
            _probe(probing, j, 1.0, k, 1.0)
            for t in range(T):
                area = h[j, t] * h[k, t]
                twist = ahead[j, t] + ahead[k, t] - reward[t] - here[t]
                H[j, k, t] = twist / area if area else 0.0
            copy(H[k, j], H[j, k], T)
    for j in range(n):  # carry the gradient from the shifted centre back to the path
        for k in range(sim.nx, n):
            for t in range(T):
                g[j, t] -= H[j, k, t] * shift[k, t]


@called
def _probe(probing: tuple[Any, ...], j: int, along_j: float, k: int, along_k: float) -> None:
    """Score the path moved by so many steps along coordinates j and k."""
    sim, block, low, high, F, centre, centre_next, h = probing
    T = block.shape[1]
    _move(block[X + k], centre[k], h[k], along_k, low[k], high[k])
    _move(block[X + j], centre[j], h[j], along_j, low[j], high[j])
    for i in range(sim.nx):
        row = block[sim.next + i]
        for t in range(T):
            row[t] = (
                centre_next[i, t] + along_j * F[i, j, t] * h[j, t] + along_k * F[i, k, t] * h[k, t]
            )
    score(sim, block, T)
    copy(block[X + j], centre[j], T)
    copy(block[X + k], centre[k], T)
