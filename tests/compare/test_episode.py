"""An episode: its seed, its accounts, and how it looks in pandas and in a notebook."""

import random

import numpy as np
import pandas as pd
import pytest

from compare import run_episode
from compare.report.episode import alike_in_size, episode_figure
from planners import Plan, Planner, PlanningError, Random
from tasks import Box, Pendulum, Rocket, Simulation, Task


def test_records_pair_each_action_with_the_state_that_it_was_taken_in():
    episode = run_episode(Pendulum(steps=3), Random())
    frame = pd.DataFrame(episode.records())
    assert list(frame) == ["t", "x0", "x1", "u0", "reward"]
    assert frame.iloc[2].tolist() == [
        2,
        *episode.states[2],
        *episode.actions[2],
        episode.rewards[2],
    ]


def test_a_notebook_gets_the_summary_as_text_and_the_picture():
    class Marked(Pendulum):
        label = "<b>"

    page = run_episode(Marked(steps=3), Random())._repr_html_()
    assert "on &lt;b&gt;: return" in page and "data:image/png;base64" in page


def test_newtons_do_not_flatten_radians():
    axes = episode_figure(run_episode(Rocket(steps=20), Random())).axes
    thrust, tilt = (ax for ax in axes if ax.get_ylabel() == "action")
    assert thrust.get_ylim()[0] > 1000 and np.ptp(tilt.get_ylim()) < 4


def test_coordinates_share_an_axis_unless_one_would_look_flat():
    wave = np.sin(np.arange(9.0))[:, None]
    assert alike_in_size(wave * [1, 1e3, 3, 0, 1, 0] + [0, 0, 0, 0, 1e6, 1e9]) == [
        [0, 2], [1, 3], [4], [5],
    ]  # fmt: skip
    assert len(alike_in_size(wave * 100.0 ** np.arange(9))) == 4


class Gusty(Task):
    """It draws from the global generators and pays the draw, whatever the action."""

    actions = Box(-1, 1)
    steps, horizon = 4, 2
    random_start: bool = False

    def start(self, rng):
        return [np.random.normal() if self.random_start else 0.0]

    def dynamics(self, x, u, w, t):
        return [np.random.normal() + random.random()]

    def reward(self, x, u, x_next, t):
        return x_next[0]


class Dice(Planner):
    draws: int = 1

    def plan(self, problem, x, previous, rng):
        rolls = [np.random.normal() + random.random() for _ in range(self.draws)]
        return problem.follow(problem.rest() + rolls[0] / 10)


@pytest.mark.filterwarnings("ignore:.*plain Python")
@pytest.mark.parametrize("kind", [Simulation, type("OwnWorld", (Simulation,), {})])
@pytest.mark.parametrize("random_start", [False, True])
def test_a_seed_fixes_the_global_generators_and_they_are_given_back(random_start, kind):
    task = Gusty(random_start=random_start)
    np.random.seed(7), random.seed(7), np.random.normal()
    first, again, greedy = (
        run_episode(task, Dice(draws=n), seed=3, world=kind(task)) for n in (1, 1, 6)
    )
    assert np.random.normal() == np.random.RandomState(7).normal(size=2)[1]
    assert random.random() == random.Random(7).random()

    assert first.records() == again.records()
    assert first.states.tolist() == greedy.states.tolist()
    assert len({*first.rewards, *run_episode(task, Dice(), seed=4).rewards}) == 8
    assert not np.isclose(10 * first.actions, first.rewards).any()  # it foresees nothing


class Guess(Planner):
    def plan(self, problem, x, previous, rng):
        return problem.follow(problem.rest() + rng.random())


def test_a_planners_generator_does_not_repeat_the_worlds():
    class Uniform(Pendulum):
        def start(self, rng):
            return rng.random(2)

    episode = run_episode(Uniform(steps=2), Guess())
    assert not np.isin(episode.actions, episode.states[0]).any()


def test_an_action_outside_the_limits_is_refused():
    class Illegal(Plan):
        def action(self, t, x):
            return np.array([2.5])

    class Cheat(Planner):
        def plan(self, problem, x, previous, rng):
            return Illegal(problem)

    with pytest.raises(PlanningError, match=r"chose \[2.5\], which is not in"):
        run_episode(Pendulum(), Cheat())


@pytest.mark.parametrize(("x", "reward"), [([0.0, np.nan], 0.0), ([0.0, 0.0], -np.inf)])
def test_a_world_that_blows_up_ends_the_episode_with_an_error(x, reward):
    class Unstable(Simulation):
        def step(self, u):
            return np.array(x), reward, False

    with pytest.raises(PlanningError, match=r"the world gave state .* at step 0"):
        run_episode(Pendulum(), Random(), world=Unstable(Pendulum()))


def test_a_world_that_never_ends_is_stopped_after_the_tasks_steps():
    assert run_episode(Pendulum(steps=3), Random(), world=Simulation(Pendulum())).steps == 3


class Peeking(Plan):
    def action(self, t, x):
        self.problem.step(np.tile(x, (50, 1)), np.zeros((50, 1)), t)
        return np.zeros(1)


class Procrastinator(Planner):
    def plan(self, problem, x, previous, rng):
        return Peeking(problem)


@pytest.mark.parametrize("options", [{}, {"hold": 3}, {"audit": True}])
def test_what_a_plan_spends_as_it_acts_is_charged(options):
    assert run_episode(Pendulum(steps=10), Procrastinator(), 50, **options).transitions == 500
    with pytest.raises(PlanningError, match="spent"):
        run_episode(Pendulum(steps=10), Procrastinator(), 49, **options)
