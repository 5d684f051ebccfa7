"""A sweep that is stopped in any way goes on, and ends as an undisturbed one does."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
import pytest

from compare import Results, cli, sweep
from compare.execution.workers import Processes
from compare.storage.files import write_whole
from planners import CEM
from tasks import InputError, PointMass

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def all_gone(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for survivor in (survivors := list(filter(running, processes))):
        survivor.kill()
    return not survivors


@posix
@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_a_stopped_sweep_leaves_no_workers_and_goes_on(desk, capsys, how):
    process, stuck = desk.start_and_catch()
    family = psutil.Process(process.pid).children(recursive=True)
    assert stuck in family

    assert desk.run() == 2
    assert "another run is writing to out" in capsys.readouterr().err

    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        said = process.communicate(timeout=60)[1]
        assert process.returncode == 130
        assert "goes on from here" in said
        assert "Traceback" not in said
    else:
        process.kill()
        process.wait()
    assert all_gone(family)

    before, _ = desk.lines(), desk.played()
    assert 2 < len(before) < 17
    assert desk.run() == 0
    assert desk.lines()[: len(before)] == before
    assert desk.played() == 8 - max(sum(b"Trap" in line for line in before) - 1, 0)
    assert desk.outcomes() == desk.undisturbed()


@posix
def test_a_sweep_outlasts_a_killed_worker(desk):
    process, stuck = desk.start_and_catch()
    stuck.kill()
    said = process.communicate(timeout=180)[1]
    assert process.returncode == 0, said
    assert desk.outcomes() == desk.undisturbed()


@pytest.mark.parametrize(
    ("how", "jobs", "note"),
    [
        ("raise", 1, "RuntimeError: as told (trap.py, line"),
        ("exit", 1, "SystemExit: 3"),
        pytest.param("crash", 2, "killed its worker", marks=posix),
    ],
)
def test_a_failed_episode_is_a_row_and_is_tried_again(desk, capsys, how, jobs, note):
    Path(how).touch()
    assert desk.run(jobs=jobs) == 1
    assert "1 of the episodes failed" in capsys.readouterr().err
    frame = pd.read_csv("out/episodes.csv")
    failed = frame[frame["status"] != "ok"]
    assert (len(frame), list(failed["seed"]), list(failed["status"])) == (16, [4], ["failed"])
    assert note in failed["note"].item()

    Path(how).unlink()
    desk.played()
    assert desk.run(seeds=2) == 1  # seed 4 is not asked for, so its row stays
    assert desk.run() == 0
    assert desk.played() == 3  # a replay in each run, and the one that failed
    assert desk.outcomes() == desk.undisturbed()


@posix
def test_a_full_disk_is_named_and_loses_nothing(desk):
    import resource

    expected = desk.undisturbed(seeds=30)  # which also compiles, while there is room

    def limit():  # the system then cuts a write short and refuses the next, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    process = desk.start("-B", "-m", "compare", *desk.words(seeds=30), preexec_fn=limit)
    said = process.communicate(timeout=180)[1]
    assert process.returncode == 2
    assert "episodes.csv: File too large" in said
    assert "Traceback" not in said
    assert sum(map(len, desk.lines())) == 5000
    assert desk.run(seeds=30) == 0
    assert desk.outcomes() == expected


def test_a_whole_file_that_cannot_be_written_leaves_the_old_one(tmp_path, monkeypatch):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "run.json", "old")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match=r"run\.json'"):
        write_whole(tmp_path / "run.json", "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"run.json": "old"}


def test_a_file_cut_anywhere_is_read_and_finished(desk):
    expected = desk.undisturbed(seeds=2)
    path, lines = Path("calm/episodes.csv"), desk.lines("calm")
    whole, last = b"".join(lines[:-1]), lines[-1]
    for length in [*range(1, len(last) - 2, 23), len(last) - 2]:
        path.write_bytes(whole + last[:length])
        with pytest.warns(UserWarning, match="line 5 is cut short and left out"):
            assert len(Results.load("calm").frame) == 3
    for content in b"", lines[0][:9], whole + last[:40], whole + last[:-1], whole + bytes(99):
        path.write_bytes(content)
        assert desk.undisturbed(seeds=2) == expected


def test_running_twice_replays_one_seed_and_changes_no_row(desk, capsys):
    words = desk.words()[:-2]  # into the default folder
    assert cli.main(words) == 0
    (folder,) = Path("results").iterdir()
    before, _ = desk.lines(folder), desk.played()
    assert cli.main(words) == 0
    assert (desk.played(), desk.lines(folder)) == (1, before)
    assert capsys.readouterr().err.count("reusing 16 episodes from results") == 1
    assert cli.main([*words, "--noise", "0.1"]) == 0
    assert (len(list(Path("results").iterdir())), desk.lines(folder)) == (2, before)


def test_seeds_and_planners_add_to_a_folder(desk):
    more = "--planner", "cem(\n iterations=2)", "uct", "--budget", "1"
    assert desk.run(seeds=3) == 0
    before, _ = desk.lines(), desk.played()
    assert desk.run(*more) == 0
    assert desk.run(*more) == 0
    assert (desk.played(), desk.lines()[: len(before)]) == (5 + 2, before)
    assert any(b"unsupported" in line for line in desk.lines())
    assert desk.outcomes() == desk.undisturbed(*more)


def test_other_settings_get_their_own_rows_and_tables(desk):
    assert desk.run() == desk.run("--noise", "0.5") == desk.run("--horizon", "2") == 0
    found = Results.load("out").comparisons
    assert [len(cell.rows) for table in found for cell in table.cells.values()] == [8] * 6


def test_one_name_never_means_two_things(desk):
    class Heavy(PointMass):
        mass = 2.0

    first = Heavy(steps=2)

    class Heavy(PointMass):
        mass = 3.0

    options = {"planners": CEM(), "budgets": 100, "seeds": 2, "jobs": 1, "noise": 0.01}
    sweep(first, out="a", **options)
    before = desk.lines("a")
    with pytest.raises(InputError, match=r"task heavy.* had other settings or code"):
        sweep(Heavy(steps=2), out="a", **options)
    assert desk.lines("a") == before
    sweep(Heavy(steps=2), out="b", **options)
    with pytest.raises(InputError, match="report it apart"):
        Results.load("a", "b")
    Path("b/episodes.csv").rename("loose.csv")  # with no run.json to tell
    with pytest.raises(InputError, match=r"loose\.csv, line 2: .* another return"):
        Results.load("a", "loose.csv")


def test_folders_that_are_not_ours_to_add_to_are_left_alone(desk, capsys):
    Path("thesis").mkdir()
    Path("thesis/tables.tex").write_text("mine")
    assert desk.run(out="thesis") == desk.run(out="thesis/tables.tex") == 2
    assert [file.read_text() for file in Path("thesis").iterdir()] == ["mine"]

    assert desk.run() == 0
    path = Path("out/episodes.csv")
    path.write_bytes(saved := path.read_bytes().replace(b"\n", b"\r\n"))
    assert (desk.run(seeds=9), path.read_bytes()) == (2, saved)
    assert "another program has saved" in capsys.readouterr().err

    for record, complaint in ({"format": 4}, "newer planlab"), ([1], "run.json is damaged"):
        Path("out/run.json").write_text(json.dumps(record))
        assert desk.run() == 2
        assert complaint in capsys.readouterr().err


def test_several_folders_report_as_one_sweep(desk):
    assert desk.run(out="a", seeds=5) == desk.run("--first-seed", 3, out="b", seeds=5) == 0
    before = Path("a/tables.md").read_text()
    assert cli.main(["report", "a", "b/episodes.csv", "--out", "both"]) == 0
    assert "of 8 episodes" in Path("both/tables.md").read_text()
    assert Path("a/tables.md").read_text() == before
    desk.undisturbed()
    assert Results.load("b", "a").frame["return"].equals(Results.load("calm").frame["return"])


def test_seconds_from_unlike_machines_are_not_pooled(desk):
    desk.undisturbed()
    frame = pd.read_csv("calm/episodes.csv")
    frame["machine"] = ["Fast"] * 9 + ["Slow"] * 7  # the trap has four episodes on each
    frame["plan_seconds"] = frame["decisions"] * frame["machine"].map({"Fast": 0.002, "Slow": 9})
    frame.to_csv("mixed.csv", index=False)
    table = Results.load("mixed.csv").tables()[0]
    assert [row[1].rpartition(", ")[2] for row in table.rows] == ["2 ms", "2 ms"]
    assert "of 8 episodes" in table.notes[0]
    assert "Times are from the episodes on Fast alone." in table.notes


def test_a_worker_that_grows_as_it_would_by_compiling_is_not_retired():
    def grow(size):
        sys.ballast = b"x" * size
        time.sleep(1.1 if size else 0)  # loky looks once a second
        return os.getpid()

    with closing(Processes(1)) as pool:
        pids = {pool.executor.submit(grow, size).result() for size in (0, 350_000_000, 0)}
    assert len(pids) == 1


def test_a_seed_gives_the_same_returns_for_any_jobs():
    options = {"budgets": 300, "seeds": 3, "noise": 0.05, "progress": False}
    options["models"] = "known", "ridge(data=50)"
    planners = "cem", "cmaes", "ilqr", "uct"
    one, two = (sweep("point-mass(steps=5)", planners, jobs=j, **options).frame for j in (1, 2))
    assert (one["status"] == "ok").sum() >= 24
    assert one.drop(columns="plan_seconds").equals(two.drop(columns="plan_seconds"))
