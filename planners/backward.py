"""The backward pass that LQR and iLQR share: dynamic programming on quadratics.

With z = (x, u), a step has dynamics x' = F z + c and cost 1/2 z'Hz + g'z. The cost-to-go is
1/2 x'Px + p'x from a state, and 1/2 z'Qz + q'z from a state and action. The law is u = k - K x.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from models.dynamics import Expansion
from models.kernels.jit import compiled, inline
from planners import boxqp
from tasks.settings import Array

UNROLLED_UP_TO = 16  # nx + nu; such short loops run several times faster with their sizes fixed


class Law(NamedTuple):
    K: Array  # [T, nu, nx]
    k: Array  # [T, nu]
    P: Array  # [T + 1, nx, nx]
    p: Array  # [T + 1, nx]
    Q: Array  # [T, n, n]
    q: Array  # [T, n]
    change: Array  # [2]: a step of length a changes the cost by a change[0] + a^2 change[1]


@inline
def q_function(
    nx: int, n: int, e: Expansion, c: Array, law: Law, t: int, F: Array, PF: Array
) -> None:
    """Q = H + F'PF and q = g + F'(p + Pc), with the next step's P and p."""
    P, p, Q, q = law.P[t + 1], law.p[t + 1], law.Q[t], law.q[t]
    for j in range(n):
        q[j] = e.g[j, t]
        for i in range(nx):
            F[i, j], PF[i, j] = e.F[i, j, t], 0.0
        for i in range(n):
            Q[j, i] = e.H[j, i, t]
    for i in range(nx):
        slope = p[i]
        for m in range(nx):
            slope += P[i, m] * c[t, m]
            for j in range(n):
                PF[i, j] += P[i, m] * F[m, j]
        for j in range(n):
            q[j] += F[i, j] * slope
    for i in range(n):
        for m in range(nx):
            for j in range(n):
                Q[i, j] += F[m, i] * PF[m, j]


@inline
def add_curvature(nx: int, n: int, F_zz: Array, law: Law, t: int) -> None:
    """DDP's one extra term: the dynamics' second derivatives, weighted by the next step's p."""
    for m in range(nx):
        for i in range(n):
            for j in range(n):
                law.Q[t, i, j] += law.p[t + 1, m] * F_zz[t, m, i, j]


@inline
def gains(
    nx: int, nu: int, law: Law, t: int, mu: float, low: Array, high: Array, work: tuple[Array, ...]
) -> bool:
    """k minimises Q within the limits; K = (Quu + mu I)^-1 Qux, but 0 where a limit holds."""
    Quu, free, L, scratch = work
    Q, K = law.Q[t], law.K[t]
    for i in range(nu):
        for j in range(nu):
            Quu[i, j] = Q[nx + i, nx + j] + (mu if i == j else 0.0)
        for j in range(nx):
            K[i, j] = Q[nx + i, j]
    if not boxqp.minimise(nu, Quu, law.q[t, nx:], low[t], high[t], law.k[t], free, L, scratch):
        return False
    boxqp.solve(nu, nx, L, K)
    return True


@inline
def value(nx: int, nu: int, law: Law, t: int, mu: float) -> None:
    """Put u = k - K x into Q. The mu terms take the regulariser back out of the cost-to-go."""
    K, k, P, p, Q, q = law.K[t], law.k[t], law.P[t], law.p[t], law.Q[t], law.q[t]
    for i in range(nx):
        p[i] = q[i]
        for j in range(nx):
            P[i, j] = Q[i, j]
    for a in range(nu):
        for i in range(nx):
            pull = Q[nx + a, i] + mu * K[a, i]
            p[i] += pull * k[a]
            for j in range(nx):
                P[i, j] -= pull * K[a, j]
        law.change[0] += k[a] * q[nx + a]
        for b in range(nu):
            law.change[1] += k[a] * Q[nx + a, nx + b] * k[b] / 2
    for i in range(nx):  # rounding would otherwise grow into an asymmetric P
        for j in range(i):
            P[i, j] = P[j, i]


@cache
def _sweep(fixed_nx: int, fixed_nu: int) -> Callable[..., int]:
    def sweep(
        e: Expansion,
        c: Array,
        F_zz: Array,
        mu: float,
        low: Array,
        high: Array,
        law: Law,
        work: tuple[Array, ...],
    ) -> int:
        nx, nu = fixed_nx or law.K.shape[2], fixed_nu or law.K.shape[1]
        for t in range(len(law.K) - 1, -1, -1):
            q_function(nx, nx + nu, e, c, law, t, work[0], work[1])
            if len(F_zz):
                add_curvature(nx, nx + nu, F_zz, law, t)
            if not gains(nx, nu, law, t, mu, low, high, work[2:]):
                return t
            value(nx, nu, law, t, mu)
        return -1

    sweep.__qualname__ += f"_{fixed_nx}_{fixed_nu}"
    return compiled(sweep)


def backward_pass(
    expansion: Expansion,
    *,
    c: Array | None = None,  # [T, nx]
    F_zz: Array | None = None,  # [T, nx, n, n]
    final: tuple[Array, Array] | None = None,  # P and p after the last step
    mu: float = 0.0,
    limits: tuple[Array, Array] | None = None,  # on k, each [T, nu]
    unroll: bool = True,  # worth a second of compiling where the sizes come again and again
) -> Law | None:
    """The best law, or None if Quu + mu I is not positive definite at some step."""
    nx, n, T = expansion.F.shape
    nu, empty = n - nx, np.empty
    law = Law(
        empty((T, nu, nx)), empty((T, nu)), empty((T + 1, nx, nx)), empty((T + 1, nx)),
        empty((T, n, n)), empty((T, n)), np.zeros(2),
    )  # fmt: skip
    law.P[T], law.p[T] = final or (0.0, 0.0)
    low, high = limits or (np.full((T, nu), -np.inf), np.full((T, nu), np.inf))
    work = (
        empty((nx, n)),
        empty((nx, n)),
        empty((nu, nu)),
        empty(nu, bool),
        empty((nu, nu)),
        empty((nu, 1)),
    )
    sweep = _sweep(nx, nu) if unroll and n <= UNROLLED_UP_TO else _sweep(0, 0)
    c, F_zz = np.zeros((T, nx)) if c is None else c, empty((0, nx, n, n)) if F_zz is None else F_zz
    failed_at = sweep(expansion, c, F_zz, mu, low, high, law, work)
    return law if failed_at < 0 else None
