"""The numbers in a log that is an NPZ file."""

from pathlib import Path

import numpy as np

from compare.storage.logs.columns import Columns
from compare.storage.logs.series import Rows
from models.saved import read_arrays
from tasks import InputError
from tasks.settings import Array


def rows_of_npz(path: Path, columns: Columns) -> Rows:
    """An array is a column, or several side by side."""
    arrays = read_arrays(path)
    roles = columns.roles(list(arrays), path)
    state = roles["state"][0]
    count = len(np.atleast_1d(arrays[state]))

    def matrix(name: str) -> Array:
        array = arrays[name]
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or not array.size:
            raise InputError(f"{path}: '{name}' must be numbers, one row for each step")
        array = array.astype(float, copy=False).reshape(len(array), -1)
        if len(array) == count - 1 and "next" not in roles:  # the last state has no action
            array = np.pad(array, ((0, 1), (0, 0)), constant_values=np.nan)
        if len(array) != count:
            raise InputError(f"{path}: '{name}' has {len(array)} rows, but '{state}' has {count}")
        return array

    def places(name: str) -> list[str]:
        return [f"{name}{i}" for i in range(arrays[name][0].size)]

    task = str(arrays[roles.pop("task")[0]]) if "task" in roles else ""
    values = {r: np.hstack(list(map(matrix, roles[r]))) for r in roles if r != "unused"}
    vectors = [role for role in ("state", "action", "next") if role in roles]
    names = roles | {role: [n for name in roles[role] for n in places(name)] for role in vectors}
    return Rows(str(path), np.arange(count), values, names, task)
