"""`fit` on logs whose faults are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compare import cli, fit

LINEAR = 'ridge(features="linear")'
N = 400


def cart(feedback=False):
    """A damped mass on a spring, under random forces."""
    rng, x, rows = np.random.default_rng(0), np.array([1.0, 0.0]), []
    for _ in range(N):
        u = -x[1] - x[0] / 2 if feedback else rng.uniform(-1, 1)
        rows.append([*x, u])
        x = x + 0.1 * np.array([x[1], u - x[0] - 0.2 * x[1]])
    return pd.DataFrame(rows, columns=["position", "speed", "force"])


def fitted(log, model=LINEAR, state=("position", "speed"), **options):
    return fit(log, model, state=state, action="force", **options)


def test_a_good_fit_has_no_verdict_and_keeps_the_names():
    result = fitted(cart())
    assert (result.useless, result.verdict) == (False, [])
    assert [row[0] for row in result.table().rows] == ["position", "speed"]
    assert result.test.relative_errors.max() < 1e-3


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (cart().sample(frac=1, random_state=0, ignore_index=True), "rows are in order of time"),
        (cart() + np.outer(np.arange(N) // 33 % 2, [9, 9, 0]), "jumps in 12 of"),
    ],
)
def test_a_poor_fit_is_told_with_its_cause(log, cause):
    failing, why = fitted(log).verdict
    assert "no better than" in failing
    assert cause in why


@pytest.mark.parametrize(("shift", "way"), [(1, "up"), (-1, "down")])
def test_actions_in_the_wrong_row_are_told(shift, way):
    log = cart().assign(force=lambda log: log.force.shift(shift, fill_value=0))
    assert f"Move them {way} by one" in fitted(log).verdict[-1]


def test_a_missing_velocity_is_told():
    result = fitted(cart().drop(columns="speed"), state="position")
    assert result.useless
    assert "lack a velocity" in result.verdict[1]


def test_a_model_that_only_remembers_its_rows_is_useless():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=cart().columns)
    result = fitted(noise, "ridge(length_scale=1)")
    assert result.useless
    assert "Log more data" in result.verdict[1]


def test_an_action_under_feedback_is_told_though_the_error_is_small():
    assert "force is a linear function of the state" in fitted(cart(feedback=True)).verdict[0]


def test_an_angle_that_wraps_is_told_until_it_is_named():
    log = cart().assign(position=lambda log: np.cumsum(0.3 + log.speed.shift(1, fill_value=0) / 9))
    log["position"] %= 2 * np.pi
    assert "add --angle 'position'" in fitted(log).verdict[-1]
    assert fitted(log, angles=["position"]).verdict == []


def test_the_command_invites_planning_only_on_a_model_of_some_use(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cart().to_csv("log.csv")
    command = ["fit", "log.csv", "--model", LINEAR, "--action", "force", "--state", "position"]
    assert cli.main([*command, "--out", "bad"]) == 0
    out, err = capsys.readouterr()
    assert "not used: speed" in err
    assert 'useless: it predicts position no better than "nothing changes"' in out
    assert "useless" in Path("bad/report.html").read_text(encoding="utf-8")
    assert "--model" not in out
    assert cli.main([*command, "speed", "--out", "good"]) == 0
    assert "--model" in capsys.readouterr().out
