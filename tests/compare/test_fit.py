"""`fit` on logs whose faults are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compare import Controller, cli, fit, sweep
from models import Known, LearnedTask
from planners import CEM
from tasks import InputError

LINEAR = 'ridge(features="linear")'
N = 400


def moved(x, u):
    return x + 0.1 * np.array([x[1], u - x[0] - 0.2 * x[1]])


def cart(feedback=False):
    """A damped mass on a spring, under random forces."""
    rng, x, rows = np.random.default_rng(0), np.array([1.0, 0.0]), []
    for _ in range(N):
        u = -x[1] - x[0] / 2 if feedback else rng.uniform(-1, 1)
        rows.append([*x, u])
        x = moved(x, u)
    return pd.DataFrame(rows, columns=["position", "speed", "force"])


def fitted(log, model=LINEAR, state=("position", "speed"), **options):
    return fit(log, model, state=state, action="force", **options)


def test_guided_needs_a_task_and_a_model_that_learns():
    with pytest.raises(InputError, match="give --task, or fit pe"):
        fitted(cart(), "guided")
    with pytest.raises(InputError, match="cannot learn"):
        fitted(cart(), "guided(model=known)", task="pendulum")


def test_a_good_fit_has_no_verdict_and_keeps_the_names():
    result = fitted(cart())
    assert (result.useless, result.verdict) == (False, [])
    assert [row[0] for row in result.table().rows] == ["position", "speed"]
    assert result.test.relative_errors.max() < 1e-3


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (cart().sample(frac=1, random_state=0, ignore_index=True), "rows are in order of time"),
        (cart() + np.outer(np.arange(N) // 33 % 2, [9, 9, 0]), "jumps in 12 of"),
    ],
)
def test_a_poor_fit_is_told_with_its_cause(log, cause):
    failing, why = fitted(log).verdict
    assert "no better than" in failing
    assert cause in why


@pytest.mark.parametrize(("shift", "way"), [(1, "up"), (-1, "down")])
def test_actions_in_the_wrong_row_are_told(shift, way):
    log = cart().assign(force=lambda log: log.force.shift(shift, fill_value=0))
    assert f"Move them {way} by one" in fitted(log).verdict[-1]


def test_a_missing_velocity_is_told():
    result = fitted(cart().drop(columns="speed"), state="position")
    assert result.useless
    assert "lack a velocity" in result.verdict[1]


def test_a_model_that_only_remembers_its_rows_is_useless():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=cart().columns)
    result = fitted(noise, "ridge(length_scale=1)")
    assert result.useless
    assert "Log more data" in result.verdict[1]


def test_an_action_under_feedback_is_told_though_the_error_is_small():
    assert "force is a linear function of the state" in fitted(cart(feedback=True)).verdict[0]


def test_an_angle_that_wraps_is_told_until_it_is_named():
    log = cart().assign(position=lambda log: np.cumsum(0.3 + log.speed.shift(1, fill_value=0) / 9))
    log["position"] %= 2 * np.pi
    assert "add --angle 'position'" in fitted(log).verdict[-1]
    assert fitted(log, angles=["position"]).verdict == []


def test_the_command_invites_planning_only_on_a_model_of_some_use(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cart().to_csv("log.csv")
    command = ["fit", "log.csv", "--model", LINEAR, "--action", "force", "--state", "position"]
    assert cli.main([*command, "--out", "bad"]) == 0
    out, err = capsys.readouterr()
    assert "not used: speed" in err
    assert 'useless: it predicts position no better than "nothing changes"' in out
    assert "useless" in Path("bad/report.html").read_text(encoding="utf-8")
    assert "--model" not in out
    assert cli.main([*command, "speed", "--out", "good"]) == 0
    assert "--model" in capsys.readouterr().out


def settles_at(task):
    """Where a controller that knows only the log leaves the true cart."""
    controller, x = Controller(task, CEM(), budget=10_000), np.zeros(2)
    for _ in range(80):
        x = moved(x, controller(x)[0])
    return x[0]


def test_a_log_with_rewards_is_all_that_planning_needs(tmp_path):
    log = cart().assign(reward=lambda log: -((log.position - 0.4) ** 2))
    result = fitted(log)
    assert result.test.reward_error[1] < 0.1
    assert "planlab run --task" in result.next_step(tmp_path)
    result.save(tmp_path)
    assert settles_at(task := LearnedTask(folder=str(tmp_path))) == pytest.approx(0.4, abs=0.1)
    assert (task.actions.low, task.actions.high) == (log.force[:-1].min(), log.force[:-1].max())
    results = sweep([f"{tmp_path}(steps=3)"], ["cem"], [1000], seeds=1, jobs=1, progress=False)
    assert list(results.frame["status"]) == ["ok", "ok"]


def test_a_log_without_rewards_needs_only_a_reward(tmp_path):
    class Left(LearnedTask):
        folder = str(tmp_path)

        def reward(self, x, u, x_next, t):
            return -((x_next[0] + 0.3) ** 2)

    fitted(cart()).save(tmp_path)
    assert settles_at(Left()) == pytest.approx(-0.3, abs=0.05)
    with pytest.raises(InputError, match="has no reward; fit it again with --reward"):
        LearnedTask(folder=str(tmp_path))


def test_the_end_of_an_episode_and_its_penalty_are_planned_with(tmp_path):
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, N), rng.integers(2, size=N)
    log = pd.DataFrame({"x": x, "u": u, "next_x": (x_next := x + 0.2 * u - 0.1)})
    result = fit(log.assign(done=x_next > 0.8, reward=x_next - 50 * (x_next > 0.8)), LINEAR)
    ends = (result.test.data.x_next > 0.8).sum()
    assert any(f"finds {ends} of the {ends} " in note for note in result.table().notes)
    result.save(tmp_path)
    task = LearnedTask(folder=str(tmp_path))
    x, u = np.array([[0.75], [0.75]]), np.array([[0.0], [1.0]])
    _, rewards, done = Known().bind(task).step(x, u)
    assert (task.actions.n, done.tolist()) == (2, [False, True])
    assert rewards == pytest.approx([0.65, 0.85 - 50], abs=0.05)
    assert task.reward(x[1], 1, x[1] + 0.1, 0) == pytest.approx(rewards[1], abs=1e-3)


def test_a_reward_that_follows_from_nothing_is_told(tmp_path):
    result = fitted(cart().assign(reward=np.random.default_rng(1).normal(size=N)))
    assert "reward is no better than a constant" in result.verdict[0]
    assert "planlab run" not in result.next_step(tmp_path)
