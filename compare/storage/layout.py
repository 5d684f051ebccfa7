"""Find a table's header and separator, from its first lines."""

import csv
import re
from collections.abc import Callable
from statistics import mode
from typing import NamedTuple

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
SEPARATORS = "\t;|, "  # the last two also occur within cells, so they lose a tie
_OUTRANKED_BY = {",": "\t", " ": "\t;|,"}  # a header with one of these is not split by that
_LABELLED = re.compile(rf"([^\W\d][\w.]*) *[:=][ \t]*({NUMBER.pattern})(?![\w.:])")
_SERIAL_MONITOR = re.compile(r"\d\d:\d\d:\d\d\.\d+ -> ")  # when Arduino's window got the line


class Layout(NamedTuple):
    names: list[str]
    separator: str
    above: int  # the lines before the first row
    labelled: bool = False  # each line names its own values, as in "angle:0.3 speed:1.2"

    def cells(self, line: str) -> str:
        """A line as plain CSV."""
        if self.labelled:
            values = dict(pair[:2] for pair in _LABELLED.findall(line))
            return ",".join(values.get(name, "") for name in self.names)
        return "" if line.startswith("# ") else _unstamped(line)


def find_layout(lines: list[str], is_known: Callable[[str], bool]) -> Layout:
    """The header is the line with the most known names, or else one that is as wide as the rows.

    Without a header, the columns are called col1, col2 and so on.
    """
    lines = list(map(_unstamped, lines)) or [""]
    rows = {separator: [_split(line, separator) for line in lines] for separator in SEPARATORS}
    numbers = {s: [sum(map(is_number, row)) for row in rows[s]] for s in SEPARATORS}
    usual = max(SEPARATORS, key=lambda s: sum(numbers[s]))  # the separator of the numbers
    shapes = [(len(row), count) for row, count in zip(rows[usual], numbers[usual], strict=True)]
    width, count = shape = mode([shape for shape in shapes if shape[1]] or [(0, 0)])
    first = shapes.index(shape) if count else 0

    layouts = []
    for i, line in enumerate(lines):
        for separator in SEPARATORS if i == first or shapes[i] != shape else "":
            if any(other in line for other in _OUTRANKED_BY.get(separator, "")):
                continue
            # np.savetxt separates the numbers by spaces, whatever the header has.
            shared = not count or separator in lines[first]
            names = _split(line.lstrip("#%").lstrip(" "), separator)
            layouts.append(Layout(names, separator if shared else usual, i + 1))
    labels = mode(tuple(pair[0] for pair in _LABELLED.findall(line)) for line in lines)
    layouts.append(Layout(list(labels), ",", 0, labelled=True))
    layouts.append(Layout([f"col{i + 1}" for i in range(width)], usual, first))

    def rank(layout: Layout) -> tuple[int, bool]:
        words = [name for name in layout.names if name and not is_number(name)]
        fits = len(layout.names) in (width, width + 1) and len(words) >= max(2, count - 1)
        known = sum(map(is_known, layout.names))
        return known if known > 1 else 0, fits or (layout.labelled and len(words) > 1)

    return max(layouts, key=rank)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(plain(cell).replace(",", ".")))


def plain(number: str) -> str:
    """Without the typeset minus, or the no-break spaces that group thousands."""
    return number.strip().replace("\N{MINUS SIGN}", "-").replace("\xa0", "").replace("\u202f", "")


def _unstamped(line: str) -> str:
    return line[stamp.end() :] if (stamp := _SERIAL_MONITOR.match(line)) else line


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":  # a unit stays with its name
        line = re.sub(r"(?<=\w) +(?=[(\[])", "\N{NO-BREAK SPACE}", line.strip())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [" ".join(cell.split()) for cell in cells]
