"""The readers of `episodes.csv` and of logged transitions, on files as people save them."""

import csv
import io
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compare import Results, cli, read_transitions
from compare.storage import store, tabular
from compare.storage.folder import EpisodeFile
from tasks import InputError

NUMBERS = np.random.default_rng(0).normal(size=(12, 5))
LOG = [["task", "t", "x0", "x1", "u0", "next_x0", "next_x1"]]
LOG += [["Boot ä", str(t), *map(repr, row)] for t, row in enumerate(NUMBERS.tolist())]
EPISODES = [
    dict.fromkeys(store.COLUMNS, 0)
    | {"task": "boat", "model": "known", "planner": 'cem(knots=3, execute="best")', "seed": seed}
    | {"budget": 10_000, "horizon": 5, "hold": 1, "model_seed": None, "trial": None}
    | {"status": "ok", "return": value, "success": seed == 1, "steps": 5, "decisions": 5}
    | {"plan_seconds": 1.5e-05, "machine": "Z80", "note": note, "kind": "wet"}
    | {"deadline": None, "missed": None}
    for seed, (value, note) in enumerate([(-1.234, "=1+1"), (0.1 + 0.2, "'-a; b"), (2e20, "µ, ok")])
]


def text_of(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def with_decimal_commas(rows):
    return [[re.sub(r"^(-?\d+)\.(?=\d)", r"\1,", cell) for cell in row] for row in rows]


def changed(rows, line, column, value):
    rows = [list(row) for row in rows]
    rows[line - 1][rows[0].index(column)] = value
    return rows


FORMS = {
    "plain": text_of,
    "windows": lambda rows: "\ufeff" + text_of(rows, lineterminator="\r\n"),
    "old mac": lambda rows: text_of(rows, lineterminator="\r"),
    "german": lambda rows: "sep=;\n" + text_of(with_decimal_commas(rows), ";"),
    "quoted commas": lambda rows: text_of(with_decimal_commas(rows), quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: text_of(rows, "\t"),
    "title and gaps": lambda rows: text_of([["My run"], [], *rows[:2], [""] * 3, *rows[2:], []]),
    "no last newline": lambda rows: text_of(rows).rstrip(),
    "columns moved": lambda rows: text_of([["", *row[::-1], ""] for row in rows]),
    "index added": lambda rows: text_of([[i or "", *row] for i, row in enumerate(rows)]),
    "header restyled": lambda rows: text_of(
        [[f" {name.title().replace('_', ' ')} " for name in rows[0]], *rows[1:]]
    ),
    "two files joined": lambda rows: text_of([*rows[:2], rows[0], *rows[2:]]),
    "typeset minus": lambda rows: re.sub(r",-(?=\d)", ",\N{MINUS SIGN}", text_of(rows)),
}


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(text):
        Path("file.csv").write_bytes(text.encode())
        return "file.csv"

    return save


@pytest.fixture
def episodes(tmp_path):
    file = EpisodeFile(tmp_path / "episodes.csv")
    for row in EPISODES:
        file.append(row)
    return list(csv.reader(file.path.read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_exactly_in_any_form(save, form):
    data = read_transitions(save(FORMS[form](LOG)))
    assert np.array_equal(np.hstack([data.x, data.u, data.x_next]), NUMBERS)
    assert (data.system[:3], data.t.tolist()) == (("Boot ä", 2, 1), list(range(12)))


@pytest.mark.parametrize("form", FORMS)
def test_episodes_read_exactly_in_any_form(save, episodes, form):
    assert Results.load(save(FORMS[form](episodes))).records() == EPISODES


def test_episodes_as_spreadsheets_and_r_spell_them(save, episodes):
    assert [row[-1] for row in episodes[1:3]] == ["'=1+1", "''-a; b"]  # so that none is run
    for column, value in ("success", "TRUE"), ("trial", "NA"), ("budget", "1.00E+04"):
        episodes = changed(episodes, 3, column, value)
    assert Results.load(save(text_of(episodes))).records() == EPISODES


def test_report_takes_a_spreadsheets_file(desk, save, episodes, capsys):
    assert cli.main(["report", save(FORMS["german"](episodes[:3]))]) == 0
    assert "-0.5 ± 9.7" in capsys.readouterr().out  # 12.706 * |-1.234 - 0.3| / 2


@pytest.mark.parametrize(
    ("column", "value", "complaint"),
    [
        ("budget", "10,000", "without a thousands separator"),
        ("budget", "10.000", "without a thousands separator"),
        ("return", "1,234", "without a thousands separator"),
        ("return", "#DIV/0!", "a finite number"),
        ("return", "", "a finite number"),
        ("seed", "1.5", "a whole number"),
        ("success", "7", "0 or 1"),
        ("status", "done", "ok, unsupported or failed"),
        ("planner", " ", "a name"),
    ],
)
def test_a_bad_cell_of_an_episode_is_named(save, episodes, column, value, complaint):
    with pytest.raises(InputError, match=f"file.csv, line 3, column {column}: .*{complaint}"):
        Results.load(save(text_of(changed(episodes, 3, column, value))))


def test_episodes_without_a_column_or_rows(save, episodes):
    with pytest.raises(InputError, match="lacks the columns machine, note"):
        Results.load(save(text_of([row[:-3] for row in episodes])))
    with pytest.raises(InputError, match="no episodes"):
        Results.load(save(text_of(episodes[:1])))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (text_of(changed(LOG, 5, "u0", "ovf")), "line 5, column u0: .* found 'ovf'"),
        ("Title\n\n" + text_of(changed(LOG, 5, "x1", "1..2")), "line 7, column x1"),
        (text_of(changed(LOG, 13, "next_x1", "1e999")), "line 13, column next_x1"),
        (text_of(changed(LOG, 4, "task", "car")), "line 4, column task: expected 'Boot ä'"),
        (text_of(changed(with_decimal_commas(LOG), 6, "x0", "1.234"), ";"), "line 6.*thousands"),
        (text_of([row[:-1] for row in LOG]), "no column next_x1"),
        (
            text_of([row[:4] + row[5:] for row in LOG]),
            "name them with --action. Its columns are task, t, x0",
        ),
        (text_of(changed(LOG, 1, "x1", "x0")), "two columns named 'x0'"),
        (text_of(changed(LOG, 1, "x1", "x_0")), "both the columns x0 and x_0"),
        (text_of(LOG[:10]), "has 9 transitions; a fit needs at least 10"),
        ("x0;u0;next_x0\n" + "1.000;2.500;12\n" * 12, "line 2, column x0: the '.' in 1.000 may"),
        (text_of([*LOG[:3], [*LOG[3], "9"], *LOG[4:]]), "line 4: 8 cells under 7 column names"),
        (text_of(LOG).replace(",3,", ',"3,'), "line 5: a quotation mark is never closed"),
        (text_of(LOG[1:]), "name them with --state. Its columns are col1, col2"),
        ("", "holds no table"),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_a_fault_in_a_log_is_named_with_its_place(save, monkeypatch, text, complaint):
    monkeypatch.setattr(tabular, "CELLS_AT_ONCE", 21)  # so that lines are counted across parts
    with pytest.raises(InputError, match=f"file.csv.*{complaint}"):
        read_transitions(save(text))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_spreadsheets_encoding_is_read(tmp_path, encoding):
    (tmp_path / "log.csv").write_text(text_of(LOG), encoding=encoding)
    data = read_transitions(tmp_path / "log.csv")
    assert (data.system.task, data.x.tolist()) == ("Boot ä", NUMBERS[:, :2].tolist())


def test_columns_may_count_from_one_and_come_in_any_order(save):
    names = ["x_2", "x_1", "u1", "next_x1", "next_x2"]
    data = read_transitions(save(text_of([names, *(row[2:] for row in LOG[1:])])))
    assert np.array_equal(data.x, NUMBERS[:, [1, 0]])


ARRAYS = {"x": NUMBERS[:, :2], "u": NUMBERS[:, 2], "next_x": NUMBERS[:, 3:]}


def test_a_log_comes_back_from_either_file(tmp_path):
    np.savez_compressed(tmp_path / "theirs.npz", **ARRAYS)
    data = read_transitions(tmp_path / "theirs.npz")
    for name in "ours.csv", "ours.npz":
        data.save(tmp_path / name)
        again = read_transitions(tmp_path / name)
        assert np.array_equal(np.hstack([again.x, again.u, again.x_next]), NUMBERS)
        assert again.system == data.system


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"x": ARRAYS["x"], "next_x": ARRAYS["next_x"]}, "name them with --action"),
        (ARRAYS | {"u": np.zeros(11)}, "'u' has 11 rows, but 'x' has 12"),
        (ARRAYS | {"next_x": np.zeros((12, 3))}, "they must agree"),
        (ARRAYS | {"u": np.array(["a"] * 12)}, "'u' must be numbers"),
        (ARRAYS | {"u": np.array([None] * 12)}, "holds Python objects"),
        ({name: array[:3] for name, array in ARRAYS.items()}, "has 3 transitions"),
    ],
)
def test_a_fault_in_an_archive_is_named(tmp_path, arrays, complaint):
    np.savez(tmp_path / "log.npz", **arrays)
    with pytest.raises(InputError, match=f"log.npz.*{complaint}"):
        read_transitions(tmp_path / "log.npz")


def test_an_archive_cut_anywhere_is_refused(tmp_path):
    np.savez(path := tmp_path / "log.npz", **ARRAYS)
    content = path.read_bytes()
    for length in range(0, len(content), 53):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"log\.npz is cut short"):
            read_transitions(path)


def test_a_long_log_is_never_in_memory_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "CELLS_AT_ONCE", 4000)
    numbers, path = np.random.default_rng(1).normal(size=(20_000, 5)), tmp_path / "log.csv"
    pd.DataFrame(numbers, columns=LOG[0][2:]).to_csv(path, index=False)
    tracemalloc.start()
    data = read_transitions(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(np.hstack([data.x, data.u, data.x_next]), numbers)
    assert peak < 4 * numbers.nbytes  # as strings, the cells take ten times as much
