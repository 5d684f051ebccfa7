"""Each study's finding at a small size, and the command that runs and keeps them."""

import json
import sys
from importlib import import_module

import numpy as np
import pytest
from matplotlib.text import Text
from threadpoolctl import threadpool_limits

from compare import cli, studies
from compare.report.style import styled
from planners import Problem


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path


@styled
def perform(name, **sizes):
    """The module, its data and its sentence. No title or label may run off a slide."""
    study = import_module(f"compare.studies.{name}")
    with threadpool_limits(1):
        data = study.measure(**sizes)
    sentence, tables, figures = study.present(data)
    assert "nan" not in sentence and all(table.rows for table in tables)
    for figure in figures.values():
        figure.draw_without_rendering()
        labels = [t for ax in figure.axes for t in (ax.title, ax.xaxis.label, ax.yaxis.label)]
        for text in [*labels, *figure.texts, *figure.legends]:
            if not isinstance(text, Text) or text.get_text():
                assert all(figure.bbox.contains(*at) for at in text.get_window_extent().corners())
    return study, data, sentence


def test_momentum_is_slower_at_first_and_ends_nearer_the_optimum():
    _, data, sentence = perform("contraction", seeds=5)
    means = data["rows"].groupby(["momentum", "iteration"]).mean()
    plain, heavy = means.loc[0.0], means.loc[0.6]
    assert plain.spread[1] == pytest.approx(0.5)
    assert plain.spread[10] < heavy.spread[10] / 2
    assert plain.shortfall[5] < heavy.shortfall[5] / 2
    assert 0 < heavy.shortfall[60] < plain.shortfall[60] / 2
    assert f"{heavy.shortfall[60]:.2g} after 60" in sentence


def test_each_sampler_gives_out_at_its_own_size_and_ilqr_does_not():
    study, rows, _ = perform("dimension", sizes=(5, 50, 300), budgets=(2000,), seeds=2)
    reach = {"shooting": 5, "cem (diagonal)": 50, "cem (full)": 5, "cmaes": 50, "ilqr": 300}
    assert study.reach(rows) == reach
    assert np.allclose(rows.query("planner == 'ilqr'")["gain"], 100)


def test_a_quadratic_penalty_leaks_and_sampling_misses_a_narrow_corridor():
    study, data, _ = perform("constraints", weights=(100, 1000), widths=(1, 0.01), seeds=2)
    violation, optimum = data["constraint"]
    assert optimum == pytest.approx(-3.7329694, abs=1e-4) and violation < 1e-6
    quadratic = data["penalties"].query("kind == 'quadratic penalty'")
    assert (quadratic["return"] > optimum).all()
    light, heavy = quadratic["violation"]  # the multiplier over twice the weight, in theory
    assert light / heavy == pytest.approx(10, rel=0.1)
    reach = {name: study.narrowest(rows) for name, rows in data["corridors"].groupby("planner")}
    assert reach == {"ilqr": 0.01, "collocation": 0.01, "icem": 1, "mppi": 1}


def test_feedback_ranks_and_only_additive_noise_leaves_the_lqr_gain_best():
    _, data, _ = perform("feedback", noises=(0.003, 0.03), seeds=8, runs=10_000)
    returns = data["swings"].groupby(["noise", "controller"])["return"].mean()
    assert returns[0.003, "gains"] > returns[0.003, "open loop"] + 2
    assert returns[0.03, "replanning"] > returns[0.03, "gains"] + 2
    # By hand: P = 1 + (1 + b^2) P - P K, with K = P / (1 + (1 + c^2) P).
    by_state = max(np.roots([0.64, -1.36, -1]))
    exact = [(5**0.5 - 1) / 2, by_state / (1 + by_state), 2**0.5 - 1]
    assert data["costs"].idxmin().tolist() == pytest.approx(exact, abs=0.025)
    coins = data["coins"].groupby("planner")["return"].mean()
    assert coins.to_dict() == pytest.approx({"cem": 0.6, "uct": 1.0})


def test_mpc_keeps_the_biped_up_where_open_loop_falls():
    _, rows, sentence = perform("tassa", pushes=[0.6], masses=[0.25], seeds=1, steps=30)
    fallen = rows.loc[~rows["up"], ["controller", "push", "mass"]].to_numpy().tolist()
    assert fallen == [["open loop", 0.6, 1], ["open loop", 0, 0.25]]
    assert "icem stays up from 0 to 0.6 m/s, open loop falls at 0.6 m/s" in sentence


def test_replanning_saves_most_and_identifying_the_mass_the_rest():
    _, rows, _ = perform("robustness", holds=(1, 30), seeds=5)
    lost = rows.groupby(["task", "model", "hold"])["lost"].mean()
    for task in "point-mass", "pendulum":
        assert lost[task, "wrong mass", 1] < lost[task, "wrong mass", 30] / 2
        assert lost[task, "identified", 1] < lost[task, "wrong mass", 1]
    assert lost["point-mass", "identified", 30] == pytest.approx(
        lost["point-mass", "right mass", 30], rel=0.2
    )


def test_second_order_methods_finish_where_gradient_descent_crawls():
    study, data, _ = perform("newton", iterations=(1, 6, 20), parking=100)
    costs = data["rows"].groupby("planner")["cost"].min()
    crocoddyl = 249.912618
    assert costs.drop("gradient").tolist() == pytest.approx([crocoddyl] * 3, abs=1e-5)
    assert costs["gradient"] > crocoddyl + 50
    searched, full = data["searches"].values()
    assert (np.diff(searched) < 0).all() and searched[-1] < 2.4 and np.median(full) > full[0]
    # Driving straight, a speed moves each later state by dt, at cost 100, and itself costs 1.
    straight = study.curvature(study.TASK, np.zeros(3), np.zeros((50, 2)))
    assert straight == pytest.approx(np.arange(51, 1, -1) / 2)
    assert data["weights"]["upright pendulum"][0] > 1e6


def test_ddp_starts_slowly_because_its_curvature_is_not_positive():
    study = import_module("compare.studies.newton")
    problem = Problem(study.TASK)
    path = problem.simulate(np.array([-1.0, -1.0, 1.0]), problem.rest())
    for name, convex in ("ilqr", True), ("ddp", False):
        d = problem.differentiate(path.states[:-1], path.actions, path.states[1:])
        assert (study.PLANNERS[name].backward(problem, path, d)() is not None) == convex


def test_the_two_uncertainties_part_and_an_ensemble_fools_itself_less():
    _, data, _ = perform("uncertainty", trials=2, seeds=4)
    quiet, gap, noisy, beyond = (
        data["fit"].loc[a:b].mean() for a, b in ((-5, -2), (-1, 1), (2, 5), (7, 8))
    )
    assert [quiet.aleatoric, noisy.aleatoric] == pytest.approx([0.05, 0.4], rel=0.35)
    assert min(gap.epistemic, beyond.epistemic) > 3 * quiet.epistemic
    assert noisy.epistemic < noisy.aleatoric / 2
    optimism = data["rows"].groupby("model")["optimism"].mean()
    assert optimism[["DE", "PE, TS∞"]].max() < optimism["D"]


def test_a_model_of_the_noise_keeps_more_pucks_short_of_the_line():
    study, rows, _ = perform("ablation", sizes=(800,), seeds=range(3))
    means = rows.groupby("model").mean()
    assert means["over"]["PE"] < means["over"]["D"]
    assert means["return"][study.TRUE] > means["return"][study.TRUE_MEAN]
    assert means["error"][["DE", "PE"]].max() < means["error"]["PE as published"] / 2
    lead = study.leads(rows).groupby("model")["return"].mean()
    assert lead["D"] == pytest.approx(means["return"]["PE"] - means["return"]["D"])


def test_pets_learns_both_tasks_in_a_few_trials():
    study, data, _ = perform("pets", trials=(3, 4), seeds=(2, 1), swing_steps=80)
    for rows, share in zip(data.values(), (0.9, 0.6), strict=True):
        learned = rows[rows["model"] == study.LEARNED].groupby("trial")["return"].mean()
        known = rows[rows["model"] == study.KNOWN]["return"].mean()
        assert learned[0] < known / 2 and learned.iloc[-2:].max() > share * known
    balance = next(iter(data.values())).query("trial == 3")
    assert balance["angle"].max() < 5


def test_a_tail_repairs_a_short_horizon():
    _, rows, _ = perform("horizon", horizons=(1, 5, 20), seeds=4)
    extra = rows.groupby(["task", "tail", "horizon"])["extra"].mean()
    assert abs(extra["double integrator", "with terminal value", 1]) < 0.01  # Bellman's equation
    assert extra["double integrator", "no terminal value", 1] > 100
    assert (
        extra["pendulum", "no terminal value", 5] > 3 * extra["pendulum", "with terminal value", 5]
    )
    assert (
        extra["pendulum", "no terminal value", 5] > 3 * extra["pendulum", "no terminal value", 20]
    )


def test_the_tree_matches_the_blackboard_and_playouts_matter_when_it_is_small():
    _, data, sentence = perform("tree", explorations=(0.03, 1), simulations=(3, 100), seeds=8)
    assert "(10, 1) and (22, 2)" in sentence
    fourth = data["example"][3]
    assert fourth.nodes["visits"][fourth.children(0)].tolist() == [2, 2]
    deep, middling, wide = (tree.nodes["time"].max() for tree in data["shapes"].values())
    assert deep > middling > wide
    timid, bold = data["exploration"].pivot_table("regret", "exploration", "playout").to_numpy()
    few, many = data["simulations"].pivot_table("regret", "simulations", "playout").to_numpy()
    pumping, random = 0, 1
    assert timid[random] > 2 * bold[random]
    assert few[random] > 3 * max(few[pumping], many[random])


def test_dagger_keeps_more_return_and_strays_less_than_imitation():
    _, data, _ = perform("distil", rounds=8, seeds=2)
    last = data["rows"].query("labels >= 1050").groupby("method").mean()
    assert last["return"]["DAgger"] > max(
        last["return"]["imitation"], 0.7 * data["teacher"]["return"]
    )
    assert last["strays"]["DAgger"] < last["strays"]["imitation"]
    assert last["transitions"].max() == 0 < data["teacher"]["transitions"]


OWN = """
from compare.report.render import Table
from compare.studies.slides import Finding, slide
from sizes import SIZE

def measure():
    with open("runs", "a") as log:
        log.write("x")
    return SIZE

def present(size):
    return Finding(f"<b> is {size}.", [Table("t", ["a"], [["1"]])], {"f": slide("s", "A")[0]})
"""


@pytest.fixture
def own(folder, monkeypatch):
    (folder / "own.py").write_text(OWN)
    (folder / "sizes.py").write_text("SIZE = 3")
    yield folder / "own.py"
    sys.modules.pop("sizes", None)


def test_a_built_in_result_is_kept_and_a_users_never_is(folder, own, capsys, monkeypatch):
    def runs(*options, name="horizon"):
        assert cli.main(["study", name, *options]) == 0
        return len((folder / "runs").read_text())

    steps = studies._steps("own.py")
    monkeypatch.setattr(studies, "_steps", lambda name: steps)
    assert (runs(), runs()) == (1, 1)
    assert capsys.readouterr().out.count("<b> is 3.") == 2
    first, second = (folder / "results" / f"study-horizon-{n}" for n in (1, 2))
    for name in "f.png", "f.pdf", "tables.md", "tables.tex", "report.html":
        assert (first / name).read_bytes() == (second / name).read_bytes()
    assert "&lt;b&gt; is 3." in (first / "report.html").read_text()
    assert json.loads((second / "finding.json").read_text())["sentence"] == "<b> is 3."

    assert runs("--again") == 2
    (kept,) = (folder / "cache" / "studies").iterdir()
    kept.write_bytes(kept.read_bytes()[:1000])
    assert runs() == 3
    assert (runs(name="own.py"), runs(name="own.py")) == (4, 5)


def test_a_copy_of_a_study_runs(folder, capsys):
    text = studies.source("dimension").read_text()
    (folder / "mine.py").write_text(text.replace("(5, 10, 20, 30, 50, 100, 200, 500)", "(3, 7)"))
    assert cli.main(["study", "mine.py", "--out", "here"]) == 0
    assert "of up to 7" in capsys.readouterr().out
    assert (folder / "here" / "dimension.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("words", "text", "message"),
    [
        (["horizn"], "", "did you mean 'horizon'?"),
        (["absent.py"], "", "there is no file absent.py"),
        (["own.py", "--out", "."], OWN, "in use already"),
        (["own.py"], "def measure(): pass", "has no 'present'"),
        (["own.py"], "measure = present = 1", "must be functions"),
        (["own.py"], "measure = present = lambda *_: 1", "must return Finding"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(folder, own, capsys, words, text, message):
    own.write_text(text)
    assert cli.main(["study", *words]) == 2
    assert message in capsys.readouterr().err
    assert not any((folder / name).exists() for name in ("runs", "results", "cache"))


def test_the_catalogue_lists_every_study_file(capsys):
    files = {path.stem for path in studies.source("tree").parent.glob("*.py")}
    assert files - {"__init__", "slides"} == set(studies.STUDIES)
    for words in [], ["studies"]:
        assert cli.main(["list", *words]) == 0
        listing = capsys.readouterr().out
        assert all(f"\n{name} " in listing for name in studies.STUDIES)
    assert cli.main(["list", "distil"]) == 0
    assert "lets the student drive" in capsys.readouterr().out


def test_the_learning_curve_is_set_beside_published_ones():
    sizes = {"tasks": ["gym:Hopper-v5(steps=5)"], "steps": 15, "seeds": 1}
    study, data, sentence = perform("efficiency", **sizes)
    assert list(data["real_steps"]) == [5, 10, 15] and data["training"].max() > 0
    assert sentence == "Hopper's return after 15 steps is below SAC's after 16,700."
    better = data.assign(**{"return": 600.0})
    assert study.present(better).sentence.endswith("is above SAC's after 50,000.")
