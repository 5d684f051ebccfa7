"""`Results`: the episodes of a sweep, and the tables and figures that are made from them."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TextIO

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from compare.report import page, plots, tables
from compare.report.answer import ranking_table, verdict
from compare.report.curves import Curves, all_curves, learning_figure
from compare.report.glossary import glossary
from compare.report.grids import grid_figure, varied_settings
from compare.report.paper import paper_table, returns_in_brief, short_names
from compare.report.ranking import SOLVED, Ranking, long_table, rankings
from compare.report.ranking_plots import has_curve, profile_figure, ranking_figure
from compare.report.render import Table, image_tag, screen_width, show
from compare.report.screen import screen
from compare.report.style import png
from compare.report.summary import Comparison, by_setting
from compare.storage import store
from compare.storage.files import write_whole
from tasks import InputError
from tasks.errors import suggest
from tasks.settings import Fraction, require

Short = Mapping[str, str] | None  # short names for planners and tasks


class Results:
    """`frame` has one row for each episode, with the columns of `episodes.csv`.

    It also has a column for each setting that the names vary.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        commands: Sequence[str] = (),
        folder: Path | None = None,
        definitions: Mapping[str, Any] | None = None,
    ):
        self.commands, self.folder = list(dict.fromkeys(commands)), folder
        self.definitions = definitions or {}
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
        return cls(in_order(frame, definitions), commands, Path(places[0]), definitions)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [Comparison(rows) for rows in by_setting(self.frame[self.frame["trial"].isna()])]

    @cached_property
    def curves(self) -> list[Curves]:
        return all_curves(self.frame[self.frame["trial"].notna()])

    @cached_property
    def rankings(self) -> list[Ranking]:
        return rankings(self.comparisons)

    @property
    def failed(self) -> int:
        return int((self.frame["status"] == "failed").sum())

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary for each episode, with None for a blank."""
        return store.records(self.frame)

    def answer(self) -> str:
        """Who won and by how much, in a paragraph for each ranking."""
        return "\n\n".join(map(verdict, self.rankings))

    def scores(self) -> pd.DataFrame:
        """The rows of `frame` that are ranked, each with its normalised `score`."""
        scored = [ranking.rows for ranking in self.rankings]
        return pd.concat(scored or [self.frame[:0].assign(score=0.0)], ignore_index=True)

    def ranking(self, by: Literal["budget", "kind"] | None = "budget") -> pd.DataFrame:
        """Each planner's mean score with its 95% interval, by budget, by kind, or overall."""
        require("by", by, Literal["budget", "kind"] | None)
        parts = []
        for ranking in self.rankings:
            groups = getattr(ranking, f"by_{by}") if by else {None: ranking.overall}
            parts += [(ranking, key, standings.table) for key, standings in groups.items()]
        return long_table(by, parts)

    def profile(self, solved: float = SOLVED) -> pd.DataFrame:
        """At each budget, the share of the tasks that each planner solves to this score."""
        require("solved", solved, Fraction)
        parts = [(r, *part) for r in self.rankings for part in r.profile(solved).items()]
        return long_table("budget", parts).rename(columns={"score": "solved"})

    def paper_tables(self, short: Short = None) -> list[Table]:
        """Planners by tasks, for each model and budget."""
        names = self._names(short)
        return [paper_table(r, budget, names) for r in self.rankings for budget in r.budgets]

    def _names(self, short: Short) -> dict[str, str]:
        labels = [*self.frame["planner"].unique(), *self.frame["task"].unique()]
        check_short(short or {}, labels)
        return short_names(labels, short or {})

    def tables(self, baseline: str | None = None, target: float | None = None) -> list[Table]:
        """Those of each task."""
        return [table for _, made in self._by_task(baseline, target) for table in made]

    def _by_task(self, baseline: str | None, target: float | None) -> list[tuple[str, list[Table]]]:
        check_baseline(baseline, list(self.frame["planner"].unique()))
        made = [
            (c.title + ", by deadline" * c.timed, tables.all_tables(c, baseline, target))
            for c in self.comparisons
        ]
        return made + [(curves.title, [curves.table()]) for curves in self.curves]

    def figures(self) -> dict[str, Figure]:
        made = {"learning": learning_figure(self.curves)} if self.curves else {}
        if ranked := [ranking for ranking in self.rankings if ranking.overall.planners]:
            made["ranking"] = ranking_figure(ranked)
        if curved := list(filter(has_curve, ranked)):
            made["profile"] = profile_figure(curved)
        if budgeted := [c for c in self.comparisons if not c.timed]:
            made["return_vs_transitions"] = plots.return_against("transitions", budgeted)
            made["return_vs_seconds"] = plots.return_against("seconds", budgeted)
        if timed := [c for c in self.comparisons if c.timed]:
            made["return_vs_deadline"] = plots.return_against("deadline", timed)
        for name, grid in self.varied.items():
            if figure := grid_figure(grid, self.comparisons):
                made[f"return_vs_{name}"] = figure
        return made

    def show(
        self, baseline: str | None = None, target: float | None = None, *, full: bool = False,
        short: Short = None, file: TextIO | None = None,
    ) -> None:  # fmt: skip
        """Print the answer on one screen; with `full`, a baseline or a target, print everything."""
        names = self._names(short)
        if full or baseline is not None or target is not None:
            made = page.ranking_tables(self.rankings) + self.tables(baseline, target)
            show([*map(verdict, self.rankings), *made], file)
        else:
            answer = screen(self.rankings, names, screen_width(file))
            show([*answer, *(curves.table() for curves in self.curves)], file)

    def report(
        self, folder: str | Path, baseline: str | None = None, target: float | None = None,
        short: Short = None,
    ) -> list[Table]:  # fmt: skip
        """Write the tables (Markdown, LaTeX), the figures (PNG, PDF) and one page with them all."""
        folder, by_task, names = Path(folder), self._by_task(baseline, target), self._names(short)
        made = [table for _, tables in by_task for table in tables]
        overview = page.ranking_tables(self.rankings)
        images = page.write_figures(folder, self.figures())
        page.write_tables(folder, "tables", overview + made)
        if self.rankings:
            page.write_tables(folder, "paper", self.paper_tables(short))
            write_whole(folder / "ranking.csv", _csv(self.ranking("budget")))
            write_whole(folder / "ranking_by_kind.csv", _csv(self.ranking("kind")))
        overview += [returns_in_brief(ranking, names) for ranking in self.rankings]
        overview += glossary(self.frame, self.definitions)
        body = page.answer_first(self.rankings, overview, images, by_task)
        page.write_page(folder, [*body, *(page.tag("pre", command) for command in self.commands)])
        return made

    def __repr__(self) -> str:
        self.show(file=(text := io.StringIO()))
        return text.getvalue()

    def _repr_html_(self) -> str:
        body, names = (
            [page.tag("p", verdict(ranking)) for ranking in self.rankings],
            self._names({}),
        )
        body += [image_tag(png(figure), "results") for figure in [*self.figures().values()][:1]]
        made = [t for r in self.rankings for t in (ranking_table(r), returns_in_brief(r, names))]
        made += [curves.table() for curves in self.curves]
        return "".join(body + [table.html() for table in made])


def check_baseline(baseline: str | None, planners: list[str]) -> None:
    if baseline is not None and baseline not in planners:
        raise InputError(
            f"the baseline '{baseline}' is not among the planners; {suggest(baseline, planners)}"
        )


def check_short(short: Iterable[str], labels: list[str]) -> None:
    for name in short:
        if name not in labels:
            raise InputError(
                f"there is no planner or task '{name}' to shorten; {suggest(name, labels)}"
            )


def _csv(frame: pd.DataFrame) -> str:
    return frame.map(store.cell).to_csv(index=False, lineterminator="\n", float_format="%.12g")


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


def in_order(frame: pd.DataFrame, definitions: Iterable[str]) -> pd.DataFrame:
    """As the names were given, whatever order the episodes finished in."""
    rank = {name.partition(" ")[2]: i for i, name in enumerate(definitions)}
    columns = [*store.SETTING, "planner", "model", "budget", "deadline"]
    columns += ["model_seed", "seed", "trial"]
    frame = frame.sort_values(["task", "planner", "model"], kind="stable")
    return frame.sort_values(
        columns, key=lambda column: _ranks(column, rank) if column.name in store.TEXT else column
    ).reset_index(drop=True)


def _ranks(names: "pd.Series[Any]", rank: dict[str, int]) -> "pd.Series[Any]":
    unlisted = {name: len(rank) + i for i, name in enumerate(names.unique())}
    return names.map(unlisted | rank)


def write_report(
    folder: Path,
    made: list[Table],
    figures: dict[str, Figure],
    commands: Sequence[str],
    lead: str = "",
) -> None:
    """The report of something other than a sweep."""
    body = [page.tag("pre", command) for command in commands] + [page.tag("p", lead)] * bool(lead)
    body += page.write_figures(folder, figures).values()
    page.write_tables(folder, "tables", made)
    page.write_page(folder, body + [table.html() for table in made])
