"""Spread episodes over workers, and store each one as it finishes."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import joblib
import rich.progress
from rich.console import Console

from compare.execution.cluster import Cluster
from compare.execution.dispatch import dispatch
from compare.execution.jobs import Pairing, Row
from compare.execution.replay import check_replays, replays
from compare.execution.workers import Job, Pool, Processes
from compare.report.results import Results, in_order
from compare.storage import store
from compare.storage.folder import Folder, open_folder
from compare.storage.machines import machine
from tasks import InputError
from tasks.gym import GymTask
from tasks.seeding import seeded_globals
from tasks.settings import Between, require
from tasks.threads import own_threads

QUIET_SECONDS = 15  # between two lines of progress in a log
Key = tuple[Any, ...]
Jobs = Annotated[int, Between(1, 1024, "from 1 to 1,024")]


def worker_count(jobs: int | None) -> int:
    require("jobs", jobs, Jobs | None)
    return jobs or int(joblib.cpu_count())


def execute(
    pairings: list[Pairing], definitions: dict[str, Any], seeds: range, **options: Any
) -> Results:
    """Run whatever `out` does not hold yet, and try its failed episodes again."""
    with running(pairings, definitions, seeds, **options) as runner:
        # Seed by seed, so that the work is evenly mixed and a stopped sweep is still paired.
        runner.play_missing([(pairing, seed) for seed in seeds for pairing in pairings], "episodes")
        return runner.results()


@contextmanager
def running(
    pairings: list[Pairing],
    definitions: dict[str, Any],
    seeds: range,
    jobs: int | None = None,
    *,
    out: str | Path | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    command: str = "",
    lone: bool = False,
) -> Iterator["Runner"]:
    """Check and lock the folder. `lone` work, a job at a time, gets threads instead of workers."""
    count, threads = worker_count(jobs), 1
    if timed := any(pairing.conditions.deadline for pairing in pairings):
        if scheduler:
            raise InputError("a deadline is measured on one machine; leave out --scheduler")
        # A whole core for each episode, and one for this process and the rest of the system.
        count = max(1, min(count, joblib.cpu_count(only_physical_cores=True) - 1))
    elif lone and not scheduler:
        count, threads = 1, count
    tasks = {p.labels["task"]: p.bound.task for p in pairings}
    if any(isinstance(task, GymTask) and not task.factory.travels for task in tasks.values()):
        count = 1
    with seeded_globals(), ExitStack() as stack:
        workers = min(count, len(pairings) * len(seeds)) if count > 1 else 0
        runner = Runner(stack, workers, definitions, progress)
        if scheduler:
            runner.pool = stack.enter_context(closing(Cluster(scheduler)))
        stack.enter_context(own_threads(threads))  # libraries get one, as in the workers
        if out is not None:
            folder = stack.enter_context(open_folder(Path(out)))
            folder.check(definitions, tasks)
            if folder.record["runs"]:
                stored = folder.episodes.rows
                if timed:
                    store.require_one_machine(stored, "choose another --out", machine())
                played = runner.play_shown(replays(stored, pairings), "replays")
                check_replays(played, stored, folder.path)
            run = {"command": command, "jobs": count, "threads": threads, "scheduler": scheduler}
            folder.begin(run, tasks, seeds)
            runner.store_in(folder)
        yield runner


class Runner:
    """Plays jobs, and keeps each row once: in a folder, if it is given one."""

    def __init__(
        self, stack: ExitStack, workers: int, definitions: dict[str, Any], progress: bool
    ) -> None:
        """With no workers, jobs run in this process."""
        self.stack, self.workers, self.progress = stack, workers, progress
        self.definitions = definitions
        self.pool: Pool | None = None
        self.out: Path | None = None
        self.rows: list[Row] = []  # without a folder
        self.lines: dict[Key, int | None] = {}  # of the rows so far; None for one of this run

    def store_in(self, folder: Folder) -> None:
        self.out, self.table = folder.path, folder.episodes
        self.read_table()

    def read_table(self) -> None:
        keys = self.table.rows[store.KEY]
        keys = keys.astype(object).where(keys.notna(), None)
        self.lines = dict(zip(map(tuple, keys.to_numpy()), keys.index, strict=True))

    def row(self, key: Row) -> Row | None:
        """What an earlier run stored for it."""
        line = self.lines.get(store.key(key))
        return store.records(self.table.rows.loc[[line]])[0] if line else None

    def forget_failures(self, asked: Callable[[Row], bool]) -> None:
        """Those of earlier runs, which are about to be tried again."""
        if self.out and len(failed := self.table.rows.query("status == 'failed'")):
            rows = zip(failed.index, store.records(failed), strict=True)
            self.table.remove({line for line, row in rows if asked(row)})
            self.read_table()

    def keep(self, row: Row) -> None:
        if (key := store.key(row)) not in self.lines:
            self.lines[key] = None
            (self.table.append if self.out else self.rows.append)(row)

    def refuse(self, pairing: Pairing, seed: int) -> None:
        for key in pairing.keys(seed):
            self.keep(key | {"status": "unsupported", "note": pairing.refusal})

    def say_reused(self, episodes: int) -> None:
        if episodes:
            print(f"planlab: reusing {episodes:,} episodes from {self.out}", file=sys.stderr)

    def play(self, waiting: deque[Job]) -> Iterator[list[Row]]:
        """Each job's rows, as it finishes. More jobs may join the queue meanwhile."""
        if waiting and self.workers and not self.pool:
            self.pool = self.stack.enter_context(closing(Processes(self.workers)))
        if self.pool:
            yield from dispatch(waiting, self.pool)
        while waiting:
            pairing, seed = waiting.popleft()
            yield pairing.run(seed)

    def play_shown(self, jobs: list[Job], unit: str) -> Iterator[Row]:
        shown = with_progress(self.play(deque(jobs)), len(jobs), self.progress, unit)
        return chain.from_iterable(self.stack.enter_context(closing(shown)))

    def play_missing(self, jobs: list[Job], unit: str) -> None:
        asked = cache(lambda: {store.key(key) for p, seed in jobs for key in p.keys(seed)})
        self.forget_failures(lambda row: store.key(row) in asked())
        missing = [
            (p, s) for p, s in jobs if any(store.key(k) not in self.lines for k in p.keys(s))
        ]
        self.say_reused(len(jobs) - len(missing))
        for pairing, seed in missing:
            if pairing.refusal:
                self.refuse(pairing, seed)
        for row in self.play_shown([job for job in missing if not job[0].refusal], unit):
            self.keep(row)

    def results(self) -> Results:
        if self.out:
            return Results.load(self.out)
        frame = in_order(store.as_frame(self.rows), self.definitions)
        return Results(frame, definitions=self.definitions)


def with_progress(items: Any, total: int, show: bool, unit: str) -> Generator[Any, None, None]:
    """A bar with the time left; in a log, a line at most for each tenth, and not too often."""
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
        task, said = bar.add_task("", total=total), 0.0
        for done, item in enumerate(items, 1):
            yield item
            bar.advance(task)
            elapsed, tenth = (
                bar.tasks[0].elapsed or 0,
                10 * done // total > 10 * (done - 1) // total,
            )
            if bar.disable and tenth and done < total and elapsed >= said + QUIET_SECONDS:
                left, said = elapsed * (total - done) / done, elapsed
                print(f"{done}/{total} {unit}, about {left:.0f} s left", file=sys.stderr)
