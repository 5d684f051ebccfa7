"""The `planlab` command: its options and its errors. The work is in `commands.py`."""

import argparse
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"planlab: {message}; see '{self.prog} --help'\n")


def whole(text: str) -> int:
    """Also 10_000, 10,000, 1e4 and 10k."""
    digits = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
    try:
        value = float(digits.lower().replace("k", "e3"))
    except ValueError:
        value = 0.5
    if not value.is_integer():
        raise argparse.ArgumentTypeError(f"expected one whole number, not '{text}'")
    return int(value)


def _choices(command: Parser, many: bool, defaults: dict[str, str]) -> None:
    how: dict[str, Any] = {"action": "extend", "nargs": "+"} if many else {}
    for name, kind, meaning in (
        ("task", str, "a name, 'name(setting=value)' or FILE.py:Class"),
        ("planner", str, "likewise"),
        ("model", str, "likewise, or a saved model file"),
        ("budget", whole, "model transitions a control step"),
        ("horizon", whole, "steps to look ahead"),
    ):
        default = defaults.get(name, "the task's own")
        metavar = "NAME" if kind is str else "N"
        command.add_argument(
            f"--{name}", type=kind, metavar=metavar, help=f"{meaning} ({default})", **how
        )
    command.add_argument(
        "--hold", type=whole, default=1, metavar="K", help="steps between decisions (1)"
    )
    command.add_argument(
        "--noise", type=float, default=0.0, metavar="SD", help="added to the state at each step (0)"
    )
    command.add_argument(
        "--push", type=float, default=0.0, metavar="SIZE", help="of three kicks an episode (0)"
    )
    command.add_argument(
        "--tail", action="store_true", help="add the task's value past the horizon"
    )


def _sweeping(command: Parser, seeds: int, first_seed: int = 0) -> None:
    command.add_argument(
        "--seeds",
        type=whole,
        default=seeds,
        metavar="N",
        help=f"episodes for each pairing ({seeds})",
    )
    command.add_argument(
        "--first-seed", type=whole, default=first_seed, metavar="S", help=f"({first_seed})"
    )
    command.add_argument("--jobs", type=whole, metavar="J", help="worker processes (all cores)")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    command.add_argument(
        "--out", metavar="DIR", help="a results folder to make or add to (under results/)"
    )


def _reporting(command: Parser) -> None:
    command.add_argument("--baseline", metavar="PLANNER", help="for paired differences (cem)")
    command.add_argument(
        "--target",
        type=float,
        metavar="RETURN",
        help="to reach (95%% of the way from random to the best)",
    )


def parser() -> Parser:
    top = Parser(
        prog="planlab", description="Compare planners under one budget of model transitions."
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary)

    command = add("compare", "tables and figures of return against compute")
    _choices(
        command,
        True,
        {
            "task": "point-mass pendulum cartpole",
            "planner": "all",
            "model": "known",
            "budget": "300 1000 3000 10000",
        },
    )
    _sweeping(command, 10)
    _reporting(command)
    command.add_argument(
        "--fits", type=whole, default=1, metavar="N", help="times to train each learned model (1)"
    )
    command.add_argument(
        "--data", metavar="FILE", help="transitions to train on (collected at random)"
    )
    command.add_argument(
        "--equal-candidates",
        action="store_true",
        help="scale budgets by what a candidate costs on each model",
    )

    command = add("learn", "the PETS loop: learn a model and plan on it, trial by trial")
    _choices(
        command,
        True,
        {"task": "cartpole", "planner": "cem on spline knots", "model": "pe", "budget": "60000"},
    )
    _sweeping(command, 1)
    command.add_argument(
        "--trials", type=whole, default=10, metavar="N", help="after the random one (10)"
    )
    command.set_defaults(baseline=None, target=None)

    command = add("fit", "learn a model from logged transitions, and say how good it is")
    command.add_argument("file", metavar="FILE", help="CSV or NPZ, as `planlab run` writes")
    command.add_argument("--model", default="pe", metavar="NAME", help="(pe)")
    command.add_argument(
        "--task", metavar="NAME", help="the task that the data are from (as the file says)"
    )
    command.add_argument(
        "--angle",
        type=whole,
        action="append",
        default=[],
        metavar="I",
        help="state coordinate I is an angle",
    )
    command.add_argument("--seed", type=whole, default=0, metavar="S", help="(0)")
    command.add_argument("--out", metavar="DIR", help="a new folder (under results/)")

    command = add("run", "one episode, with its picture")
    _choices(
        command, False, {"task": "pendulum", "planner": "cem", "model": "known", "budget": "3000"}
    )
    command.add_argument("--seed", type=whole, default=0, metavar="S", help="(0)")
    command.add_argument("--out", metavar="DIR", help="a new folder (under results/)")

    command = add("report", "tables and figures again, from stored results")
    command.add_argument(
        "places", nargs="+", metavar="DIR", help="results folders, or episodes.csv files"
    )
    _reporting(command)
    command.add_argument(
        "--out", metavar="DIR", help="where to write (the folder itself, if there is one)"
    )

    command = add("list", "tasks, planners and models, with their settings")
    command.add_argument(
        "only", nargs="?", metavar="NAME", help="one kind, or one name for its settings in full"
    )

    command = add("check", "test your own task, model or planner against the rules")
    command.add_argument("subject", metavar="FILE:NAME")
    command.add_argument("--task", metavar="NAME", help="the task that a model is of (pendulum)")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 if episodes or checks failed, and with 2 on bad input."""
    argv = sys.argv[1:] if argv is None else list(argv)
    options = parser().parse_args(argv)
    if options.command is None:
        parser().print_help()
        return 0
    options.typed = shlex.join(["planlab", *argv])
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"planlab: {message}", file=sys.stderr
            )
            return _dispatch(options)
    except KeyboardInterrupt:
        print("planlab: stopped; a sweep goes on from here when run again", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as with `planlab list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _dispatch(options: argparse.Namespace) -> int:
    from compare import commands  # here, so that --help does not wait for Numba
    from tasks.errors import InputError, explain

    try:
        return int(getattr(commands, f"{options.command}_command")(options))
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(
            f"planlab: {place}{error.strerror or error}; mend that and run it again",
            file=sys.stderr,
        )
        return 2
    except Exception as error:
        if os.environ.get("PLANLAB_DEBUG"):
            raise
        bad_input = isinstance(error, InputError)
        hint = "" if bad_input else " (set PLANLAB_DEBUG=1 for the traceback)"
        print(f"planlab: {explain(error)}{hint}", file=sys.stderr)
        return 2 if bad_input else 1
