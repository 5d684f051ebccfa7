"""`report.html`, and the files beside it."""

import html
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from compare.report.answer import ranking_table, verdict
from compare.report.ranking import Ranking
from compare.report.render import Table, image_tag
from compare.report.style import png, styled
from compare.storage.files import write_whole

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>planlab results</title><style>
body {{ font: 16px system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
td, th {{ padding: .3em .9em; border-bottom: 1px solid #ddd; vertical-align: top }}
pre {{ background: #f4f4f4; padding: .8em; white-space: pre-wrap }} img {{ max-width: 100% }}
.verdict {{ font-size: 1.25em }}
</style></head><body><h1>planlab results</h1>{body}</body></html>
"""


def tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes and ' ' + attributes}>{html.escape(text)}</{name}>"


@styled
def write_figures(folder: Path, figures: Mapping[str, Figure]) -> dict[str, str]:
    """As PNG and PDF. It returns each as a tag for the page."""
    folder.mkdir(parents=True, exist_ok=True)
    images = {}
    for name, figure in figures.items():
        write_whole(folder / f"{name}.png", image := png(figure))
        figure.set_layout_engine("none")  # the layout is found already
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        write_whole(folder / f"{name}.pdf", pdf.getvalue())
        images[name] = image_tag(image, name.replace("_", " "))
    return images


def write_tables(folder: Path, name: str, tables: list[Table]) -> None:
    write_whole(folder / f"{name}.md", "\n".join(table.markdown() for table in tables))
    write_whole(folder / f"{name}.tex", "\n".join(table.latex() for table in tables))


def write_page(folder: Path, body: Iterable[str]) -> None:
    write_whole(folder / "report.html", _PAGE.format(body="\n".join(body)))


def ranking_tables(rankings: list[Ranking]) -> list[Table]:
    """Each ranking by budget, and by kind if it has several."""
    wanted = [(r, by) for r in rankings for by in ("budget", "kind")]
    return [ranking_table(r, by) for r, by in wanted if by == "budget" or len(r.by_kind) > 1]


def answer_first(
    rankings: list[Ranking],
    overview: list[Table],
    images: Mapping[str, str],
    tasks: list[tuple[str, list[Table]]],
) -> list[str]:
    """The body of a sweep's page, which goes from the answer down to each task's tables."""
    links = [tag("a", title, f'href="#task-{i}"') for i, (title, _) in enumerate(tasks)]
    body = [tag("p", verdict(ranking), 'class="verdict"') for ranking in rankings]
    body += [images.get("ranking", ""), f"<p>Go to a task: {'; '.join(links)}.</p>"]
    body += [table.html() for table in overview]
    body += [tag("h2", "Figures"), *(image for name, image in images.items() if name != "ranking")]
    for i, (title, tables) in enumerate(tasks):
        body += [tag("h2", title, f'id="task-{i}"'), *(table.html() for table in tables)]
    return body
