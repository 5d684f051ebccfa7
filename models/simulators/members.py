"""A kernel that gives each particle its own version of a task's function."""

from functools import cache
from typing import Any

import numba
import numpy as np

from models.kernels.block import PARTICLE, SIGNATURE, Kernel, X, _call_address
from models.kernels.jit import callback


def by_particle(mean: Kernel, members: list[Kernel]) -> Kernel:
    """Particle p runs member p mod their number. The mean, and so derivatives, stay as they are."""
    if not members:
        return mean
    kernels = *members, mean
    table = np.array([len(members), *(address for kernel in kernels for address in kernel[:2])])
    return mean._replace(
        function=_compiled_dispatch().address, data=table.ctypes.data, owner=(table, kernels),
        compiled=all(kernel.compiled for kernel in kernels),
    )  # fmt: skip


def _dispatch(data: Any, block: Any, width: int, n: int) -> int:
    """One call for each run of columns that belong to the same particle."""
    members = numba.carray(data, 1, np.int64)[0]
    table = numba.carray(data, 3 + 2 * members, np.int64)
    rows = numba.carray(block, (X, width))
    particles, first = rows[PARTICLE], 0
    while first < n:
        last = first + 1
        while last < n and particles[last] == particles[first]:
            last += 1
        k = 1 + 2 * (members if particles[first] < 0 else int(particles[first]) % members)
        start = np.int64(rows.ctypes.data) + 8 * first
        failed: int = _call_address(table[k], table[k + 1], start, width, last - first)
        if failed:
            return failed
        first = last
    return 0


@cache
def _compiled_dispatch() -> Any:
    return callback(_dispatch, SIGNATURE)
