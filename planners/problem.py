"""`Problem`: one decision, and a planner's only way to the model. It counts what is spent."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from models import Dynamics, Known, Model
from models.dynamics import MEAN, Derivatives, Expansion, Trajectory, Transitions, Window
from models.kernels.block import tidy
from models.simulators.rollouts import all_within
from planners.clock import PATHS, PROPOSALS, ROLLOUTS, Clock, Item, Pace
from planners.plan import OpenLoop
from tasks import Discrete, InputError, Task
from tasks.constraints import breaks_any, breaks_inequalities
from tasks.gym.black_box import stands_for
from tasks.settings import Array, Settings

ALL_NAN = "every rollout gave NaN; look at the dynamics, the reward and any constraints"
MOST_NUMBERS = 2**26  # in the candidates of a decision under a deadline, to bound its memory

# By planner and deadline, so that an episode starts from what the last one measured.
_paces: WeakKeyDictionary[Dynamics, dict[Any, Pace]] = WeakKeyDictionary()


class PlanningError(RuntimeError):
    """A planner broke a rule, or found nothing to act on."""


class OutOfTime(Exception):
    """A planner asked for more rollouts after its deadline. It holds the best so far."""


@dataclass
class Meter:
    """The charges so far, in transitions: one step of one particle through one member is 1."""

    steps: int = 0
    jacobians: int = 0  # n each, where n is `Problem.input_size`
    hessians: int = 0  # n (n + 1) / 2 each
    transitions: int = 0  # the three together
    candidates: int = 0  # whole rollouts scored; a count, not a charge

    def add(self, other: "Meter") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class Problem:
    """Maximise the return over the steps from `t` to `t + horizon`.

    It may take `budget` transitions, or else `deadline` seconds from when the problem is made.
    """

    def __init__(
        self,
        task: Task,
        model: Model | Dynamics | None = None,
        *,
        budget: int | None = None,
        deadline: float | None = None,
        began: float | None = None,  # the deadline's start by `clock.now`, if that was earlier
        horizon: int | None = None,
        t: int = 0,
        steps: float | None = None,  # at which the run ends, if not at the task's; may be infinite
        rng: np.random.Generator | None = None,
        tail: bool = False,
        trace: bool = False,
    ) -> None:
        self._model = model if isinstance(model, Dynamics) else (model or Known()).bind(task)
        if self._model.task is not task and not stands_for(self._model.task, task):
            raise InputError(
                f"the model is bound to {self._model.task.label}, not {task.label}; bind it again"
            )
        task = self._model.task
        if budget is not None and deadline is not None:
            raise InputError("give a budget or a deadline, not both")
        self.deadline, self.clock = deadline, None if deadline is None else Clock(deadline, began)
        self._best: tuple[float, Array] | None = None  # of the candidates, under a deadline
        self._rng = rng or np.random.default_rng(0)
        self.steps = steps or task.steps
        if t >= self.steps:
            raise InputError(
                f"{task.label} ends at step {self.steps}; a Controller goes on from there"
            )
        self.t, self.horizon = t, int(min(horizon or task.horizon, self.steps - t))
        last = t + self.horizon == self.steps
        guide = self._model.guide
        tail = tail or bool(guide and guide.has_value)
        self.proposals = guide.proposals if guide else 0.0  # the budget's share for its policy
        self._window, self._tail = Window(t + self.horizon, tail and not last), tail
        self.budget = math.inf if budget is None else budget
        self.meter = Meter()
        self.origin: Array = np.empty(0)  # the state that forecasts start from
        self.deciding = False  # while the planner is at work, a forecast is charged
        self.trace: list[Any] | None = [] if trace else None

        self.actions, self.nx, self.nu = task.actions, task.size, task.actions.size
        self.input_size = self._model.input_size  # nx + nu, less what other coordinates determine
        self.constraints = self._model.constraints  # None if the task has none
        self.discrete = isinstance(task.actions, Discrete)
        self.stochastic = self._model.stochastic
        self.difference = task.difference
        self.equilibrium = task.equilibrium
        self.states = task.states if self._model.keeps_states else None
        self.time_varying, self.can_end = self._model.time_varying, task.defines("done")
        self._task = task  # for `optimal` alone
        self.particle_cost = self._model.particle_cost
        self.no_derivatives = self._model.no_derivatives
        self.no_lone_particles = self._model.no_lone_particles
        # Whether the window's last step earns a final reward or a terminal value.
        self.has_end_value = task.defines("final_reward") if last else tail

    @property
    def timed(self) -> bool:
        """Whether a state's worth depends on the step, and not just on the steps left."""
        limited = self.constraints and self.constraints.timed(self._window.stop)
        return self.time_varying or self.has_end_value or bool(limited)

    def same_as(self, earlier: "Problem") -> bool:
        """Whether this is the earlier problem again, only later in the episode."""
        plain = not (self.timed or earlier.timed)
        return plain and self.horizon == earlier.horizon and self.continues(earlier)

    def continues(self, earlier: "Problem") -> bool:
        """Whether what was learned about the earlier problem's model still holds."""
        return self._model is earlier._model

    # Costs in transitions. Under a deadline, one is the time that a step of a rollout takes.

    @property
    def spent(self) -> float:
        return self.clock.spent if self.clock else self.meter.transitions

    @property
    def remaining(self) -> float:
        if not self.clock:
            return self.budget - self.meter.transitions
        in_time = self.clock.remaining(self.rollout_cost, self.path_cost)
        return int(min(max(self.budget - self.clock.spent, 0), in_time))

    @property
    def rollout_cost(self) -> int:
        """Of scoring one candidate with `returns`."""
        return self.horizon * self._model.particles * self._model.particle_cost

    @property
    def path_cost(self) -> int:
        """Of one `simulate`. An `expand` of that path costs `input_size` times as much."""
        cost = self.horizon * self._model.mean_cost
        return self.clock.weighted(PATHS, cost) if self.clock else cost

    @property
    def proposal_cost(self) -> int:
        """Of one candidate from `propose`."""
        scored_again = self.stochastic or bool(self.constraints)
        steps = self.horizon * self.particle_cost
        steps = self.clock.weighted(PROPOSALS, steps) if self.clock else steps
        return steps + scored_again * self.rollout_cost

    @property
    def affordable_rollouts(self) -> int:
        self.require_budget()
        rollouts = int(self.remaining // self.rollout_cost)
        if not self.clock:
            return rollouts
        least = 0 if self.clock.work[ROLLOUTS] else 1
        return max(least, min(rollouts, MOST_NUMBERS // (self.horizon * self.nu)))

    def require_budget(self) -> None:
        if self.budget == math.inf and not self.clock:
            raise InputError("this planner sizes itself from the budget; give one, or a deadline")

    @contextmanager
    def at_most(self, transitions: float) -> Iterator[None]:
        """Lower the budget for a while, to give one part of a search its share."""
        whole = self.budget
        self.budget = min(whole, self.spent + max(transitions, 0))
        try:
            yield
        finally:
            self.budget = whole

    def charge(self, steps: int = 0, jacobians: int = 0, hessians: int = 0) -> None:
        meter = self.meter
        meter.steps += steps
        meter.transitions += steps
        if jacobians or hessians:
            n = self.input_size
            meter.jacobians += jacobians
            meter.hessians += hessians
            meter.transitions += n * jacobians + n * (n + 1) // 2 * hessians
        if meter.transitions > self.budget and not self.clock:
            raise PlanningError(
                f"the planner spent {meter.transitions:,} transitions of a budget of "
                f"{self.budget:,}; size its work by problem.affordable_rollouts or .remaining"
            )

    def _charge_path(self, steps: int = 0, jacobians: int = 0, hessians: int = 0) -> None:
        """For work that has just been done outside a population of rollouts."""
        before = self.meter.transitions
        self.charge(steps, jacobians, hessians)
        if self.clock:
            self.clock.record(PATHS, self.meter.transitions - before, not steps)

    # The deadline

    @property
    def out_of_time(self) -> bool:
        return self.clock is not None and self.clock.used_up

    def in_time(self, passes: Iterable[Item], shrink: float = 1.0) -> Iterable[Item]:
        """The passes of a loop: all of them, unless a deadline leaves no time for the next.

        Each is taken to last as long as the one before, divided by `shrink`.
        """
        return self.clock.in_time(passes, shrink) if self.clock else passes

    def set_pace(self, planner: Settings, earlier: "Problem | None") -> None:
        """Go by this planner's earlier decisions, or time some rollouts if there are none."""
        assert self.clock
        if earlier and earlier.clock and earlier.deadline == self.deadline:
            return self.clock.set(earlier.clock.pace)
        paces, key = _paces.setdefault(self._model, {}), (planner.label, self.deadline)
        if key not in paces:
            rng, x = np.random.default_rng(0), self._state(self.origin)

            def roll_out(n: int) -> None:
                actions = self._legal(self.sample_actions(rng, n), (n, self.horizon, self.nu))
                self._model.rollout(self._window, x, self.t, actions, rng)

            paces[key] = Pace.measured(roll_out, self.rollout_cost, self.path_cost, self.clock)
        return self.clock.set(paces[key])

    def _rollout(self, window: Window, x: Array, actions: Array) -> tuple[Array, int]:
        """The returns of actions [H, nu, N], and the steps taken.

        Under a deadline it gives those of the first so many, which all meet the same noise.
        """
        x, model, rng, N = self._state(x), self._model, self._rng, actions.shape[2]
        if not self.clock:
            return model.rollout(window, x, self.t, actions, rng)
        noise = rng.bit_generator.state if self.stochastic else None
        returns, steps, first = np.empty(N), 0, 0
        for n in self.clock.batches(N, self.rollout_cost, self.clock.cutoff):
            if noise:
                rng.bit_generator.state = noise
            batch = np.ascontiguousarray(actions[:, :, first : first + n])
            returns[first : first + n], taken = model.rollout(window, x, self.t, batch, rng)
            steps, first = steps + taken, first + n
        return returns[:first], steps

    # The model

    def returns(self, x: Array, candidates: Array, risk: float = 1.0) -> Array:
        """The predicted return of each sequence in candidates [N, horizon, nu]; NaN is -inf.

        It is the mean over the particles, or with a lower `risk` over that share, the worst first.
        One that breaks a constraint scores below all that do not, and lower the more it does.
        Any that a deadline leaves no time for are the last, and score -inf.
        """
        clock = self.clock
        if clock and self._best and clock.interrupts and (clock.expired or not len(candidates)):
            raise OutOfTime(self._best[1])
        window = self._window
        if self.constraints or risk != 1:
            if not 0 <= risk <= 1:
                raise PlanningError(f"risk is a share of the particles, from 0 to 1, not {risk}")
            window = window._replace(penalised=bool(self.constraints), risk=risk)
        actions = self._legal(candidates, (len(candidates), self.horizon, self.nu))
        returns, steps = self._rollout(window, x, actions)
        self.meter.candidates += len(returns)
        self.charge(steps * self.particle_cost)
        if math.isnan(returns.item(returns.argmax())):  # argmax finds any NaN, and is quick
            if np.isnan(returns).all():
                raise PlanningError(ALL_NAN)
            returns[np.isnan(returns)] = -np.inf
        if clock:
            clock.record(ROLLOUTS, len(returns) * self.rollout_cost)
            if clock.interrupts and np.array_equal(x, self.origin):
                top = returns.argmax()
                if not self._best or returns[top] > self._best[0]:
                    self._best = returns[top], actions[:, :, top].copy()
            return _padded(returns, len(candidates))
        return returns

    def scores(self, x: Array, candidates: Array, nearest: int = 1, risk: float = 1.0) -> Array:
        """Like `returns`, but where none is feasible, those that come closest get their returns.

        These are all that tie for the least violation, or the `nearest` that miss only the final
        constraints. So scores can be compared within one call, but not between calls.
        """
        noise = self._rng.bit_generator.state
        scores = self.returns(x, candidates, risk)
        if breaks_any(level := scores.max()):
            if len(within_limits := scores[~breaks_inequalities(scores)]):
                level = np.sort(within_limits)[-nearest:][0]
            # The very same transitions again, without the penalty, so there is no new charge.
            closest, self._rng.bit_generator.state = scores >= level, noise
            actions = np.ascontiguousarray(candidates[closest].transpose(1, 2, 0), float)
            returns, _ = self._rollout(self._window._replace(risk=risk), x, actions)
            scores[closest] = _padded(np.fmax(returns, -np.inf), closest.sum())
        return scores

    def propose(self, x: Array, n: int, ahead: Array, risk: float = 1.0) -> tuple[Array, Array]:
        """n candidates from the model's learned policy, and their `returns`.

        The first starts with the actions `ahead`, and the first two take no random actions.
        """
        model, guide, rng = self._model, self._model.guide, self._rng
        assert guide
        candidates, returns = np.tile(self.rest(), (n, 1, 1)), np.zeros(n)
        states, live = np.tile(self._state(x), (n, 1)), np.arange(n)
        particle = int(rng.integers(2**20)) if self.stochastic else MEAN
        for h, t in enumerate(range(self.t, self.t + self.horizon)):
            u = guide.policy(states, t, self.actions, rng, spread=1.0 * (live[:, None] > 1))
            guide.calls[0] += len(live)
            if h < len(ahead) and live[0] == 0:
                u[0] = ahead[h]
            states, reward, done = model.step(states, u, t, None, particle, self._window)
            self.charge(len(live) * self.particle_cost)
            candidates[live, h] = u
            returns[live] += reward
            going = ~done & np.isfinite(states).all(axis=1)
            if not going.any():
                break
            states, live = states[going], live[going]
        if self.clock:
            self.clock.record(PROPOSALS, n * self.horizon * self.particle_cost)
        if self.stochastic or self.constraints:
            return candidates, self.returns(x, candidates, risk)
        self.meter.candidates += n
        return candidates, np.fmax(returns, -np.inf)

    def simulate(
        self, x: Array, actions: Array, nominal: Array | None = None, gains: Array | None = None
    ) -> Trajectory:
        """The noise-free path under u = clip(actions[h] - gains[h] (x - nominal[h])).

        The feedback ends where the nominal states or the gains do.
        """
        actions = np.array(actions, float, order="C")  # a copy, which the feedback corrects
        if actions.shape != (self.horizon, self.nu):
            raise PlanningError(f"simulate needs actions of shape {(self.horizon, self.nu)}")
        if nominal is None or gains is None:
            nominal, gains = actions[:0], np.empty((0, self.nu, self.nx))
        else:
            nominal, gains = tidy(nominal, gains)
            if nominal.shape[1:] != (self.nx,) or gains.shape[1:] != (self.nu, self.nx):
                raise PlanningError(
                    f"simulate needs nominal states of shape (T, {self.nx}) and gains of shape "
                    f"(T, {self.nu}, {self.nx}), not {nominal.shape} and {gains.shape}"
                )
        path = self._model.simulate(self._window, self._state(x), self.t, actions, nominal, gains)
        self.meter.candidates += 1
        self._charge_path(len(path.actions) * self._model.mean_cost)
        return path

    def step(self, x: Array, u: Array, t: int | Array) -> Transitions:
        """One noise-free transition for each row of x [N, nx] and u [N, nu]."""
        self._legal(np.asarray(u)[:, None], (len(x), 1, self.nu))
        moved = self._model.step(np.asarray(x), np.asarray(u), t, window=self._window)
        self._charge_path(len(x) * self._model.mean_cost)
        return moved

    def linearise(self, x: Array, u: Array, t: Array) -> Array:
        """The Jacobians [N, nx, nx + nu] of the noise-free next state."""
        F = self._model.linearise(x, u, t)
        self._charge_path(jacobians=len(u) * self._model.mean_cost)
        return F

    def differentiate(
        self, x: Array, u: Array, x_next: Array, t: Array | None = None, F: Array | None = None,
        multipliers: Array | None = None,
    ) -> Derivatives:  # fmt: skip
        """Derivatives of the dynamics, cost and constraints, by default at successive steps.

        With Jacobians F that were evaluated earlier, it is free. With multipliers [N, m], H
        includes the curvature of the constraints.
        """
        t = self._times(u) if t is None else t
        m = sum(self.constraints.sizes) if self.constraints else 0
        F = self.linearise(x, u, t) if F is None else np.ascontiguousarray(F, float)
        weights = np.zeros((len(x), m)) if multipliers is None else tidy(multipliers)[0]
        shapes = np.shape(x)[1:], np.shape(u)[1:], F.shape, weights.shape
        if shapes != ((self.nx,), (self.nu,), (len(x), self.nx, self.nx + self.nu), (len(x), m)):
            raise PlanningError("give x, u, F and multipliers with one row for each step")
        return self._model.differentiate(self._window, (x, u, x_next, t), F, weights)

    def expand(self, x: Array, u: Array, x_next: Array, t: Array | None = None) -> Expansion:
        """The F, g and H of `differentiate`."""
        return Expansion(*self.differentiate(x, u, x_next, t)[:3])

    def hessians(self, x: Array, u: Array) -> Array:
        """The second derivatives [T, nx, n, n] of the next state, at successive steps."""
        f_zz = self._model.hessians(x, u, self._times(u))
        self._charge_path(hessians=len(u) * self._model.mean_cost)
        return f_zz

    def _times(self, steps: Array) -> Array:
        return np.arange(self.t, self.t + len(steps), dtype=float)

    def unmetered(self) -> tuple[Dynamics, Window, bool]:
        """For a compiled search, which does the charging: the model, the window, and `tail`."""
        return self._model, self._window, self._tail

    # Free of charge

    def constraint_values(self, x: Array, u: Array, x_next: Array) -> Array:
        """[T, m] at successive steps; see `Constraints.values`."""
        if np.shape(x)[1:] + np.shape(u)[1:] != (self.nx, self.nu):
            raise PlanningError("give states as (T, nx) and actions as (T, nu)")
        return self._model.constraint_values((x, u, x_next, self._times(u)))

    def sample_actions(self, rng: np.random.Generator, n: int) -> Array:
        """n uniformly random sequences, [n, horizon, nu]."""
        return self.actions.sample(rng, n, self.horizon)

    def rest(self) -> Array:
        """The sequence that does least, [horizon, nu]."""
        return self.actions.rest[None].repeat(self.horizon, axis=0)

    def padded(self, actions: Array) -> Array:
        """These actions cut to the horizon, or filled up to it with rest."""
        if len(actions) >= self.horizon:
            return actions[: self.horizon]
        return np.concatenate([actions, self.rest()[len(actions) :]])

    def follow(self, actions: Array) -> OpenLoop:
        """The plan that plays these actions [horizon, nu]."""
        plan, wanted = OpenLoop(self, actions), (self.horizon, self.nu)
        if plan.actions.shape != wanted:
            raise PlanningError(f"a plan needs actions of shape {wanted}, not {plan.actions.shape}")
        return plan

    def show(self, frame: Any) -> None:
        """Keep a stage of the search for drawing, if a trace was asked for."""
        if self.trace is not None:
            self.trace.append(frame)

    # Forecasts for reports, which are free once the decision is made

    def forecast_step(self, x: Array, u: Array, t: int) -> Transitions:
        if self.deciding:
            self.charge(self._model.mean_cost)
        return self._model.step(self._state(x)[None], u[None], t, window=self._window)

    def forecast_return(self, actions: Array, model: Dynamics | None = None) -> float:
        """The return of these actions from the origin, on this model or on another."""
        model, rng = model or self._model, np.random.default_rng(self.t)
        sequence = self._legal(actions[None], (1, len(actions), self.nu))
        returns, steps = model.rollout(
            self._window, self._state(self.origin), self.t, sequence, rng
        )
        if self.deciding:
            self.charge(steps * model.particle_cost)
        return float(returns[0])

    def _state(self, x: Array) -> Array:
        x = np.ascontiguousarray(x, float)
        if x.shape != (self.nx,):
            raise PlanningError(f"a state has shape {(self.nx,)}, not {x.shape}")
        if not self.origin.size:
            self.origin = x.copy()
        return x

    def _legal(self, candidates: Array, shape: tuple[int, int, int]) -> Array:
        """The candidates as rollouts want them, [H, nu, N]."""
        candidates = np.asarray(candidates, float)
        if candidates.shape != shape or not shape[0]:
            raise PlanningError(
                f"candidates must have shape (N, {shape[1]}, {shape[2]}), not {candidates.shape}"
            )
        actions, space = np.ascontiguousarray(candidates.transpose(1, 2, 0)), self.actions
        if not all_within(actions, space.low, space.high, self.discrete):
            raise PlanningError(
                f"a candidate has an action outside {space}; use problem.actions.clip"
            )
        return actions


def _padded(returns: Array, n: int) -> Array:
    return returns if len(returns) == n else np.append(returns, np.full(n - len(returns), -np.inf))
