"""A line that explains each planner and model of a report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from compare.report.render import Table


def glossary(frame: pd.DataFrame, definitions: Mapping[str, Any]) -> list[Table]:
    """A folder holds the first line of each class's docstring; a bare CSV file has only names."""
    from compare.specs import KINDS, summary  # which is slow to import

    tables = []
    for kind in "planner", "model":
        table = Table(f"The {kind}s", [kind, "what it is"], labels=2)
        for label in frame[kind].unique():
            built_in = KINDS[kind][1].get(label.partition("(")[0].strip().lower())
            stored = definitions.get(f"{kind} {label}", {}).get("summary", "")
            table.rows.append([label, str(stored) or (summary(built_in) if built_in else "")])
        tables.append(table)
    return tables
