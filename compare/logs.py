"""Read a user's logged transitions, from CSV or NPZ."""

import re
from pathlib import Path

import numpy as np

from compare.tabular import Sheet
from models import Dataset, System
from models.data import FEWEST_ROWS
from models.saved import read_arrays
from tasks import InputError
from tasks.settings import Array

_COLUMN = re.compile(r"(x|u|next_x)_?(\d{1,4})")


def read_transitions(path: str | Path) -> Dataset:
    """CSV columns x0.., u0.. and next_x0.., or NPZ arrays x, u and next_x; `t` and `task` may join."""
    path = Path(path)
    task, x, u, x_next, t = (_from_npz if path.suffix.lower() == ".npz" else _from_csv)(path)
    if len(x) < FEWEST_ROWS:
        raise InputError(f"{path} has {len(x)} transitions; a fit needs at least {FEWEST_ROWS}")
    system = System(task, x.shape[1], u.shape[1])
    return Dataset(system, x, u, x_next, np.zeros(len(x)) if t is None else t)


def _from_csv(path: Path) -> tuple[str, Array, Array, Array, Array | None]:
    sheet = Sheet(
        path,
        lambda names: sum(bool(_COLUMN.fullmatch(n)) for n in names) > 1,
        "the columns x0, u0 and next_x0",
    )
    if sheet.cut_short:
        raise InputError(f"{path} is cut short: its last line is not whole; remove that line")
    found = {(m[1], int(m[2])): name for name in sheet.cells if (m := _COLUMN.fullmatch(name))}
    first = min(1, *(i for _, i in found))  # people count from 0 or from 1

    def matrix(kind: str, *alike: str) -> Array:
        last = max((i for other, i in found if other in (kind, *alike)), default=first)
        for i in range(first, last + 1):
            if (kind, i) not in found:
                raise InputError(f"{path} has no column {kind}{i}; add it")
        return np.column_stack([sheet.numbers(found[kind, i]) for i in range(first, last + 1)])

    tasks = list(sheet.text("task").unique()) if "task" in sheet.cells else []
    if len(tasks) > 1:
        raise InputError(
            f"{path} mixes the tasks '{tasks[0]}' and '{tasks[1]}'; keep the rows of one"
        )
    t = sheet.numbers("t").to_numpy() if "t" in sheet.cells else None
    return "".join(tasks), matrix("x", "next_x"), matrix("u"), matrix("next_x", "x"), t


def _from_npz(path: Path) -> tuple[str, Array, Array, Array, Array | None]:
    arrays = read_arrays(path)

    def matrix(name: str) -> Array:
        if name not in arrays:
            raise InputError(f"{path} has no array '{name}'; it needs x, u and next_x")
        array = arrays[name]
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
            raise InputError(f"{path}: '{name}' must be numbers, one row for each transition")
        if len(array) != len(arrays["x"]):
            raise InputError(
                f"{path}: '{name}' has {len(array)} rows, but 'x' has {len(arrays['x'])}"
            )
        array = array.astype(float).reshape(len(array), -1)
        if len(bad := np.argwhere(~np.isfinite(array))):
            raise InputError(
                f"{path}: {name}{bad[0].tolist()} is {array[*bad[0]]}; mend or remove that row"
            )
        return array

    x, u, x_next = matrix("x"), matrix("u"), matrix("next_x")
    if x.shape != x_next.shape:
        raise InputError(
            f"{path}: 'x' has shape {x.shape} but 'next_x' {x_next.shape}; they must agree"
        )
    return str(arrays.get("task", "")), x, u, x_next, matrix("t")[:, 0] if "t" in arrays else None
