"""The score, its intervals, the verdict and the screen, on made-up episodes."""

import re

import numpy as np
import pandas as pd
import pytest

from compare import Results, cli
from compare.report.answer import ranking_table
from compare.report.bootstrap import LEVELS, bootstrap, widening
from compare.report.ranking import Standings
from compare.report.render import size
from compare.report.screen import screen
from compare.storage import store
from tasks import InputError

ROW = dict.fromkeys(["noise", "push", "tail", "delay", "sensor_noise", "violation"], 0)
ROW |= dict.fromkeys(["horizon", "hold", "predict", "steps", "decisions", "plan_seconds"], 1)
ROW |= {"task": "boat", "model": "known", "budget": 100, "status": "ok", "transitions": 100}
STARTS, *NOISES = np.random.default_rng(0).normal(size=(5, 10))


def cell(planner, returns, first_seed=0, **columns):
    rows = pd.DataFrame(ROW | {"planner": planner, "return": returns} | columns)
    return rows.assign(seed=rows.index + first_seed).to_dict("records")


def results(*cells):
    return Results(store.as_frame([row for rows in cells for row in rows]))


def field(**columns):
    """Three planners, and `random`, on starts that matter more than the planner does."""
    means = {"a": -10, "b": -14, "c": -30, "random": -100}
    pairs = zip(means.items(), NOISES, strict=True)
    return [cell(name, 20 * STARTS + mean + noise, **columns) for (name, mean), noise in pairs]


def overall(made):
    return made.ranking(by=None).set_index("planner")["score"]


def table(scores, strata=None):
    """From [tasks, fits, seeds, planners]."""
    index = [(strata or t, t, 1, fit, seed) for t, fit, seed in np.ndindex(scores.shape[:3])]
    index = pd.MultiIndex.from_tuples(index, names=LEVELS)
    return pd.DataFrame(scores.reshape(len(index), -1), index)


# The statistics


def test_the_bootstrap_agrees_with_rliable():
    """The values are rliable 1.2.0's, from benchmarks/ranking.py."""
    scores = np.random.default_rng(1).beta([9, 3, 1], 1, (8, 10, 3))[:, None]
    score, *ends = bootstrap(table(scores)).to_numpy().T
    assert score == pytest.approx([0.900652, 0.735720, 0.490486], abs=1e-6)
    theirs = np.array([[0.8816, 0.6970, 0.4266], [0.9188, 0.7728, 0.5553]])
    assert score + (ends - score) / widening(10, 0.05) == pytest.approx(theirs, abs=0.003)


@pytest.mark.parametrize(
    ("shape", "shared", "strata"),
    [
        ((1, 1, 10), (), None),
        ((3, 1, 3), (), None),
        ((1, 1, 300), (), None),
        ((2, 3, 10), (2, 3, 1), None),  # each fit of a model has its effect
        ((6, 1, 10), (1, 1, 10), "one"),  # variants of a task share their starts
    ],
)
def test_the_intervals_cover(shape, shared, strata):
    rng = np.random.default_rng(0)
    scores = rng.beta(4, 4, (*shape, 600))
    scores += rng.normal(size=(*shared, 600)) if shared else 0
    found = bootstrap(table(scores, strata))
    assert ((found["low"] < 0.5) & (found["high"] > 0.5)).mean() > 0.925  # 0.95, less chance


@pytest.mark.parametrize(("planners", "seeds", "binary"), [(2, 6, 0), (2, 2, 1)])
def test_equals_rarely_have_a_winner(planners, seeds, binary):
    rng, named = np.random.default_rng(0), 0
    for _ in range(40):
        scores = rng.random((1, 1, seeds, planners))
        episodes = table(scores.round() if binary else scores).rename_axis(columns="planner")
        episodes = episodes.stack().reset_index(name="score").assign(broke=0.0)
        named += "best" in Standings(episodes).marks.values()
    assert named <= 4


# The score


def test_a_score_is_the_share_of_the_way_from_random_to_the_best_on_its_seed():
    means = {"random": 0, "a": 100, "b": 75}
    made = results(*(cell(name, mean + 10 * STARTS) for name, mean in means.items()))
    assert overall(made).to_dict() == pytest.approx({"a": 1, "b": 0.75, "random": 0.01})
    assert made.answer().startswith("a wins on boat at a budget of 100. It scores 1.000, which is ")
    assert "0.250 more than b" in made.answer()


def test_a_score_has_no_units_and_tasks_weigh_alike():
    frame = results(*field()).frame
    other = frame.assign(task="far", **{"return": 1e6 + 1e-2 * frame["return"]})
    assert np.allclose(overall(Results(other)), overall(Results(frame)))
    few = [cell(name, [value] * 2, task="few") for name, value in [("a", 0), ("b", 5), ("c", 5)]]
    both = results(*field()[:3], *few)
    assert overall(both)["c"] == pytest.approx((overall(results(*field()[:3]))["c"] + 1) / 2)


def test_a_disastrous_random_does_not_make_the_rest_alike():
    bad, worse = (overall(results(*field()[:3], cell("random", NOISES[3] - m))) for m in (1e4, 1e9))
    assert np.allclose(bad, worse) and bad["a"] - bad["c"] > 0.1


@pytest.mark.parametrize("wild", [-1e12, 1e12])
def test_one_wild_episode_changes_only_its_own_seed(wild):
    cells = field()
    cells[1][0]["return"] = wild
    before, after = (results(*c).scores().query("seed > 0")["score"] for c in (field(), cells))
    assert np.allclose(before, after, atol=0.01)


@pytest.mark.parametrize(
    "flaw", [{"violation": 1, "tolerance": 0.1}, {"status": "failed"}, {"status": "unsupported"}]
)
def test_an_invalid_episode_is_below_every_valid_one_and_changes_no_score(flaw):
    scores = overall(results(*field(), cell("cheat", STARTS + 1e3, **flaw)))
    assert scores["cheat"] == 0 < scores["random"]
    assert np.allclose(scores.drop("cheat"), overall(results(*field())))


# The verdict


def test_a_planner_that_sometimes_cheats_does_not_win():
    cheat = cell("cheat", 20 * STARTS + 100, violation=[1] + [0] * 9, tolerance=0.1)
    said = results(*field(), cheat).answer()
    assert said.startswith("There is no clear winner") and "constraint in 10% of its" in said


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ([cell("a", NOISES[0]), cell("b", NOISES[1])], "no clear winner"),
        ([cell("a", [9]), cell("b", [0])], "no clear winner"),
        ([cell("a", STARTS + 1e-5), cell("b", STARTS)], "no clear winner"),
        ([cell("a", [-3.7329690] * 9), cell("b", [-3.7329691] * 9)], "no clear winner"),
        ([cell("a", STARTS), cell("b", STARTS - 9, first_seed=50)], "share no seed"),
        ([cell(p, STARTS, violation=1, tolerance=0) for p in "ab"], "none has a valid episode"),
        ([cell("random", STARTS), cell("b", STARTS - 9)], "No planner beats random"),
        ([cell("a", STARTS)], "Only a is ranked"),
    ],
)
def test_no_winner_is_named_without_support(cells, said):
    made = results(*cells)
    assert said in made.answer() and not re.search(r"\b[ab] wins", repr(made))


def test_only_what_the_planners_share_is_ranked():
    extra = cell("c", STARTS + 1e3, first_seed=50), cell("guest", STARTS + 1e3, task="lake")
    made = results(*field(), *extra)
    assert np.allclose(overall(made), overall(results(*field())), atol=0.01)
    assert "a wins on boat" in made.answer() and "or budgets: guest." in made.answer()


def test_the_winner_is_not_said_to_win_everywhere():
    upset = [cell(p, STARTS + m, task="lake") for p, m in [("a", -1), ("b", 0), ("c", -90)]]
    steady = [cell(p, STARTS + m) for p, m in [("a", 0), ("b", -50), ("c", -90)]]
    assert re.match(r"a wins over 2 tasks.*better: see lake\.$", results(*steady, *upset).answer())


def test_deadlines_models_and_conditions_are_ranked_apart():
    timed = {"budget": None, "deadline": 0.005, "missed": 0}
    late = cell("late", STARTS + 1e3, **timed | {"missed": 0.5})
    made = results(*field(), *field(delay=2), *field(model="pe"), *field(**timed), late)
    said = made.answer().split("\n\n")
    assert sorted(text.partition("a wins")[0] for text in said) == [
        "", "(delay 2) ", "(model pe) ", "(under a deadline) ",
    ]  # fmt: skip
    assert "at a deadline of 5 ms" in said[-1] and "depend on the machine" in said[-1]
    rows = made.ranking().query("planner == 'late'")
    assert rows[["deadline", "score"]].to_numpy().tolist() == [[0.005, 0]]


# What is shown

SUITE = results(
    *(
        cell(
            name, STARTS + mean - 1e4 / budget * (name == "b"), task=task, kind=kind, budget=budget
        )
        for task, kind in [("boat", "wet"), ("raft", "wet"), ("my.py:Cart", "")]
        for name, mean in {"random": -100, "cem": -5, "b": 10 * (kind == "wet") - 8}.items()
        for budget in (100, 10_000)
    )
)


def test_by_budget_by_kind_and_the_profile():
    firsts = SUITE.ranking().groupby("budget")["planner"].first()
    assert firsts.to_dict() == {100: "cem", 10_000: "b"}
    kinds = SUITE.ranking("kind").query("planner == 'cem'").set_index("kind")["score"]
    assert kinds.to_dict() == pytest.approx({"wet": 0.9, "unlabelled": 1})  # 7 behind, of 70
    shares = SUITE.profile(0.99).set_index(["planner", "budget"])["solved"]
    assert [shares["b", 100], shares["b", 10_000]] == pytest.approx([0, 2 / 3])
    assert not Results(SUITE.frame.assign(success=0.0)).profile()["solved"].any()


def test_the_paper_table():
    _, paper = SUITE.paper_tables({"cem": "CEM & co"})
    assert paper.header == ["planner", "boat", "raft", "Cart"]
    assert not any("\n" in text for row in paper.rows for text in row)
    (row,) = (line for line in paper.latex().splitlines() if line.startswith(r"CEM \& co"))
    assert [r"\textbf" in text for text in row.split(" & ")] == [False, False, False, True]
    with pytest.raises(InputError, match="did you mean 'cem'"):
        SUITE.paper_tables({"cme": "CEM"})


def test_the_command_opens_on_the_answer(desk, capsys):
    SUITE.frame.to_csv("suite.csv", index=False)
    assert cli.main(["report", "suite.csv", "--out", "out", "--short", "b", "Bee"]) == 0
    short = capsys.readouterr().out
    assert short.startswith(SUITE.answer()) and "by kind" in short and "minus" not in short
    assert cli.main(["report", "suite.csv", "--full"]) == 0
    assert "minus cem's" in capsys.readouterr().out

    stored = pd.read_csv("out/ranking.csv")
    assert list(stored)[:6] == ["planner", "model", "budget", "score", "low", "high"]
    assert np.allclose(stored["low"], SUITE.ranking()["low"])
    assert "Bee" in (desk.folder / "out/paper.tex").read_text()
    page = (desk.folder / "out/report.html").read_text()
    assert page.index(SUITE.answer()) < page.index("<table") and "keep the elites" in page
    assert re.findall(r'href="#(.*?)"', page) == re.findall(r'id="(.*?)"', page) != []


def test_the_answer_fits_one_screen_however_large_the_sweep():
    names = [f"planner(with_a_long_setting={i})" for i in range(25)]
    made = results(
        *(
            cell(
                name, STARTS[:2] + i, model=model, status="ok" if i else "failed", note="why " * 99
            )
            for i, name in enumerate(names)
            for model in ("known", "de", "pe", "ridge")
        )
    )
    shown = screen(made.rankings, {name: name for name in [*names, "boat"]}, 80)
    assert sum(size(item, 80)[0] for item in shown) <= 56
    text = repr(made)
    assert len(text.splitlines()) <= 56 and "failed on boat" in text and "Ranking" in text


def test_a_narrow_terminal_gets_every_column():
    names = {name: name for name in [*SUITE.frame["task"], *SUITE.frame["planner"]]}
    _, first, second, *_ = screen(SUITE.rankings, names, 45)
    assert first.header + second.header == [
        "planner",
        "score",
        "95% interval",
        "planner",
        "100",
        "10,000",
    ]
    assert size(first, 45)[1] <= 45 < size(ranking_table(SUITE.rankings[0]), 45)[1]
