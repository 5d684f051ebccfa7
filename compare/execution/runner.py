"""Spread episodes over workers, and store each one as it finishes."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import joblib
import rich.progress
from rich.console import Console
from threadpoolctl import threadpool_limits

from compare.execution.cluster import Cluster
from compare.execution.dispatch import dispatch
from compare.execution.jobs import Pairing, Row
from compare.execution.replay import check_replays, replays
from compare.execution.workers import Job, Pool, Processes
from compare.report.results import Results, in_order
from compare.storage import store
from compare.storage.folder import open_folder
from compare.storage.machines import machine
from tasks import InputError
from tasks.seeding import seeded_globals
from tasks.settings import Between, require

Key = tuple[Any, ...]
Jobs = Annotated[int, Between(1, 1024, "from 1 to 1,024")]


def worker_count(jobs: int | None) -> int:
    require("jobs", jobs, Jobs | None)
    return jobs or int(joblib.cpu_count())


@seeded_globals()
def execute(
    pairings: list[Pairing],
    definitions: dict[str, Any],
    seeds: range,
    *,
    jobs: int | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    command: str = "",
) -> Results:
    """Run whatever `out` does not hold yet, and try its failed episodes again."""
    count, rows = worker_count(jobs), list[Row]()
    if timed := any(pairing.conditions.deadline for pairing in pairings):
        if scheduler:
            raise InputError("a deadline is measured on one machine; leave out --scheduler")
        # A whole core for each episode, and one for this process and the rest of the system.
        count = max(1, min(count, joblib.cpu_count(only_physical_cores=True) - 1))
    with ExitStack() as stack:
        pool: Pool | None = stack.enter_context(closing(Cluster(scheduler))) if scheduler else None
        stack.enter_context(threadpool_limits(1))  # as in the workers

        def play(episodes: list[Job], unit: str) -> Iterator[Row]:
            nonlocal pool
            if episodes and count > 1 and not pool:
                most = min(count, len(pairings) * len(seeds))
                pool = stack.enter_context(closing(Processes(most)))
            finished = dispatch(episodes, pool) if pool else (p.run(seed) for p, seed in episodes)
            shown = with_progress(finished, len(episodes), progress, unit)
            return chain.from_iterable(stack.enter_context(closing(shown)))

        write: Callable[[Row], None] = rows.append
        have: set[Key] = set()
        if out is not None:
            run = {"command": command, "jobs": count, "threads": 1, "scheduler": scheduler}
            folder = stack.enter_context(open_folder(Path(out)))
            tasks = {p.labels["task"]: p.bound.task for p in pairings}
            folder.check(definitions, tasks)
            if folder.record["runs"]:
                stored = folder.episodes.rows
                if timed:
                    store.require_one_machine(stored, "choose another --out", machine())
                check_replays(play(replays(stored, pairings), "replays"), stored, folder.path)
            folder.begin(run, tasks, seeds)
            table = folder.episodes
            write, stored = table.append, table.rows
            keys = stored[store.KEY].astype(object).where(stored[store.KEY].notna(), None)
            lines = dict(zip(keys.index, map(tuple, keys.to_numpy()), strict=True))
            if failed := set(stored.index[stored["status"] == "failed"]):
                asked = {store.key(key) for seed in seeds for p in pairings for key in p.keys(seed)}
                table.remove(failed := {line for line in failed if lines[line] in asked})
            have = {key for line, key in lines.items() if line not in failed}

        def keep(row: Row) -> None:
            if (key := store.key(row)) not in have:
                have.add(key)
                write(row)

        # Seed by seed, so that the work is evenly mixed and a stopped sweep is still paired.
        waiting: list[Job] = []
        reused = 0
        for seed in seeds:
            for pairing in pairings:
                wanted = pairing.keys(seed)
                missing = [key for key in wanted if store.key(key) not in have]
                reused += len(wanted) - len(missing)
                if pairing.refusal:
                    for key in missing:
                        keep(key | {"status": "unsupported", "note": pairing.refusal})
                elif missing:
                    waiting.append((pairing, seed))

        if reused:
            print(f"planlab: reusing {reused:,} episodes from {out}", file=sys.stderr)
        for row in play(waiting, "episodes"):
            keep(row)
        if out is not None:
            return Results.load(out)
    return Results(in_order(store.as_frame(rows), [name.partition(" ")[2] for name in definitions]))


def with_progress(items: Any, total: int, show: bool, unit: str) -> Generator[Any, None, None]:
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
