"""`learn` on environments that only `reset` and `step`, and runs that stop and go on."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compare import cli, fitting, learn, pets, run_episode, sweep
from compare.learning import trial_seed
from compare.report.results import Results
from compare.storage import store
from compare.view.model_choices import model_choices
from models import Dataset, Known, Learner, Ridge, load_model
from planners import CEM, UCT
from tasks import InputError
from tasks.gym import gym_task

gymnasium = pytest.importorskip("gymnasium")

LEDGE = '''
import gymnasium, numpy as np, threading
from models import Model, Learner, Ridge
from planners import CEM

class Ledge(gymnasium.Env):
    """Height is rewarded, but above 1 is a fall. The state is in a closure, behind a lock."""

    action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self):
        height, lock = 0.0, threading.Lock()

        def move(by, keep=1.0):
            nonlocal height
            with lock:
                height = keep * height + by
            return height

        self.move = move

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([self.move(self.np_random.uniform(0, 0.3), 0.0)]), {}

    def step(self, action):
        height = self.move(0.2 * float(action[0]))
        return np.array([height]), height, height > 1, False, {}

class Unseedable(Ledge):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))

def depth(x, u, x_next):
    return -abs(x_next[0] + 1)

class Stop(CEM):
    """Ctrl-C in trial 3, while there is a file `stop`."""

    def plan(self, problem, x, previous, rng):
        import os
        if os.path.exists("stop") and len(open("out/episodes.csv").readlines()) > 3:
            raise KeyboardInterrupt
        return super().plan(problem, x, previous, rng)

class Shift(Model):
    gain: float

    def predict(self, x, u, w, t):
        return x + self.gain * u

class Averaging(Learner):
    """It has no file, and each fit depends on the last."""

    def fit(self, data, rng, task=None):
        return Shift(gain=1.0)

    def refit(self, model, data, rng, task=None):
        return Shift(gain=(model.gain + data.change.std() / data.u.std()) / 2)
'''
TASK = "ledge.py:Ledge(steps=30, horizon=5)"
LINEAR = 'ridge(features="linear", particles=1)'


@pytest.fixture
def ledge(desk, monkeypatch):
    monkeypatch.setattr(Results, "figures", lambda *_, **__: {})  # which take most of the time
    Path("ledge.py").write_text(LEDGE)
    exec(LEDGE, names := {"__name__": __name__})
    return names["Ledge"]


@pytest.fixture
def brief_fits(monkeypatch):
    """For tests that runs repeat, however little they learn."""
    monkeypatch.setattr("models.rewards.MOST_UPDATES", 60)


def command(*more, out="out", model=LINEAR):
    words = ["learn", "--task", TASK, "--planner", "ledge.py:Stop", "--model", model]
    return cli.main([*words, "--budget", "500", "--jobs", "1", "--out", out, *map(str, more)])


def numbers(out):
    frame = pd.read_csv(f"{out}/episodes.csv").drop(columns=["plan_seconds", "fit_seconds"])
    return frame.sort_values(["seed", "trial"]).astype(object).fillna(-1).to_numpy().tolist()


def test_an_environment_in_a_closure_is_learned_with_its_reward_and_its_end(ledge):
    task = gym_task(ledge(), steps=30, horizon=5)
    trials = list(itertools.islice(pets(task, CEM(), Ridge(features="linear"), 2000), 9))
    assert any(episode.terminated for episode, _ in trials)
    episode, model = trials[-1]
    assert episode.steps == 30 and episode.total_reward > 25  # of at most 28 or so
    assert model.done.high == pytest.approx(1, abs=0.05) and model.done.low == -np.inf
    assert run_episode(task, UCT(), 1000, model=model).total_reward > 15
    with pytest.raises(InputError, match=r"cannot be copied .*--model pe"):
        sweep(task, "cem", 100, 1)


def test_an_object_that_cannot_be_pickled_is_learned_in_this_process(ledge):
    env = gymnasium.wrappers.TimeLimit(ledge(), 20)
    options = {"models": LINEAR, "jobs": 2, "progress": False}
    rows = learn(env, "cem", 500, seeds=2, trials=1, **options).frame
    assert rows["status"].tolist() == ["ok"] * 4 and rows["predicted"].isna().all()
    rows = sweep(env, "cem", 500, 2, **options).frame.groupby("planner")["return"].mean()
    assert rows["cem"] > 12 > rows["random"]


def test_a_given_reward_is_compiled_and_planned_on(ledge):
    task = 'ledge.py:Ledge(steps=30, horizon=5, reward="ledge.py:depth")'
    rows = learn(task, "cem", 500, models=LINEAR, trials=1, out="out", progress=False).frame
    (model,) = map(load_model, Path("out").rglob("model.npz"))
    assert model.reward is None and rows["compiled"][1]
    assert rows["return"][1] == pytest.approx(-26, abs=3)  # the environment's own, down at -1
    with pytest.raises(InputError, match="no reward for the observations"):
        run_episode(gym_task(ledge), CEM(), 500, model=model)


@pytest.mark.parametrize("model", [LINEAR, "ledge.py:Averaging"])
def test_a_stopped_run_goes_on_to_the_same_numbers(ledge, brief_fits, model, capsys):
    assert command("--trials", 5, out="calm", model=model) == 0
    Path("stop").touch()
    assert command("--trials", 4, model=model) == 130
    assert numbers("out") == numbers("calm")[:3]
    Path("stop").unlink()
    capsys.readouterr()
    assert command("--trials", 4, model=model) == command("--trials", 5, model=model) == 0
    assert numbers("out") == numbers("calm")
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("trial")]
    assert [line.partition(":")[0] for line in said] == ["trial 3", "trial 4", "trial 5"]
    assert f"return {numbers('out')[-1][store.COLUMNS.index('return')]:.5g}" in said[-1]


def test_files_that_are_ahead_of_the_rows_or_lost_change_nothing(ledge, brief_fits, capsys):
    assert command("--trials", 4) == 0
    whole, lines = numbers("out"), Path("out/episodes.csv").read_text().splitlines(keepends=True)
    for kept in 5, 4:  # killed before the last row; and rows removed by hand
        Path("out/episodes.csv").write_text("".join(lines[:kept]))
        assert command("--trials", 4) == 0 and numbers("out") == whole
    next(Path("out").rglob("transitions.npz")).write_bytes(b"PK")
    assert command("--trials", 5) == 2
    assert "transitions.npz is missing or damaged" in capsys.readouterr().err


def test_a_run_goes_on_though_no_seed_fixes_the_environment(ledge, brief_fits):
    for trials in 1, 2:
        task, options = "ledge.py:Unseedable(steps=12)", {"models": LINEAR, "out": "out"}
        assert len(learn(task, "cem", 500, trials=trials, **options).frame) == trials + 1


def test_steps_end_a_run_and_its_last_model_plays_the_last_trial_again(ledge, brief_fits, capsys):
    assert command("--steps", 100) == 0
    rows = Results.load("out").frame
    assert rows["real_steps"].tolist() == rows["steps"].cumsum().tolist()
    assert rows["real_steps"].iloc[-2] < 100 <= rows["real_steps"].iloc[-1]
    path = capsys.readouterr().out.split()[-1]
    task, seed = gym_task(ledge, steps=30, horizon=5), trial_seed(0, len(rows) - 1)
    again = run_episode(task, CEM(), 500, seed, model=load_model(path))
    assert again.total_reward == rows["return"].iloc[-1]
    assert command("--steps", 100, "--trials", 3) == 2


def test_a_slow_reference_gets_one_episode_at_a_lower_budget():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), float)  # by copies
    task, options = gym_task(env, steps=10, horizon=2), {"models": LINEAR, "progress": False}
    rows = learn(task, "shooting", 8000, trials=2, **options).frame
    spent = rows.groupby("model")["transitions"].sum()
    assert rows[rows["model"] == "known"]["budget"].tolist() == [20]
    assert 200 * spent["known"] <= spent[LINEAR] / 4
    rows = learn(task, "shooting", 100, trials=1, reference=False, **options).frame
    assert set(rows["model"]) == {LINEAR}


def test_a_named_model_plays_every_start_and_a_refusal_is_one_row():
    models = [LINEAR, "known(mass=2)"]
    options = {"models": models, "trials": 2, "reference": False, "jobs": 1, "progress": False}
    rows = learn("pendulum(steps=12)", ["cem", "cem(samples=999)"], 500, **options).frame
    assert rows.groupby(["model", "status"]).size().to_dict() == {
        (LINEAR, "ok"): 3, (LINEAR, "unsupported"): 1, (models[1], "ok"): 3,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "keywords", "size"),
    [("Pendulum-v1", {}, 3), ("Pendulum-v1", {"true_state": True}, 2), ("FrozenLake-v1", {}, 1)],
)
def test_what_a_learner_sees(name, keywords, size):
    episode, _ = next(pets(task := gym_task(name, steps=20, **keywords), CEM(), Ridge()))
    assert episode.states.shape[1] == size == Dataset.of(task, [episode]).system.nx


def test_a_learner_of_your_own_gets_the_true_state_unless_it_asks_for_a_black_box():
    class Weigher(Learner):
        def fit(self, data, rng, task):
            assert data.x.shape[1] == 2
            return Known(mass=task.mass)

    class Blind(Weigher):
        black_box = True

    task = gym_task("Pendulum-v1", steps=10, horizon=2)
    _, (episode, model) = itertools.islice(pets(task, CEM(), Weigher(), 100), 2)
    assert model == Known(mass=1.0) and episode.states.shape[1] == 2
    assert next(pets(task, CEM(), Blind()))[0].states.shape[1] == 3


def test_a_fit_for_a_task_with_a_given_reward_is_of_its_observations():
    task = gym_task("Pendulum-v1", steps=10, reward=lambda x, u, x_next: x_next[0])
    assert fitting.ready(Ridge(features="linear", data=20), task).system.nx == 3
    assert not model_choices(task, Known(), 0.0)["learned"].dynamics  # no swap to another state


def test_curves_stand_above_each_seeds_own_real_steps():
    def trials(seed, length, count):
        key = {"task": "t", "model": "pe", "planner": "cem", "budget": 9, "seed": seed}
        key |= dict.fromkeys(store.SETTING[1:], 0) | {"status": "ok", "steps": length}
        return [
            key | {"trial": i, "return": length * (i + 1), "transitions": i} for i in range(count)
        ]

    results = Results(store.as_frame(trials(0, 10, 60) + trials(1, 25, 24)))
    (line,) = [x for x in results.figures()["learning"].axes[0].lines if x.get_label()[0] != "_"]
    assert line.get_ydata() == pytest.approx(line.get_xdata())
    last = results.tables()[0].rows[-1]  # the trials from 560 to 600, and those at 575 and 600
    assert last[0] == "600" and last[1].startswith("584")
    assert "interval" in results.tables()[0].notes[0]
    assert "interval" not in Results(store.as_frame(trials(0, 10, 3))).tables()[0].notes[0]
