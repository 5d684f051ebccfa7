import itertools
import time

import numba
import numpy as np
import pytest

from compare import fitting, learn, pets, run_episode, sweep, tune
from compare.learning import trial_seed
from compare.report.render import Table
from compare.report.style import COLOURS
from compare.tuning import ranking_table
from models import Known, Ridge
from planners import CEM, ILQR, PLANNERS, Planner
from tasks import TASKS, Balance, Box, InputError, Pendulum, PointMass, Simulation, Task

SHORT = PointMass(steps=20)


def quick(*arguments, **options):
    return sweep(*arguments, **{"jobs": 1, "progress": False, "reference": False} | options)


def row(table, name):
    return next(cells for cells in table.rows if cells[0].startswith(name))


def test_a_sweep_holds_the_episodes_that_the_harness_gives():
    records = quick([SHORT], ["cem(iterations=2)"], [300], seeds=2, first_seed=5, hold=3).records()
    assert [r["planner"] for r in records] == ["random"] * 2 + ["cem(iterations=2)"] * 2
    episode = run_episode(SHORT, CEM(iterations=2), 300, 6, hold=3)
    assert (records[3]["return"], records[3]["transitions"], records[3]["decisions"]) == (
        episode.total_reward,
        episode.transitions,
        7,
    )


def test_a_tasks_kind_is_stored_with_its_episodes(tmp_path):
    class Mine(PointMass):
        kind = "mine"

    frame = quick([Mine(steps=1), "frozenlake(steps=1)"], "random", 9, 1, out=tmp_path).frame
    assert frame["kind"].tolist() == ["mine", "discrete"]
    assert all(task.kind for task in TASKS.values()) and not Task.kind


def test_a_decision_gets_its_budget_times_the_hold_and_never_looks_past_the_end():
    plans = run_episode(SHORT, CEM(), 300, hold=6, keep_plans=True).plans
    assert [(p.start, p.problem.horizon, p.problem.budget) for p in plans] == [
        (0, 15, 1800),
        (6, 14, 1800),
        (12, 8, 1800),
        (18, 2, 1800),
    ]


def test_a_wrong_model_is_believed_and_the_world_is_not_changed():
    right, wrong = (
        run_episode(SHORT, ILQR(feedback=False), model=m, hold=15, keep_plans=True, audit=True)
        for m in (Known(), Known(mass=3))
    )
    assert right.audited_returns[0][0] == right.audited_returns[0][1]
    assert wrong.audited_returns[0][0] == pytest.approx(wrong.plans[0].predicted_return)
    assert wrong.audited_returns[0][1] == pytest.approx(wrong.rewards[:15].sum())
    assert wrong.total_reward < right.total_reward


def test_compiling_is_not_timed():
    class Compiles(Planner):
        def plan(self, problem, x, previous, rng):
            numba.njit(lambda n: np.ones(n).sum())(3)
            return problem.follow(problem.rest())

    began = time.perf_counter()
    episode = run_episode(PointMass(steps=2), Compiles(), model=Known().bind(PointMass(steps=2)))
    assert episode.plan_seconds < (time.perf_counter() - began) / 2


class Flaky(ILQR):
    def plan(self, problem, x, previous, rng):
        if problem.t == 0 and x[0] < -0.5:  # it fails on the harder starts
            raise ZeroDivisionError("no luck")
        return super().plan(problem, x, previous, rng)


def test_what_the_table_says():
    results = quick(
        [SHORT], ["shooting", "cem", "ilqr", Flaky()], [20, 3000], seeds=10, reference=True
    )
    returns, differences, regrets = results.tables(target=-20)
    cells = results.comparisons[0].cells
    assert row(returns, "ilqr")[1] == "unsupported"
    assert "ilqr: needs 75 transitions a decision" in returns.notes
    assert row(returns, "ilqr")[2].splitlines()[0].endswith("*")
    assert cells["flaky", "known", 3000].estimate.mean > cells["ilqr", "known", 3000].estimate.mean
    assert row(returns, "flaky")[2].endswith(f"{results.failed} failed")
    assert [cells[name, "known", 3000].mark for name in ("flaky", "optimal", "shooting")] == [
        ""
    ] * 3
    assert any("ZeroDivisionError: no luck (test_sweeps.py" in note for note in returns.notes)
    assert any("optimal is approximate" in note for note in returns.notes)
    assert [row(returns, name)[-1] for name in ("random", "ilqr", "flaky")] == [
        "never",
        "3,000",
        "never",
    ]
    assert row(differences, "ilqr")[2].startswith("+")
    assert float(row(regrets, "cem")[1].split()[0]) > float(row(regrets, "cem")[2].split()[0]) > 0


@pytest.mark.filterwarnings("ignore::models.kernels.build.SlowTaskWarning")
def test_an_uncompiled_row_says_so():
    class Slow(PointMass):
        def reward(self, x, u, x_next, t):
            return float(str(-abs(x[0])))

    assert (
        "(uncompiled)" in row(quick([Slow(steps=2)], ["cem"], [30], seeds=2).tables()[0], "cem")[0]
    )


def test_textbook_sizes_need_no_budget():
    planner = "cem(samples=400, elites=40, iterations=5, warm_start=False)"
    record = quick([PointMass(steps=1)], [planner], seeds=1).records()[-1]
    assert (record["budget"], record["transitions"]) == (None, 2000)
    assert (
        quick([SHORT], [planner], [100], seeds=1).records()[-1]["note"]
        == "needs 30,000 transitions a decision"
    )


def test_learned_models_are_shared_audited_and_can_be_given_equal_candidates():
    options = {"models": ["known", "ridge(data=100)"], "seeds": 2, "fits": 2}
    frame = quick([SHORT], ["shooting"], [600], **options).frame.query("planner == 'shooting'")
    assert frame["model_seed"].fillna(-1).tolist() == [-1, -1, 0, 0, 1, 1]
    assert frame["predicted"].notna().tolist() == [False] * 2 + [True] * 4
    assert frame["candidates"].iloc[0] == pytest.approx(5 * frame["candidates"].iloc[-1], rel=0.05)
    equal = quick([SHORT], ["shooting"], [600], equal_candidates=True, **options)
    assert equal.frame.query("planner == 'shooting'")["candidates"].nunique() == 1
    assert "candidates" in equal.tables()[-1].rows[-1][-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"planners": ["ilqg"]}, "no planner 'ilqg'; did you mean 'ilqr'"),
        ({"planners": ["cem(3)"]}, "name=value"),
        ({"planners": ["cem(execute=best)"]}, "text in quotes"),
        ({"planners": ["cem(samples=5, elites=9)"]}, "cannot exceed"),
        ({"planners": [CEM]}, r"make one, as CEM\(\)"),
        ({"budgets": [0]}, "budget must be"),
        ({"budgets": [10**10]}, "would need about"),
        ({"seeds": 10**7}, "over the limit"),
        ({"hold": 16}, "longer than the horizon"),
        ({"fits": 3}, "for a learned model"),
        ({"tasks": ["frozenlake"], "noise": 0.1}, "finitely many states"),
        ({"tasks": ["linear(A=[[1, 2]], B=[1])"]}, "A has shape"),
        ({"tail": True}, "no tail value"),
    ],
)
def test_bad_input_is_caught_before_the_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick(**{"tasks": [SHORT], "planners": ["cem"], "out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


def test_a_planner_keeps_its_colour_in_every_figure():
    assert len({COLOURS[name] for name in PLANNERS}) == len(PLANNERS)
    for figure in quick([SHORT], ["uct", "cem"], [100, 300], seeds=2).figures().values():
        drawn = [line.lines[0].get_color() for line in figure.axes[-1].containers]
        assert drawn[-2:] == [COLOURS["uct"], COLOURS["cem"]]


def test_text_stays_text():
    table = Table("a_b", ["x"], [["<b>|50% & $1_\\"]])
    assert r"&lt;b&gt;\|50% &amp; \$1\_\\" in table.markdown()
    assert r"$<$b$>$$|$50\% \& \$1\_\textbackslash{}" in table.latex()
    assert "&lt;b&gt;" in table.html()


def test_pets_balances_with_a_ridge_ensemble_in_five_trials():
    for seed in range(3):
        (first, _), *_, (fifth, model) = itertools.islice(
            pets(Balance(), CEM(), Ridge(), 10_000, seed), 6
        )
        assert abs(np.arctan2(fifth.states[-1, 1], fifth.states[-1, 0])) < 0.02
        assert fifth.total_reward > first.total_reward
        assert model.members == 5


def test_learn_sets_known_dynamics_beside_each_trial():
    results = learn("balance", "ilqr", 2000, models="ridge", trials=2, jobs=1, progress=False)
    assert results.frame[["model", "trial"]].to_numpy().tolist() == [
        [m, t] for m in ("ridge", "known") for t in range(3)
    ]
    assert results.frame["transitions"].gt(0).tolist() == [False] + [True] * 5
    for trial in range(3):
        known = run_episode(Balance(), ILQR(), 2000, trial_seed(0, trial))
        assert results.frame["return"][3 + trial] == known.total_reward
    lines = [
        line
        for line in results.figures()["learning"].axes[0].lines
        if line.get_label() == "ilqr on ridge"
    ]
    assert lines[0].get_xydata().tolist() == [
        [50 * (t + 1), results.frame["return"][t]] for t in range(3)
    ]


def test_each_trial_is_planned_on_a_fit_to_all_the_trials_before_it():
    sizes = []

    class Counting(Ridge):
        def fit(self, data, rng, task=None):
            sizes.append(len(data))
            return Known()

    list(itertools.islice(pets(SHORT, CEM(), Counting(), 100), 4))
    assert sizes == [20, 40, 60]


def test_collected_episodes_have_their_own_starts_and_at_most_a_hundred_steps():
    data = [fitting.collect(Pendulum(), 250, seed) for seed in (0, 1)]
    assert data[0].t.tolist() == [*range(100), *range(100), *range(50)]
    assert len({x for each in data for x in each.x[each.t == 0, 0]}) == 6


class Constant(Planner):
    push: float = 0.1
    spare: int = 4

    def plan(self, problem, x, previous, rng):
        return problem.follow(problem.rest() + self.push)


class Aim(Task):
    actions, steps = Box(-1, 1), 2

    def start(self, rng):
        return [0.0]

    def dynamics(self, x, u, w, t):
        return x

    def reward(self, x, u, x_next, t):
        return -((u[0] - 0.4) ** 2)


def test_tuning_keeps_off_the_seeds_of_the_tables(monkeypatch):
    seeds, reset = set(), Simulation.reset
    monkeypatch.setattr(Simulation, "reset", lambda w, seed: seeds.add(seed) or reset(w, seed))
    tune([Aim()], [Constant()], [40], trials=1, seeds=2, jobs=1, progress=False)
    assert {800_000_000, 800_000_001} <= seeds


def test_tuning_gives_everyone_the_same_trials_and_leaves_given_settings_alone():
    own, cem = tune(
        [Aim()], [Constant(), "cem(iterations=2)"], [40], trials=14, seeds=2, jobs=1, progress=False
    )
    assert len(own.tried) == len(cem.tried) == 14
    assert own.best.push == pytest.approx(0.4)
    assert {planner.iterations for planner in cem.tried.values()} == {2}
    assert quick([Pendulum(steps=2)], [cem.pasteable], [100], seeds=1).failed == 0
    rows = ranking_table([cem], top=3).rows
    assert rows[0][0] == cem.pasteable
    assert [row[2] for row in rows] == [f"{loss:.2f}" for loss in sorted(cem.losses.values())[:3]]
