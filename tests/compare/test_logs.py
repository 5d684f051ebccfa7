"""Time series as people keep them: which columns are read, and which rows follow one another."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compare import read_transitions
from tasks import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 30
ROWS = np.random.default_rng(0).normal(size=(N, 3))
ROWS[:, 0] = np.arange(N) + 0.25  # so that a state tells which row it is from
OWN = {"state": ["angle", "speed"], "action": "torque"}
STAMPS = pd.date_range("2026-02-01 23:59:50", periods=N + 5, freq="500ms")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(names=("x0", "x1", "u0"), **more):
    return pd.DataFrame(ROWS, columns=list(names)).assign(**more)


def saved(text, name="log.csv"):
    Path(name).write_text(text if isinstance(text, str) else text.to_csv(index=False), "utf-8")
    return name


def lines(form):
    return "".join(form.format(i, *map(repr, row)) + "\n" for i, row in enumerate(ROWS.tolist()))


def missing(data):
    """The rows that no transition starts from, once each transition is seen to be a true one."""
    start = data.x[:, 0].astype(int)
    assert np.array_equal(np.hstack([data.x, data.u]), ROWS[start])
    assert np.array_equal(data.x_next, ROWS[start + 1, :2])
    assert len(set(start)) == len(start)
    return sorted(set(range(N - 1)) - set(start))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("# x0,x1,u\n" + lines("{1} {2} {3}") + "# the end\n", {}),
        ("  x_1 [m]   x_2 [m/s]  u_1 [N]\n" + lines("  {1}   {2}  {3} "), {}),
        ("obs[0],obs[1],action\n" + lines("{1},{2},{3}"), {}),
        ("Angle (°),Speed (°/s),Torque\n" + lines("{1},{2},{3}"), OWN),
        ("torque|speed|angle\n" + lines("{3}|{2}|{1}"), OWN),
        ("angle and speed\nrate,100\n\nangle,speed,torque\n" + lines("{1},{2},{3}"), OWN),
        ("T,t,Q,u\n" + lines("{1},{0},{2},{3}"), {"state": ["T", "Q"]}),
        ("%time,field.q0,field.q1,u\n" + lines("17{0:02}000000,{1},{2},{3}"), {"state": "*.q*"}),
        (",x0,x1,u0,\n" + lines(",{1},{2},{3},"), {}),
        ("x0,x1,u0\n\n" + lines("{1},{2},{3}\n"), {}),
        (lines("{1}\t{2}\t{3}"), {"state": ["col1", "col2"], "action": "col3"}),
        ("Ready\n" + lines("12:00:00.1 -> angle:{1}, speed: {2} torque={3}"), OWN),
        (",state,action\n" + lines('{0},"[{1}, {2}]",[{3}]'), {}),
    ],
    ids=lambda value: "",
)
def test_each_row_follows_the_last_in_any_form(text, columns):
    assert missing(read_transitions(saved(text), **columns)) == []


def test_a_data_frame_and_the_arrays_of_a_rollout():
    assert missing(read_transitions(frame().set_index(STAMPS[:N]))) == []
    assert missing(read_transitions(frame()[::-1])) == []
    assert missing(read_transitions(pd.concat({"a": frame()[:9], "b": frame()[9:]}))) == [8]
    np.savez("log.npz", observations=ROWS[:, :2], actions=ROWS[:-1, 2], rewards=np.arange(N - 1))
    data = read_transitions("log.npz")
    assert (missing(data), data.reward.tolist()) == ([], list(range(N - 1)))


def test_own_names_with_their_next_state_leave_one_column_for_the_action():
    log = frame(["angle [rad]", "speed", "torque"], time=0.1 * np.arange(N))
    log[["speed_next", "next angle [rad]"]] = np.roll(ROWS, -1, axis=0)[:, [1, 0]]
    data = read_transitions(saved(log[:-1]))
    assert (missing(data), data.names) == ([], ("angle [rad]", "speed", "torque"))
    with pytest.raises(InputError, match="name them with --action"):
        read_transitions(saved(log.assign(volts=1)))


def test_grouped_thousands_are_read_where_the_decimal_mark_shows():
    text = "x0;u0\n" + "".join(f"1.{i:03},5;0,25\n" for i in range(N))
    assert read_transitions(saved(text)).x[:, 0].tolist() == [1000.5 + i for i in range(N - 1)]


RUN, STEP = np.divmod(np.arange(N), 10)


@pytest.mark.parametrize(
    ("log", "columns"),
    [
        (frame(episode=RUN), {}),
        (frame(test=np.array(list("bac"))[RUN]), {"episode": "test"}),
        (frame(run=np.where(STEP == 0, RUN, np.nan)), {}),
        (frame(run=RUN, t=STEP).sort_values(["t", "run"]), {}),
        (frame(time=0.05 * STEP), {}),
        (frame(clock=STAMPS[STEP]), {"time": "clock"}),
        (frame(truncated=STEP == 9), {}),
        (frame(u0=np.where(STEP == 9, np.nan, ROWS[:, 2]), episode=RUN), {}),
    ],
)
def test_no_transition_joins_two_runs(log, columns):
    data = read_transitions(saved(log), **columns)
    assert (missing(data), data.t.tolist()) == ([9, 19], 3 * list(range(9)))


def test_no_transition_joins_two_files():
    files = [saved(frame()[:12], "a.csv"), saved(frame()[12:].iloc[:, ::-1], "b.csv")]
    assert missing(read_transitions(files)) == [11]


LATE = np.arange(N) + (np.arange(N) > 7)  # one row was never logged


@pytest.mark.parametrize(
    "time",
    [
        0.01 * (LATE + np.random.default_rng(0).uniform(-0.1, 0.1, N)),
        1_767_225_600 * 10**9 + LATE * 10**7,
        [str(stamp.to_pydatetime()) for stamp in STAMPS[LATE]],
        STAMPS[LATE].strftime("%d.%m.%Y %H:%M:%S,%f"),
        STAMPS[LATE].strftime("%m/%d/%Y %I:%M:%S.%f %p"),
        [f"09:15:{step:02}.250" for step in LATE],
    ],
)
def test_no_transition_crosses_a_gap_in_time(time):
    with pytest.warns(UserWarning, match="line 10: time does not advance by its usual"):
        assert missing(read_transitions(saved(frame(time=time)))) == [7]


@pytest.mark.parametrize(
    ("line", "lost", "warning"),
    [
        ("8.25,,0.5", [7, 8], "line 10: left out, for lack of a number"),
        ("8.25,0.", [7, 8], "line 10: left out, for lack of a number"),
        (f"8.25,{float(ROWS[8, 1])!r},NaN", [8], "line 10: left out, for lack of a number"),
        ("", [7, 8], "line 11: lines without data"),
        ("# 8.25,0.5,0.5", [7, 8], "line 11: lines without data"),
        ("x0,x1,u0", [7, 8], "line 11: lines without data"),
        ("Sensor lost, trying again", [7, 8], "line 10: left out"),
    ],
)
def test_no_transition_crosses_a_skipped_row(line, lost, warning):
    text = frame().to_csv(index=False).splitlines()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert missing(read_transitions(saved("\n".join([*text[:9], line, *text[10:]])))) == lost
    assert warning in str(said[0].message)


def test_rows_dropped_from_a_data_frame_show_in_its_index():
    with pytest.warns(UserWarning, match="does not advance"):
        assert missing(read_transitions(frame().drop(8))) == [7, 8]


def test_a_last_line_that_is_cut_short_is_left_out():
    with pytest.warns(UserWarning, match="line 31: left out, as it is cut short"):
        assert missing(read_transitions(saved(frame().to_csv(index=False)[:-25]))) == [28]


@pytest.mark.parametrize("flagged", [STEP == 9, STEP == 8, STEP >= 8])
def test_the_step_into_a_runs_last_state_ends_the_episode(flagged):
    data = read_transitions(saved(frame(t=STEP, reward=np.arange(N), done=flagged & (RUN < 2))))
    last = 7 if flagged.sum() == 6 else 8  # a second flagged row is past the end
    assert data.x[data.done, 0].astype(int).tolist() == [last, 10 + last]
    assert data.reward.tolist() == data.x[:, 0].astype(int).tolist()


def test_a_log_that_stops_just_after_a_reset_does_not_step_into_it():
    assert missing(read_transitions(saved(frame(done=np.arange(N) == N - 2)))) == [N - 2]


@pytest.mark.parametrize("name", ["u_left (Nm)", "T", "gear"])
def test_a_column_that_is_left_out_is_named(name):
    with pytest.warns(UserWarning, match=f"not used: {re.escape(name)}; "):
        read_transitions(saved(frame(**{name: 1.5})))


@pytest.mark.parametrize(
    ("logs", "columns", "complaint"),
    [
        ([frame(["x", "v", "u"])], {}, "name them with --state. Its columns are x, v, u"),
        ([frame()], {"state": ["x0", "y"]}, "no column 'y'; correct --state"),
        ([frame()], {"state": ["x0", "u0"], "action": "u0"}, "'u0' in two roles"),
        ([frame(["v (m)", "v (s)", "u"])], {"state": "v"}, "several columns like 'v'"),
        ([frame(u0=np.where(np.arange(N) % 3, np.nan, 1))], {}, "most rows lack .* u0; if signals"),
        ([frame(t=np.arange(N) // 2)], {}, "name their column with --episode"),
        ([frame(t=1.3 ** np.arange(N))], {}, "resample them"),
        ([frame(t=np.arange(N)).sort_values("x1")], {}, "sort the rows"),
        ([frame(t=np.arange(N)), frame(t=2 * np.arange(N))], {}, "a time step of 2"),
        ([frame(["x0 [m]", "x1", "u"]), frame(["x0 [mm]", "x1", "u"])], {}, r"has x0 \[mm\]"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_the_mend(logs, columns, complaint):
    with pytest.raises(InputError, match=complaint):
        read_transitions([saved(log, f"{i}.csv") for i, log in enumerate(logs)], **columns)
