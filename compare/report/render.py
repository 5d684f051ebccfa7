"""One table in the terminal, Markdown, LaTeX and HTML. Whatever a cell holds stays text."""

import base64
import html
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TextIO

import rich.table
from rich import box
from rich.console import Console, Group
from rich.text import Text

UNLIMITED = 1000  # columns
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\textasciicircum{}", "±": r"$\pm$",
    "<": "$<$", ">": "$>$", "|": "$|$", "*": "$*$", "[": "{[}", "]": "{]}", '"': "''",
}  # fmt: skip


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)  # a cell may have several lines
    notes: list[str] = field(default_factory=list)
    labels: int = 1  # so many columns are set flush left

    def _side(self, column: int) -> Literal["left", "right"]:
        return "left" if column < self.labels else "right"

    def show(self, file: TextIO | None = None) -> None:
        show([self], file)

    def __rich__(self) -> Group:
        table = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for i, name in enumerate(self.header):
            table.add_column(Text(name), justify=self._side(i), overflow="fold")
        for row in self.rows:
            table.add_row(*map(_styled, row))
        return Group(Text(self.title, "bold"), table, *(Text(note, "dim") for note in self.notes))

    def markdown(self) -> str:
        def escape(text: str) -> str:
            text = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(text, quote=False))
            return text.replace("\n", "<br>")

        rule = [":--" if i < self.labels else "--:" for i in range(len(self.header))]
        cells = ([_bolded(cell, escape, "**{}**") for cell in row] for row in self.rows)
        rows = [[*map(escape, self.header)], rule, *cells]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"### {escape(self.title)}", body, *map(escape, self.notes)]) + "\n"

    def latex(self) -> str:
        """A `table` environment that needs the booktabs and graphicx packages."""

        def escape(text: str) -> str:
            return re.sub(r"(?<![\w)])-(?=\d)", "$-$", "".join(_LATEX.get(c, c) for c in text))

        def lines(row: list[str]) -> list[str]:
            cells = [_bolded(cell, escape, r"\textbf{{{}}}").split("\n") for cell in row]
            return [
                " & ".join("".join(cell[i : i + 1]) for cell in cells) + r" \\"
                for i in range(max(map(len, cells)))
            ]

        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join([
            r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{escape(self.title)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *lines(self.header), r"\midrule",
            *(line for row in self.rows for line in lines(row)),
            r"\bottomrule", r"\end{tabular}}",
            *(rf"\par{{\footnotesize {escape(note)}}}" for note in self.notes), r"\end{table}", "",
        ])  # fmt: skip

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            parts = [
                f'<{tag} style="text-align:{self._side(i)}">'
                + _bolded(cell, html.escape, "<b>{}</b>").replace("\n", "<br>") + f"</{tag}>"
                for i, cell in enumerate(cells)
            ]  # fmt: skip
            return f"<tr>{''.join(parts)}</tr>"

        body = "".join([row("th", self.header), *(row("td", cells) for cells in self.rows)])
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return f"<h3>{html.escape(self.title)}</h3><table>{body}</table>{notes}"

    _repr_html_ = html


def show(items: Sequence[Table | str], file: TextIO | None = None) -> None:
    """Tables and paragraphs, with an empty line after each."""
    console = Console(file=file, force_jupyter=False)
    if not console.is_terminal:  # a file or a pipe has no width to squeeze into
        console = Console(file=file, force_jupyter=False, width=UNLIMITED)
    for item in items:
        console.print(Text(item) if isinstance(item, str) else item, "", sep="\n")


def screen_width(file: TextIO | None = None) -> int:
    console = Console(file=file, force_jupyter=False)
    return console.width if console.is_terminal else 120


def size(item: Table | str, width: int) -> tuple[int, int]:
    """The lines that `show` takes in a terminal of this width, and the width that it needs."""
    console = Console(file=io.StringIO(), force_jupyter=False, width=width)
    if isinstance(item, str):
        return len(console.render_lines(Text(item))) + 1, 0
    grid = item.__rich__().renderables[1]
    needs = console.measure(grid, options=console.options.update_width(UNLIMITED)).maximum
    return len(console.render_lines(item)) + 1, needs


def image_tag(png: bytes, name: str) -> str:
    encoded = base64.b64encode(png).decode()
    return f'<img alt="{html.escape(name)}" src="data:image/png;base64,{encoded}">'


def _best_part(cell: str) -> tuple[str, str]:
    """The first line if it has the star of the best, and the rest."""
    first = cell.partition("\n")[0]
    return (first, cell.removeprefix(first)) if first.endswith(" *") else ("", cell)


def _bolded(cell: str, escape: Callable[[str], str], bold: str) -> str:
    best, rest = _best_part(cell)
    return (best and bold.format(escape(best))) + escape(rest)


def _styled(cell: str) -> Text:
    first, newline, rest = cell.partition("\n")
    return Text.assemble((first, "bold" if _best_part(cell)[0] else ""), (newline + rest, "dim"))
