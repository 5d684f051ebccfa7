"""What each command does. Each imports only what it needs, to start quickly."""

import itertools
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compare import defaults
from compare.cli.options import COLUMNS
from compare.storage.files import new_folder, slug
from tasks import InputError
from tasks.digest import digest
from tasks.settings import require

if TYPE_CHECKING:
    from compare.report.results import Results
    from compare.sweeps import Experiment


def _conditions(options: Namespace) -> dict[str, Any]:
    names = "hold", "noise", "push", "tail", "delay", "predict", "sensor_noise"
    return {name: getattr(options, name) for name in names}


def _columns(options: Namespace) -> dict[str, Any]:
    return {role: names for role in COLUMNS if (names := getattr(options, role))}


def compare_command(options: Namespace) -> int:
    from compare.storage.logs import read_transitions
    from compare.sweeps import Experiment, design, seed_range

    if (columns := _columns(options)) and not options.data:
        raise InputError(f"--{next(iter(columns))} names a column of a log; give it with --data")
    data = read_transitions(options.data, **columns) if options.data else None
    seeds, experiment = seed_range(options.seeds, options.first_seed), Experiment()
    sweeps = [(options.task, options.model)]
    # Defaults are tuples and given names lists. With neither given, a learned model is shown too.
    if isinstance(options.task, tuple) and isinstance(options.model, tuple):
        sweeps.append((defaults.TASK, defaults.FIT_MODEL))
    for tasks, models in sweeps:
        training = {"fits": options.fits, "data": data} if tasks is sweeps[-1][0] else {}
        design(
            experiment, tasks, options.planner, options.budget, models, options.horizon,
            equal_candidates=options.equal_candidates, deadlines=options.deadline, **training,
            **_conditions(options),
        )  # fmt: skip
    return _sweep_and_report(experiment, seeds, options)


def learn_command(options: Namespace) -> int:
    from compare.learning_runs import design_learning
    from compare.sweeps import seed_range

    seeds = seed_range(options.seeds, options.first_seed)
    planners = (
        None if isinstance(options.planner, tuple) else options.planner
    )  # tuples are defaults
    experiment = design_learning(
        options.task, planners, options.budget, options.model, options.horizon,
        options.trials, options.steps, options.reference, **_conditions(options),
    )  # fmt: skip
    status = _sweep_and_report(experiment, seeds, options)
    for path in experiment.saved_models:
        print(f"Plan on a run's last model with --model {shlex.quote(str(path))}")
    return status


def _sweep_and_report(experiment: "Experiment", seeds: range, options: Namespace) -> int:
    from compare.report.results import check_baseline, check_short

    names = [pairing.labels for pairing in experiment.pairings.values()]
    check_baseline(options.baseline, list(dict.fromkeys(row["planner"] for row in names)))
    labels = dict.fromkeys(row[kind] for row in names for kind in ("planner", "task"))
    check_short(dict(options.short or ()), list(labels))
    require("--target", options.target, float | None)
    # The same command finds the same folder, and any change of settings or code a new one.
    meanings = [definition["fingerprint"] for definition in experiment.definitions.values()]
    key = digest((meanings, names, seeds.start, seeds.stop))
    tasks = dict.fromkeys(row["task"] for row in names)

    def run(out: Path) -> int:
        results = experiment.run(
            seeds, options.jobs, out=out, scheduler=options.scheduler, command=options.typed
        )
        return _report(results, out, options)

    return _in_folder(f"{options.command}-{slug(*tasks)}-{key[:6]}", options, run)


def _in_folder(name: str, options: Namespace, run: Callable[[Path], int]) -> int:
    """Run in --out, or else in the first folder of this name whose episodes are still valid."""
    from compare.storage.store import Stale

    out, numbers = Path(options.out or Path("results", name)), itertools.count(2)
    while True:
        try:
            return run(out)
        except Stale:  # a change that shows only when stored episodes are played again
            if options.out:
                raise
            print(f"planlab: the episodes in {out} now give other results", file=sys.stderr)
            out = Path("results", f"{name}-{next(numbers)}")


def _report(results: "Results", folder: Path, options: Namespace) -> int:
    short = dict(options.short or ())
    results.report(folder, options.baseline, options.target, short)
    results.show(options.baseline, options.target, full=options.full, short=short)
    print(f"Tables and figures are in {folder}; {folder / 'report.html'} shows them all.")
    if results.rankings and not options.full:
        print("Add --full to print every table here.")
    if results.failed:
        print(f"planlab: {results.failed} of the episodes failed; see the tables", file=sys.stderr)
    return 1 if results.failed else 0


def report_command(options: Namespace) -> int:
    from compare.report.results import Results

    require("--target", options.target, float | None)
    results, first = Results.load(*options.places), Path(options.places[0])
    if len(options.places) == 1 and first.is_dir() and not options.out:
        return _report(results, first, options)
    return _report(results, new_folder(options.out, "report"), options)


def run_command(options: Namespace) -> int:
    from compare.harness import run_episode
    from compare.specs import resolve
    from models.data import Dataset

    task_label, task = resolve("task", options.task)
    planner_label, planner = resolve("planner", options.planner)
    model = resolve("model", options.model)[1]
    folder = new_folder(options.out, f"run-{slug(task_label, planner_label)}")
    episode = run_episode(
        task, planner, options.budget, options.seed, model=model, horizon=options.horizon,
        deadline=options.deadline, trace=options.gif, **_conditions(options),
    )  # fmt: skip
    print(episode)
    folder.mkdir(parents=True, exist_ok=True)
    Dataset.of(episode.task, [episode]).save(folder / "transitions.csv")
    (folder / "episode.png").write_bytes(episode.png())
    if options.gif:
        from compare.view.animation import save_gif

        save_gif(episode, folder / "episode.gif")
    print(f"The picture and the transitions are in {folder}.")
    return 0


def tune_command(options: Namespace) -> int:
    from compare.tuning import ranking_table, tune, tuning_table

    search = {
        "tasks": options.task, "planners": options.planner, "budgets": options.budget,
        "models": options.model, "horizons": options.horizon, "trials": options.trials,
        "seeds": options.seeds, "first_seed": options.first_seed, **_conditions(options),
    }  # fmt: skip

    def run(out: Path) -> int:
        running = {"jobs": options.jobs, "scheduler": options.scheduler, "command": options.typed}
        searches = tune(**search, **running, out=out)
        print(f"The episodes of every trial are in {out}.\n")
        if options.top > 0:
            ranking_table(searches, options.top).show()
        tuning_table(searches).show()
        print(" \\\n".join(f"  --planner {shlex.quote(tuned.pasteable)}" for tuned in searches))
        return 0

    return _in_folder(f"tune-{slug(*options.task)}-{digest(search)[:6]}", options, run)


def explore_command(options: Namespace) -> int:
    from compare.specs import resolve
    from compare.view.window import explore

    task, model = resolve("task", options.task)[1], resolve("model", options.model)[1]
    planners = [resolve("planner", name)[1] for name in options.planner]
    conditions = {name: getattr(options, name) for name in ("budget", "horizon", "noise")}
    explore(task, planners, model, seed=options.seed, **conditions)
    return 0


def study_command(options: Namespace) -> int:
    from compare.studies import run_study

    run_study(options.name, options.out, options.again, options.typed)
    return 0


def fit_command(options: Namespace) -> int:
    from compare.identification import fit

    folder = new_folder(options.out, f"fit-{slug(Path(options.files[0]).stem)}")
    angles, columns = options.angle or (), _columns(options)
    fitted = fit(options.files, options.model, options.task, options.seed, angles, **columns)
    fitted.show()
    fitted.save(folder, options.typed)
    print(f"The figure is {folder / 'fit.png'}. {fitted.next_step(folder)}".rstrip())
    return 0


def list_command(options: Namespace) -> int:
    from compare.cli.catalogue import catalogue

    for table in catalogue(options.only):
        table.show()
    return 0


def check_command(options: Namespace) -> int:
    from compare.contracts import run_checks
    from compare.specs import resolve, resolve_any

    task = resolve("task", options.task)[1]
    failures = 0
    for rule, holds, remark in run_checks(resolve_any(options.subject), task):
        print(f"{'ok  ' if holds else 'FAIL'}  {rule}" + (f"\n      {remark}" if remark else ""))
        failures += not holds
    return 1 if failures else 0
