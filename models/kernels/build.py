"""Build the kernel for one of a task's functions, in the fastest style that agrees with Python."""

import re
import warnings
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaWarning

from models.kernels import columns
from models.kernels.block import (
    DONE,
    LIVE,
    REWARD,
    SIGNATURE,
    TIME,
    VALUE,
    Callback,
    Kernel,
    X,
    python_kernel,
)
from models.kernels.jit import ARITHMETIC
from models.kernels.translate import Layout, Translator, flatten
from tasks import Discrete, Task
from tasks.fingerprint import fingerprint
from tasks.settings import Array

FUNCTIONS = ("dynamics", "reward", "done", "final_reward", "tail")
LARGEST_STATE = 64  # that is kept in registers

_LOOP = """
def kernel(data, block, width, n):
    self = load(data)
    try:
        for i in range(n):
            write(block, width, i, function(self, {arguments}))
    except Exception:
        return 1
    return 0
"""


class SlowTaskWarning(UserWarning):
    """Part of a task runs as plain Python."""


class Span(NamedTuple):
    """Rows of a block; a size of None marks one row that holds an `int`."""

    first: int
    size: int | None


def spans(task: Task, name: str) -> tuple[tuple[Span, ...], Span]:
    """Where a function's arguments are in the block, and where its result goes."""
    nx, nu = task.size, task.actions.size
    x, x_next, t = Span(X, nx), Span(X + nx + nu, nx), Span(TIME, None)
    u = Span(X + nx, None if isinstance(task.actions, Discrete) else nu)
    w = Span(X + 2 * nx + nu, task.noise_size)
    return {
        "dynamics": ((x, u, w, t), x_next),
        "reward": ((x, u, x_next, t), Span(REWARD, 1)),
        "done": ((x, u, x_next, t), Span(DONE, 1)),
        "final_reward": ((x_next,), Span(VALUE, 1)),
        "tail": ((x_next,), Span(VALUE, 1)),
        "policy": ((x,), Span(u.first, nu)),
    }[name]


class Kernels:
    """A task's functions as kernels, each built when it is first asked for."""

    def __init__(
        self, task: Task, functions: tuple[str, ...] = FUNCTIONS, code: Any = None
    ) -> None:
        self.task = task
        self.layout, self.data = flatten(task, functions)
        self._code = fingerprint((code or type(task), Kernels))
        self.built: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.built:
            key = (self._code, self.layout, name, spans(self.task, name))
            if key not in _compiled:
                _compiled[key] = self._compile(name, key)
            if isinstance(result := _compiled[key], str):
                self.built[name] = self._interpreted(name)._replace(slow_because=result)
            else:
                self.built[name] = Kernel(
                    result.address, self.data.ctypes.data, self, compiled=True
                )
        return self.built[name]

    def _interpreted(self, name: str) -> Kernel:
        function, (inputs, output) = getattr(self.task, name), spans(self.task, name)
        rows = slice(output.first, output.first + (output.size or 1))

        def run(block: Array) -> None:
            for i in np.flatnonzero(block[LIVE]):
                column = block[:, i].copy()
                arguments = [int(column[a]) if n is None else column[a : a + n] for a, n in inputs]
                block[rows, i] = function(*arguments)

        return python_kernel(run, self._rows())

    def _rows(self) -> int:
        return X + 2 * self.task.size + self.task.actions.size + self.task.noise_size

    def _compile(self, name: str, key: Any) -> Any:
        """The compiled function, or the reason why there is none."""
        small = self.task.size + self.task.actions.size <= LARGEST_STATE
        for vectorised in (True, False) if small else (False,):
            try:
                with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                    translator = _translator(self._code, self.layout, vectorised)
                    kernel = _loop(self.task, name, translator, key)
            except Exception as error:  # Numba reports unsupported code in many ways
                reason = f"Numba cannot compile it ({_gist(error)})"
                continue
            if self._agrees(kernel, name):
                return kernel
            reason = "compiled, it gives other numbers (does it draw its own, or keep state?)"
        reason = f"{type(self.task).__name__}.{name} runs as plain Python, far slower: {reason}"
        warnings.warn(reason, SlowTaskWarning, stacklevel=2)
        return reason

    def _agrees(self, kernel: Any, name: str) -> bool:
        task, rng, n = self.task, np.random.default_rng(0), 3
        states = np.array([task.start(rng) for _ in range(n)], dtype=float).reshape(n, -1).T
        noise = rng.normal(size=(task.noise_size, n))
        ours = np.vstack([np.zeros((X, n)), states, task.actions.sample(rng, n).T, states, noise])
        ours[LIVE] = 1.0
        python = ours.copy()
        interpreted = self._interpreted(name)
        failed = Callback(kernel.address)(self.data.ctypes.data, ours.ctypes.data, n, n)
        with np.errstate(all="ignore"):
            if Callback(interpreted.function)(0, python.ctypes.data, n, n):
                return bool(failed) or not np.isfinite(ours).all()  # math.sqrt(-1) is NaN compiled
        return not failed and np.allclose(ours, python, rtol=1e-6, atol=1e-9, equal_nan=True)


_compiled: dict[Any, Any] = {}


@cache
def _translator(code: str, layout: Layout, vectorised: bool) -> Translator:
    return Translator(layout, vectorised)


def _loop(task: Task, name: str, translator: Translator, key: Any) -> Any:
    """The function in a loop over the columns, compiled, or else fetched from disk by its key."""
    inputs, output = spans(task, name)
    readers = [f"read{i}" for i in range(len(inputs))]
    scope = {
        r: columns.reader(*s, translator.vectorised) for r, s in zip(readers, inputs, strict=True)
    }
    scope |= {
        "__name__": __name__,
        "load": translator.loader(),
        "function": translator.function(getattr(type(task), name)),
        "write": columns.writer(output.first, output.size or 1),
    }
    arguments = ", ".join(f"{reader}(block, width, i)" for reader in readers)
    exec(compile(_LOOP.format(arguments=arguments), __file__, "exec"), scope)
    # The key covers all that is inlined, which Numba's own check of its cache would not.
    scope["kernel"].__qualname__ = f"{name}_{fingerprint((key, translator.vectorised))}"
    return numba.cfunc(SIGNATURE, cache=True, **ARITHMETIC)(scope["kernel"])


def _gist(error: Exception) -> str:
    """The innermost complaint in one of Numba's long messages, and where it arose."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    complaints = re.findall(r"(?:Error: )?Failed in nopython mode pipeline.*\n\s*(.+)", text)
    gist = (complaints or text.strip().splitlines() or [type(error).__name__])[-1]
    gist = re.sub(r" of type Self\d+.*| found for signature:", "", gist).strip()
    place = re.search(r'File "(?:.*[/\\])?(.+?)", line (\d+)', text)
    return gist[:140] + (f"; {place[1]}, line {place[2]}" if place else "")
