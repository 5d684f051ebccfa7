"""What each command does. Each imports only what it needs, to start quickly."""

import itertools
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compare import defaults
from compare.storage.files import new_folder, slug
from tasks import TASKS, InputError
from tasks.digest import digest
from tasks.settings import Whole, require

if TYPE_CHECKING:
    from compare.report.results import Results
    from compare.sweeps import Experiment


def _conditions(options: Namespace) -> dict[str, Any]:
    names = "hold", "noise", "push", "tail", "delay", "predict", "sensor_noise"
    return {name: getattr(options, name) for name in names}


def compare_command(options: Namespace) -> int:
    from compare.sweeps import Experiment, design, seed_range

    seeds, experiment = seed_range(options.seeds, options.first_seed), Experiment()
    sweeps = [(options.task, options.model)]
    # Defaults are tuples and given names lists. With neither given, a learned model is shown too.
    if isinstance(options.task, tuple) and isinstance(options.model, tuple):
        sweeps.append((defaults.TASK, defaults.LEARN_MODEL))
    for tasks, models in sweeps:
        training = {"fits": options.fits, "data": options.data} if tasks is sweeps[-1][0] else {}
        design(
            experiment, tasks, options.planner, options.budget, models, options.horizon,
            equal_candidates=options.equal_candidates, deadlines=options.deadline, **training,
            **_conditions(options),
        )  # fmt: skip
    return _sweep_and_report(experiment, seeds, options)


def learn_command(options: Namespace) -> int:
    from compare.learning import design_learning
    from compare.sweeps import seed_range

    seeds = seed_range(options.seeds, options.first_seed)
    experiment = design_learning(
        options.task, options.planner, options.budget, options.model, options.horizon,
        options.trials, **_conditions(options),
    )  # fmt: skip
    return _sweep_and_report(experiment, seeds, options)


def _sweep_and_report(experiment: "Experiment", seeds: range, options: Namespace) -> int:
    from compare.report.results import check_baseline
    from compare.storage.store import Stale

    names = [pairing.labels for pairing in experiment.pairings.values()]
    check_baseline(options.baseline, list(dict.fromkeys(row["planner"] for row in names)))
    require("--target", options.target, float | None)
    # The same command finds the same folder, and any change of settings or code a new one.
    meanings = [definition["fingerprint"] for definition in experiment.definitions.values()]
    key = digest((meanings, names, seeds.start, seeds.stop, getattr(options, "trials", 0)))
    tasks = dict.fromkeys(row["task"] for row in names)
    name = f"{options.command}-{slug(*tasks)}-{key[:6]}"
    out, numbers = options.out or Path("results", name), itertools.count(2)
    while True:
        try:
            results = experiment.run(
                seeds, options.jobs, out=out, scheduler=options.scheduler, command=options.typed
            )
            return _report(results, Path(out), options)
        except Stale:  # a change that shows only when stored episodes are played again
            if options.out:
                raise
            print(f"planlab: the episodes in {out} now give other results", file=sys.stderr)
            out = Path("results", f"{name}-{next(numbers)}")


def _report(results: "Results", folder: Path, options: Namespace) -> int:
    for table in results.report(folder, options.baseline, options.target):
        table.show()
    print(f"Tables and figures are in {folder}; {folder / 'report.html'} shows them all.")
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

    searches = tune(
        options.task, options.planner, options.budget, options.trials, options.seeds,
        first_seed=options.first_seed, jobs=options.jobs, scheduler=options.scheduler,
        models=options.model, horizons=options.horizon, **_conditions(options),
    )  # fmt: skip
    if options.top > 0:
        ranking_table(searches, options.top).show()
    tuning_table(searches).show()
    print(" \\\n".join(f"  --planner {shlex.quote(search.pasteable)}" for search in searches))
    return 0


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
    from compare import fitting
    from compare.report.assessment import Assessment, hold_out
    from compare.report.results import write_report
    from compare.specs import resolve
    from compare.storage.logs import read_transitions
    from models import Learner, save_model

    data, learner = read_transitions(options.file), resolve("model", options.model)[1]
    if not isinstance(learner, Learner):
        raise InputError(f"{options.model} cannot learn; choose pe, d, p, de, ridge or identified")
    require("--seed", options.seed, Whole)
    named = options.task or (data.system.task if data.system.task in TASKS else None)
    task = resolve("task", named)[1] if named else None
    if task and (options.task or task.size == data.system.nx):
        data = data.for_task(task, options.file)
    angles = tuple(sorted({*data.system.angles, *(options.angle or ())}))
    if not all(0 <= i < data.system.nx for i in angles):
        raise InputError(f"--angle takes a state coordinate, from 0 to {data.system.nx - 1}")
    data = replace(data, system=data.system._replace(angles=angles))

    folder = new_folder(options.out, f"fit-{slug(Path(options.file).stem)}")
    training, held_out = hold_out(data)
    assessment = Assessment(fitting.fit(learner, training, options.seed, task), held_out, task)
    model = fitting.fit(learner, data, options.seed, task)
    table = assessment.table()
    table.notes.append(f"The saved model was then fitted to all {len(data):,} transitions.")
    for name, value in getattr(model, "believed", {}).items():
        table.notes.append(f"{name} = {value:.6g}")
    table.show()
    write_report(folder, [table], {"fit": assessment.figure()}, [options.typed])
    save_model(model, saved := folder / "model.npz")
    print(f"The figure is {folder / 'fit.png'}. Plan on the model with --model {saved}")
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
