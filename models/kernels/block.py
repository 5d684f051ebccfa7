"""The block: many transitions side by side, one per column, and the kernels that step it.

A kernel is a function pointer `(data, block, width, n) -> failed` that works on the first n
columns. Rollouts, derivatives and trees see only pointers, so they compile once for all tasks.
"""

import ctypes
import threading
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from models.dynamics import MEAN
from models.kernels.jit import allocating, inline
from tasks import InputError
from tasks.settings import Array

# The first rows of a block. The state, action, next state and noise follow from row X.
TIME, PARTICLE, LIVE, REWARD, DONE, VALUE, X = range(7)

SIGNATURE = types.int64(types.voidptr, types.CPointer(types.float64), types.int64, types.int64)
Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
RAISED_IN_PYTHON = 2  # a compiled kernel that fails gives 1
_last = threading.local()


class Kernel(NamedTuple):
    """A function's address, its data's address, and whatever keeps the two alive."""

    function: int = 0
    data: int = 0
    owner: Any = None
    slow_because: str = ""
    compiled: bool = False  # so that several threads may call it at once
    python: Any = None  # for a task's function that was compiled, the kernel of its plain Python
    program: Any = None  # and what was compiled, from which its derivatives follow
    parameters: Array = np.empty(0)  # the settings that the program reads, if it is a template's
    single_precision: bool = False


class Simulator(NamedTuple):
    """What compiled code knows of a model: its sizes, its rows, and its kernels' addresses."""

    stop: int  # the end of the planning window
    steps: int  # the end of the episode
    nx: int
    nu: int
    nw: int
    u: int  # the first row of the action, of the next state and of the noise
    next: int
    w: int
    dynamics: int  # each kernel is its address, or 0 if the task has none, and that of its data
    dynamics_data: int
    reward: int
    reward_data: int
    done: int
    done_data: int
    final_reward: int
    final_data: int
    penalty: int  # for breaking constraints, where it is wanted
    penalty_data: int
    tail: int
    tail_data: int

    @property
    def rows(self) -> int:
        return self.w + self.nw


# Numba takes a microsecond to recognise a named tuple, so calls from Python pass `sim[:]`.
Plain = tuple[Any, ...]


class KernelError(RuntimeError):
    """A compiled kernel failed."""


class _Relayed(Exception):
    """No exception can cross a function pointer, so raising this fetches a Python kernel's."""

    def __new__(cls) -> Any:
        raise _last.error  # with its own traceback


def python_kernel(function: Callable[[Array], None], rows: int) -> Kernel:
    """Put a Python function of a block behind a pointer."""

    def callback(data: int, address: int, width: int, n: int) -> int:
        try:
            memory = (ctypes.c_double * ((rows - 1) * width + n)).from_address(address)
            function(np.ndarray((rows, n), buffer=memoryview(memory), strides=(8 * width, 8)))
        except BaseException as error:
            _last.error = error
            return RAISED_IN_PYTHON
        return 0

    pointer = Callback(callback)
    return Kernel(ctypes.cast(pointer, ctypes.c_void_p).value or 0, 0, pointer)


@intrinsic
def _call_address(typing: Any, function: Any, data: Any, block: Any, width: Any, n: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 4).as_pointer())
        return builder.call(pointer, arguments[1:])

    return types.int64(*[types.int64] * 5), emit


@inline
def call(function: int, data: int, block: Array, n: int, first: int = 0) -> None:
    """Run a kernel on the columns from `first` up to `n`."""
    failed = _call_address(function, data, block.ctypes.data + 8 * first, block.shape[1], n - first)
    if failed:
        if failed == RAISED_IN_PYTHON:
            raise _Relayed()
        raise KernelError("the model was asked about a state or an action that it does not have")


@inline
def score(sim: Simulator, block: Array, n: int, first: int = 0) -> None:
    """Fill the REWARD and DONE rows. Final rewards and tails join the step that earns them."""
    if sim.reward:
        call(sim.reward, sim.reward_data, block, n, first)
    if sim.done:
        call(sim.done, sim.done_data, block, n, first)
        for i in range(np.uint64(first), np.uint64(n)):  # if `done` has no value, nor has the step
            block[REWARD, i] = np.nan if np.isnan(block[DONE, i]) else block[REWARD, i]
    if sim.penalty:
        call(sim.penalty, sim.penalty_data, block, n, first)
        for i in range(np.uint64(first), np.uint64(n)):
            block[REWARD, i] -= block[VALUE, i]
    if sim.final_reward:
        _add_value(sim.final_reward, sim.final_data, block, first, n, sim.steps, True)
    if sim.tail:
        _add_value(sim.tail, sim.tail_data, block, first, n, sim.stop, False)


@inline
def _add_value(
    function: int, data: int, block: Array, first: int, n: int, end: int, if_done: bool
) -> None:
    earner = n
    for i in range(np.uint64(first), np.uint64(n)):
        earner = min(earner, int(np.int64(i)) if _earns(block, i, end, if_done) else n)
    if earner < n:
        call(function, data, block, n, earner)
        for i in range(np.uint64(earner), np.uint64(n)):
            block[REWARD, i] += block[VALUE, i] if _earns(block, i, end, if_done) else 0.0


@inline
def _earns(block: Array, i: int, end: int, if_done: bool) -> bool:
    last = block[TIME, i] + 1 == end
    return if_done if block[DONE, i] else last


@inline
def step(sim: Simulator, block: Array, n: int) -> None:
    """One transition in each column: fill the next state, the reward and DONE."""
    call(sim.dynamics, sim.dynamics_data, block, n)
    score(sim, block, n)


@inline
def fill(row: Array, value: float, n: int) -> None:
    for i in range(n):
        row[i] = value


@inline
def copy(target: Array, source: Array, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inline
def clear(sim: Simulator, block: Array) -> None:
    """Make every column live, and the noise-free mean."""
    n = block.shape[1]
    for row in range(X):
        fill(block[row], 1.0 if row == LIVE else MEAN if row == PARTICLE else 0.0, n)
    for j in range(sim.nw):
        fill(block[sim.w + j], 0.0, n)


@inline
def put(block: Array, first: int, values: Array) -> None:
    """Values [n, size] into so many rows."""
    for j in range(values.shape[1]):
        row = block[first + j]
        for i in range(len(row)):
            row[i] = values[i, j]


@inline
def load(block: Array, nx: int, nu: int, x: Array, u: Array, x_next: Array, t: Array) -> None:
    """One column for each row of x [N, nx], u [N, nu] and t [N], or [1] for all."""
    n = len(x)
    if not (x.shape == x_next.shape == (n, nx) and u.shape == (n, nu) and len(t) in (1, n)):
        raise InputError("give states as (N, nx), actions as (N, nu), and one time or N")
    put(block, X, x)
    put(block, X + nx, u)
    put(block, X + nx + nu, x_next)
    for i in range(n):
        block[TIME, i] = t[i * (len(t) > 1)]


def tidy(*parts: Any) -> Plain:
    """Arrays of the one type that compiled code takes, so that it is compiled once."""
    return tuple(map(np.ascontiguousarray, parts, repeat(float)))


@allocating
def _new_block(plain: Plain, path: Plain) -> Array:
    sim = Simulator(*plain)
    block = np.empty((sim.w + sim.nw, len(path[0])))
    clear(sim, block)
    load(block, sim.nx, sim.nu, *path)
    return block


def new_block(sim: Simulator, x: Array, u: Array, x_next: Array, t: int | Array) -> Array:
    """Live columns of the noise-free mean, holding these transitions."""
    return _new_block(sim[:], tidy(x, u, x_next, t))


@allocating
def last_rows(kernel: Plain, steps: Plain, extra: Array, value: int) -> Array:
    """[count, N]: the last rows of a block, as a kernel fills them from (x, u, x_next, t).

    It may also read `extra` [N, any] in the rows before them, and `value` in the VALUE row.
    """
    function, data, nx, nu, count = kernel
    first = X + 2 * nx + nu
    block = np.empty((first + count + extra.shape[1], len(steps[0])))
    load(block, nx, nu, *steps)
    put(block, first, extra)
    first += extra.shape[1]
    block[LIVE], block[VALUE] = 1.0, value
    call(function, data, block, block.shape[1])
    return block[first : first + count]
