"""Who won, in words, and the tables of a ranking."""

import numpy as np

from compare.report.ranking import Ranking, Standings
from compare.report.render import Table
from compare.report.summary import RANDOM
from compare.report.tables import MARKS, brief, budget_name, machine_note

SCORE = (
    "An episode scores 1 for the best return that any planner reached on its seed, and about 0 for "
    "one as poor as random's or far behind the rest. Tasks weigh alike."
)
LEGEND = {
    "best": "* is significantly ahead of all the others.",
    "undecided": "? could be the best.",
    "infeasible": "! is first, but broke constraints and has fewer valid episodes than another.",
}
ZEROS = "Invalid episodes score 0: they failed, were unsupported, broke a constraint or ran late."


def verdict(ranking: Ranking) -> str:
    """It names a winner only if that planner is significantly ahead of every other."""
    standings = ranking.overall
    said = f"({ranking.title}) " if ranking.title else ""
    if not standings.planners:
        return f"{said}No planner wins, since they share no seed; run them on the same seeds."
    scope, (first, *others) = _scope(ranking), standings.planners
    if not standings.scores.any(axis=None):
        return f"{said}No planner wins {scope}, since none has a valid episode."

    score, marks = standings.table["score"], standings.marks
    if first == RANDOM and others:
        said += f"No planner beats random {scope}."
    elif marks[first] == "best":
        lead, low, high = standings.leads().loc[others[0]].clip(-1, 1)
        said += (
            f"{first} wins {scope}. It scores {score[first]:.3f}, which is {lead:.3f} more than "
            f"{others[0]} (95% interval {low:.3f} to {high:.3f}).{_defeats(ranking, first)}"
        )
    elif marks[first] == "infeasible":
        said += (
            f"There is no clear winner {scope}. {first} has the highest score, {score[first]:.3f}, "
            f"but it broke a constraint in {_share(standings.broke[first])} of its episodes, and "
            f"{standings.safer[0]} has a valid result more often."
        )
    elif rivals := [f"{name} ({score[name]:.3f})" for name in others if marks[name]]:
        said += (
            f"There is no clear winner {scope}. {first} scores {score[first]:.3f}, and these "
            f"episodes do not separate it from {in_words(rivals, 'or')}."
        )
    else:
        said += f"Only {first} is ranked {scope}."
    for name in standings.planners[:2]:
        if standings.zeros[name] and marks[name] != "infeasible" and name != RANDOM:
            said += (
                f" {name} has no valid result in {_share(standings.zeros[name])} of its episodes."
            )
    if left_out := [name for name in ranking.planners if name not in standings.planners]:
        said += f" Not ranked, for lack of some tasks or budgets: {in_words(left_out)}."
    return f"{said} {machine_note(ranking.comparisons)}" if ranking.timed else said


def in_words(names: list[str], conjunction: str = "and") -> str:
    *most, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more"]
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def _share(share: float) -> str:
    return f"{brief(100 * share)}%"


def _scope(ranking: Ranking) -> str:
    tasks, ran = (ranking.overall.scores.index.unique(level) for level in ("task", "budget"))
    where = f"on {tasks[0]}" if len(tasks) == 1 else f"over {len(tasks)} tasks"
    budgets = [budget_name(budget) for budget in ranking.budgets if budget in ran]
    if list(ran) == [np.inf]:
        return where
    limit = "deadline" if ranking.timed else "budget"
    if len(budgets) == 1:
        return f"{where} at a {limit} of {budgets[0]}"
    return f"{where} at {limit}s from {budgets[0]} to {budgets[-1]}"


def _defeats(ranking: Ranking, winner: str) -> str:
    """The tasks whose own tables mark the winner as worse somewhere."""
    cells = [c for c in ranking.cells if (c.planner, c.mark, c.complete) == (winner, "", True)]
    tasks = list(dict.fromkeys(cell.task for cell in cells))
    return f" In places, another is significantly better: see {in_words(tasks)}." if tasks else ""


def ranking_table(ranking: Ranking, by: str | None = "budget", intervals: bool = True) -> Table:
    """The overall score, and then that by budget or by kind, with or without its intervals."""
    overall, columns = ranking.overall, {}
    if by == "kind":
        columns = {f"{kind} ({s.count('task')})": s for kind, s in ranking.by_kind.items()}
    elif by == "budget" and len(ranking.budgets) > 1:
        columns = {budget_name(budget): s for budget, s in ranking.by_budget.items()}
    split = {"kind": "kind of task", "budget": "deadline" if ranking.timed else "budget"}
    title = f"Ranking by {split[by]}" if by and columns else "Ranking"
    title += f" ({ranking.title})" if ranking.title else ""
    invalid = bool(overall.zeros.any())
    table = Table(title, ["planner", "score", "95% interval", *["invalid"] * invalid, *columns])
    for planner in dict.fromkeys([*overall.planners, *ranking.planners]):
        row = [planner, _score(overall, planner), _interval(overall, planner)]
        if invalid:
            row.append(_share(share) if (share := overall.zeros.get(planner)) else "")
        for standings in columns.values():
            below = _interval(standings, planner) if intervals else ""
            row.append(f"{_score(standings, planner)}\n{below}".removesuffix("\n"))
        table.rows += [row] if any(row[1:]) else []

    used = {mark for s in (overall, *columns.values()) for mark in s.marks.values()}
    table.notes = [" ".join([SCORE, *(text for mark, text in LEGEND.items() if mark in used)])]
    table.notes += [ZEROS] * invalid
    if not all(comparison.same_seeds for comparison in ranking.comparisons):
        table.notes.append("Only the seeds that all the planners share are counted.")
    return table


def _score(standings: Standings, planner: str) -> str:
    if planner not in standings.planners:
        return ""
    return f"{standings.table['score'][planner]:.3f}{MARKS[standings.marks[planner]] or '  '}"


def _interval(standings: Standings, planner: str) -> str:
    low, high = standings.table.reindex([planner]).iloc[0][["low", "high"]]
    return "" if np.isnan(low) else f"{low:.3f} to {high:.3f}"
