"""A traced or translated function in a loop over a block's columns, compiled or read from disk."""

from functools import cache
from typing import Any, NamedTuple

import numba

from models.kernels import columns
from models.kernels.block import SIGNATURE
from models.kernels.columns import Span
from models.kernels.jit import ARITHMETIC
from models.kernels.trace import Program, column_function
from models.kernels.translate import Layout, Translator
from tasks.fingerprint import fingerprint

_LOOP = """
def kernel(data, block, width, n):
    self = {load}
    try:
        for i in range(n):
            {body}
    except Exception:
        return 1
    return 0
"""


class Source(NamedTuple):
    """All that a translated kernel depends on."""

    code: str  # a fingerprint of the task's class
    layout: Layout
    name: str
    inputs: tuple[Span, ...]
    output: Span


@cache
def traced(program: Program) -> Any:
    scope = {"function": column_function(program)}
    return _compiled("data", "function(self, block, width, i)", scope, (program, Translator))


def translated(function: Any, source: Source, vectors: bool) -> Any:
    if (key := (source, vectors)) not in _translated:
        translator = _translator(source.code, source.layout, vectors)
        scope = {f"read{k}": columns.reader(span, vectors) for k, span in enumerate(source.inputs)}
        arguments = ", ".join(f"{reader}(block, width, i)" for reader in scope)
        scope["load"], scope["write"] = translator.loader(), columns.writer(source.output)
        scope["function"] = translator.function(function)
        body = f"write(block, width, i, function(self, {arguments}))"
        _translated[key] = _compiled("load(data)", body, scope, key)
    return _translated[key]


_translated: dict[Any, Any] = {}


@cache
def _translator(code: str, layout: Layout, vectors: bool) -> Translator:
    return Translator(layout, vectors)


def _compiled(load: str, body: str, scope: dict[str, Any], key: Any) -> Any:
    scope["__name__"] = __name__
    exec(compile(_LOOP.format(load=load, body=body), __file__, "exec"), scope)
    # The key covers all that is inlined, which Numba's own check of its cache would not.
    scope["kernel"].__qualname__ = f"kernel_{fingerprint(key)}"
    return numba.cfunc(SIGNATURE, cache=True, **ARITHMETIC)(scope["kernel"])
