"""`guided`: any model, with a value and a policy that were learned inside it.

Planners end their rollouts on the value and start from the policy's proposals, as in POLO (Lowrey
et al. 2019), LOOP (Sikchi et al. 2021) and TD-MPC (Hansen et al. 2022). Those learn a value from
real transitions; here it is learned from simulated ones, which are cheap.
"""

from functools import partial
from math import ceil
from typing import Annotated, Any

import numpy as np

from models import ppo
from models.data import Dataset, System
from models.dynamics import Dynamics, Guide
from models.ensemble import Ensemble
from models.identified import Identified
from models.kernels.block import TIME, VALUE, X
from models.learner import Learner, Width
from models.model import Model, Wrapper, innermost
from models.networks.kernel import COSINE, PLAIN, SINE
from models.networks.network import LARGEST, NUMBERS, Network
from models.pets import PE
from models.policy import Policy, with_time
from models.simulators.compiled import CompiledDynamics
from tasks import InputError, Task
from tasks.settings import Array, Between, Count

PER_ROW = 600  # simulated transitions for each new real one
LEARNED_LENGTH = 100  # steps of a rollout in a learned model, whose errors compound
MARGIN = 0.3  # it is trusted this share of the data's range beyond them
DEVIATIONS = 5  # from the policy's usual states; given more room, a robot learns to run on its back
# The first policy settles on a gait that suits a poor model, so a new one starts at so many rows.
RESTART_ROWS, RESTART_TRAINING = 4000, 1_200_000
SMALL = 8  # inputs
MOST_CHOICES = 2048
START_SEEDS = range(2_000_000_000, 2_000_000_500)  # far from the seeds of any table

Share = Annotated[float, Between(0, 0.9, "from 0 to 0.9")]
Discount = Annotated[float, Between(0, 0.9999, "from 0 to 0.9999")]
Features = list[tuple[int, int]]  # as in `Network`


class Guided(Wrapper, Learner):
    """Another model, with a learned terminal value and a learned policy that proposes plans."""

    model: Any = PE()
    value: bool = True  # end each rollout on the learned value
    proposals: Share = 0.3  # the share of the budget for the policy's rollouts; 0 is no policy
    training: Count | None = None  # simulated transitions in a fit; by default 600 a new row
    discount: Discount | None = None  # by default 0.99, or 0.995 if episodes can end early
    hidden: Width | None = None  # units a layer; by default 64, or 128 for a value of over 8 inputs

    def validate(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"guided: model must be a model, such as known, not {self.model!r}")
        if isinstance(self.model, Learner) and self.data == Learner.data:
            object.__setattr__(self, "data", self.model.data)

    def changed(self) -> dict[str, Any]:
        changed = super().changed()
        if self.data == getattr(self.model, "data", None):
            changed.pop("data", None)
        return changed

    def fit(self, data: Dataset, rng: np.random.Generator, task: Task | None = None) -> Model:
        return self.refit(None, data, rng, task)

    def refit(
        self, model: Model | None, data: Dataset, rng: np.random.Generator, task: Task | None = None
    ) -> Model:
        if task is None:
            raise InputError("guided learns a value for a task's reward; give it the task")
        earlier, inner = model if isinstance(model, GuidedModel) else None, self.model
        if isinstance(inner, Learner):
            fit = partial(inner.refit, earlier.model) if earlier else inner.fit
            inner = fit(data, rng, task)
        dynamics = inner.bind(task)
        features = features_that_matter(dynamics, data, rng)
        wanted = PER_ROW * (len(data) - (earlier.rows if earlier else 0))
        trained = earlier.trained if earlier else 0
        if earlier and not earlier.suits(features, len(data)):
            earlier, wanted = None, max(wanted, min(PER_ROW * len(data), RESTART_TRAINING))
        earlier = earlier or self.untrained(features, data, dynamics, rng)

        actor = Policy(earlier.actor.network.copy(), earlier.actor.log_std.copy())
        critic, region = earlier.critic.copy(), self.region(data, dynamics.task, earlier, rng)
        done, more = earlier.iterations, ceil((self.training or wanted) / ppo.TRANSITIONS)
        usual = 0.995 if dynamics.task.defines("done") else 0.99
        gamma = usual if self.discount is None else self.discount
        ppo.train(actor, critic, dynamics, region, gamma, range(done, done + more), rng)
        return GuidedModel(
            model=inner, system=data.system, actor=actor, critic=critic, value=self.value,
            proposals=self.proposals, rows=len(data), iterations=done + more,
            trained=trained + more * ppo.TRANSITIONS,
        )  # fmt: skip

    def untrained(
        self, features: Features, data: Dataset, dynamics: Dynamics, rng: np.random.Generator
    ) -> "GuidedModel":
        space, choices = dynamics.task.actions, data.system.choices
        if choices > MOST_CHOICES:
            raise InputError(f"guided takes up to {MOST_CHOICES:,} actions, not {choices:,}")
        actor = Network.new(rng, features, [self.hidden or 64] * 2, choices or space.size)
        critic = Network.new(
            rng, features, [self.hidden or (128 if len(features) > SMALL else 64)] * 2
        )
        for network in actor, critic:
            network.standardise_inputs(with_time(data.x, data.t)[data.t < data.t.min() + 20])
        some = data[rng.integers(len(data), size=500)]  # so that the reward's units do not matter
        rewards = np.nan_to_num(dynamics.step(some.x, some.u, some.t).reward, posinf=0, neginf=0)
        critic.output_scale[1] = 10 * np.abs(rewards).mean() or 1.0
        if not choices:
            actor.output_scale[:] = (space.search_low + space.search_high) / 2, space.scale
        std = min(0.6, space.size**-0.5)  # costly noise would make a quick end look best
        policy = Policy(actor, np.full(0 if choices else space.size, np.log(std)))
        return GuidedModel(model=self.model, system=data.system, actor=policy, critic=critic)

    def region(
        self, data: Dataset, task: Task, earlier: "GuidedModel", rng: np.random.Generator
    ) -> ppo.Region:
        """Whole episodes on equations; on a fit, short branches that stay close to its data."""
        core = innermost(self.model)
        if isinstance(core, Identified) or not isinstance(core, Learner | Ensemble):
            world = task.world()
            starts = np.array([world.reset(seed) for seed in START_SEEDS])
            return ppo.Region(with_time(starts, 0), task.steps)
        z, seen = with_time(data.x, data.t), np.vstack([data.x, data.x_next])
        margin = MARGIN * np.ptp(seen, axis=0) + 1e-6 * (1 + np.abs(seen[0]))
        features = earlier.critic.features
        margin[~np.isin(np.arange(task.size), features[features[:, 1] == PLAIN, 0])] = np.inf
        # DEVIATIONS can shrink onto one pose, so it is only for a robot that a fall does not stop.
        deviations = DEVIATIONS if len(features) > SMALL and not task.defines("done") else np.inf
        limits = seen.min(axis=0) - margin, seen.max(axis=0) + margin, deviations
        region = ppo.Region(z[data.t == data.t.min()], min(LEARNED_LENGTH, task.steps), *limits)
        near = np.vstack([region.starts, z[region.contains(z, earlier.critic)]])
        return region._replace(starts=np.vstack([rng.choice(region.starts, len(near) // 3), near]))


class GuidedModel(Wrapper):
    """What `guided` gives when it is fitted."""

    system: System
    actor: Policy
    critic: Network
    value: bool = True
    proposals: Share = 0.3
    rows: int = 0  # of real data so far
    iterations: int = 0  # of PPO, on these networks
    trained: int = 0  # simulated transitions so far, on these networks and any before them

    @property
    def label(self) -> str:
        return f"guided(model={self.model.label})"

    def validate(self) -> None:
        network, (_, nx, nu, _, choices) = self.actor.network, self.system
        shapes = network.sizes[-1], np.shape(self.actor.log_std), self.critic.sizes[-1]
        inputs = np.append(network.features[:, 0], self.critic.features[:, 0])
        if shapes != (choices or nu, (0 if choices else nu,), 1) or inputs.max() > nx:
            raise ValueError("the policy or the value does not fit the system")

    def suits(self, features: Features, rows: int) -> bool:
        """Whether training should carry on from these networks."""
        has_inputs = set(features) <= set(map(tuple, self.critic.features.tolist()))
        return has_inputs and not self.rows < RESTART_ROWS <= rows

    def bind(self, task: Task) -> Dynamics:
        dynamics = self.model.bind(task)
        self.system.check(dynamics.task, "the model")
        assert isinstance(dynamics, CompiledDynamics)
        nx, nu, calls = self.system.nx, self.system.nu, np.zeros(1, np.int64)
        if self.value:
            critic = self.critic.copy()  # it reads the next state, which is one step after TIME
            critic.input_scale[0, critic.features[:, 0] == nx] -= 1
            reads = [*range(X + nx + nu, X + 2 * nx + nu), TIME]
            dynamics.kernels["tail"] = critic.kernel(VALUE, NUMBERS, calls, reads)
        if self.proposals:
            writes, reads = LARGEST if self.actor.discrete else NUMBERS, [*range(X, X + nx), TIME]
            dynamics.kernels["policy"] = self.actor.network.kernel(X + nx, writes, calls, reads)
        dynamics.guide = Guide(self.value, self.proposals, self.actor, calls, self.trained)
        return dynamics


def features_that_matter(dynamics: Dynamics, data: Dataset, rng: np.random.Generator) -> Features:
    """The networks' inputs, from the state and then the time.

    One is left out, as a runner's position is, if shifting it changes neither which action is
    better now nor anything about the step after.
    """
    task, n = dynamics.task, 100
    rows = np.tile(rng.integers(len(data), size=n), 2)  # each state is tried with two actions
    first, second = task.actions.sample(rng, 2, 2 * n)

    def effects(z: Array) -> Array:
        t = z[:, -1].round() % max(task.steps - 1, 1)
        now = dynamics.step(z[:, :-1], first, t)
        after = dynamics.step(now.x_next, second, np.minimum(t + 1, task.steps - 1))
        advantage = now.reward - np.roll(now.reward, n)
        return np.column_stack([advantage, now.done, *after[1:], after.x_next - now.x_next])

    def matters(i: int, size: float) -> bool:
        shifted = z.copy()
        shifted[:, i] += np.tile(rng.normal(0, size * (z[:, i].std() or 1), n), 2)
        try:
            return not np.all(np.abs(effects(shifted) - usual) <= 1e-3 * usual.std(axis=0))
        except Exception:  # it has left the states that the task can take
            return True

    usual = effects(z := with_time(data.x, data.t)[rows])
    kept = {i for i in range(task.size + 1) if any(matters(i, size) for size in (0.3, 3, 30, 300))}
    kept |= {task.size} if task.defines("final_reward") or not kept else set()
    return [(i, k) for i in sorted(kept) for k in ([SINE, COSINE] if i in task.angles else [PLAIN])]
