"""A kernel for `done` that also adds a reward to each step that ends the episode."""

from functools import cache
from typing import Any

import numba
import numpy as np

from models.kernels.block import DONE, REWARD, SIGNATURE, Kernel, X, _call_address
from models.kernels.jit import callback


def with_end_reward(done: Kernel, reward: float) -> Kernel:
    data = np.array([done.function, done.data, np.float64(reward).view(np.int64)])
    return Kernel(_compiled().address, data.ctypes.data, (data, done), *done[3:5])


def _end(data: Any, memory: Any, width: int, n: int) -> int:
    function, its_data, _ = numba.carray(data, 3, np.int64)
    reward, block = numba.carray(data, 3, np.float64)[2], numba.carray(memory, (X, width))
    failed: int = _call_address(function, its_data, np.int64(block.ctypes.data), width, n)
    for i in range(n):
        block[REWARD, i] += reward if block[DONE, i] else 0.0
    return failed


@cache
def _compiled() -> Any:
    return callback(_end, SIGNATURE)
