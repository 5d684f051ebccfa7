"""The conditions of a real loop, through sweeps, folders and the command. No test reads a clock."""

import gc
from pathlib import Path

import pandas as pd
import pytest

from compare import Controller, Results, cli, run_episode, sweep
from compare.execution import runner
from compare.storage import store
from planners import Planner, clock
from tasks import InputError, PointMass

TASK = PointMass(steps=4)


class Jittery(Planner):
    """Like any planner under a deadline, it never does the same twice."""

    def plan(self, problem, x, previous, rng):
        calls.append((problem.deadline, gc.isenabled()))
        return problem.follow(problem.rest() + 1 / (1 + len(calls)))


calls = []


def timed_sweep(out, **options):
    options = {"deadlines": [0.002, 0.5], "seeds": 2, "jobs": 1, "delay": 1} | options
    return sweep(TASK, Jittery(), out=out, progress=False, **options)


def test_a_decision_misses_when_the_whole_call_takes_over_a_tenth_too_long(monkeypatch):
    now, durations = [0.0], [1.0, 1.09, 1.11, 3.0]

    class Slow(Planner):
        def plan(self, problem, x, previous, rng):
            now[0] += durations[problem.t]
            return problem.follow(problem.rest())

    monkeypatch.setattr(clock, "now", lambda: now[0])
    assert run_episode(TASK, Slow(), deadline=1.0).missed == 0.5
    assert run_episode(TASK, Slow(), 10).missed is None


def test_the_collector_waits_for_the_end_of_the_call():
    controller = Controller(TASK, Jittery(), deadline=0.5)
    controller([0, 0])
    deadline, collecting = calls[-1]
    assert deadline == 0.5 and not collecting and gc.isenabled()
    with pytest.raises(InputError):
        controller([0])
    assert gc.isenabled()


def test_a_folder_of_deadlines_is_added_to_though_its_episodes_do_not_repeat(desk):
    timed_sweep("out")
    frame = timed_sweep("out", seeds=3).frame
    assert len(frame) == 2 * 2 * 3 and set(frame["status"]) == {"ok"}
    assert set(frame["deadline"]) == {0.002, 0.5} and set(frame["delay"]) == {1}
    assert frame["budget"].isna().all() and frame["missed"].notna().all()
    timed_sweep("again")
    assert len(Results.load("out", "again").frame) == len(frame)


def test_deadlines_from_two_machines_are_not_mixed(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("compare.execution.jobs.machine", lambda: "Z80")
        timed_sweep("there")
    with pytest.raises(InputError, match=r"cannot be mixed from .*Z80"):
        timed_sweep("there", seeds=3)
    timed_sweep("here")
    with pytest.raises(InputError, match="report them apart"):
        Results.load("here", "there")
    monkeypatch.delattr(runner, "Cluster")  # so that nothing could be connected to
    with pytest.raises(InputError, match="leave out --scheduler"):
        timed_sweep(None, scheduler="a cluster")


def test_each_episode_under_a_deadline_has_a_core_to_itself(desk, monkeypatch):
    monkeypatch.setattr(runner.joblib, "cpu_count", lambda only_physical_cores=False: 2)
    timed_sweep("out", jobs=8)
    assert store.read_record(Path("out"))["runs"][0]["jobs"] == 1


def test_the_command_stores_each_condition(desk):
    words = "compare --task point-mass(steps=4) --planner random --seeds 1 --jobs 1 --out out"
    for more in "--deadline 500us 5ms 0.1 --budget 40", "--budget 40 --no-predict":
        assert cli.main(f"{words} --delay 2 --sensor-noise 0.1 {more}".split()) == 0
    columns = ["budget", "deadline", "delay", "predict", "sensor_noise"]
    assert pd.read_csv("out/episodes.csv")[columns].fillna(0).to_numpy().tolist() == [
        [40, 0, 2, 1, 0.1],
        [0, 0.0005, 2, 1, 0.1],
        [0, 0.005, 2, 1, 0.1],
        [0, 0.1, 2, 1, 0.1],
        [40, 0, 2, 0, 0.1],
    ]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run --deadline 5", "such as 5ms"),
        ("run --deadline 0ms", "deadline must be"),
        ("run --deadline 5ms --budget 100", "not both"),
        ("run --delay -1", "delay must be"),
        ("run --delay 200", "no action arrives"),
        ("run --task frozenlake --sensor-noise 0.1", "leave out sensor noise"),
        ("compare --task pendulum --deadline 1ms --equal-candidates", "equal candidates"),
    ],
)
def test_bad_conditions_are_refused(desk, words, complaint, capsys):
    try:
        code = cli.main(words.split())
    except SystemExit as stop:
        code = stop.code
    assert code == 2 and complaint in capsys.readouterr().err
    assert not Path("results").exists()


def test_a_folder_in_format_2_is_read_as_having_none_of_them():
    """planlab 0.3 wrote it. Never write it again."""
    folder = Path(__file__).with_name("format_2")
    stored, frame = pd.read_csv(folder / "episodes.csv"), Results.load(folder).frame
    assert sorted(frame["return"]) == pytest.approx(sorted(stored["return"]), rel=1e-15)
    assert frame[["deadline", "missed"]].isna().all(axis=None)
    assert frame[["delay", "predict", "sensor_noise"]].drop_duplicates().to_numpy().tolist() == [
        [0, 1, 0]
    ]
