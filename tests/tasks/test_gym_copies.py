"""Environments that planlab has no equations for, or must not trust its equations on."""

import dataclasses
import enum
import random
import threading
from collections import deque

import numpy as np
import pytest

from compare import run_episode
from models import Known, Model, Ridge
from models.dynamics import Window
from planners import CEM, ILQR, UCT, Random, Shooting
from tasks import InputError
from tasks.gym import gym_task

gymnasium = pytest.importorskip("gymnasium")
spaces, wrappers = gymnasium.spaces, gymnasium.wrappers


class Coin(gymnasium.Env):
    """Guess a fair coin for reward 1."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, source="np_random"):
        self.source = source

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.python, self.legacy = random.Random(seed), np.random.RandomState(seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == (getattr(self, self.source).random() < 0.5)), True, False, {}


class Gamble(Coin):
    """A sure 0.6, or a coin: one that pays 1 or 0, or one that is shown and then to be named."""

    observation_space = spaces.Discrete(3)

    def __init__(self, shown):
        self.shown = shown

    def reset(self, *, seed=None, options=None):
        self.face = 2
        return self.face, super().reset(seed=seed)[1]

    def step(self, action):
        if self.face < 2:
            return self.face, float(action == self.face), True, False, {}
        if action == 0:
            return 2, 0.6, True, False, {}
        self.face = int(self.np_random.integers(2))
        return self.face, 0.0 if self.shown else float(self.face), not self.shown, False, {}


class Counter(gymnasium.Env, gymnasium.utils.EzPickle):
    """Pickles only its constructor's arguments. It pays its count."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1000)

    def __init__(self, box=dict):
        gymnasium.utils.EzPickle.__init__(self, box)
        self.box = box()

    def reset(self, *, seed=None, options=None):
        self.box["count"] = 0
        return 0, {}

    def step(self, action):
        self.box["count"] += 1
        return self.box["count"], self.box["count"], False, False, {}


class Forgetful(dict):
    def __reduce__(self):
        return Forgetful, ({"count": 0},)


@pytest.mark.parametrize(
    ("planner", "source", "episodes"),
    [(Shooting(samples=4), "np_random", 1000), (UCT(), "python", 200), (CEM(), "legacy", 200)],
)
def test_the_worlds_coin_does_not_leak(planner, source, episodes):
    task = gym_task(Coin(source), steps=1)
    model = Known(particles=2).bind(task)
    returns = [run_episode(task, planner, 16, s, model=model).total_reward for s in range(episodes)]
    assert np.mean(returns) == pytest.approx(0.5, abs=1.75 / np.sqrt(episodes))  # 3.5 deviations


def test_planning_leaves_the_global_stream_to_the_world():
    class Careless(Coin):
        def reset(self, *, seed=None, options=None):
            np.random.seed(seed)
            return 0, {}

        def step(self, action):
            return 0, np.random.random(), False, False, {}

    episode = run_episode(gym_task(Careless(), steps=3), CEM(), 100, seed=5, keep_plans=True)
    assert episode.rewards.tolist() == np.random.RandomState(5).random(3).tolist()
    assert episode.plans[0].predicted_return != pytest.approx(episode.total_reward)


def test_a_seed_fixes_an_environment_that_draws_from_the_global_generators():
    class Careless(Coin):
        def __init__(self):
            self.bonus = np.random.random() + random.random()

        def reset(self, *, seed=None, options=None):
            self.prize = np.random.random() + random.random()
            return 0, {}

        def step(self, action):
            return 0, self.bonus + self.prize + np.random.random(), False, False, {}

    def rewards(planner, seed):
        return run_episode(gym_task(Careless, steps=3), planner, 30, seed).rewards.tolist()

    assert rewards(Random(), 0) == rewards(CEM(), 0) != rewards(CEM(), 1)


def test_an_attribute_that_shares_a_settings_name_is_left_alone():
    env = Coin()
    env.generators = env.why = 3
    inner = gym_task(env).environment()
    assert (inner.generators, inner.why) == (3, 3)


def test_state_of_any_shape_is_copied():
    Mood = enum.Enum("Mood", "CALM CROSS")

    @dataclasses.dataclass
    class Pet:
        owner: gymnasium.Env
        mood: Mood = Mood.CALM
        meals: deque = dataclasses.field(default_factory=deque)

    class Keeper(Coin):
        observation_space = spaces.Dict(fed=spaces.Discrete(99), name=spaces.Text(5))

        def reset(self, *, seed=None, options=None):
            self.pet, self.pay = Pet(self), self.little
            return {"fed": 0, "name": "rex"}, {}

        def little(self):
            return 1.0

        def step(self, action):
            pet = self.pet
            pet.meals.append(action)
            pet.mood = Mood.CROSS if action else Mood.CALM
            if len(pet.meals) == 2:
                pet.owner.pay = lambda: 10.0
            reward = self.pay() * pet.mood.value + sum(pet.meals)
            return {"fed": len(pet.meals), "name": "rex"}, reward, False, False, {}

    episode = run_episode(gym_task(Keeper(), steps=3), UCT(), 200)
    assert episode.rewards.tolist() == [2 + 1, 20 + 2, 20 + 3]


@pytest.mark.parametrize(("shown", "best"), [(False, 0.6), (True, 1.0)])
def test_uct_values_a_coin_rightly(shown, best):
    task = gym_task(Gamble(shown), steps=2)
    assert [run_episode(task, UCT(exploration=1), 1000, s).total_reward for s in range(4)] == [
        best
    ] * 4


def test_a_copy_of_an_environment_at_five_steps_to_six():
    task = gym_task(Counter())
    world, dynamics, u = task.world(), Known().bind(task), np.zeros(1)
    world.reset(0)
    x = [world.step(u)[0] for _ in range(5)][-1]
    assert dynamics.step(x[None], u[None]).x_next[0, 0] == 6
    assert dynamics.rollout(Window(9), x, 5, np.zeros((2, 1, 1)), world.rng) == (6 + 7, 2)
    assert world.step(u)[1] == 6


def hidden_in_a_closure():
    calls = []
    return wrappers.TransformReward(Counter(), lambda reward: len(calls) + (calls.append(1) or 0))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Counter(Forgetful), "does not behave as the original"),
        (hidden_in_a_closure, "does not behave as the original"),
        (lambda: Counter(lambda: {"lock": threading.Lock()}), "cannot be copied"),
        (lambda: Coin("missing"), "fails when it is tried: AttributeError"),
    ],
)
def test_what_cannot_be_copied_has_no_known_model(make, message):
    with pytest.raises(InputError, match=message):
        run_episode(make(), Shooting(), 100)


class RareBonus(gymnasium.Wrapper):
    """No short check would meet this."""

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 50 * (observation[0] > 0.3), *rest


def test_a_wrapper_that_could_matter_rules_the_equations_out():
    task = gym_task(RareBonus(gymnasium.make("MountainCar-v0")))
    world, dynamics = task.world(), Known().bind(task)
    world.reset(0)
    world.env.unwrapped.state = (0.4, 0.0)
    x = world.step(np.ones(1))[0]
    assert dynamics.step(x[None], np.ones((1, 1))).reward == [49]
    assert "RareBonus" in dynamics.slow_because


def gravity_changed_by_an_observer():
    class Varied(gymnasium.ObservationWrapper):
        def observation(self, observation):
            self.unwrapped.g = 20.0
            return observation

    return Varied(gymnasium.make("Pendulum-v1"))


def halved_by_a_subclass():
    class Halved(type(gymnasium.make("Pendulum-v1").unwrapped)):
        def step(self, u):
            return super().step(u / 2)

    return Halved()


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: wrappers.TransformReward(gymnasium.make("Pendulum-v1"), abs), "TransformReward"),
        (lambda: wrappers.NormalizeReward(gymnasium.make("Pendulum-v1")), "NormalizeReward"),
        (lambda: wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), 0, 1), "RescaleAction"),
        (gravity_changed_by_an_observer, "fail the check"),
        (halved_by_a_subclass, "`step`"),
    ],
)
def test_a_changed_environment_is_planned_on_as_it_is(make, why):
    episode = run_episode(gym_task(make(), steps=6), CEM(), 100, hold=6, keep_plans=True)
    assert episode.plans[0].predicted_return == pytest.approx(episode.total_reward)
    assert why in episode.slow_because


def test_wrappers_that_only_watch_keep_the_equations_and_see_the_episode():
    env = wrappers.NormalizeObservation(gymnasium.make("CartPole-v1", max_episode_steps=30))
    env = wrappers.RecordEpisodeStatistics(env)
    episode = run_episode(env, CEM(), 2000)
    assert not episode.slow_because
    assert list(env.return_queue) == [episode.total_reward] == [30]


def test_planning_does_not_use_up_the_time_limit():
    env = RareBonus(gymnasium.make("MountainCar-v0", max_episode_steps=8))
    episode = run_episode(env, Shooting(samples=5), keep_plans=True)
    assert [plan.predicted_return for plan in episode.plans] == list(range(-8, 0))


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Discrete(3, start=-4), -2),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), 8),
        (spaces.MultiBinary(3), 3),
        (spaces.Box(0, 1, (2, 1), dtype=int), 2),
    ],
)
def test_actions_arrive_as_members_of_their_space(space, best):
    class Adder(Coin):
        action_space = space

        def step(self, action):
            assert self.action_space.contains(action)
            return 0, np.sum(action), True, False, {}

    assert run_episode(Adder(), Shooting(samples=60), horizon=1).total_reward == best


@pytest.mark.parametrize(
    ("planner", "options", "message"),
    [
        (ILQR(), {}, "needs derivatives"),
        (Random(), {"model": Model()}, "has no reward for the observations"),
        (Random(), {"model": Ridge(), "push": 0.1}, "leave out noise"),
        (Random(), {"noise": 0.1}, "leave out noise"),
    ],
)
def test_what_copies_cannot_do_is_said(planner, options, message):
    env = wrappers.TransformReward(gymnasium.make("Pendulum-v1"), abs)
    with pytest.raises(InputError, match=message):
        run_episode(env, planner, **options)
