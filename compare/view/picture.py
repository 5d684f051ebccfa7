"""The whole picture of one planner at work, shared by the window and the GIF."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.transforms import Affine2D

from compare.view import charts, trees
from compare.view.canvas import ALERT, GREY, INK, ORANGE, PAPER, Canvas, Rect, number
from compare.view.frame import Frame
from compare.view.scene import Scene
from compare.view.scenes import scene_for
from compare.view.search import SearchView, Series, view_search
from compare.view.text import outline

WIDTH, HEIGHT = 1280, 600
HEADER, FOOTER = 62, 28


class Sheet(Artist):
    """A figure's only artist: it hands `paint` a canvas, scaled to fit and centred."""

    def __init__(self, paint: Callable[[Canvas], None], height: float = HEIGHT) -> None:
        super().__init__()
        self.paint, self.size = paint, np.array([WIDTH, height])

    @property
    def zoom(self) -> Affine2D:
        room = self.figure.bbox.size
        scale = min(room / self.size)
        return Affine2D().scale(scale).translate(*(room - scale * self.size) / 2)

    def draw(self, renderer: Any) -> None:
        width, height = self.size
        with np.errstate(all="ignore"):  # a poor model's paths may be infinite
            self.paint(
                Canvas(renderer, self.zoom, Rect(0, 0, width, height), (0, width), (0, height))
            )


def layout(rect: Rect, drawn: bool) -> tuple[Rect, Rect | None, Rect]:
    """The places of the scene, the state chart (with a drawing only) and the search."""
    body = rect.inset(14, FOOTER, 8, HEADER)
    if rect.width > 1.5 * rect.height:
        scene, right = body.part(0, 0, 0.44, 1), body.part(0.45, 0, 0.55, 1)
        if not drawn:
            return scene, None, right
        return scene, right.part(0, 0.56, 1, 0.44), right.part(0, 0, 1, 0.55)
    top, search_rect = body.part(0, 0.48, 1, 0.52), body.part(0, 0, 1, 0.47)
    if not drawn:
        return top, None, search_rect
    return top.part(0, 0, 0.52, 1), top.part(0.53, 0, 0.47, 1), search_rect


def paint(sheet: Canvas, rect: Rect, frame: Frame) -> None:
    scene = scene_for(frame.task)
    search = view_search(frame, (scene or Scene).most_paths)
    lines = list(charts.all_series(frame, search))
    where, over_time, search_rect = layout(rect, scene is not None)
    if search.root and not search.merged and over_time and over_time.left == search_rect.left:
        over_time, search_rect = (
            None,
            search_rect._replace(height=where.height),
        )  # a tree needs it all

    if scene:
        _scene(scene.canvas(sheet, where, frame.states[-1]), scene, frame, search, lines)
    else:
        charts.state_plots(sheet, where, frame, lines)
    if scene and over_time:
        charts.state_chart(sheet, over_time, frame, lines, scene.watched, scene.watch, scene.limits)
    (trees.tree_chart if search.root else charts.search_charts)(sheet, search_rect, frame, search)
    _header(sheet, rect, frame, search)
    _legend(sheet, rect, lines)


def _scene(
    canvas: Canvas, scene: Scene, frame: Frame, search: SearchView, lines: list[Series]
) -> None:
    scene.backdrop(canvas, frame)
    plan, u = frame.plan, scene.idle
    if plan and search.root:
        states, depths, lit = trees.tree_paths(search.root)
        points = scene.place(states, (depths + plan.start - frame.t) / frame.horizon)
        canvas.lines(points, frame.colour, 1.3, 0.7)
        canvas.lines(points[lit], ORANGE, 4)
    for _, steps, states, style, _ in lines:
        shown = steps >= (-frame.horizon if scene.shows_time else -np.inf)
        canvas.lines(scene.place(states[..., shown, :], steps[shown] / frame.horizon), *style)
    if plan and search.finished:
        u = plan.action(frame.t, frame.states[-1])
    scene.body(canvas, frame.states[-1], np.atleast_1d(u))
    if scene.hint:
        width = min(13 * outline(scene.hint)[1] + 16, canvas.rect.width)
        label = canvas.within(canvas.rect._replace(width=width, height=22), (0, 1), (0, 1))
        label.fill(PAPER)
        label.text((0.5, 0.5), scene.hint, 13, GREY, 0.5, most=width - 16)


def _header(sheet: Canvas, rect: Rect, frame: Frame, search: SearchView) -> None:
    left, right, top = rect.left + 14, rect.left + rect.width - 14, rect.bottom + rect.height
    score = f"step {frame.t} of {frame.task.steps}, return {number(frame.total_reward, 4)}"
    size = 18 if rect.width > WIDTH / 2 else 14
    sheet.text((right - 16 * size, top - 23), score, size, most=16 * size)
    room = right - left - 17 * size
    label = frame.planner.label
    used = sheet.text((left, top - 21), label, 26, frame.colour, bold=True, most=0.6 * room)
    sheet.text((left + used + 9, top - 23), f"on {frame.task.label}", 20, most=room - used - 9)
    words, colour = (frame.notice, ALERT) if frame.notice else (search.caption, INK)
    sheet.text((left, top - 48), words, 18, colour, bold=not search.finished, most=right - left)


def _legend(sheet: Canvas, rect: Rect, lines: list[Series]) -> None:
    x, y = rect.left + 14, rect.bottom + FOOTER / 2
    size, sample = (15, 28) if rect.width > WIDTH / 2 else (13, 16)
    for name, style in reversed({line.name: line.style for line in lines}.items()):
        style = style._replace(width=max(style.width, 2), alpha=max(style.alpha, 0.6))
        sheet.lines([(x, y), (x + sample, y)], *style)
        x += sample + size + 5 + sheet.text((x + sample + 5, y), name, size, GREY)
