"""`Results`: the episodes of a sweep, and the tables and figures that are made from them."""

import html
import io
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report import plots, tables
from compare.report.curves import Curves, learning_figure
from compare.report.grids import grid_figure, varied_settings
from compare.report.render import Table, image_tag
from compare.report.style import png, styled
from compare.report.summary import Comparison, by_setting
from compare.storage import store
from compare.storage.files import write_whole
from tasks import InputError
from tasks.errors import suggest

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>planlab results</title><style>
body {{ font: 16px system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
td, th {{ padding: .3em .9em; border-bottom: 1px solid #ddd; vertical-align: top }}
pre {{ background: #f4f4f4; padding: .8em; white-space: pre-wrap }} img {{ max-width: 100% }}
</style></head><body><h1>planlab results</h1>{body}</body></html>
"""


class Results:
    """`frame` has one row for each episode, with the columns of `episodes.csv`.

    It also has a column for each setting that the names vary.
    """

    def __init__(
        self, frame: pd.DataFrame, commands: Sequence[str] = (), folder: Path | None = None
    ):
        self.commands, self.folder = list(dict.fromkeys(commands)), folder
        self.varied = varied_settings(frame)
        columns = {name: frame[grid.owner].map(grid.values) for name, grid in self.varied.items()}
        self.frame = frame.assign(**columns)

    @classmethod
    def load(cls, *places: str | Path) -> "Results":
        """From results folders or `episodes.csv` files. An episode in two of them counts once."""
        frames, commands = [], []
        definitions: dict[str, Any] = {}
        for place in map(Path, places):
            path = place / "episodes.csv" if place.is_dir() else place
            record = store.read_record(path.parent)
            frames.append(store.read_episodes(path))
            store.merge_definitions(definitions, record["definitions"], place, "report it apart")
            commands += [run["command"] for run in record["runs"] if run.get("command")]
        if not sum(map(len, frames)):
            raise InputError(f"{places[0]} has no episodes yet; run the sweep again to finish it")
        frame = pd.concat(frames, keys=list(map(str, places)))
        store.require_one_machine(frame, "report them apart")
        frame = _each_once(frame)
        order = [label.partition(" ")[2] for label in definitions]
        return cls(in_order(frame, order), commands, Path(places[0]))

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [Comparison(rows) for rows in by_setting(self.frame[self.frame["trial"].isna()])]

    @cached_property
    def curves(self) -> list[Curves]:
        return [Curves(rows) for rows in by_setting(self.frame[self.frame["trial"].notna()])]

    @property
    def failed(self) -> int:
        return int((self.frame["status"] == "failed").sum())

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary for each episode, with None for a blank."""
        return store.records(self.frame)

    def tables(self, baseline: str | None = None, target: float | None = None) -> list[Table]:
        check_baseline(baseline, list(self.frame["planner"].unique()))
        made = [table for c in self.comparisons for table in tables.all_tables(c, baseline, target)]
        return made + [curves.table() for curves in self.curves]

    def figures(self) -> dict[str, Figure]:
        made = {"learning": learning_figure(self.curves)} if self.curves else {}
        if budgeted := [c for c in self.comparisons if not c.timed]:
            made["return_vs_transitions"] = plots.return_against("transitions", budgeted)
            made["return_vs_seconds"] = plots.return_against("seconds", budgeted)
        if timed := [c for c in self.comparisons if c.timed]:
            made["return_vs_deadline"] = plots.return_against("deadline", timed)
        for name, grid in self.varied.items():
            if figure := grid_figure(grid, self.comparisons):
                made[f"return_vs_{name}"] = figure
        return made

    def show(self, baseline: str | None = None, target: float | None = None) -> None:
        for table in self.tables(baseline, target):
            table.show()

    def report(
        self, folder: str | Path, baseline: str | None = None, target: float | None = None
    ) -> list[Table]:
        """Write the tables (Markdown, LaTeX), the figures (PNG, PDF) and one page with them all."""
        made = self.tables(baseline, target)
        write_report(Path(folder), made, self.figures(), self.commands)
        return made

    def __repr__(self) -> str:
        text = io.StringIO()
        for table in self.tables():
            table.show(text)
        return text.getvalue()

    def _repr_html_(self) -> str:
        figure = next(iter(self.figures().values()))
        return image_tag(png(figure), "results") + "".join(table.html() for table in self.tables())


def check_baseline(baseline: str | None, planners: list[str]) -> None:
    if baseline is not None and baseline not in planners:
        raise InputError(
            f"the baseline '{baseline}' is not among the planners; {suggest(baseline, planners)}"
        )


def _each_once(frame: pd.DataFrame) -> pd.DataFrame:
    """Of repeats, the first that ran well. They must agree, unless they ran against the clock."""
    frame = frame.sort_values("status", key=lambda status: status != "ok", kind="stable")
    first = frame.groupby(store.KEY, dropna=False)["return"].transform("first")
    differs = ((frame["return"] - first).abs() > 0) & frame["deadline"].isna()
    pairs = zip(frame.index[differs], first[differs], frame["return"][differs], strict=True)
    for (place, line), before, now in pairs:
        if not (_is_rounded(now, before) or _is_rounded(before, now)):
            raise InputError(
                f"{place}, line {line}: that episode came before with another return ({before}, "
                f"not {now}), so the settings, the code or the machine differed; report them apart"
            )
    return frame.drop_duplicates(store.KEY)


def _is_rounded(short: float, full: float) -> bool:
    """Whether a spreadsheet could have saved one as the other, keeping three digits or more."""
    digits = len(np.format_float_positional(short, trim="-").replace(".", "").lstrip("-0"))
    return math.isclose(short, float(f"{full:.{max(3, digits)}g}"), rel_tol=1e-13)


def in_order(frame: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """As the names were given, whatever order the episodes finished in."""
    rank = {label: i for i, label in enumerate(labels)}
    columns = [*store.SETTING, "planner", "model", "budget", "deadline"]
    columns += ["model_seed", "seed", "trial"]
    frame = frame.sort_values(["task", "planner", "model"], kind="stable")
    return frame.sort_values(
        columns, key=lambda column: _ranks(column, rank) if column.name in store.TEXT else column
    ).reset_index(drop=True)


def _ranks(names: "pd.Series[Any]", rank: dict[str, int]) -> "pd.Series[Any]":
    unlisted = {name: len(rank) + i for i, name in enumerate(names.unique())}
    return names.map(unlisted | rank)


@styled
def write_report(
    folder: Path,
    made: list[Table],
    figures: dict[str, Figure],
    commands: Sequence[str],
    lead: str = "",
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    body = [f"<pre>{html.escape(command)}</pre>" for command in commands]
    body += [f"<p>{html.escape(lead)}</p>"] if lead else []
    for name, figure in figures.items():
        write_whole(folder / f"{name}.png", image := png(figure))
        figure.set_layout_engine("none")  # the layout is found already
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        write_whole(folder / f"{name}.pdf", pdf.getvalue())
        body.append(image_tag(image, name.replace("_", " ")))
    write_whole(folder / "tables.md", "\n".join(table.markdown() for table in made))
    write_whole(folder / "tables.tex", "\n".join(table.latex() for table in made))
    body += [table.html() for table in made]
    write_whole(folder / "report.html", _PAGE.format(body="\n".join(body)))
