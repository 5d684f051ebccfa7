"""`Controller` in a loop of one's own, and the conditions that it shares with the harness."""

import gc

import numpy as np
import pytest

from compare import Controller, Unsupported, run_episode
from models import Known, Ridge
from planners import CEM, ICEM, ILQR, LQR, PLANNERS, Plan, Planner, Random
from tasks import Discs, InputError, Linear, Pendulum, PointMass

TASK = PointMass(steps=6, horizon=4)


def drive(controller, steps, seed=0, x=None):
    """The states and actions of a hand-written loop on the controller's present task."""
    task, rng = controller.task, np.random.default_rng(seed)
    states, actions = [np.array(task.start(rng) if x is None else x, float)], []
    for _ in range(steps):
        t, w = controller.t, rng.standard_normal(task.noise_size)
        actions.append(controller(states[-1]))
        states.append(np.array(task.dynamics(states[-1].copy(), actions[-1], w, t)))
    return np.array(states), np.array(actions)


class Tracking(PointMass):
    path: np.ndarray = np.linspace(0.0, 1.0, 8)

    def reward(self, x, u, x_next, t):
        return -((x_next[0] - self.path[t]) ** 2) - 0.01 * u[0] ** 2


@pytest.mark.parametrize("name", PLANNERS)
def test_a_hand_written_loop_equals_the_harness_and_then_goes_on(name):
    task, planner = Linear(nx=2, nu=1, steps=6, horizon=4, noise=0.1), PLANNERS[name]()
    episode = run_episode(task, planner, 3000, seed=3)
    controller = Controller(task, planner, 3000, seed=3)
    for _ in range(2):
        states, actions = drive(controller, task.steps, seed=3)
        assert np.array_equal(states, episode.states) and np.array_equal(actions, episode.actions)
        assert controller.meter == episode.meter
        controller.reset()


@pytest.mark.parametrize("name", sorted(PLANNERS.keys() - {"optimal"}))
def test_it_runs_past_the_end_of_an_episode_and_keeps_no_chain_of_plans(name):
    controller = Controller(TASK, PLANNERS[name](), 400)
    gc.collect(0)
    gc.freeze()  # so that only what is made from here on is looked through
    try:
        drive(controller, 40)
        alive = sum(isinstance(item, Plan) for item in gc.get_objects())
    finally:
        gc.unfreeze()
    assert controller.plan.problem.horizon == TASK.horizon
    assert 1 <= alive <= 6


def test_the_horizon_shrinks_only_in_an_episode():
    settings = {"budget": 400, "seed": 1, "hold": 2, "sensor_noise": 0.1}
    actions = run_episode(TASK, CEM(), **settings).actions
    episodic = Controller(TASK, CEM(), episodic=True, **settings)
    assert np.array_equal(drive(episodic, 6, seed=1)[1], actions)
    with pytest.raises(InputError, match=r"6 steps .* are over; call reset"):
        episodic([0, 0])
    endless = drive(Controller(TASK, CEM(), **settings), 6, seed=1)[1]
    assert np.array_equal(endless[:4], actions[:4]) and not np.array_equal(endless, actions)


def test_final_constraints_keep_the_steps():
    controller = Controller(Discs(steps=2), Random())
    drive(controller, 2)
    with pytest.raises(InputError, match="2 steps"):
        controller([0, 0, 0])


def test_a_table_that_t_indexes_is_followed_to_its_own_end():
    task = Tracking(steps=3, horizon=4)
    controller = Controller(task, ILQR(), 400)
    whole = run_episode(task.replace(steps=8), ILQR(), 400)
    assert np.array_equal(drive(controller, 8)[1], whole.actions)
    with pytest.raises(InputError, match="table that ends before step 8"):
        controller([0, 0])
    controller.reset()
    assert np.array_equal(drive(controller, 8)[1], whole.actions)
    drive(Controller(task, ILQR(), 400, hold=4), 8)


@pytest.mark.parametrize(
    ("x", "complaint"),
    [
        ([0.0], r"shape \(2,\), not \(1,\)"),
        (np.zeros((1, 2)), r"not \(1, 2\)"),
        ([0, np.nan], "finite"),
        ([np.inf, 0], "finite"),
        ((np.zeros(2), {}), "2 real numbers"),
        ([1j, 0], "2 real numbers"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(x, complaint):
    settings = {"budget": 400, "delay": 1, "sensor_noise": 0.1}
    troubled, calm = (Controller(TASK, ICEM(), **settings) for _ in range(2))
    for state in [0, 0], [0.1, 0.2]:
        with pytest.raises(InputError, match=complaint):
            troubled(x)
        assert troubled(state) == calm(state)


def test_a_delayed_action_is_applied_later_and_prediction_is_exact_on_a_true_model():
    task = TASK.replace(steps=12)
    episode = run_episode(task, CEM(), 400, delay=3, keep_plans=True)
    assert not episode.actions[:3].any()
    assert [plan.start for plan in episode.plans] == list(range(3, 12))
    for plan in episode.plans:
        assert np.array_equal(plan.problem.origin, episode.states[plan.start])
        assert np.array_equal(plan.actions[0], episode.actions[plan.start])


def test_prediction_recovers_most_of_what_a_delay_loses():
    def mean_return(**settings):
        task = Pendulum(steps=100)
        return np.mean(
            [run_episode(task, ICEM(), 1000, s, **settings).total_reward for s in range(5)]
        )

    prompt, blind, predicted = (
        mean_return(),
        mean_return(delay=3, predict=False),
        mean_return(delay=3),
    )
    assert blind < prompt - 30
    assert prompt - predicted < 0.3 * (prompt - blind)


def test_prediction_is_charged_to_the_budget():
    class Thorough(Planner):
        def plan(self, problem, x, previous, rng):
            problem.charge(problem.remaining)
            return problem.follow(problem.rest())

    controller = Controller(TASK, Thorough(), 50, delay=3, hold=2)
    drive(controller, 10)
    assert controller.plan.problem.meter.transitions == 2 * 47
    assert controller.meter.transitions == 10 * 50
    with pytest.raises(Unsupported, match="3 transitions a step to predict"):
        Controller(TASK, CEM(), TASK.horizon + 1, delay=3)


def test_sensor_noise_blurs_what_the_planner_sees_and_not_the_world():
    episode = run_episode(TASK.replace(steps=500), LQR(), sensor_noise=0.2, keep_plans=True)
    errors = [plan.problem.origin for plan in episode.plans] - episode.states[:-1]
    assert errors.std(axis=0) == pytest.approx(0.2, rel=0.1)
    moved = Known().bind(TASK).step(episode.states[:-1], episode.actions).x_next
    assert np.array_equal(moved, episode.states[1:])


def test_an_environment_is_controlled_through_its_observations_on_a_learned_model():
    env = pytest.importorskip("gymnasium").make("Pendulum-v1")
    controller = Controller(env, CEM(), 1000, model=Ridge(data=200))
    observation, _ = env.reset(seed=0)
    for _ in range(3):
        observation, *_ = env.step(controller(observation))
    assert controller.task.size == 3
