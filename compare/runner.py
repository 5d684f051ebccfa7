"""Spread episodes over workers, and store each one as it finishes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import joblib
import pandas as pd
import rich.progress
from joblib.externals.loky.process_executor import TerminatedWorkerError
from rich.console import Console
from threadpoolctl import threadpool_limits

from compare import store
from compare.jobs import Pairing, Row
from compare.results import Results, in_order
from tasks import InputError
from tasks.settings import Between, require

Jobs = Annotated[int, Between(1, 1024, "from 1 to 1,024")]


def worker_count(jobs: int | None) -> int:
    require("jobs", jobs, Jobs | None)
    return jobs or int(joblib.cpu_count())


def execute(
    pairings: list[Pairing],
    refusals: dict[int, str],
    definitions: dict[str, Any],
    seeds: range,
    *,
    jobs: int | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    command: str = "",
) -> Results:
    """Run whatever `out` does not hold yet."""
    with ExitStack() as stack:
        parallel = stack.enter_context(_workers(worker_count(jobs), scheduler))
        rows: list[Row] = []
        write: Callable[[Row], None] = rows.append
        stored = store.as_frame([])
        if out is not None:
            run = {
                "command": command,
                "jobs": worker_count(jobs),
                "threads": 1,
                "scheduler": scheduler,
            }
            stored, write = stack.enter_context(store.open_folder(Path(out), definitions, run))
        have = {
            _key(dict(zip(store.KEY, row, strict=True))) for row in stored[store.KEY].to_numpy()
        }

        def keep(row: Row) -> None:
            if (key := _key(row)) not in have:
                have.add(key)
                write(row)

        # Seed by seed, so that the work is evenly mixed and a stopped sweep is still paired.
        waiting = []
        for seed in seeds:
            for i, pairing in enumerate(pairings):
                missing = [key for key in pairing.keys(seed) if _key(key) not in have]
                if i in refusals:
                    for key in missing:
                        keep(key | {"status": "unsupported", "note": refusals[i]})
                elif missing:
                    waiting.append((pairing, seed))

        finished = parallel(joblib.delayed(_run)(*job) for job in waiting) if waiting else []
        try:
            for new_rows in with_progress(finished, len(waiting), progress):
                for row in new_rows:
                    keep(row)
        except TerminatedWorkerError:
            raise InputError(
                "a worker was killed, perhaps for want of memory; with --out or the default "
                "folder, the same command goes on from here (try fewer --jobs)"
            ) from None
    if out is not None:
        return Results.load(out)
    return Results(in_order(store.as_frame(rows), [name.partition(" ")[2] for name in definitions]))


def _run(pairing: Pairing, seed: int) -> list[Row]:
    return pairing.run(seed)


def _key(row: Row) -> tuple[Any, ...]:
    return tuple(None if pd.isna(value := row.get(name)) else value for name in store.KEY)


@contextmanager
def _workers(jobs: int, scheduler: str | None) -> Iterator[joblib.Parallel]:
    """Each has one thread, so that seconds do not depend on how many there are."""
    with threadpool_limits(1), joblib.parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1):
        yield joblib.Parallel(return_as="generator_unordered", max_nbytes=None)


def with_progress(items: Any, total: int, show: bool, unit: str = "episodes") -> Iterator[Any]:
    """A bar with the time left; in a log, a line for each tenth."""
    if not (show and total):
        yield from items
        return
    console = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.BarColumn(), rich.progress.MofNCompleteColumn(), f"{unit},",
        rich.progress.TimeRemainingColumn(compact=True), "left", console=console, transient=True,
        speed_estimate_period=120, disable=not (console.is_terminal or console.is_jupyter),
    )  # fmt: skip
    with bar:
        task = bar.add_task("", total=total)
        for done, item in enumerate(items, 1):
            yield item
            bar.advance(task)
            if bar.disable and 10 * done // total > 10 * (done - 1) // total and done < total:
                left = (bar.tasks[0].elapsed or 0) * (total - done) / done
                print(f"{done}/{total} {unit}, about {left:.0f} s left", file=sys.stderr)
