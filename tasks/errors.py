"""Errors that name their cause and the mend."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path

from tasks.fingerprint import is_users


class InputError(ValueError):
    """A mistake that the user can mend; the command prints it without a traceback."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """The mend for a misspelt name: the nearest choice, or else all of them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"did you mean '{by_lower[nearest[0]]}'?"
    return f"choose from {', '.join(by_lower.values())}" if by_lower else "there are none"


def explain(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed."""
    text = " ".join(str(error).split())
    if not isinstance(error, InputError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))[1:]):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if is_users(module) and file != "<string>":
            return f"{text} ({Path(frame.f_globals.get('__file__') or file).name}, line {line})"
    return text
