"""The answer on one screen: the verdicts, and as many tables after them as there is room for."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from compare.report.answer import in_words, ranking_table, verdict
from compare.report.paper import returns_in_brief
from compare.report.ranking import Ranking
from compare.report.render import Table, size

LINES = 56  # which leaves the command four of 60, to say where the rest is
MOST_ROWS = 20


def screen(rankings: list[Ranking], names: Mapping[str, str], width: int) -> list[Table | str]:
    """What to print. The first verdict is always there."""
    shown: list[Table | str] = [*map(verdict, rankings[:1])]
    used = sum(size(item, width)[0] for item in shown)

    def offer(item: Table | str, within: int = LINES) -> bool:
        """Add it if all of it fits."""
        nonlocal used
        parts: Sequence[Table | str] = [item] if isinstance(item, str) else _in_parts(item, width)
        height = sum(size(part, width)[0] for part in parts)
        if fits := used + height <= within:
            shown.extend(parts)
            used += height
        return fits

    for i, ranking in enumerate(rankings[1:], 1):
        if not offer(verdict(ranking), LINES // 3):
            offer(f"The report has {len(rankings) - i} more rankings, by model or conditions.")
            break
    if problems := _problems(rankings):
        offer("\n".join(textwrap.shorten(problem, 3 * width) for problem in problems[:3]))

    for ranking in rankings:
        if not ranking.overall.planners:
            continue
        explain = ranking is rankings[0]
        if not offer(_ranking(ranking, "budget", explain)):
            offer(_ranking(ranking, None, explain))
        if len(ranking.by_kind) > 1:
            table = _ranking(ranking, "kind", explain=False)
            offer(_columns(table, range(len(table.header))[-len(ranking.by_kind) :]))
        offer(returns_in_brief(ranking, names))
    return shown


def _ranking(ranking: Ranking, by: str | None, explain: bool) -> Table:
    table = ranking_table(ranking, by, intervals=False)
    notes, more = table.notes if explain else [], len(table.rows) - MOST_ROWS
    notes += [f"The report has the other {more} planners."] if more > 0 else []
    return replace(table, rows=table.rows[:MOST_ROWS], notes=notes)


def _columns(table: Table, kept: Sequence[int]) -> Table:
    """These, after the names in the first."""
    header, *rows = ([row[i] for i in (0, *kept)] for row in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)


def _in_parts(table: Table, width: int) -> list[Table]:
    """A table that is too wide goes on below itself."""
    columns = np.arange(1, len(table.header))
    for count in range(1, min(len(columns), 3) + 1):
        parts = [_columns(table, part.tolist()) for part in np.array_split(columns, count)]
        if all(size(part, width)[1] <= width for part in parts):
            break
    first, *rest = [replace(part, notes=[]) for part in parts[:-1]] + parts[-1:]
    return [first, *(replace(part, title="continued") for part in rest)]


def _problems(rankings: list[Ranking]) -> list[str]:
    """Why episodes have no result, with failures before what is unsupported."""
    cells = [cell for ranking in rankings for cell in ranking.cells if not cell.complete]
    planners: dict[tuple[str, str], dict[str, None]] = {}
    for cell in sorted(cells, key=lambda cell: not cell.failed):
        what = f"{'failed' if cell.failed else 'could not run'} on {cell.task}"
        planners.setdefault((what, cell.problem), {})[cell.planner] = None
    return [f"{in_words([*who])} {what}: {why}" for (what, why), who in planners.items()]
