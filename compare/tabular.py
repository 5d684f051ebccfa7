"""Read a table of numbers and text, as people and spreadsheets really save it."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from tasks import InputError

LARGEST_FILE = 2 * 2**30  # bytes


class Sheet:
    """A file's cells as text, under lower-case column names, indexed by line number."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over the limit of 2 GB; split it")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
        skipped, self.separator, names = self._header(text, is_header, wanted)
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"{path} has two columns named '{repeated[0]}'; remove one")

        body, _, last = text.rpartition("\n")
        fields = len(next(csv.reader([last], delimiter=self.separator), []))
        self.cut_short = bool(last.strip()) and (fields < len(names) or last.count('"') % 2 == 1)
        try:
            cells = pd.read_csv(
                io.StringIO(body if self.cut_short else text), sep=self.separator, header=None,
                skiprows=skipped, dtype=object, na_filter=False, skip_blank_lines=False,
                skipinitialspace=True,
            )  # fmt: skip
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            cause = str(error).split("error: ")[-1].strip()
            raise InputError(f"{path} is not a regular table ({cause}); mend that line") from None
        cells.columns, cells.index = pd.Index(names), cells.index + skipped + 1
        cells = cells.loc[:, cells.columns != ""]
        repeats_header = (cells == cells.iloc[0]).all(axis=1)
        blank = pd.Series([not "".join(row).strip() for row in cells.to_numpy()], cells.index)
        self.cells = cells[~blank & ~repeats_header]

    def _header(
        self, text: str, is_header: Callable[[list[str]], bool], wanted: str
    ) -> tuple[int, str, list[str]]:
        for number, line in enumerate(islice(io.StringIO(text[:1_000_000]), 100)):
            for separator in ",;\t|":
                fields = next(
                    csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), []
                )
                names = [re.sub(r"[\s-]+", "_", field.strip().lower()) for field in fields]
                if is_header(names):
                    return number, separator, names
        raise InputError(f"{self.path} has no header line with {wanted}")

    def text(self, column: str) -> "pd.Series[str]":
        return self.cells[column].str.strip()

    def numbers(self, column: str, blank_allowed: bool = False) -> "pd.Series[float]":
        """Finite numbers, with a point or a comma for decimals; NaN for an allowed blank."""
        try:
            values = self.cells[column].astype(float)
        except ValueError:
            values = self._written_by_people(column)
        bad = ~np.isfinite(values)
        if blank_allowed and bad.any():
            bad &= self.text(column) != ""
        self.refuse(bad, column, "a finite number")
        return values

    def _written_by_people(self, column: str) -> "pd.Series[float]":
        text = self.text(column).str.replace("\N{MINUS SIGN}", "-")
        commas = text[text.str.contains(",")]
        grouped = commas.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
        if len(commas) and grouped.all():  # 1,000 is a thousand to some and one to others
            self.refuse(grouped, column, "a number without a thousands separator")
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        exact = text[values.notna()].str.replace(",", ".").astype(float)  # pandas rounds a little
        return exact.reindex(text.index)

    def refuse(self, bad: "pd.Series[bool]", column: str, wanted: str) -> None:
        if bad.any():
            line = bad.idxmax()
            found = self.cells.at[line, column].strip()
            raise InputError(
                f"{self.path}, line {line}, column {column}: expected {wanted}, found "
                f"{repr(found[:40]) if found else 'nothing'}; mend or remove that line"
            )
