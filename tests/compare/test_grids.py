"""A set in a name is a grid of settings."""

import numpy as np
import pytest

from compare import Results, sweep
from compare.names import expand, split, varied
from compare.specs import resolve
from compare.storage import store
from tasks import InputError


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cem( elites = 3 )", ["cem( elites = 3 )"]),
        ("cem(elites={10, 2})", ["cem(elites=10)", "cem(elites=2)"]),
        ('a.py:B(s="{1, 2}", d={1: 2})', ['a.py:B(s="{1, 2}", d={1: 2})']),
        ('b(s="é", n={-1, None})', ['b(s="é", n=-1)', 'b(s="é", n=None)']),
        ("b(A={[1], (2, 3)})", ["b(A=[1])", "b(A=(2, 3))"]),
        ("b(m={1, 2}, n={3, 4})", ["b(m=1, n=3)", "b(m=1, n=4)", "b(m=2, n=3)", "b(m=2, n=4)"]),
    ],
)
def test_a_grid_keeps_the_order_and_spelling_typed(text, names):
    assert expand(text) == names


def test_a_value_may_span_lines():
    assert split("b(s='a'\n 'b', n=(1,\n 2))") == ("b", {"s": "ab", "n": (1, 2)})


def test_bad_grids_are_named():
    with pytest.raises(InputError, match="only a sweep can run; give elites one value"):
        resolve("planner", "cem(elites={2, 3})")
    with pytest.raises(InputError, match="plain values"):
        expand("cem(execute={best, mean})")
    with pytest.raises(InputError, match="1,600 is over the limit"):
        expand(f"cem(a={set(range(40))}, b={set(range(40))})")


def test_only_settings_that_differ_within_a_name_are_varied():
    labels = ["a(n=1, k=0)", "a(n=[2], k=0)", "a", "b(k=1)", "a(f=<lambda>)"]
    assert varied(labels) == {"n": {"a(n=1, k=0)": 1, "a(n=[2], k=0)": "[2]"}}


def test_a_sweep_has_a_column_and_a_figure_for_each_setting():
    planners = 'cem(iterations={3, 1}, execute={"best", "mean"})'
    options = {"seeds": 2, "jobs": 1, "progress": False, "reference": False}
    results = sweep("point-mass(steps=4, horizon={2, 3})", planners, 300, **options)
    frame = results.frame
    assert list(frame)[len(store.COLUMNS) :] == ["iterations", "execute", "task_horizon"]
    assert frame["iterations"].isna().equals(frame["planner"] == "random")
    assert frame["task_horizon"].tolist() == frame["horizon"].tolist()

    figures = Results(frame).figures()
    assert len(figures["return_vs_task_horizon"].axes[0].containers) == 4
    best, _ = figures["return_vs_iterations"].axes[0].containers
    means = frame.query("execute == 'best' and horizon == 2").groupby("iterations")["return"].mean()
    assert best.get_label() == 'cem(execute="best") at 300'
    assert np.allclose(best.lines[0].get_xydata(), means.reset_index())
