"""A deadline as a budget: the time that is left, in transitions at the pace of recent decisions.

A transition in a population of rollouts takes far less time than one along a single path or in its
derivatives, so each kind has a price in seconds. A price includes the planner's own work, which is
whatever time passes between its calls on the model.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import mul
from statistics import median_low
from typing import TypeVar

from numba.core import event

from tasks.settings import Positive, require

now: Callable[[], float] = time.perf_counter  # a test may put its own clock here

SLACK = 0.07  # work is sized to end this share of the deadline early, and cut off at the deadline
LATE = 1.1  # a decision that takes over this many deadlines has missed its own
SMALLEST_BATCH = 0.05  # of the deadline
ROLLOUTS, PATHS, PROPOSALS = KINDS = range(3)  # the last are a learned policy's rollouts
Item = TypeVar("Item")

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def compile_seconds() -> float:
    """All that this process has spent on compiling and on loading compiled code."""
    return float(_compiling.duration) if _compiling.done else 0.0


class Price:
    """The seconds that a transition takes in one kind of work, by the last three decisions."""

    def __init__(self, seconds: float) -> None:
        self.recent = deque([seconds], 3)
        self.idle, self.patience = 0, 0  # decisions since it was measured, and before it falls

    @property
    def seconds(self) -> float:
        """One that put the work out of reach would never be measured again, so in time it falls."""
        halvings = min(max(self.idle - self.patience, 0), 30)
        return max(median_low(self.recent) / 2**halvings, 1e-10)

    @property
    def out_of_reach(self) -> bool:
        """True just once, when three tries in a row have been late."""
        return self.patience == 21 and self.idle == 1

    def update(self, seconds: float, transitions: int, late: bool) -> None:
        if not transitions:
            self.idle += 1
            return
        if self.idle:  # this was a try; the more have been late, the later comes the next
            self.recent.clear()
            self.patience = min(4 * self.patience + 1, 400)  # 1, 5, 21, ...
        self.recent.append(seconds / transitions)
        self.idle, self.patience = 0, self.patience if late else 0


class Pace:
    """How long one planner's work has taken lately."""

    def __init__(self, rollout: float = 1e-6, path: float = 1e-6, call: float = 0.0) -> None:
        self.prices = Price(rollout), Price(path), Price(path)  # by kind
        self.call = call  # seconds to score one candidate alone, which are mostly overhead
        self.overruns = deque([0.0] * 2, 100)  # past the time aimed at, as shares of the deadline
        self.differentiates = False

    @classmethod
    def measured(
        cls, roll_out: Callable[[int], object], rollout_cost: int, path_cost: int, clock: "Clock"
    ) -> "Pace":
        """For a first decision: time ever larger populations, for an eighth of the deadline."""

        def timed(n: int) -> float:
            began = now()
            roll_out(n)
            return now() - began

        call, last, n = math.inf, timed(1), 1
        while last < 0.7 * call:  # the first calls may compile, and start threads
            call, last = last, timed(1)
        call, stop = min(call, last), now() + clock.deadline / 8
        each = call
        while n < 1000 and now() + 4 * last < stop:
            last = timed(n := 4 * n)
            each = min(each, last / n)
        return cls(each / rollout_cost, call / max(path_cost, rollout_cost), call)

    @property
    def reserve(self) -> float:
        """The share of the deadline that would have covered all recent overruns but one."""
        return max(SLACK, sorted(self.overruns)[-2])

    def learn(self, clock: "Clock", used: float) -> None:
        """From a decision that took this share of its deadline."""
        seconds, work, late = clock.seconds, clock.work, used > LATE
        rollouts, paths, proposals = self.prices
        # A warm start that was only simulated says little about what an iteration would take.
        self.differentiates |= clock.differentiated
        typical = clock.differentiated if self.differentiates else used > 0.5
        paths.update(seconds[PATHS], work[PATHS] if typical else 0, late)
        proposals.update(seconds[PROPOSALS], work[PROPOSALS], late)
        # The budget's unit is a step of a rollout, or of a path for a planner that has no rollouts.
        unit = seconds[ROLLOUTS] / work[ROLLOUTS] if work[ROLLOUTS] else paths.seconds
        rollouts.recent.append(unit)
        if 0.5 < used < 1.4:  # any longer is a stall, which no reserve would have covered
            self.overruns.append(min(used - 1 + clock.reserve, 0.5))


class Clock:
    """The time of one decision, from now."""

    def __init__(self, deadline: float, start: float | None = None) -> None:
        if not (type(deadline) is float and 0 < deadline < math.inf):  # `require` takes 10 µs
            require("deadline", deadline, Positive)
        self.deadline, self.start = deadline, now() if start is None else start
        self._compiled = compile_seconds()
        self.seconds, self.work = [0.0 for _ in KINDS], [0 for _ in KINDS]  # work in transitions
        self.differentiated = False
        self._cut_short = False
        self.interrupts = False  # while a planner is at work, unless it ends its loop by `in_time`
        self.set(Pace())

    def set(self, pace: Pace) -> None:
        self.pace, self.reserve = pace, pace.reserve
        self.aim = self.start + (1 - self.reserve) * self.deadline
        self.cutoff = self.aim + SLACK * self.deadline
        self.unit = pace.prices[ROLLOUTS].seconds  # seconds in one transition of the budget
        self.weights = [max(1.0, price.seconds / self.unit) for price in pace.prices]
        self._kind, self._mark, self._derivatives = ROLLOUTS, now(), 0

    @property
    def spent(self) -> float:
        return sum(map(mul, self.work, self.weights))

    def weighted(self, kind: int, transitions: int) -> int:
        """What these transitions cost in the budget's unit."""
        return math.ceil(transitions * self.weights[kind])

    def remaining(self, rollout_cost: int, path_cost: int) -> float:
        """As of the last record, so that like a budget it changes only when something is spent."""
        # Without one iteration there is no new plan at all, so that may use the reserve.
        first = self.pace.differentiates and not self.differentiated
        end = self.start + self.deadline if first else self.aim
        left = max(end - self._mark, 0) / self.unit
        if not any(self.work):  # a planner that starts late must still have something to plan with
            return max(left, self.deadline / 4 / self.unit, rollout_cost)
        # Jacobians, and perhaps Hessians, are worth nothing without the step that follows them.
        return max(left, path_cost) if 0 < self._derivatives <= 2 else left

    @property
    def expired(self) -> bool:
        return now() > self.cutoff

    @property
    def used_up(self) -> bool:
        """Whether there is no time for more `batches`."""
        return self._cut_short or now() > self.aim

    def calls(self, transitions: int) -> int:
        """The calls that these may be split into, before overhead takes half of their time."""
        return int(transitions * self.unit / max(2 * self.pace.call, 1e-9))

    def record(self, kind: int, transitions: int, derivatives: bool = False) -> None:
        """Put the time since the last record down to this work."""
        before, self._mark, self._kind = self._mark, now(), kind
        self.seconds[kind] += self._mark - before
        self.work[kind] += transitions
        self._derivatives = self._derivatives + 1 if derivatives else 0  # records in a row
        self.differentiated |= derivatives

    def stop(self) -> None:
        self.record(self._kind, 0)
        if any(self.work) and compile_seconds() == self._compiled:
            self.pace.learn(self, (self._mark - self.start) / self.deadline)

    def batches(self, n: int, cost: int, stop: float) -> Iterator[int]:
        """Sizes that add up to n rollouts of this cost, or to as many as can end by `stop`.

        Each takes half of the time that is left, so the machine may slow down to half its speed.
        """
        each, call = cost * self.unit, self.pace.call
        least = min(max(SMALLEST_BATCH * self.deadline, 10 * call), self.deadline)
        began = now()
        seconds = max((stop - began) / 2, least)
        while n:
            yield (size := min(n, max(1, int(seconds / each))))
            before, began = began, now()
            n, each, left = n - size, max((began - before) / size, each / 2), stop - began
            if left < max(each, 2 * call, SMALLEST_BATCH * self.deadline / 4):
                self._cut_short = n > 0
                return
            seconds = min(max(left / 2, least), left)

    def in_time(self, passes: Iterable[Item], shrink: float) -> Iterator[Item]:
        self.interrupts, began = False, now()
        for item in passes:
            yield item
            before, began = began, now()
            if began + (began - before) / shrink > self.cutoff:
                return
