"""`planlab list`: what there is, with its settings."""

import inspect
import re
import textwrap
from importlib.util import find_spec
from typing import Any

from compare.report.render import Table
from compare.specs import KINDS, MUJOCO, robots, summary
from compare.studies import STUDIES, description, source
from tasks import InputError
from tasks.errors import suggest


def catalogue(only: str | None = None) -> list[Table]:
    kinds = {f"{kind}s": known for kind, (_, known) in KINDS.items()}
    if str(only).startswith(MUJOCO) or (only in (None, "tasks") and find_spec("mujoco")):
        kinds["tasks"] = kinds["tasks"] | robots()
    everything = {name: cls for known in kinds.values() for name, cls in known.items()}
    if only in everything:
        return [_settings_table(only, everything[only])]
    if only in STUDIES:
        rows = [[description(only)]]
        return [Table(f"planlab study {only}", ["what it asks"], rows, [f"File: {source(only)}"])]
    if only and only not in (choices := [*kinds, "studies", *everything, *STUDIES]):
        raise InputError(f"there is nothing called '{only}'; {suggest(only, choices)}")
    tables = [_kind_table(title, known) for title, known in kinds.items() if only in (None, title)]
    return tables + ([_studies_table()] if only in (None, "studies") else [])


def _studies_table() -> Table:
    rows = [[name, description(name).partition("\n")[0]] for name in STUDIES]
    note = "`planlab study NAME` runs one, and `planlab list NAME` says more."
    return Table("studies", ["name", "the question"], rows, [note], labels=2)


def _defaults(cls: Any) -> dict[str, Any]:
    return {name: value for name, value in cls().settings().items() if name != "mjb"}


def _kind_table(title: str, known: dict[str, Any]) -> Table:
    table = Table(title, ["name", "what it is, and its settings"], labels=2)
    for name, cls in known.items():
        settings = ", ".join(f"{key}={value!r}" for key, value in _defaults(cls).items())
        table.rows.append([name, "\n".join([summary(cls), *textwrap.wrap(settings, 100)])])
    return table


def _settings_table(name: str, cls: Any) -> Table:
    """The comments beside the settings in the source are their documentation."""
    source = "".join(inspect.getsource(base) for base in reversed(cls.__mro__[:-1]))
    comments = dict(re.findall(r"^    (\w+): .*  # (.*)$", source, re.MULTILINE))
    rows = [[key, repr(value), comments.get(key, "")] for key, value in _defaults(cls).items()]
    return Table(f"{name}: {summary(cls)}", ["setting", "default", "meaning"], rows, labels=3)
