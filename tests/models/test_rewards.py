"""Learned rewards and ends against known ones, and the files that hold them."""

import io
import json

import numpy as np
import pytest

from compare import fitting
from models import Dataset, Ridge, System, load_model, save_model
from models.networks.network import Network
from models.rewards import Limits, fit_end, fit_reward
from tasks import InputError, Pendulum
from tasks.gym import gym_task

RNG = np.random.default_rng


def rows(n, nx=11, seed=0, scale=1.0, reward=None, done=None):
    rng = RNG(seed)
    x, u = scale * rng.normal(size=(n, nx)), rng.uniform(-1, 1, (n, 1))
    x_next = x + 0.3 * rng.normal(size=x.shape)
    values = [f and f(x, u, x_next) for f in (reward, done)]
    return Dataset(System("", nx, 1), x, u, x_next, np.arange(n), *values)


def z(data):
    return np.hstack([data.x, data.u, data.x_next])


def test_a_reward_for_speed_holds_at_five_times_the_speeds_seen_and_a_crash_costs_its_penalty():
    def done(x, u, x_next):
        return x_next[:, 0] > 2

    def reward(x, u, x_next):
        return (x[:, 5] + x_next[:, 5]) / 2 - 0.1 * u[:, 0] ** 2 - 100 * done(x, u, x_next)

    slow, fast = (rows(500, seed=s, scale=s, reward=reward, done=done) for s in (1, 5))
    network, penalty = fit_reward(slow, None, 500, RNG(0))
    assert penalty == pytest.approx(-100, abs=0.1)
    error = network(z(fast))[:, 0] + penalty * fast.done - fast.reward
    assert np.abs(error).mean() < 0.15 < 3 < np.abs(fast.reward[~fast.done]).mean()


def test_a_few_falls_fix_a_limit():
    def done(x, u, x_next):
        return x_next[:, 1] < -2

    data, test = rows(250, done=done), rows(5000, seed=1, done=done)
    limits = fit_end(data, None, 500, RNG(0))
    assert data.done.sum() <= 10
    assert np.isfinite(limits).sum() == 1 and limits.low[1] == pytest.approx(-2, abs=0.1)
    assert ((test.x_next < limits.low).any(axis=1) != test.done).mean() < 0.005


def test_a_goal_region_gets_a_classifier():
    def done(x, u, x_next):
        return np.hypot(*x_next.T) < 0.4

    data, test = rows(1000, 2, done=done), rows(2000, 2, seed=1, done=done)
    predicted = fit_end(data, None, 500, RNG(0))(z(test))[:, 0] > 0
    assert (predicted != test.done).sum() < 0.25 * test.done.sum()


def test_no_end_is_learned_where_there_was_none_or_only_a_time_limit():
    data = rows(100, done=lambda x, u, x_next: np.zeros(len(x), bool))
    assert fit_end(data, None, 500, RNG(0)) is None
    data.done[-1] = True
    assert fit_end(data + data + data, None, 500, RNG(0)) is None


@pytest.fixture(scope="module")
def logged():
    """Fitted to a log that names no task, with the sizes of a pendulum's observations."""
    data = rows(
        300, 3, reward=lambda x, u, y: y[:, 2] - 5 * (y[:, 0] > 1), done=lambda x, u, y: y[:, 0] > 1
    )
    return data, fitting.fit(Ridge(features="linear"), data)


def test_a_saved_model_gives_its_reward_and_end_only_to_a_task_without_its_own(logged, tmp_path):
    pytest.importorskip("gymnasium")
    data, model = logged
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded == model and isinstance(loaded.done, Limits) and type(loaded.reward) is Network
    dynamics = loaded.replace(particles=3).bind(gym_task("Pendulum-v1"))
    _, reward, done = dynamics.score(data.x, data.u, data.x_next, 0, dynamics.whole)
    assert dynamics.particles == 3 and not dynamics.slow_because
    assert reward == pytest.approx(data.reward, abs=0.01) and (done == data.done).all()

    model = fitting.fit(
        Ridge(features="linear"), data := rows(50, 2, reward=lambda x, u, y: u[:, 0])
    )
    x_next, reward, _ = model.bind(Pendulum()).step(data.x, data.u)
    assert reward[0] == pytest.approx(Pendulum().reward(data.x[0], data.u[0], x_next[0], 0))


def test_no_damaged_array_reaches_compiled_code(logged, tmp_path):
    save_model(logged[1], path := tmp_path / "model.npz")
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    header = json.loads(str(arrays["planlab_model"]))
    damaged = [{k: v[:-1]} for k, v in arrays.items() if v.ndim and not k.endswith("model.weights")]
    damaged += [{k: v + 100} for k, v in arrays.items() if v.dtype.kind == "i"]
    damaged += [{k: v.astype(np.float16)} for k, v in arrays.items() if k.endswith("weights")]
    damaged += [{"planlab_model": json.dumps(header | {"model": {"Path": {}}})}]
    for change in damaged:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match="is damaged"):
            load_model(path)
