import ast
import re
from pathlib import Path

import pytest

from planners import PLANNERS

PACKAGES = ["tasks", "models", "planners", "compare"]


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_one_way(package):
    imported = set()
    for file in (Path(__file__).parent.parent / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported & set(PACKAGES) == set(PACKAGES[: PACKAGES.index(package) + 1])


def test_the_planners_folder_holds_the_interface_and_the_algorithms():
    files = {file.stem for file in (Path(__file__).parent.parent / "planners").glob("*.py")}
    assert {name for name in files if name[0] != "_"} - PLANNERS.keys() == {
        "clock",
        "plan",
        "planner",
        "problem",
        "sampler",
    }


@pytest.mark.parametrize("name", PLANNERS)
def test_an_algorithms_file_shows_no_compiled_machinery(name):
    text = (Path(__file__).parent.parent / "planners" / f"{name}.py").read_text()
    if name == "uct":  # whose loop may carry its decorators
        text = text.replace("from models.kernels.jit import compiled, inline", "")
    machinery = r"numba|llvm|ctypes|models\.(kernels|simulators)|np\.u?int\d|\.view\(|\bblock\b"
    assert not re.findall(machinery, text)
