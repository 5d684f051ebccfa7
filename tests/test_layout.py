import ast
from pathlib import Path

import pytest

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
