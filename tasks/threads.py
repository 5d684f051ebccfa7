"""Share one large piece of work among the cores, unless this process is held to fewer."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

Result = TypeVar("Result")
_own = ContextVar("own", default=0)


@cache
def _limits() -> tuple[list[Any], int]:
    from joblib import cpu_count  # slow to import, and small work never asks

    asked = os.environ.get("OMP_NUM_THREADS", "")
    most = int(asked) if asked.isdigit() else cpu_count()
    return ThreadpoolController().lib_controllers[:1], max(most, 1)


def threads() -> int:
    """Every core, unless `threadpool_limits` or OMP_NUM_THREADS says fewer, as in a sweep."""
    libraries, most = _limits()
    asked = [_own.get()] if _own.get() else [library.num_threads for library in libraries]
    return int(min([most, *asked]))


@contextmanager
def own_threads(count: int) -> Iterator[None]:
    """So many for planlab, whose results never depend on it, and one for libraries such as BLAS."""
    token = _own.set(count)
    try:
        with threadpool_limits(1):
            yield
    finally:
        _own.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(_limits()[1] - 1, 1), "planlab")


def in_parallel(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """`map`, for a function that releases the GIL. The caller works too, so none need wait."""
    results: dict[int, Result] = {}
    waiting = enumerate(items)

    def work() -> None:
        try:
            for index, item in waiting:
                results[index] = function(item)
        finally:
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, leave the others nothing to start

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads(), len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]
