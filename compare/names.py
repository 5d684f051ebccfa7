"""The settings in a typed name. A set among them is a grid, as in `cem(iterations={2, 5, 10})`."""

import ast
import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Any

from tasks import InputError

LARGEST_GRID = 1000


def _parse(text: str) -> tuple[str, dict[str, list[str]], list[str]]:
    """The name, each setting's values as they were typed, and the settings that were sets."""
    match = re.fullmatch(r"(.*?\.py:\w+|[^(]*?)\s*(\(.*)?", text.strip(), re.DOTALL)
    assert match
    source, typed, sets = "f" + (match[2] or "()"), {}, list[str]()
    try:
        call = ast.parse(source, mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise SyntaxError
        for item in call.keywords:
            values = [item.value]
            if isinstance(item.value, ast.Set):
                values, sets = item.value.elts, [*sets, str(item.arg)]
            texts = [str(ast.get_source_segment(source, value)) for value in values]
            for i, value in enumerate(values):
                if item.arg == "model" and isinstance(value, ast.Name | ast.Call):
                    texts[i] = repr(texts[i])  # another name, as in guided(model=pe(members=3))
                else:
                    ast.literal_eval(value)
            typed[str(item.arg)] = texts
    except (SyntaxError, ValueError, TypeError):
        raise InputError(
            f"cannot read the settings in {text}; write them as name=value with plain values and "
            "text in quotes, as in 'cem(iterations=3, execute=\"best\")'"
        ) from None
    return match[1], typed, sets


def _joined(name: str, settings: Iterable[tuple[str, str]]) -> str:
    return f"{name}({', '.join(f'{key}={value}' for key, value in settings)})".removesuffix("()")


def split(text: str) -> tuple[str, dict[str, Any]]:
    """The name, and its settings."""
    name, typed, sets = _parse(text)
    if sets:
        raise InputError(
            f"the set in {text} is a grid, which only a sweep can run; give {sets[0]} one value, "
            "or a list if it takes several"
        )
    return name, {key: ast.literal_eval(f"({value})") for key, (value,) in typed.items()}


def expand(text: str) -> list[str]:
    """A name for each combination of the sets' values, in the order typed."""
    name, typed, sets = _parse(text)
    if not sets:
        return [text]
    if (count := math.prod(map(len, typed.values()))) > LARGEST_GRID:
        raise InputError(f"a grid of {count:,} is over the limit of {LARGEST_GRID:,}; vary fewer")
    return [_joined(name, zip(typed, values, strict=True)) for values in product(*typed.values())]


def without(text: str, setting: str) -> str:
    name, typed, _ = _parse(text)
    return _joined(name, ((key, value) for key, (value,) in typed.items() if key != setting))


def varied(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """For each setting that one name has several values of, its value in each label that has it."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for label in labels:
        try:
            name, settings = split(label)
        except InputError:  # the label of an object, such as one that holds a function
            continue
        for key, value in settings.items():
            plain = isinstance(value, int | float | str)
            found.setdefault((key, name), {})[label] = value if plain else repr(value)
    columns: dict[str, dict[str, Any]] = {}
    for (key, _), values in found.items():
        if len(set(values.values())) > 1:
            columns.setdefault(key, {}).update(values)
    return columns
