"""MuJoCo's rollouts as the known model."""

import pickle
from functools import cache
from itertools import count
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from compare import run_episode
from compare.storage.identity import fingerprint
from models import Known
from planners import ILQR, LQR, Problem, Random, Shooting
from tasks.gym import gym_task

gymnasium = pytest.importorskip("gymnasium")
mujoco = pytest.importorskip("mujoco")


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("InvertedPendulum-v5", {}, 0),
        ("InvertedDoublePendulum-v5", {"healthy_reward": 3.0}, 1e-3),
        ("Reacher-v5", {"reward_control_weight": 0.5}, 3e-3),
        ("Swimmer-v5", {"frame_skip": 2}, 1e-9),
        ("Hopper-v5", {"healthy_angle_range": (-0.1, 0.1)}, 1e-9),
        ("Hopper-v5", {"terminate_when_unhealthy": False}, 1e-6),
        ("HalfCheetah-v5", {"ctrl_cost_weight": 0.3}, 1e-4),
        ("Walker2d-v5", {"healthy_z_range": (1.0, 2.0)}, 1e-6),
        ("Pusher-v5", {"reward_near_weight": 2.0}, 1e-6),
        ("Ant-v5", {"contact_force_range": (-0.5, 2.0)}, 0.1),
    ],
)
def test_a_rollout_is_what_the_environment_does(name, arguments, error):
    task, env = gym_task(name, **arguments), gymnasium.make(name, **arguments)
    problem = Problem(task, horizon=30)
    candidates = problem.sample_actions(np.random.default_rng(0), 6)
    returns, steps = np.zeros(6), 0
    for i, actions in enumerate(candidates):
        env.reset(seed=1)
        for u in actions:
            _, reward, terminated, _, _ = env.step(u)
            returns[i], steps = returns[i] + reward, steps + 1
            if terminated:
                break
    assert not Known().bind(task).slow_because
    assert problem.returns(task.world().reset(1), candidates) == pytest.approx(returns, abs=error)
    assert problem.meter.transitions == steps


# The largest error in a state, and the mean error in a reward.
ELEVEN = {
    **dict.fromkeys(["HalfCheetah", "Hopper", "InvertedPendulum", "Pusher"], (1e-7, 1e-7)),
    **dict.fromkeys(["Swimmer", "Walker2d"], (1e-7, 1e-7)),
    **dict.fromkeys(["InvertedDoublePendulum", "Reacher"], (1e-7, 1e-4)),
    **dict.fromkeys(["Humanoid", "HumanoidStandup"], (1e-2, 1e-2)),
    "Ant": (1e-7, 1e-2),
}


@cache  # since making one takes a probe of up to 2,000 steps
def short_task(name):
    return gym_task(f"{name}-v5", steps=24)


@pytest.mark.parametrize("name", ELEVEN)
def test_a_thousand_real_steps_are_the_models(name):
    task, env = short_task(name), gymnasium.make(f"{name}-v5").unwrapped
    actions, real, done = task.actions.sample(np.random.default_rng(5), 1000), [], True
    for i, u in enumerate(actions):
        if done or i % 200 == 0:
            env.reset(seed=i)
        x, (_, reward, done, _, _) = task.state(env.data), env.step(u)
        real.append((x, env.state_vector(), reward, done))
    (x, x_next, reward, done), dynamics = map(np.array, zip(*real, strict=True)), Known().bind(task)
    ours = dynamics.step(x, actions)
    assert np.abs(ours.x_next[:, : x_next.shape[1]] - x_next).max() < ELEVEN[name][0]
    assert np.abs(ours.reward - reward).mean() < ELEVEN[name][1]
    assert np.array_equal(ours.done, done)
    assert not (dynamics.slow_because or ILQR().unsupported(Problem(task, dynamics)))


@pytest.mark.parametrize(("part", "complaint"), [(1, "gives reward"), (2, "the episode")])
def test_a_model_that_is_not_exact_may_be_far_off_rarely(part, complaint):
    from tasks.gym.adapter import disagreement
    from tasks.gym.factory import Factory
    from tasks.gym.robots import InvertedDoublePendulum

    class Off(InvertedDoublePendulum):
        def predict_step(self, inner, x, u):
            result = list(super().predict_step(inner, x, u))
            if next(calls) in wrong:
                result[part] = not result[part]
            return result

    env = gymnasium.make("InvertedDoublePendulum-v5")
    task = Off.of(Factory(env, None, {}), env)
    calls, wrong = count(), {3}
    assert not disagreement(task, 500)
    calls, wrong = count(), {3, 9}
    assert complaint in disagreement(task, 500)


def test_the_sensors_give_the_contact_forces_of_a_model_that_was_edited():
    env = gymnasium.make("HumanoidStandup-v5").unwrapped
    env.model.body_mass[1] *= 3
    env.model.opt.gravity[0] = 2
    task, data = gym_task(env), env.data
    env.reset(seed=0)
    for _ in range(10):
        env.step(np.full(17, 0.2))
    mujoco.mj_forward(env.model, data)
    mujoco.mj_rnePostConstraint(env.model, data)
    assert task.state(data)[-1] == pytest.approx(np.square(data.cfrc_ext).sum(), rel=1e-3)
    assert data.ncon > 1


@pytest.mark.parametrize("name", ["Swimmer", "Pusher"])  # whose model has sensors added
def test_a_factor_reaches_the_model_and_the_environment(name):
    task = short_task(name)
    world, u = task.replace(mass=2).world(), task.actions.high.astype(float)
    x, x_next = world.reset(0), world.step(u)[0]
    heavy, usual = (model.bind(task).step(x[None], u[None]) for model in (Known(mass=2), Known()))
    n = task.physics.first_sensor
    assert heavy.x_next[0, :n] == pytest.approx(x_next[:n])
    assert usual.x_next[0, :n] != pytest.approx(x_next[:n], abs=0.1)


def test_jacobians_agree_with_mujocos_own():
    task, env = gym_task("HalfCheetah-v5", frame_skip=1), gymnasium.make("HalfCheetah-v5").unwrapped
    env.reset(seed=0)
    env.data.ctrl[:] = u = np.full(6, 0.3)
    A, B = np.empty((18, 18)), np.empty((18, 6))
    mujoco.mjd_transitionFD(env.model, env.data, 1e-6, True, A, B, None, None)
    ours = Known().bind(task).linearise(env.state_vector()[None], u[None])[0]
    assert ours == pytest.approx(np.hstack([A, B]), abs=1e-4)


@pytest.mark.parametrize(("planner", "budget"), [(ILQR(restarts=0), 800), (LQR(), 20)])
def test_derivative_planners_balance_the_double_pendulum(planner, budget):
    task = short_task("InvertedDoublePendulum").replace(steps=30)
    episode = run_episode(task, planner, budget, horizon=30, hold=10)
    assert episode.total_reward > 9.3 * 30


def test_the_number_of_threads_changes_no_number():
    task = short_task("Hopper").replace(steps=4)
    free = run_episode(task, Shooting(samples=16))
    with threadpool_limits(1):
        assert np.array_equal(run_episode(task, Shooting(samples=16)).states, free.states)


def test_a_state_that_breaks_the_physics_gives_nan():
    x = np.zeros((2, 4))
    x[1, 2] = 1e12
    x_next = Known().bind(short_task("InvertedPendulum")).step(x, np.zeros((2, 1))).x_next
    assert np.isnan(x_next).tolist() == [[False] * 4, [True] * 4]


def test_an_edited_model_travels_with_its_edit():
    env = gymnasium.make("Hopper-v5")
    usual = fingerprint(gym_task(env))
    env.reset(seed=3)
    assert fingerprint(gym_task(env)) == usual
    env.unwrapped.model.opt.gravity[2] = -1.0
    task = pickle.loads(cloudpickle.dumps(gym_task(env)))
    assert fingerprint(task) != usual
    assert np.array_equal(run_episode(task, Random()).states, run_episode(env, Random()).states)


def test_copies_keep_the_state_that_deepcopy_loses():
    task = gym_task(gymnasium.wrappers.ClipReward(gymnasium.make("Ant-v5"), -99, 99), steps=6)
    episode = run_episode(task, Shooting(samples=2), hold=3, horizon=3, keep_plans=True)
    assert "copies" in episode.slow_because
    assert episode.plans[1].predicted_return == pytest.approx(episode.rewards[3:].sum(), abs=1e-12)


def edited(file, old, new):
    """One of Gymnasium's models with a change, as a file."""
    text = (Path(gymnasium.__file__).parent / "envs/mujoco/assets" / file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))
    return str(Path(file).resolve())


def first_plan_and_outcome(task, planner):
    episode = run_episode(task, planner, 200, hold=task.steps, horizon=task.steps, keep_plans=True)
    return episode.plans[0].predicted_return, episode.total_reward, episode.slow_because


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("InvertedPendulum-v5", "inverted_pendulum.xml"),
        ("InvertedDoublePendulum-v5", "inverted_double_pendulum.xml"),
        ("Hopper-v5", "hopper.xml"),
    ],
)
def test_activations_are_part_of_the_state(name, file):
    path = edited(file, "<motor ctrllimited", '<general dyntype="filter" dynprm=".1" ctrllimited')
    task = gym_task(name, xml_file=path, steps=5)
    predicted, real, slow_because = first_plan_and_outcome(task, Shooting())
    assert (predicted, slow_because) == (pytest.approx(real, abs=1e-3), "")
    world = task.world()
    world.place(x := world.reset(0) + 0.01)
    assert world.step(np.zeros(task.actions.size))[0] == pytest.approx(
        task.dynamics(x, np.zeros(task.actions.size), None, 0)
    )


@pytest.mark.parametrize(
    ("name", "arguments", "why"),
    [
        ("Reacher-v5", lambda: {"frame_skip": 10}, "fail the check"),
        (
            "Reacher-v5",
            lambda: {"xml_file": edited("reacher.xml", "0.11 0", "0.111 0")},
            "body_pos",
        ),
        ("Hopper-v5", lambda: {"terminate_when_unhealthy": 0}, "True or False"),
    ],
)
def test_arguments_that_the_equations_cannot_follow_go_to_copies(name, arguments, why):
    task = gym_task(name, steps=5, **arguments())
    predicted, real, slow_because = first_plan_and_outcome(task, Shooting())
    assert predicted == pytest.approx(real, abs=1e-12)
    assert why in slow_because


class Changing(gymnasium.Wrapper):
    """Swimmer, whose model changes in place or is replaced, at reset (0) or at a later step."""

    def __init__(self, when, how):
        super().__init__(gymnasium.make("Swimmer-v5").unwrapped)
        self.when, self.how, self.t = when, how, 0

    def change(self):
        inner = self.unwrapped
        if self.t == self.when and self.how == "replaced":
            state = inner.data.qpos, inner.data.qvel
            inner.model = mujoco.MjModel.from_xml_path(inner.fullpath)
            inner.data = mujoco.MjData(inner.model)
            inner.set_state(*state)
        if self.t == self.when:
            inner.model.opt.density *= 1.5
            inner.model.actuator_gear[:] *= 0.5 + abs(inner.data.qpos[2]) % 0.1

    def reset(self, **options):
        result, self.t = self.env.reset(**options), 0
        self.change()
        return result

    def step(self, action):
        self.t += 1
        self.change()
        return self.env.step(action)


@pytest.mark.parametrize("how", ["in place", "replaced"])
@pytest.mark.parametrize("when", [0, 60])
def test_copies_take_the_model_along(when, how):
    task = gym_task(Changing(when, how), steps=64)
    episode = run_episode(task, Shooting(samples=3), hold=8, horizon=8, keep_plans=True)
    predicted = [plan.predicted_return for plan in episode.plans]
    assert predicted == pytest.approx(episode.rewards.reshape(8, 8).sum(axis=1), abs=1e-12)
