"""The answer on one screen: the verdicts, and as many tables after them as there is room for."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace

from compare.report.answer import in_words, ranking_table, verdict
from compare.report.paper import returns_in_brief
from compare.report.ranking import Ranking
from compare.report.render import Table, size

LINES = 56  # which leaves the command four of 60, to say where the rest is
MOST_ROWS = 20


def screen(rankings: list[Ranking], names: Mapping[str, str], width: int) -> list[Table | str]:
    """What to print. The first verdict is always there."""
    shown: list[Table | str] = []

    def offer(item: Table | str, within: int = LINES, fold: bool = False) -> bool:
        """Add it if it fits. With `fold`, a table that is too wide may break its cells."""
        height, needs = size(item, width)
        used = sum(size(earlier, width)[0] for earlier in shown)
        if fits := used + height <= within and (fold or needs <= width):
            shown.append(item)
        return fits

    shown += map(verdict, rankings[:1])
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
            offer(_ranking(ranking, None, explain), fold=True)
        if len(ranking.by_kind) > 1:
            offer(_ranking(ranking, "kind", explain=False))
        offer(returns_in_brief(ranking, names))
    return shown


def _ranking(ranking: Ranking, by: str | None, explain: bool) -> Table:
    table = ranking_table(ranking, by, intervals=False)
    notes, more = table.notes if explain else [], len(table.rows) - MOST_ROWS
    notes += [f"The report has the other {more} planners."] if more > 0 else []
    return replace(table, rows=table.rows[:MOST_ROWS], notes=notes)


def _problems(rankings: list[Ranking]) -> list[str]:
    """Why episodes have no result, with failures before what is unsupported."""
    cells = [cell for ranking in rankings for cell in ranking.cells if not cell.complete]
    planners: dict[tuple[str, str], dict[str, None]] = {}
    for cell in sorted(cells, key=lambda cell: not cell.failed):
        what = f"{'failed' if cell.failed else 'could not run'} on {cell.task}"
        planners.setdefault((what, cell.problem), {})[cell.planner] = None
    return [f"{in_words([*who])} {what}: {why}" for (what, why), who in planners.items()]
