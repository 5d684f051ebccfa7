"""Worker processes on this machine, and what a worker anywhere does with a parcel of episodes.

Workers import this file first, so it imports little.
"""

import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Job = tuple[Any, int]  # a pairing and a seed
Outcome = tuple[list[dict[str, Any]], float]  # a job's rows, and the seconds that it took

# One thread each, so that seconds do not depend on how many workers there are.
_LIBRARIES = "OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR"
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in _LIBRARIES} | {"VECLIB_MAXIMUM_THREADS": "1"}
_one_at_a_time = threading.Lock()  # a Dask worker's threads would share a model's buffers


class WorkerDied(Exception):
    """A parcel was lost with the process that had it."""


class Pool(Protocol):
    """Somewhere to run parcels."""

    def room(self) -> int:
        """How many parcels to keep under way."""

    def submit(self, jobs: list[Job]) -> "Future[list[Outcome]]": ...

    def result(self, future: "Future[list[Outcome]]") -> list[Outcome]:
        """May raise `WorkerDied`, after which the pool still takes parcels."""

    def close(self) -> None:
        """Stop at once, whatever is under way."""


class Processes:
    """A pool on this machine."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            self.count, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
        )

    def room(self) -> int:
        return 2 * self.count

    def submit(self, jobs: list[Job]) -> "Future[list[Outcome]]":
        parcel = pack(jobs)
        try:
            return self.executor.submit(run_parcel, *parcel)
        except BrokenProcessPool:  # one dead worker ends them all
            self.close()
            self.executor = self._start()
            return self.executor.submit(run_parcel, *parcel)

    def result(self, future: "Future[list[Outcome]]") -> list[Outcome]:
        try:
            return future.result()
        except BrokenProcessPool:
            raise WorkerDied from None

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent if os.name == "posix" else psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def pack(jobs: list[Job]) -> tuple[str, bytes]:
    """The arguments of `run_parcel`. As bytes, so that only a worker ever opens them."""
    from tasks.errors import InputError, explain
    from tasks.fingerprint import source_digest

    try:
        return source_digest("planlab"), cloudpickle.dumps(jobs)
    except Exception as error:
        raise InputError(
            f"the episodes cannot be sent to workers ({explain(error)}); make that object inside "
            "the function that uses it, or run with --jobs 1"
        ) from error


def run_parcel(planlab: str, parcel: bytes) -> list[Outcome]:
    with _one_at_a_time:
        if _prepare() != planlab:
            raise ImportError("its planlab differs from this one")
        outcomes = []
        for pairing, seed in pickle.loads(parcel):
            began = time.perf_counter()
            outcomes.append((pairing.run(seed), time.perf_counter() - began))
        return outcomes


@cache
def _prepare() -> str:
    """Import planlab ahead of any tasks.py or models.py of the user's, and say which it is."""
    sys.path.insert(0, root := str(Path(__file__).parent.parent))
    import compare.jobs  # noqa: F401
    from tasks.fingerprint import source_digest

    sys.path.remove(root)
    threadpool_limits(1)
    return source_digest("planlab")
