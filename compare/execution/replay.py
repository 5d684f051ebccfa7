"""Play some of a folder's episodes again, to see that they still come out as they did."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from compare.conditions import Conditions
from compare.execution.jobs import Pairing, Row
from compare.execution.workers import Job
from compare.storage import store
from compare.storage.machines import machine

NAMES = ["task", "model", "planner", "model_seed"]
OUTCOMES = ["return", "success", "violation", "tolerance", "steps", "transitions", "predicted"]


def replays(stored: pd.DataFrame, pairings: list[Pairing]) -> list[Job]:
    """One seed of each stored cell whose task, model and planner are in use again.

    An episode under a deadline never comes out the same twice, so it shows nothing.
    """
    named: dict[tuple[Any, ...], list[Pairing]] = {}
    for pairing in pairings:
        key = pairing.keys(0)[0]
        named.setdefault((store.key(key, NAMES), "trial" in key), []).append(pairing)
    cell = [name for name in store.KEY if name not in ("seed", "trial")]
    rows = stored.assign(learns=stored["trial"].notna())
    rows = rows[(rows["status"] == "ok") & rows["deadline"].isna()]
    rows = rows.sort_values("machine", key=lambda names: names == machine(), kind="stable")
    jobs: list[Job] = []
    for row in store.records(rows.drop_duplicates([*cell, "learns"], keep="last")):
        alike = named.get((store.key(row, NAMES), row["learns"]), [])
        same = [p for p in alike if store.key(p.labels, cell) == store.key(row, cell)]
        # With equal candidates, the budget that was played is not in the row.
        if not same and alike and not row["model"].endswith(" at equal candidates"):
            same = [_under_conditions_of(row, alike[0])]
        jobs += [(pairing.shortened(), row["seed"]) for pairing in same[:1]]
    return jobs


def _under_conditions_of(row: Row, pairing: Pairing) -> Pairing:
    settings = {name: row[name] for name in pairing.conditions.settings()}
    return replace(pairing, labels=pairing.labels | settings, conditions=Conditions(**settings))


def check_replays(played: Iterable[Row], stored: pd.DataFrame, folder: Path) -> None:
    """Another kind of machine rounds otherwise, so its episodes cannot be held to the same."""
    by_seed = stored[stored["status"] == "ok"].groupby("seed")

    @cache
    def rows_of(seed: int) -> dict[Any, Row]:
        return {store.key(row): row for row in store.records(by_seed.get_group(seed))}

    for new in played:
        old = rows_of(new["seed"]).get(store.key(new))
        comparable = old and new.get("machine", old["machine"]) == old["machine"]
        if old and comparable and (change := _change(old, new)):
            raise store.Stale(
                f"{new['planner']} on {new['task']}, seed {new['seed']}, {change}; something has "
                f"changed since {folder} was made, or a seed does not fix the episode; "
                "choose another --out"
            )


def _change(old: Row, new: Row) -> str | None:
    if new["status"] != "ok":
        return f"now fails ({new['note']})"
    for name in OUTCOMES:
        then, now = old[name], store.cell(new[name])
        if then != now and (None in (then, now) or not math.isclose(then, now, rel_tol=1e-9)):
            return f"had {name} {then} and now has {now}"
    return None
