"""Run a peer on request. Each of its functions takes a problem and gives `work(seed) -> answer`."""

import importlib
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[int], Any]


def burst(work: Work, seconds: float) -> float:
    """The median time of one call, from calls in a row for about this long."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work(len(times))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(module: Any) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the replies
    works: list[Work] = []
    while sys.stdin.buffer.peek(1):
        match pickle.load(sys.stdin.buffer):
            case "prepare", name, arguments:
                works.append(getattr(module, name)(**arguments))
                reply: Any = len(works) - 1
            case "answer", index, seed:
                reply = works[index](seed)
            case "time", index, seconds:
                reply = burst(works[index], seconds)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    if os.environ.get("ONE_CORE") and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    serve(importlib.import_module(sys.argv[1]))
