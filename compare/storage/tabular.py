"""Read a table of numbers and text, as people and spreadsheets really save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet
import numpy as np
import pandas as pd

from compare.storage.layout import NUMBER, find_layout, is_number, plain
from tasks import InputError

LARGEST_FILE = 2 * 2**30  # bytes
CELLS_AT_ONCE = 100_000  # as text they take ten times the room of numbers
FIRST_LINES = 200  # the header is among these
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
BLANKS = ["", "NA", "NaN", "nan", "n/a", "N/A", "#N/A", "null", "None"]
_GROUPED = {  # 1,000 and 1.000: a thousand, or one?
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def lower_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.lower())


class Sheet:
    """A text file or a data frame. `is_known` tells the header from a title above it."""

    def __init__(
        self, source: Path | pd.DataFrame, is_known: Callable[[str], bool],
        rename: Callable[[str], str] = lower_case,
    ) -> None:  # fmt: skip
        self.source = source
        self.path = source if isinstance(source, Path) else "the data frame"
        self.cut_line = 0  # the last line's number, if it stops halfway; known after `parts`
        self.short_lines: list[int] = []  # those with too few cells; likewise
        self.decimal_marks: set[str] = set()  # those that a number such as 0,5 has shown so far
        if isinstance(source, Path) and not source.is_file():
            raise InputError(f"there is no file {source}")
        if isinstance(source, Path) and source.stat().st_size > LARGEST_FILE:
            raise InputError(f"{source} is over the limit of 2 GB; split it")
        with self._open() as file:
            lines = list(islice(iter(lambda: file.readline(100_000), ""), FIRST_LINES))
        self.layout = find_layout(lines, lambda name: is_known(rename(name)))
        self.names = [rename(name) or f"col{i}" for i, name in enumerate(self.layout.names, 1)]
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"{self.path} has two columns named '{twice[0]}'; rename one")

    def _open(self) -> TextIO:
        if isinstance(self.source, pd.DataFrame):
            return io.StringIO(self.source.to_csv(), newline=None)
        with self.source.open("rb") as file:
            found = chardet.detect(file.read(2**18), include_encodings=ENCODINGS)
        return self.source.open(encoding=found["encoding"], errors="replace")

    def parts(self) -> Iterator["Part"]:
        """Runs of rows, of which there is at least one, though it may be empty."""
        with self._open() as file:
            rows = self._rows(file)
            while True:
                some = dict(islice(rows, size := 1 + CELLS_AT_ONCE // len(self.names)))
                for mark in {",", "."} - self.decimal_marks:
                    if any(_shows_decimal_mark(row, mark) for row in some.values()):
                        self.decimal_marks.add(mark)
                cells = pd.DataFrame(list(some.values()), list(some), self.names, dtype=object)
                yield Part(self, cells)
                if len(some) < size:
                    return

    def _rows(self, file: TextIO) -> Iterator[tuple[int, list[str]]]:
        """Each with its line's number. Empty rows and repeats of the header are left out."""
        (names, separator, above, _), ended = self.layout, True

        def lines() -> Iterator[str]:
            nonlocal ended
            for line in islice(file, above, None):
                ended = line.endswith("\n")
                yield self.layout.cells(line)

        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
        width, line = len(names), above + 1
        last = max(i for i, name in enumerate(names) if name)
        repeats = not is_number(names[last])
        try:
            for row in reader:
                if not "".join(row).strip():
                    pass
                elif len(row) <= last and not ended:
                    self.cut_line = line
                elif "".join(row[width:]).strip() and any(map(is_number, row)):
                    raise csv.Error(f"{len(row)} cells under {width} column names")
                elif "\n" in row[-1] and separator in row[-1].partition("\n")[2]:
                    raise csv.Error("a quotation mark is never closed")
                else:
                    if len(row) <= last:
                        self.short_lines.append(line)
                    row = row if len(row) == width else (row + [""] * width)[:width]
                    if not (repeats and row[last].strip() == names[last]):
                        yield line, row
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}; mend that line") from None


def _shows_decimal_mark(row: list[str], mark: str) -> bool:
    return mark in "".join(row) and any(
        mark in cell and is_number(cell) and not _GROUPED[mark].fullmatch(cell)
        for cell in map(plain, row)
    )


def _number(cell: str) -> float:
    """In 1.234,5 and 1,234.5 the last mark is the decimal one."""
    text = plain(cell)
    for mark, grouped in _GROUPED.items():
        if "," in text and "." in text and grouped.fullmatch(text):
            text = text.replace(mark, "")
    text = text.replace(",", ".")
    return float(text) if NUMBER.fullmatch(text) else np.nan


class Part:
    """Some rows of a sheet: their cells as text, indexed by line number."""

    def __init__(self, sheet: Sheet, cells: pd.DataFrame) -> None:
        self.sheet, self.cells = sheet, cells

    def text(self, column: str) -> "pd.Series[str]":
        stripped = [cell.strip() for cell in self.cells[column].to_numpy()]
        return pd.Series(stripped, self.cells.index, dtype=object)

    def numbers(
        self, column: str, blank_allowed: bool = False, whole: bool = False
    ) -> "pd.Series[float]":
        """Finite numbers, with a point or a comma for decimals; NaN for an allowed blank."""
        cells, marks = self.cells[column].to_numpy(), self.sheet.decimal_marks
        # Semicolons come from places where a point groups the thousands.
        european = "," in marks or (self.sheet.layout.separator == ";" and "." not in marks)
        if (whole or european) and "." in "".join(cells):
            self._refuse_thousands(column, ".")
        try:
            numbers = np.where(cells == "", np.nan, cells).astype(float)
        except ValueError:
            if whole or "," not in marks:
                self._refuse_thousands(column, ",")
            numbers = np.array(list(map(_number, cells)))
        values = pd.Series(numbers, self.cells.index)
        bad = ~np.isfinite(values)
        if blank_allowed and bad.any():
            bad &= ~self.text(column).isin(BLANKS)
        self.refuse(bad, column, "a finite number")
        if whole:
            self.refuse((values % 1 > 0) | (values < 0), column, "a whole number")
        return values

    def _refuse_thousands(self, column: str, mark: str) -> None:
        for line, text in self.text(column).items():
            if _GROUPED[mark].fullmatch(plain(text)) and not ("," in text and "." in text):
                raise InputError(
                    f"{self.sheet.path}, line {line}, column {column}: the '{mark}' in {text} may "
                    "mark decimals or thousands; save the numbers without a thousands separator, "
                    "with decimal points and with commas between them"
                )

    def refuse(self, bad: "pd.Series[bool]", column: str, wanted: str) -> None:
        if bad.any():
            line = bad.idxmax()
            found = str(self.cells.at[line, column]).strip()
            raise InputError(
                f"{self.sheet.path}, line {line}, column {column}: expected {wanted}, found "
                f"{repr(found[:40]) if found else 'nothing'}; mend or remove that line"
            )
