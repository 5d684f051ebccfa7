"""What the tables say. `render.py` decides how they look."""

from collections.abc import Callable

import numpy as np

from compare import defaults
from compare.report.render import Table
from compare.report.statistics import Estimate, Lead, estimate
from compare.report.summary import MOST_MISSED, OPTIMAL, RANDOM, Cell, Comparison, Deadline

MARKS = {"best": " *", "close": " ~", "undecided": " ?", "infeasible": " !", "late": " ^", "": ""}
LEGEND = {
    "best": "* is the best at that budget and model.",
    "close": "~ is close to the best.",
    "undecided": "? is behind the best, but the episodes are too few to tell if that is chance.",
    "infeasible": "! broke a constraint, so it is never the best and reaches no target.",
    "late": f"^ missed over {MOST_MISSED:.0%} of its deadlines, so it is never the best and "
    "reaches no target.",
    "": "An unmarked return is significantly worse than the best, in tests paired by seed.",
}


def interval(value: Estimate, sign: str = "") -> str:
    if np.isnan(value.mean):
        return ""
    if value.precision and not 1e-7 < value.precision < 1e7:
        return f"{value.mean:{sign}.3g} ± {value.half_width:.2g}".removesuffix(" ± nan")
    digits = value.decimals
    return f"{value.mean:{sign}.{digits}f} ± {value.half_width:.{digits}f}".removesuffix(" ± nan")


def brief(number: float) -> str:
    """Two significant digits, or the whole number."""
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.2g}"


def budget_name(budget: float) -> str:
    if isinstance(budget, Deadline):
        return f"{budget:g} s" if budget >= 1 else f"{1000 * budget:g} ms"
    return "no budget" if budget == np.inf else f"{budget:,.0f}"


def machine_note(comparisons: list[Comparison]) -> str:
    machines = dict.fromkeys(name for c in comparisons for name in c.machines if name)
    where = f" These are from {' and '.join(machines)}." if machines else ""
    return f"Results under a deadline depend on the machine and its load.{where}"


def adjustment(shown: list[tuple[Comparison, str]]) -> str:
    """What to say of the `error_bars` of these comparisons and models."""
    paired = [comparison.can_pair(model) for comparison, model in shown]
    where = "" if all(paired) else " where possible"
    return f", adjusted{where} for how hard each seed is for all planners" if any(paired) else ""


def feasible_share(cell: Cell) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * (~cell.broke).sum() // len(cell.ok)}% feasible"


def _first_columns(comparison: Comparison, planner: str, model: str) -> list[str]:
    return [planner] if comparison.models == ["known"] else [planner, model]


def _empty_table(comparison: Comparison, title: str) -> Table:
    first = _first_columns(comparison, "planner", "model")
    header = [*first, *map(budget_name, comparison.budgets)]
    return Table(f"{comparison.title}: {title}", header, labels=len(first))


def return_table(comparison: Comparison, target: float | None = None) -> Table:
    target = comparison.default_target() if target is None else target
    counts = sorted({len(cell.rows) for cell in comparison.cells.values()})
    episodes = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    used = {cell.mark for cell in comparison.cells.values()}
    limit = "deadline" if comparison.timed else "budget"
    unit = "time per decision" if comparison.timed else "model transitions per step"
    table = _empty_table(comparison, f"return by {limit} ({unit})")
    table.notes = [
        f"Each cell gives the mean return of {episodes} episodes ± its 95% confidence interval, "
        "then the success rate and the time per decision.",
        " ".join(text for mark, text in LEGEND.items() if mark in used).replace("budget", limit),
        "A transition is one step of the model.",
    ]
    if has_target := not np.isnan(target):
        table.header.append(f"{limit} to\nreach {target:.10g}")
        table.notes[-1] += (
            f" The last column is the least {limit} from which on the mean return is at least "
            f"{target:.10g}."
        )
    if comparison.timed:
        table.notes[0] += (
            " Then come the transitions per step that the time allowed, and the share of the "
            "decisions that missed the deadline by over a tenth."
        )
        table.notes.append(machine_note([comparison]))
    table.notes += _constraint_notes(comparison) if comparison.constrained else []
    for planner, model, cells in comparison.lines():
        row = _first_columns(comparison, planner, model)
        name = row[0] if len(row) == 1 else f"{planner} on {model}"
        present = [cell for cell in cells if cell]
        if any((cell.ok["compiled"] == 0).any() for cell in present):
            row[0] += "\n(uncompiled)"
        reached = comparison.cheapest(planner, model, target)
        row += [_return_cell(cell, comparison) if cell else "" for cell in cells]
        row += ["never" if reached is None else budget_name(reached)] if has_target else []
        table.rows.append(row)
        for reason in dict.fromkeys(cell.problem for cell in present if not cell.complete):
            table.notes.append(f"{name}: {reason}")
        table.notes += [note for cell in present for note in network_note(cell)]
    if not comparison.same_seeds:
        table.notes.append(
            "The seeds differ between cells, so do not compare their means. Marks and paired "
            "differences use only the seeds that two planners share."
        )
    if optimum := comparison.optimum:
        how = optimum.ok["note"].iloc[0]
        table.notes.append(f"{OPTIMAL} is {how}. It has no budget, and is never marked best.")
    if len(comparison.machines) > 1:
        table.notes.append(f"Times are from the episodes on {comparison.machines[0]} alone.")
    return table


def _constraint_notes(comparison: Comparison) -> list[str]:
    notes = [
        "An episode is feasible if its violation, the most by which it broke a constraint, is at "
        f"most {comparison.tolerance:g}. A cell with ! also gives its episodes' largest violation."
    ]
    starred = {(c.model, c.budget) for c in comparison.scored() if c.feasible and c.complete}
    if any((cell.model, cell.budget) not in starred for cell in comparison.scored()):
        notes.append(
            "Where no planner is feasible in every episode, none has a *. Compare the feasible "
            "shares and the violations there, and not the returns."
        )
    return notes


def _return_cell(cell: Cell, comparison: Comparison) -> str:
    if not len(cell.ok):
        return f"{cell.failed} failed" if cell.failed else "unsupported"
    success, seconds = cell.ok["success"].mean(), cell.seconds("decisions", comparison.machines[0])
    details = [] if np.isnan(success) else [f"{success:.0%}"]
    details += [] if np.isnan(seconds) else [f"{brief(1000 * seconds)} ms"]
    lines = [interval(cell.estimate) + MARKS[cell.mark], ", ".join(details)]
    if comparison.timed:
        lines.append(f"{brief(cell.per('transitions', 'steps'))} transitions")
        lines.append(f"{brief(100 * cell.missed)}% missed")
    lines += [feasible_share(cell)] if comparison.constrained else []
    lines += [] if cell.feasible else [f"violation {brief(cell.ok['violation'].max())}"]
    if cell.mark == "undecided":
        lines += _losses(Lead(comparison.best_beside(cell).returns, cell.returns))
    lines += [] if comparison.same_seeds else [f"{cell.rows['seed'].nunique()} seeds"]
    return "\n".join(lines + ([f"{cell.failed} failed"] if cell.failed else []))


def _losses(lead: Lead) -> list[str]:
    """With their size, since the means may differ by less than their last digit."""
    if not lead.seeds:
        return ["no shared seed"]
    size = [f"by {brief(lead.gaps[lead.gaps > 0].mean())}"] if lead.wins else []
    return [f"lost {lead.wins} of {len(lead.gaps)}", *size]


def difference_table(comparison: Comparison, baseline: str | None = None) -> Table | None:
    others = [planner for planner in comparison.planners if planner not in (RANDOM, OPTIMAL)]
    baseline = baseline or (
        defaults.BASELINE if defaults.BASELINE in others else [*others, RANDOM][0]
    )

    def gap(cell: Cell) -> str:
        found = (comparison.cells.get((baseline, cell.model, b)) for b in (cell.budget, np.inf))
        base = next(filter(None, found), None)
        if not (base and len(base.ok) and cell.planner != baseline):
            return ""
        text = interval(estimate(cell.returns - base.returns), "+")
        flaw = next((other.mark for other in (cell, base) if not other.valid), "")
        return text and text + MARKS[flaw]

    title = f"return minus {baseline}'s, paired by seed"
    if table := _table_of(comparison, title, gap):
        flaws = {"infeasible": "broke a constraint", "late": "missed too many deadlines"}
        table.notes += [
            f"{MARKS[mark].strip()} means that one of the two {flaw}, so the difference is no lead."
            for mark, flaw in flaws.items()
            if any(cell.mark == mark for cell in comparison.scored())
        ]
    return table


def regret_table(comparison: Comparison) -> Table | None:
    if not (optimum := comparison.optimum):
        return None
    best = optimum.returns.droplevel(0)

    def regret(cell: Cell) -> str:
        shortfall = best.reindex(cell.returns.index, level=1) - cell.returns
        return "" if cell.planner == OPTIMAL else interval(estimate(shortfall))

    return _table_of(comparison, "regret (the optimal return minus the planner's)", regret)


def _table_of(comparison: Comparison, title: str, text: Callable[[Cell], str]) -> Table | None:
    table = _empty_table(comparison, title)
    for planner, model, cells in comparison.lines():
        row = [text(cell) if cell and len(cell.ok) else "" for cell in cells]
        if any(row):
            table.rows.append([*_first_columns(comparison, planner, model), *row])
    return table if table.rows else None


def model_error_table(comparison: Comparison) -> Table | None:
    def text(cell: Cell) -> str:
        predicted, rescored = cell.ok["predicted"].mean(), cell.ok["rescored"].mean()
        both = "" if np.isnan(predicted) else f"{predicted:.4g} / {rescored:.4g}\n"
        count = f"{brief(cell.per('candidates', 'decisions'))} candidates"
        return "" if cell.planner in (RANDOM, OPTIMAL) else both + count

    audited = any(cell.ok["predicted"].notna().any() for cell in comparison.scored())
    table = _table_of(comparison, "predicted and true return of the plans", text)
    if not (audited and table):
        return None
    table.notes.append(
        "Each cell gives the plans' mean return over the horizon on the model / on the true "
        "dynamics, then the candidates per decision. A large drop means that the planner exploits "
        "the model's errors."
    )
    return table


def network_note(cell: Cell) -> list[str]:
    """What a learned value and policy cost, beyond the budget."""
    if not cell.ok["network_calls"].sum():
        return []
    calls = brief(cell.ok["network_calls"].sum() / cell.ok["steps"][cell.ok["training"] > 0].sum())
    return [
        f"{cell.planner} on {cell.model} at {budget_name(cell.budget)} also made {calls} network "
        f"calls a step, after training on {brief(cell.ok['training'].max())} simulated steps."
    ]


def all_tables(comparison: Comparison, baseline: str | None, target: float | None) -> list[Table]:
    others = difference_table(comparison, baseline), regret_table(comparison)
    tables = return_table(comparison, target), *others, model_error_table(comparison)
    return [table for table in tables if table]
