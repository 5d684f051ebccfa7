"""Run a task's function on symbols, and compile what it did to them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from models.kernels import elementary
from models.kernels.columns import Span, access
from models.kernels.library import as_symbols
from models.kernels.standins import StandIns
from models.kernels.symbols import Operation, Tape, Untraceable, where
from tasks import Task
from tasks.settings import Array

MOST_RUNS = 64  # each way through the function's branches takes two

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
# Any other operation is the NumPy function of its name.
_FUNCTIONS = {"sin": elementary.sin, "cos": elementary.cos, "exp": elementary.exp}


class Program(NamedTuple):
    """It holds no numbers, so a new mass compiles nothing."""

    operations: tuple[Operation, ...]
    results: tuple[tuple[int, int], ...]  # a row of the block, and the place of its value
    exact: tuple[bool, ...]  # for each operation


def trace(task: Task, name: str, inputs: tuple[Span, ...], output: Span) -> tuple[Program, Array]:
    """The function as straight-line arithmetic, and the constants in it."""
    try:
        return _trace(task, name, inputs, output, each_choice=False)
    except Exception:
        if not any(span.choices for span in inputs):
            raise
        return _trace(task, name, inputs, output, each_choice=True)  # the action may be a key


def _trace(
    task: Task, name: str, inputs: tuple[Span, ...], output: Span, each_choice: bool
) -> tuple[Program, Array]:
    tape, method = Tape(), getattr(task, name)
    function = StandIns(task, method.__func__)(method)

    def argument(first: int, size: int | None, choices: int) -> Any:
        if size is not None:
            rows = [tape.write("row", first + i, exact=bool(task.states)) for i in range(size)]
            return as_symbols(rows)
        whole = tape.write("row", first, exact=True)
        if choices and each_choice:
            return next((k for k in range(choices - 1) if whole == k), choices - 1)
        return whole

    def run() -> Array:
        result = function(*(argument(*span) for span in inputs))
        return np.asarray(result, object).reshape(output.size or 1)

    with np.errstate(all="ignore"):
        results = _every_way(run, tape, {}, iter(range(MOST_RUNS)))
    places = tuple(enumerate(map(tape.place, results), output.first))
    exact = tuple(symbol.exact for symbol in tape.operations.values())
    constants = np.array([*map(float.fromhex, tape.constants)])
    return Program(tuple(tape.operations), places, exact), constants


def _every_way(
    run: Callable[[], Any], tape: Tape, assumed: dict[int, bool], runs: Iterator[int]
) -> Any:
    """At a branch, run both ways and select between the results."""
    if next(runs, None) is None:
        raise Untraceable("it has too many branches")
    tape.assumed, tape.fork = assumed, None
    try:
        result = run()
    except Exception:  # of any kind, since NumPy may have put its own in the place of ours
        if tape.fork is None:
            raise
    if (condition := tape.fork) is None:
        return result
    yes, no = (_every_way(run, tape, assumed | {condition.place: v}, runs) for v in (True, False))
    return [where(condition, *pair) for pair in zip(yes, no, strict=True)]


def column_function(program: Program) -> Any:
    """A compiled (data, block, width, column) that runs the program on one column."""

    @intrinsic
    def run(typing: Any, data: Any, block: Any, width: Any, column: Any) -> Any:
        calls: dict[str, Any] = {}
        for name, *operands in program.operations:
            if name not in (*calls, *_INSTRUCTIONS, "row", "constant", "where"):
                function = typing.resolve_value_type(_FUNCTIONS.get(name) or getattr(np, name))
                arguments = (types.float64,) * len(operands)
                calls[name] = function, typing.resolve_function_type(function, arguments, {})

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (data, *cell), values = arguments, list[Any]()
            constants = builder.bitcast(data, ir.DoubleType().as_pointer())
            for (name, *operands), exact in zip(program.operations, program.exact, strict=True):
                if name == "row":
                    value = access(builder, cell, *operands)
                elif name == "constant":
                    value = builder.load(builder.gep(constants, [ir.IntType(64)(*operands)]))
                    value.set_metadata("invariant.load", builder.module.add_metadata([]))
                elif name == "where":
                    condition, yes, no = (values[i] for i in operands)
                    truth = builder.fcmp_unordered("!=", condition, condition.type(0))
                    value = builder.select(truth, yes, no)
                elif name in _INSTRUCTIONS:  # Numba gives its own flags to one that has none
                    instruction, flags = getattr(builder, _INSTRUCTIONS[name]), ["nsz"] * exact
                    value = instruction(*(values[i] for i in operands), flags=flags)
                else:
                    function = context.get_function(*calls[name])
                    value = function(builder, [values[i] for i in operands])
                    value = context.cast(builder, value, calls[name][1].return_type, types.float64)
                values.append(value)
            for row, place in program.results:
                access(builder, cell, row, values[place])
            return context.get_dummy_value()

        return types.none(data, block, width, column), emit

    return run
