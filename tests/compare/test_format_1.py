"""Folders and models that planlab 0.2.0 wrote open for ever. Never write format_1/ again.

The numbers here are those that 0.2.0 printed and predicted.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

from compare import Results, cli
from models import load_model
from tasks import Pendulum

STORED = Path(__file__).with_name("format_1")
X, U = np.array([[0.3, -1.0], [3.0, 4.0]]), np.array([[1.5], [-2.0]])


@pytest.mark.parametrize("name", ["compare", "learn"])
def test_every_stored_value_is_read(name):
    def value(text):
        try:
            return float(text)
        except ValueError:
            return text or None

    with open(STORED / name / "episodes.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    results = Results.load(STORED / name)
    read = [[None if r[key] == "" else r[key] for key in rows[0]] for r in results.records()]
    assert len(read) == len(rows)
    assert all([value(text) for text in row.values()] in read for row in rows)
    assert results.commands[0].startswith(f"planlab {name} --task")


@pytest.mark.parametrize(
    ("name", "printed", "figure"),
    [
        ("compare", ["-19 ± 60 *", "-28 ± 74", "-9.443 / -9.551"], "return_vs_transitions"),
        ("learn", ["-121 ± 26", "-140 ± 132", "-148 ± 49"], "learning"),
    ],
)
def test_a_folder_is_reported(name, printed, figure, tmp_path, capsys):
    assert cli.main(["report", str(STORED / name), "--full", "--out", str(tmp_path / "out")]) == 0
    text = capsys.readouterr().out
    assert [cell for cell in printed if cell in text] == printed
    assert (tmp_path / "out" / f"{figure}.png").exists()


@pytest.mark.parametrize(
    ("name", "x_next"),
    [
        ("pe", [[0.256984, -0.4816467], [3.1997897, 3.8246528]]),
        ("ridge", [[0.2723375, -0.5531455], [3.1903602, 3.8044626]]),
        ("identified", [[0.2723288, -0.5534243], [3.1902812, 3.8056232]]),
    ],
)
def test_a_model_predicts_the_same_mean(name, x_next):
    dynamics = load_model(STORED / f"{name}.npz").bind(Pendulum())
    assert dynamics.step(X, U).x_next == pytest.approx(np.array(x_next), abs=2e-6)


@pytest.mark.parametrize(
    ("name", "x_next"),
    [
        ("pe", [[0.2710272, -0.3417495], [3.2312623, 3.9111429]]),
        ("ridge", [[0.2722342, -0.5536282], [3.1902793, 3.8037167]]),
    ],
)
def test_each_member_of_an_ensemble_has_the_same_noise(name, x_next):
    drawn = load_model(STORED / f"{name}.npz").sample(X, U, np.arange(2), np.ones((2, 2)))
    assert drawn == pytest.approx(np.array(x_next), abs=2e-6)
