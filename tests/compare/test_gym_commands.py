"""Environments by id, from a file and as objects, in the commands and in Python."""

import subprocess
import sys

import pytest

from compare import learn, run_episode, sweep
from compare.cli import main
from compare.specs import resolve
from compare.storage.identity import fingerprint
from planners import CEM
from tasks import InputError

gymnasium = pytest.importorskip("gymnasium")

WALK = """
import gymnasium

class Walk(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(99)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += action
        return self.place, self.pay * action, self.place == 3, False, {}
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANLAB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "walk.py").write_text(WALK)


def test_workers_play_the_same_episodes_as_this_process():
    env = gymnasium.make("Pendulum-v1", g=4.0, max_episode_steps=10)
    tasks = [env, "walk.py:Walk(pay=2.0, steps=5)"]
    rows = sweep(tasks, "cem", 200, seeds=2, jobs=2, progress=False).frame
    returns = rows[rows.planner == "cem"].groupby("task")["return"].agg(list)
    here = [run_episode(env, CEM(), 200, seed).total_reward for seed in range(2)]
    assert returns["gym:Pendulum-v1(g=4.0)"] == pytest.approx(here)
    assert returns[tasks[1]] == [6, 6]


def test_a_learned_model_nears_the_known_one():
    task = "gym:Pendulum-v1(steps=60, true_state=True)"
    rows = learn(task, "cem", 20_000, models="ridge", trials=3, jobs=1, progress=False).frame
    last = rows[rows.trial == 3].set_index("model")["return"]
    assert last["ridge"] == pytest.approx(last["known"], rel=0.15, abs=5)


def test_run_fit_and_check(capsys):
    task = "gym:Pendulum-v1(g=4.0, steps=60)"
    assert main(["run", "--task", task, "--planner", "random", "--out", "log"]) == 0
    assert (
        main(["fit", "log/transitions.csv", "--task", task, "--model", "identified(gravity=9)"])
        == 0
    )
    assert "gravity = 4\n" in capsys.readouterr().out
    assert main(["check", task]) == main(["check", "walk.py:Walk"]) == 0


def test_the_fingerprint_follows_the_environment_and_not_the_process():
    names = "walk.py:Walk", "walk.py:Walk(pay=3.0)", "gym:FrozenLake-v1", "gym:Blackjack-v1"
    here = [fingerprint(resolve("task", name)[1]) for name in names]
    code = (
        "from compare.specs import resolve; from compare.storage.identity import fingerprint;"
        f"print(*(fingerprint(resolve('task', name)[1]) for name in {names}))"
    )
    assert python(code).stdout.split() == here
    assert len(set(here)) == len(names)


def python(code):
    code = f"import sys; sys.path[:] = {sys.path!r}; {code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(("module", "extra"), [("gymnasium", "gym"), ("mujoco", "mujoco")])
def test_a_missing_extra_gets_the_install_command(module, extra):
    result = python(
        f"sys.modules['{module}'] = None; from compare.cli import main;"
        "sys.exit(main(['run', '--task', 'gym:Hopper-v5']))"
    )
    assert result.returncode and "Traceback" not in result.stderr
    assert f"pip install '.[{extra}]'" in result.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gym:Pendulun-v1", "Did you mean: `Pendulum`"),
        ("gym:Pendulum-v1(mass=2)", "unexpected keyword argument 'mass'$"),
        ("gym:Pendulum-v1(steps=0)", "steps must be"),
    ],
)
def test_bad_names_and_arguments_are_explained(name, message):
    with pytest.raises(InputError, match=message):
        resolve("task", name)
