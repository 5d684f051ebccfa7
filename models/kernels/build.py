"""The kernels for a task's functions: traced and compiled, or else the Python itself.

A function is traced again whenever it is bound, so a kernel never outlives an edit. A compiled
kernel hands a column to the Python wherever its program cannot give Python's answer.
"""

import dis
import hashlib
import re
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from models.kernels.backend.loops import MachineCode, machine_code
from models.kernels.block import DONE, LIVE, REWARD, TIME, VALUE, Kernel, X, python_kernel
from models.kernels.ending import with_end_reward
from models.kernels.graph import Cell, both, truth, where
from models.kernels.program import Program, Recording
from models.kernels.tracer.library import Function
from models.kernels.tracer.paths import Trace, Untraceable, current
from models.kernels.tracer.proxies import Proxies
from models.kernels.tracer.statements import Raised, rejoined
from models.kernels.tracer.values import Traced, lift, objects
from tasks import Discrete, Task
from tasks.constraints import Constraints
from tasks.errors import explain
from tasks.gym import BlackBox
from tasks.settings import Array
from tasks.spaces import Space

FUNCTIONS = ("dynamics", "reward", "done", "final_reward", "tail")
LONGEST_PROGRAM = 40_000  # operations; beyond this, compiling takes longer than it saves
MOST_DEFERRED = 10_000  # columns, before the user is told why a compiled task is slow
reused: ContextVar[Callable[..., Kernel] | None] = ContextVar("reused", default=None)  # `Templates`


class SlowTaskWarning(UserWarning):
    """Part of a task runs as plain Python."""


class Span(NamedTuple):
    """Rows of a block; a size of None marks one row that holds an `int`."""

    first: int
    size: int | None

    @property
    def rows(self) -> range:
        return range(self.first, self.first + (1 if self.size is None else self.size))


class Signature(NamedTuple):
    """Where a function's arguments are in the block, and where its result goes."""

    inputs: tuple[Span, ...]
    output: Span

    @classmethod
    def of(cls, name: str, nx: int, actions: Space, nw: int = 0) -> "Signature":
        nu = actions.size
        x, x_next, t = Span(X, nx), Span(X + nx + nu, nx), Span(TIME, None)
        u, w = (
            Span(X + nx, None if isinstance(actions, Discrete) else nu),
            Span(X + 2 * nx + nu, nw),
        )
        return {
            "dynamics": cls((x, u, w, t), x_next),
            "reward": cls((x, u, x_next, t), Span(REWARD, 1)),
            "done": cls((x, u, x_next, t), Span(DONE, 1)),
            "final_reward": cls((x_next,), Span(VALUE, 1)),
            "tail": cls((x_next,), Span(VALUE, 1)),
            "constraints": cls((x, u, x_next, t), w),
            "penalty": cls((x, u, x_next, t), Span(VALUE, 1)),
            "policy": cls((x,), Span(u.first, nu)),
        }[name]


def _function(
    task: Task, name: str, constraints: Constraints | None = None
) -> tuple[Callable[..., Any], Signature]:
    if name not in ("constraints", "penalty"):
        return getattr(task, name), Signature.of(name, task.size, task.actions, task.noise_size)
    if not (constraints and constraints.task is task):
        constraints = Constraints(task)
    signature = Signature.of(name, task.size, task.actions, sum(constraints.sizes))
    return constraints.values if name == "constraints" else constraints.step_penalty, signature


def task_kernel(task: Any, name: str, constraints: Constraints | None = None) -> Kernel:
    """Give the task's `constraints` if they are at hand, to save making them."""
    build = partial(from_template, task) if (from_template := reused.get()) else kernel
    if not (isinstance(task, BlackBox) or hasattr(type(task), "fitted_model")):  # `LearnedTask`
        return build(*_function(task, name, constraints), f"{type(task).__name__}.{name}")
    if hasattr(function := task.function(name), "kernel"):  # a network
        made: Kernel = function.kernel()
    else:
        made = build(*_function(task, name, constraints), f"the {name} of {task.label}")
    return with_end_reward(made, task.end_reward) if name == "done" and task.end_reward else made


def policy_kernel(policy: Callable[[Array], Any], nx: int, actions: Space) -> Kernel:
    return kernel(policy, Signature.of("policy", nx, actions), "the playout policy")


def program_digest(task: Task) -> str:
    """Changes with any change in the behaviour of those of the task's functions that compile."""
    digest = hashlib.sha256()
    for name in [*filter(task.defines, FUNCTIONS), *["constraints"] * bool(Constraints.of(task))]:
        with suppress(Untraceable):
            program, data = trace(*_function(task, name))
            digest.update(repr((name, program)).encode() + data.tobytes())
    return digest.hexdigest()[:16]


def kernel(function: Callable[..., Any], signature: Signature, name: str) -> Kernel:
    try:
        program, data = trace(function, signature)
    except Untraceable as reason:
        message = f"{name} runs as plain Python, far slower, because {reason}"
        _warn_once(message)
        return interpreted(function, signature)._replace(slow_because=message)
    code = machine_code(program, tuple(signature.output.rows))
    recording = Recording(program, data.tobytes())
    return compiled_kernel(function, signature, name, recording, code, np.empty(0))


def compiled_kernel(
    function: Callable[..., Any], signature: Signature, name: str, recording: Recording,
    code: MachineCode, parameters: Array,
) -> Kernel:  # fmt: skip
    python = interpreted(function, signature, f"{name} often leaves its compiled code for Python")
    found = code.kernel(np.frombuffer(recording.data), parameters, python.function)
    return found._replace(python=python, program=recording)


def package_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def trace(
    function: Callable[..., Any], signature: Signature, proxies: Proxies | None = None
) -> tuple[Program, Array]:
    """The program's first result says whether to defer to Python."""
    state = Trace()
    graph, token = state.graph, current.set(state)

    def run() -> tuple[Traced, ...]:
        arguments = [
            Traced(graph.row(span.first), int)
            if span.size is None
            else Traced(objects([*map(graph.row, span.rows)]), np.float64)
            for span in signature.inputs
        ]
        cells = objects(lift(proxy(*arguments)).cells).reshape(len(signature.output.rows))
        return tuple(Traced(cell, float) for cell in cells)

    try:
        proxy = (proxies or Proxies(package_of(function)))(function)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results: list[Cell] = [value.cells for value in rejoined(Function(run))]
        if state.deferred == 1.0:
            raise Raised
    except Exception as error:
        cause = state.error if isinstance(error, Raised) else error
        raise Untraceable(f"tracing it gives {explain(cause or error)}") from error
    finally:
        current.reset(token)
    deferred = both(state.deferred, truth(graph.row(LIVE)))
    results = [where(state.undefined, np.nan, cell) for cell in results]
    program, data = Program.of(graph, [deferred, *results])
    if len(program.operations) - program.constants > LONGEST_PROGRAM:
        raise Untraceable("it is too long")
    return program, data


def interpreted(function: Callable[..., Any], signature: Signature, if_often: str = "") -> Kernel:
    inputs, output, calls = *signature, 0

    def run(block: Array) -> None:
        nonlocal calls
        if (calls := calls + 1) == MOST_DEFERRED and if_often:
            _warn_once(if_often)
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(block[LIVE]):
                column = block[:, i].copy()
                arguments = [int(column[a]) if n is None else column[a : a + n] for a, n in inputs]
                block[output.first : output.rows.stop, i] = _value(function, arguments)

    return python_kernel(run, max(span.rows.stop for span in (*inputs, output, Span(X, 0))))


def _value(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """A rollout that meets an arithmetic error has no return, as if NumPy had given NaN."""
    try:
        value = np.asarray(function(*arguments))
        return np.nan if value.dtype.kind == "c" else value.astype(float).reshape(-1)
    except (ArithmeticError, ValueError) as error:
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        on_purpose = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
        arithmetic = isinstance(error, ArithmeticError) or _DOMAIN_ERROR.match(str(error))
        if isinstance(error, np.linalg.LinAlgError) or (arithmetic and not on_purpose):
            return np.nan
        raise


# How `math` and `int` word it, in every version of Python.
_DOMAIN_ERROR = re.compile("math domain|expected .*(input|value|in range)|cannot convert float")
_said: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        warnings.warn(message, SlowTaskWarning, stacklevel=3)
