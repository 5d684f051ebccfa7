"""Time ours and a peer by turns on one problem, and check that their answers agree."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from peer import Peer
from peers.serve import Work, burst
from threadpoolctl import threadpool_limits

THREADS = sorted({1, os.cpu_count() or 1})  # for a peer to choose from
ROUNDS, BURST_SECONDS = 5, 0.08
PAUSE_SECONDS = 0.02  # lets the other side's spinning threads go to sleep


class Row(NamedTuple):
    work: str
    peer: str
    ours_ms: float
    peer_ms: float
    agree: bool
    detail: str
    target: float | None = None  # the least ratio; None for a row that is only shown

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ours_ms


class Remote:
    """One way for a peer to do the work."""

    def __init__(self, peer: Peer, function: str, **arguments: Any) -> None:
        self.peer, self.index = peer, peer.ask("prepare", function, arguments)

    def __call__(self, seed: int) -> Any:
        return self.peer.ask("answer", self.index, seed)

    def burst(self) -> float:
        return float(self.peer.ask("time", self.index, BURST_SECONDS))


class OneThread:
    """Our own work in the peer's place."""

    def __init__(self, work: Work) -> None:
        self.work = work

    def __call__(self, seed: int) -> Any:
        with threadpool_limits(1):
            return self.work(seed)

    def burst(self) -> float:
        with threadpool_limits(1):
            return burst(self.work, BURST_SECONDS)


def race(
    work: str,
    peer: str,
    ours: Work,
    theirs: Sequence[Remote | OneThread],
    check: Callable[[list[Any], list[Any]], tuple[bool, str]],
    target: float | None = None,
    seeds: int = 1,
    per: int = 1,
) -> Row:
    """The peer competes with the fastest of its ways. Times are for one of `per` units of work."""
    best = theirs[0]
    if len(theirs) > 1:  # the first round compiles, and another may meet a slow spell
        trials = [[way.burst() for way in theirs] for _ in range(4)]
        best = min(zip(theirs, *trials, strict=True), key=lambda row: min(row[1:]))[0]
    verdict = check(*([side(seed) for seed in range(seeds)] for side in (ours, best)))
    times: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        time.sleep(PAUSE_SECONDS)
        times[0].append(burst(ours, BURST_SECONDS))
        time.sleep(PAUSE_SECONDS)
        times[1].append(best.burst())
    ours_ms, peer_ms = (1e3 * statistics.median(side) / per for side in times)
    return Row(work, peer, ours_ms, peer_ms, *verdict, target)


def same_mean(what: str, ours: Sequence[float], theirs: Sequence[float]) -> tuple[bool, str]:
    """Random searches agree if their means are within four standard errors."""
    a, b = statistics.fmean(ours), statistics.fmean(theirs)
    error = sum(statistics.variance(side) / len(side) for side in (ours, theirs)) ** 0.5
    return abs(a - b) <= 4 * error, f"{what} {a:.4g} and {b:.4g}"
