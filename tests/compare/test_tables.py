"""What a reader sees, on made-up episodes."""

import numpy as np
import pytest

from compare import Results
from compare.report.statistics import Estimate
from compare.report.tables import interval
from compare.storage import store
from tasks import InputError

NOISE = np.random.default_rng(0).normal(size=12)


def episodes(planner, returns, budget=1000, first_seed=0, success=None):
    row = dict.fromkeys(store.COLUMNS, 0) | {"task": "boat", "model": "known", "status": "ok"}
    row |= {"horizon": 5, "hold": 1, "steps": 5, "decisions": 5, "compiled": 1, "trial": None}
    row |= {"model_seed": None, "predicted": None, "tolerance": None, "machine": "Z80", "note": ""}
    row |= {"deadline": None, "missed": None, "predict": 1, "kind": ""}
    row |= {"planner": planner, "budget": budget, "success": success, "plan_seconds": 0.1}
    row |= {"transitions": 0 if planner == "random" else 5 * budget}
    return [row | {"seed": first_seed + i, "return": value} for i, value in enumerate(returns)]


def results(*cells):
    return Results(store.as_frame([row for cell in cells for row in cell]))


def column(table, index):
    return {row[0]: row[index] for row in table.rows}


def test_more_seeds_do_not_win_the_star():
    table = results(episodes("icem", 180 + NOISE[:10]), episodes("cem", 168 + NOISE)).tables()[0]
    icem, cem = (text.splitlines() for text in column(table, 1).values())
    assert icem[0].endswith("*") and cem[0][-1].isdigit()
    assert (icem[-1], cem[-1]) == ("10 seeds", "12 seeds")
    assert any("only the seeds that two planners share" in note for note in table.notes)


@pytest.mark.parametrize(("first_seed", "why"), [(0, "lost 5 of 5"), (50, "no shared seed")])
def test_a_disaster_on_few_seeds_does_not_read_as_a_tie(first_seed, why):
    disaster = episodes("random", [-9e6, -3e5, -4e6, -1e4, -5e5], first_seed=first_seed)
    table = results(disaster, episodes("ilqr", NOISE[:5] - 22)).tables()[0]
    lines = column(table, 1)["random"].splitlines()
    assert lines[0].endswith("?") and why in lines
    assert "too few to tell" in table.notes[1] and "~" not in table.notes[1]


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(
    ("means", "successes", "reached"),
    [
        ([-1000, -500, -400, -10], [None] * 4, "c"),  # 95% of the way is -59.5
        ([-3e6, -900, -20, -10], [None] * 4, "bc"),
        ([-3e6, -9000, -900, -10], [0, 0, 0, 1], "c"),
        ([-3e6, -10.1, -10.05, -10], [None] * 4, "abc"),
    ],
)
def test_the_default_target_separates_good_from_bad(means, successes, reached, offset):
    cells = zip(["random", *"abc"], means, successes, strict=True)
    centred = offset + NOISE - NOISE.mean()
    table = results(*(episodes(p, centred + mean, success=s) for p, mean, s in cells)).tables()[0]
    assert "".join(name for name, at in column(table, -1).items() if at != "never") == reached
    assert -61 < float(table.header[-1].split()[-1]) - offset < -10


def test_a_budget_reaches_the_target_only_if_every_larger_one_does():
    means = {100: 10, 300: -10, 1000: 10, 3000: 10}
    made = results(*(episodes("cem", mean + NOISE, budget) for budget, mean in means.items()))
    assert column(made.tables(target=0)[0], -1) == {"cem": "1,000"}


def test_a_difference_is_paired_by_seed():
    table = results(episodes("cem", 100 * NOISE), episodes("icem", 100 * NOISE + 3)).tables()[1]
    assert table.rows == [["icem", "+3.00000 ± 0.00000"]]


def test_the_time_per_decision_is_the_median_episodes():
    rows = episodes("cem", NOISE[:3])
    rows[0]["plan_seconds"] = 60.0
    assert results(rows).tables()[0].rows[0][1].endswith("\n20 ms")


def test_bars_on_shared_seeds_leave_out_how_hard_each_seed_is():
    made = results(*(episodes(name, 100 * NOISE + i) for i, name in enumerate("abcde")))
    (bars,) = made.figures()["return_vs_transitions"].axes[0].containers[0].lines[2]
    assert np.ptp(bars.get_segments()[0][:, 1]) == pytest.approx(0, abs=1e-9)


def test_a_return_that_no_seed_changes_has_no_bar():
    made = results(episodes("a", np.zeros(12)), *(episodes(name, NOISE) for name in "bcde"))
    (bars,) = made.figures()["return_vs_transitions"].axes[0].containers[0].lines[2]
    assert np.ptp(bars.get_segments()[0][:, 1]) == 0


def test_digits_follow_the_interval_and_not_the_level():
    assert interval(Estimate(1e6 - 2.49, 0.25)) == "999997.51 ± 0.25"
    assert interval(Estimate(-2.630199, 1e-16)) == "-2.63020 ± 0.00000"


def heights(cells, values):
    """Where these returns lie in the figure, from 0 at the bottom to 1 at the top."""
    (ax,) = results(*cells).figures()["return_vs_transitions"].axes
    points = ax.transData.transform([(1000, value) for value in values])
    return ax.transAxes.inverted().transform(points)[:, 1]


def test_one_disaster_does_not_flatten_the_figure():
    means = {"a": -10, "b": -20, "c": -30, "d": -50, "lost": -1e6}
    a, *_, d, lost = heights([episodes(p, m + NOISE) for p, m in means.items()], means.values())
    assert 0 < lost < d < a - 0.15 and a < 1


def test_a_near_tie_is_not_magnified_beyond_its_error_bars():
    rng = np.random.default_rng(1)
    noises = [noise - noise.mean() for noise in rng.normal(size=(9, 12))]
    means = [*(-1e-3 * np.arange(7)), -5, -20]
    cells = [episodes(f"p{i}", mean + noises[i]) for i, mean in enumerate(means)]
    bar_top, best, seventh, worst = heights(cells, [0.6, 0, -6e-3, -20])  # the bars are about 0.6
    assert 0 < worst < bar_top < 1 and best - seventh < 0.01


def test_a_level_far_below_is_named_under_the_axis():
    made = results(episodes("random", np.full(12, -5000.0)), episodes("cem", NOISE))
    (ax,) = made.figures()["return_vs_transitions"].axes
    assert [text.get_text() for text in ax.texts] == ["Below the axis: random -5,000"]
    assert ax.get_xlim()[1] / ax.get_xlim()[0] == pytest.approx(4)


@pytest.mark.parametrize(
    ("returns", "gap", "shown"),
    [
        ([-16.3, -16.6, -16.9], 1e-4, ["-16.60 ± 0.75 ~", "20 ms"]),
        ([-3.732969] * 3, 1e-7, ["-3.73297 ± 0.00000 ~", "20 ms"]),
        ([-16.3, -16.6, -16.9], 4e-3, ["-16.60 ± 0.75 ?", "20 ms", "lost 3 of 3", "by 0.004"]),
    ],
)
def test_a_loss_is_either_shown_or_a_tie(returns, gap, shown):
    made = results(episodes("a", returns), episodes("b", np.subtract(returns, gap)))
    assert column(made.tables()[0], 1)["b"].splitlines() == shown


def test_bars_on_unshared_seeds_are_the_plain_intervals():
    made = results(*(episodes(name, NOISE, first_seed=20 * i) for i, name in enumerate("abcde")))
    (bars,) = made.figures()["return_vs_transitions"].axes[0].containers[0].lines[2]
    half_width = made.comparisons[0].cells["a", "known", 1000].estimate.half_width
    assert np.ptp(bars.get_segments()[0][:, 1]) == pytest.approx(2 * half_width)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (1e-5, 5e-5, False),
        (0.0, 5e-5, False),
        (1e6 - 2.5, 1e6 - 60.5, False),
        (1000.0, 1001.0, False),
        (-1.2345678e-5, -1.23e-5, True),
        (-152.735, -152.73456789012346, True),
        (0.3, 0.1 + 0.2, True),
    ],
)
def test_an_episode_in_two_files_must_have_one_return_but_for_rounding(
    tmp_path, first, second, same
):
    files = tmp_path / "a.csv", tmp_path / "b.csv"
    for file, value in zip(files, (first, second), strict=True):
        store.as_frame(episodes("cem", [value])).to_csv(file, index=False, float_format=str)
    if same:
        assert Results.load(*files).frame["return"].tolist() == [first]
    else:
        with pytest.raises(InputError, match=r"b\.csv, line 2: .* another return"):
            Results.load(*files)


def limited(planner, returns, violations, **options):
    rows = zip(episodes(planner, returns, **options), np.broadcast_to(violations, 12), strict=True)
    return [row | {"violation": violation, "tolerance": 1e-6} for row, violation in rows]


ONCE = [0.3] + [0] * 11
MIXED = results(
    limited("random", NOISE - 100, 0), limited("cem", NOISE, 1e-6),
    limited("icem", NOISE - 20, 0), limited("cheat", NOISE + 500, ONCE),
)  # fmt: skip


def test_a_cheat_is_not_best_and_neither_sets_nor_reaches_the_target():
    table, differences = MIXED.tables()
    cem, cheat = (column(table, 1)[name].splitlines() for name in ("cem", "cheat"))
    assert cem[0].endswith("*") and cem[2:] == ["100% feasible"]
    assert cheat[0].endswith("!") and cheat[2:] == ["91% feasible", "violation 0.3"]
    assert -6 < float(table.header[-1].split()[-1]) < 0
    assert column(table, -1) == {
        "random": "never",
        "cem": "1,000",
        "icem": "never",
        "cheat": "never",
    }
    assert column(MIXED.tables(target=-1000)[0], -1)["cheat"] == "never"
    assert [name for name, text in column(differences, 1).items() if "!" in text] == ["cheat"]


def test_random_does_not_raise_the_target_by_cheating():
    table = results(limited("random", NOISE + 500, 1), limited("cem", NOISE, 0)).tables()[0]
    assert column(table, -1) == {"random": "never", "cem": "1,000"}


def test_where_nobody_is_feasible_nobody_is_best():
    table = results(limited("cem", NOISE, ONCE), limited("icem", NOISE + 5, 2)).tables()[0]
    assert table.header == ["planner", "1,000"]
    assert all(row[1].splitlines()[0].endswith("!") for row in table.rows)
    assert "none has a *" in " ".join(table.notes)


def test_a_figure_draws_a_cheat_only_as_a_cross():
    (ax,) = MIXED.figures()["return_vs_transitions"].axes
    assert [line.get_marker() for line in ax.lines if line.get_ydata()[0] > 400] == ["x"]
    assert ax.get_ylim()[0] < -20  # and the honest planners are still in view


def test_a_learning_curve_shows_its_infeasible_trials():
    trials = [limited("cem", NOISE, 0), limited("cem", NOISE + 9, ONCE)]
    learner = [{"model": "pe", "trial": i, "transitions": i} for i in range(2)]
    made = results(*([row | learner[i] for row in rows] for i, rows in enumerate(trials)))
    assert [row[1].split(", ")[1] for row in made.tables()[0].rows] == [
        "100% feasible",
        "91% feasible",
    ]
    assert [line.get_marker() for line in made.figures()["learning"].axes[0].lines].count("x") == 1


def test_a_lost_column_never_makes_an_episode_feasible(tmp_path):
    frame, file = store.as_frame(limited("cem", NOISE, 0.5)), tmp_path / "file.csv"
    frame.drop(columns="tolerance").to_csv(file, index=False)
    assert Results.load(file).comparisons[0].contenders == []
    for damaged in frame.drop(columns="violation"), frame.assign(violation=-0.5):
        damaged.to_csv(file, index=False)
        with pytest.raises(InputError, match="line 2, column violation"):
            Results.load(file)


def timed(planner, returns, deadline, missed=0.0):
    changes = {"budget": None, "deadline": deadline, "missed": missed}
    return [row | changes for row in episodes(planner, returns)]


BOTH = results(
    episodes("cem", NOISE, budget=1), timed("cem", NOISE, 0.0005, 0.004),
    timed("cem", NOISE + 9, 1),
    timed("ilqr", NOISE + 50, 0.0005, 0.9), timed("ilqr", NOISE + 50, 1),
)  # fmt: skip


def test_deadlines_have_their_own_table_and_figure_which_name_the_machine():
    budgets, deadlines, _ = BOTH.tables(target=5)
    assert budgets.header[1:-1] == ["1"] and "machine" not in budgets.markdown()
    assert deadlines.header == ["planner", "0.5 ms", "1 s", "deadline to\nreach 5"]
    assert column(deadlines, 1)["cem"].endswith("\n1,000 transitions\n0.4% missed")
    figures = BOTH.figures()
    assert len(figures["return_vs_transitions"].axes) == 1
    figure = figures["return_vs_deadline"]
    assert figure.axes[0].containers[0].lines[0].get_xdata().tolist() == [0.5, 1000]
    for text in deadlines.latex(), deadlines.html(), figure.get_supxlabel():
        assert "depend on the machine" in text and "Z80" in text


def test_a_planner_cannot_win_by_overrunning():
    _, table, differences = BOTH.tables(target=5)
    assert [row[1].splitlines()[0][-1] for row in table.rows] == ["*", "^"]
    assert column(table, -1) == {"cem": "1 s", "ilqr": "1 s"}
    assert [text[-1] == "^" for text in differences.rows[0][1:]] == [True, False]


def test_conditions_are_kept_apart_and_named():
    conditions = {}, {"delay": 2}, {"delay": 2, "predict": 0}, {"sensor_noise": 0.1}
    made = results(*([row | c for row in episodes("cem", NOISE)] for c in conditions))
    titles = [table.title.split(":")[0].removeprefix("boat, horizon 5") for table in made.tables()]
    assert titles == ["", ", delay 2", ", delay 2, without prediction", ", sensor noise 0.1"]
