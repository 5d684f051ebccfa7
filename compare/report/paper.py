"""Tables of returns with one line a cell, for a paper or for a single screen."""

import math
import re
from collections import Counter
from collections.abc import Mapping

from compare.report.ranking import Ranking
from compare.report.render import Table
from compare.report.summary import OPTIMAL, Cell, Comparison
from compare.report.tables import MARKS, adjustment, budget_name, interval, machine_note

MOST_COLUMNS = 7  # with more tasks than this, and fewer planners, the tasks go down the side
LEGEND = {
    "best": "* is the best",
    "close": "~ is close to it",
    "undecided": "? is behind, perhaps by chance",
    "": "the unmarked are significantly worse, in tests paired by seed",
    "infeasible": "! broke a constraint",
    "late": "^ missed too many deadlines",
}


def short_names(labels: list[str], given: Mapping[str, str]) -> dict[str, str]:
    """The given ones, and the rest without their file's name, as long as that confuses no two."""
    short = {label: re.sub(r"^(gym|[^(]*\.py):", "", label) for label in labels}
    uses = Counter(short.values())
    return {label: name if uses[name] == 1 else label for label, name in short.items()} | dict(
        given
    )


def paper_table(ranking: Ranking, budget: float, names: Mapping[str, str]) -> Table:
    """Planners by tasks, at one budget."""
    columns = [
        (names[comparison.setting["task"]], comparison, budget)
        for comparison in ranking.comparisons
        if budget in comparison.budgets
    ]
    unit = "per decision" if ranking.timed else "transitions per step"
    where = f"at {budget_name(budget)} {unit}" if math.isfinite(budget) else "with no budget"
    table = _returns(where, ranking, columns, names)
    if len(columns) > max(MOST_COLUMNS, len(table.rows)):
        table.header, *table.rows = map(list, zip(table.header, *table.rows, strict=True))
        table.header[0] = "task"
    return table


def returns_in_brief(ranking: Ranking, names: Mapping[str, str]) -> Table:
    """A single task at every budget, or else every task at the largest."""
    comparison, *others = ranking.comparisons
    if others:
        return paper_table(ranking, ranking.budgets[-1], names)
    columns = [(budget_name(budget), comparison, budget) for budget in ranking.budgets]
    return _returns(f"on {names[comparison.setting['task']]}", ranking, columns, names)


def _returns(
    where: str,
    ranking: Ranking,
    columns: list[tuple[str, Comparison, float]],
    names: Mapping[str, str],
) -> Table:
    title = f"Return {where}" + (f" ({ranking.title})" if ranking.title else "")
    table, shown = Table(title, ["planner", *(name for name, _, _ in columns)]), []
    for planner in dict.fromkeys([*ranking.overall.planners, *ranking.planners, OPTIMAL]):
        cells = [(c.cells.get((planner, ranking.model, budget)), c) for _, c, budget in columns]
        if found := [cell for cell, _ in cells if cell]:
            table.rows.append([names[planner], *(_text(*pair) for pair in cells)])
            shown += [cell for cell in found if len(cell.ok) and planner != OPTIMAL]
    counts = sorted({len(cell.ok) for cell in shown}) or [0]
    episodes = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    legend = "; ".join(text for mark, text in LEGEND.items() if any(c.mark == mark for c in shown))
    bars = f"a 95% interval{adjustment([(c, ranking.model) for _, c, _ in columns])}"
    table.notes = [f"Mean of {episodes} episodes ± {bars}; {legend}."] if shown else []
    table.notes += [machine_note(ranking.comparisons)] if ranking.timed else []
    return table


def _text(cell: Cell | None, comparison: Comparison) -> str:
    if not cell:
        return ""
    if not len(cell.ok):
        return "failed" if cell.failed else "unsupported"
    failures = f" ({cell.failed} failed)" if cell.failed else ""
    value = cell.estimate._replace(half_width=comparison.error_bars[cell])
    return interval(value) + failures + (MARKS[cell.mark] or "  ")
