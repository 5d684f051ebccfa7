"""The command line's options. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import re
from typing import Any, NoReturn

from compare import defaults

NAMED = "a name, 'name(setting=value)' or FILE.py:Class"
BUDGET = "the transitions (single steps of the model) that a planner may simulate per real step"
COLUMNS = {  # of a log: what each holds, and where it is looked for
    "state": ("the state; * stands for any text", "x0 x1 ..."),
    "action": ("the action", "u0 u1 ..."),
    "next": ("the next state", "next_NAME or NAME_next, or else the next row's state"),
    "episode": ("the name or number of the run", "episode, run or trial"),
    "time": ("the time or the step", "step, time or t"),
    "reward": ("the reward for the row's step", "reward"),
    "done": ("whether the episode has ended", "terminated or done"),
}
MEANINGS = {
    "task": f"the task: {NAMED}, gym:ID, mujoco:arm or mujoco:biped",
    "planner": f"the planner: {NAMED}",
    "model": f"the model to plan on: {NAMED}, or a saved model file",
}


class Extend(argparse.Action):
    """Like argparse's "extend", but the first values that are given replace the default."""

    def __call__(self, parser: Any, options: Any, values: Any, flag: Any = None) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, values if earlier is self.default else earlier + values)


MANY: dict[str, Any] = {"action": Extend, "nargs": "+"}
REAL: dict[str, Any] = {"type": float, "metavar": "X"}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"planlab: {message}; see '{self.prog} --help'\n")

    def option(
        self, flag: str, meaning: str, default: Any = None, shown: Any = None, **how: Any
    ) -> None:
        """`shown` is what the help calls the default, where that is decided later."""
        if (shown := shown or default) is not None:
            words = shown if isinstance(shown, tuple) else [shown]
            meaning += f" (default: {' '.join(map(str, words))})"
        how.setdefault("metavar", "NAME")
        self.add_argument(flag, default=default, help=meaning, **how)

    def number(self, flag: str, meaning: str, default: Any = None, **how: Any) -> None:
        self.option(flag, meaning, default, **{"type": whole, "metavar": "N"} | how)

    def switch(self, flag: str, meaning: str) -> None:
        self.add_argument(flag, action="store_true", help=meaning)

    def episode(self, budget: Any = defaults.BUDGET, **names: Any) -> None:
        """What to run. An option whose default is a tuple takes several values."""
        usual = {"task": defaults.TASK, "planner": defaults.PLANNER, "model": defaults.MODEL}
        for name, default in (usual | names).items():
            how = MANY if isinstance(default, tuple) else {}
            self.option(f"--{name}", MEANINGS[name], default, **how)
        how = MANY if isinstance(budget, tuple) else {}
        self.number("--budget", BUDGET, shown=budget, **how)
        self.number("--horizon", "the steps to plan ahead", shown="the task's own", **how)
        self.number("--noise", "the standard deviation of state noise at each step", 0.0, **REAL)

    def conditions(self) -> None:
        self.number("--hold", "the steps between plans", 1)
        self.number("--push", "the size of three random pushes to the state", 0.0, **REAL)
        self.switch("--tail", "add the task's terminal value at the horizon")
        self.number(
            "--delay", "the steps from choosing an action to applying it", 0, metavar="STEPS"
        )
        ignored = "plan as if there were no delay, without predicting the state across it"
        self.add_argument("--no-predict", dest="predict", action="store_false", help=ignored)
        blur = "the standard deviation of the error in each coordinate that the planner sees"
        self.number("--sensor-noise", blur, 0.0, type=float, metavar="SD")

    def deadline(self, **how: Any) -> None:
        meaning = "the time for a decision, such as 5ms or 0.1s, in place of a budget"
        self.option("--deadline", meaning, type=seconds, metavar="TIME", **how)

    def sweeping(self, seeds: int, first_seed: int = 0, **names: Any) -> None:
        self.episode(**{"planner": defaults.SWEEP_PLANNERS, "model": (defaults.MODEL,)} | names)
        self.epilog = (
            "Every combination is run. `--planner all` names every built-in planner, and a set is "
            "a grid of settings, as in 'cem(iterations={2, 5, 10})'."
        )
        self.conditions()
        self.number("--seeds", "the number of seeds for each combination", seeds)
        self.number("--first-seed", "the first of the seeds", first_seed)
        self.number("--jobs", "the number of worker processes", shown="one per core")
        self.option("--scheduler", "run on the Dask cluster at this address", metavar="ADDRESS")

    def reporting(self) -> None:
        self.option("--baseline", "the planner to subtract, seed by seed", shown=defaults.BASELINE)
        share = f"{defaults.TARGET_SHARE:.0%}% of the way from random to the best"
        target = f"{share}, or the median result if that is higher"
        self.number("--target", "report the budget that reaches this return", shown=target, **REAL)
        self.switch("--full", "print every table, and not only the answer")
        short = "what the paper's tables call a planner or a task; may be repeated"
        self.option("--short", short, action="append", nargs=2, metavar=("NAME", "SHORT"))

    def columns(self) -> None:
        for role, (meaning, usual) in COLUMNS.items():
            several = role in ("state", "action", "next")
            meaning = f"the log's column{'s' * several} with {meaning}"
            self.option(f"--{role}", meaning, shown=usual, metavar="COL", **MANY if several else {})

    def out(self, meaning: str = "a new folder to write to") -> None:
        self.option("--out", meaning, shown="a folder under results/", metavar="DIR")


def whole(text: str) -> int:
    """Also 10_000, 10,000, 1e4 and 10k."""
    digits = text.replace(",", "") if re.fullmatch(r"[1-9]\d?\d?(,000)+", text) else text
    try:
        value = float(digits.lower().replace("k", "e3"))
    except ValueError:
        value = 0.5
    if not value.is_integer():
        raise argparse.ArgumentTypeError(
            f"expected a whole number, not '{text}' (separate several with spaces)"
        )
    return int(value)


def seconds(text: str) -> float:
    """From 500us, 5ms, 0.1s or 0.1."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(s|ms|us|µs|)", text)
    if not found or (not found[2] and float(found[1]) >= 1):  # a bare 5 seldom means 5 s
        raise argparse.ArgumentTypeError(f"expected a time such as 5ms or 2s, not '{text}'")
    return float(found[1] + {"ms": "e-3", "us": "e-6", "µs": "e-6"}.get(found[2], ""))


def parser() -> Parser:
    top = Parser(prog="planlab", description=f"Compare planners under one budget: {BUDGET}.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary)

    command = add("compare", "Make tables and figures of each planner's return against its budget.")
    command.sweeping(defaults.SWEEP_SEEDS, task=defaults.SWEEP_TASKS, budget=defaults.SWEEP_BUDGETS)
    command.deadline(**MANY)
    command.reporting()
    command.number("--fits", "the number of times to train each learned model", 1)
    command.option("--data", "logs to train on", shown="random exploration", metavar="FILE", **MANY)
    command.columns()
    command.switch("--equal-candidates", "scale budgets to score equally many plans on each model")
    command.out("a results folder to make or add to")

    command = add("run", "Run one episode, and draw it.")
    command.episode()
    command.deadline()
    command.conditions()
    command.number("--seed", "the episode's seed", 0)
    command.switch("--gif", "also animate it, as `explore` shows it")
    command.out()

    command = add("explore", "Watch one planner, or two side by side, in a live window.")
    command.episode(planner=(defaults.PLANNER,))
    command.number("--seed", "the first episode's seed", 0)

    command = add("study", "Run a prepared experiment for a lecture.")
    command.option("name", "one from `planlab list studies`, or your own FILE.py")
    command.switch("--again", "run it again, even if its result is cached")
    command.out()

    command = add("learn", "Learn a model and plan on it, trial by trial (PETS).")
    command.sweeping(
        defaults.LEARN_SEEDS, task=(defaults.LEARN_TASK,), planner=(defaults.LEARN_PLANNER,),
        model=(defaults.LEARN_MODEL,), budget=(defaults.SMALL_GUIDED_BUDGET,),
    )  # fmt: skip
    command.epilog = (
        f"{command.epilog} Those defaults are for a small task. On a larger one they are "
        f"{defaults.GUIDED_PLANNER}, a budget of {defaults.GUIDED_BUDGET} and a horizon of "
        f"{defaults.GUIDED_HORIZON}. `--model pe` is plain PETS, with a budget of "
        f"{defaults.LEARN_BUDGET}. Discrete actions get {defaults.DISCRETE_PLANNER}."
    )
    command.number(
        "--trials", "the trials after the first, random one", shown=defaults.LEARN_TRIALS
    )
    command.number("--steps", "in place of --trials, go on until this many real steps are taken")
    alone = "leave out the same planner on the known dynamics"
    command.add_argument("--no-reference", dest="reference", action="store_false", help=alone)
    command.out("a results folder to make or add to")
    command.set_defaults(baseline=None, target=None, full=False, short=None)

    command = add("fit", "Learn a model from logged transitions, and test it on held-out ones.")
    command.option("files", "logs, as text or NPZ, with one row a step", nargs="+", metavar="FILE")
    command.columns()
    command.option("--model", "the kind of model to fit", defaults.FIT_MODEL)
    command.option("--task", "the task that the data are from", shown="the one that the file names")
    angle = "a column of the state that is an angle in radians, or its number; may be repeated"
    command.option("--angle", angle, metavar="COL", action="append")
    command.number("--seed", "the seed for training", 0)
    command.out()

    command = add("tune", "Tune each planner's settings, with the same number of trials for each.")
    seeds = defaults.TUNE_SEEDS, defaults.TUNE_FIRST_SEED
    command.sweeping(*seeds, task=(defaults.TASK,), budget=defaults.TUNE_BUDGETS)
    command.number("--trials", "the settings to try for each planner", defaults.TUNE_TRIALS)
    command.number("--top", "list this many of each planner's best trials", 0)
    command.out("a results folder to make or go on from")

    command = add("report", "Make the tables and figures again from stored results.")
    command.option("places", "results folders, or episodes.csv files", nargs="+", metavar="DIR")
    command.reporting()
    command.out("a new folder; without it, a single results folder is updated in place")

    command = add("list", "List the tasks, planners, models and studies, with their settings.")
    command.option("only", "one kind, such as planners, or one name to show in full", nargs="?")

    command = add("check", "Test your own task, model or planner against planlab's interface.")
    command.option("subject", f"what to check: {NAMED}", metavar="FILE:NAME")
    command.option("--task", "the task to try a model on", defaults.TASK)
    return top
