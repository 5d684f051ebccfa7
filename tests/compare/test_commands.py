import re
from pathlib import Path

import pytest

from compare.cli import main
from compare.cli.options import parser


@pytest.fixture
def planlab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main(arguments)
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_compare_writes_everything_and_report_makes_it_again(planlab):
    code, out, _ = planlab(
        "compare",
        "--task",
        "linear(steps=5)",
        "--planner",
        "cem",
        "lqr",
        "--budget",
        "100",
        "1k",
        "--seeds",
        "3",
        "--jobs",
        "1",
        "--out",
        "o",
    )
    assert code == 0
    assert "1,000" in out
    figures = {
        f"return_vs_{axis}.{kind}" for axis in ("transitions", "seconds") for kind in ("png", "pdf")
    }
    assert {path.name for path in Path("o").iterdir()} >= {
        "episodes.csv",
        "run.json",
        "tables.md",
        "tables.tex",
        "report.html",
        *figures,
    }
    assert planlab("report", "o/episodes.csv", "--out", "again")[0] == 0
    assert Path("again/tables.md").read_text() == Path("o/tables.md").read_text()
    assert "minus lqr's" in planlab("report", "o", "--baseline", "lqr")[1]
    assert not re.search(r'(src|href)="(?!data:|#)', Path("o/report.html").read_text())


def test_run_then_fit_then_plan_on_the_model(planlab):
    for _ in range(2):
        assert planlab("run", "--planner", "random")[0] == 0
    assert sorted(path.name for path in Path("results").iterdir()) == [
        f"run-pendulum-random-{n}" for n in (1, 2)
    ]
    code, out, _ = planlab(
        "fit", "results/run-pendulum-random-1/transitions.csv", "--model", "ridge", "--out", "fit"
    )
    assert code == 0
    assert all(
        word in out for word in ("RMS error", "likelihood", "90% interval", "after 20 steps")
    )
    assert Path("fit/fit.png").stat().st_size > 10_000
    assert (
        planlab(
            "run", "--task", "pendulum(steps=3)", "--model", 'fit/model.npz(propagation="ts1")'
        )[0]
        == 0
    )
    code, _, error = planlab("run", "--task", "cartpole", "--model", "fit/model.npz")
    assert (code, error) == (
        2,
        "planlab: the model is for pendulum, not cartpole; use it with that task\n",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare --task pendulem", "did you mean 'pendulum'"),
        ("compare --task linear --planner cem --baseline cme", "did you mean 'cem'"),
        ("compare --budget 300,1000", "expected a whole number"),
        ("compare --task linear --jobs 0", "jobs must be"),
        ("run --planner ilqr --task frozenlake", "ilqr needs continuous actions"),
        ("run --task missing.py:Boat", "there is no file missing.py"),
        ("run --seed -1", "seed must be"),
        ("run --noise nan", "noise must be"),
        ("learn --model known", "a model that learns"),
        ("report nowhere", "there is no file"),
        ("fit nothing.csv", "there is no file"),
        ("list planer", "did you mean 'planners'"),
        ("check boat", "FILE.py:Class"),
    ],
)
def test_bad_input_gets_one_line(planlab, arguments, message):
    code, _, error = planlab(*arguments.split())
    assert code == 2
    assert message in error
    assert error.count("\n") == 1
    assert not Path("results").exists()


def test_list_and_check(planlab):
    assert all(
        name in planlab("list")[1] for name in ("frozenlake", "cmaes", "ridge", "elite_share=")
    )
    assert "the weight of the old distribution" in planlab("list", "cem")[1]
    Path("mine.py").write_text(
        "from tasks import PointMass\nclass Short(PointMass):\n"
        "    def dynamics(self, x, u, w, t):\n        return x[2]\n"
    )
    assert planlab("check", "point-mass")[0] == 0
    code, out, _ = planlab("check", "mine.py:Short")
    assert code == 1
    assert "IndexError" in out
    assert "mine.py, line 4" in out


def test_given_names_replace_the_defaults_that_the_help_shows(planlab):
    parse = parser().parse_args
    assert parse(["learn", "--task", "a", "b", "--task", "c"]).task == ["a", "b", "c"]
    assert parse(["learn"]).task == ("cartpole",)
    for command, default in ("learn", "cartpole"), ("compare", "300 1000 3000 10000"):
        code, out, _ = planlab(command, "--help")
        assert code == 0 and f"(default: {default})" in " ".join(out.split())


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], {"point-mass known", "pendulum known", "cartpole known", "pendulum ridge"}),
        (["--task", "pendulum"], {"pendulum known"}),
        (["--model", "known"], {"point-mass known", "pendulum known", "cartpole known"}),
    ],
)
def test_only_the_bare_command_adds_a_learned_model(planlab, monkeypatch, words, expected):
    found = set()

    def note(experiment, *_):
        found.update("{task} {model}".format(**p.labels) for p in experiment.pairings.values())
        return 0

    monkeypatch.setattr("compare.defaults.FIT_MODEL", "ridge")
    monkeypatch.setattr("compare.cli.commands._sweep_and_report", note)
    assert planlab("compare", "--planner", "random", *words)[0] == 0
    assert found == expected
