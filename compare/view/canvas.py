"""`Canvas`: a rectangle with its own coordinates, which draws straight onto Matplotlib's renderer.

The whole picture is drawn anew for every frame, so nothing has to be kept up to date. Sizes are
in the pixels of a picture 1,280 wide, whatever the size of the window.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import ArrayLike

from compare.view.text import outline
from tasks.settings import Array

INK, GREY, PALE, PAPER = "#222222", "#6f6f6f", "#d4d4d4", "#f6f6f4"
ALERT, ORANGE = "#B3261E", "#F0A500"
FAR = 1e4  # pixels; a path that has blown up is cut off here
ROUND_NUMBERS = MaxNLocator(3, steps=[1, 2, 5, 10])

Range = tuple[float, float]
Ticks = dict[float, str]


class Rect(NamedTuple):
    left: float
    bottom: float
    width: float
    height: float

    def part(self, left: float, bottom: float, width: float, height: float) -> "Rect":
        """By shares of this one."""
        x, y, w, h = self
        return Rect(x + left * w, y + bottom * h, width * w, height * h)

    def inset(self, left: float, bottom: float, right: float, top: float) -> "Rect":
        x, y, w, h = self
        return Rect(x + left, y + bottom, w - left - right, h - bottom - top)

    def shares(self, point: ArrayLike) -> Array:
        return (np.asarray(point) - self[:2]) / self[2:]

    def holds(self, point: ArrayLike) -> bool:
        return bool(np.all(np.abs(self.shares(point) - 0.5) <= 0.5))


class Style(NamedTuple):
    """How to draw a line: the arguments of `Canvas.lines`."""

    colour: str
    width: float
    alpha: float = 1.0
    dashed: bool = False


def round_range(*values: ArrayLike) -> Range:
    """Round limits about whatever is finite here."""
    flat = np.concatenate([np.ravel(part) for part in values])
    finite = flat[np.abs(flat) < 1e100] if np.any(np.abs(flat) < 1e100) else np.zeros(1)
    low, high = finite.min(), finite.max()
    slack = max(0.0, 1e-3 * max(abs(low), abs(high), 1.0) - (high - low)) / 2
    ticks = ROUND_NUMBERS.tick_values(low - slack, high + slack)
    return float(ticks[0]), float(ticks[-1])


def number(value: float, digits: int = 3) -> str:
    text = f"{value:,.0f}" if 10**digits / 2 <= abs(value) < 1e7 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


def readable(colour: str) -> str:
    """Darkened, if it is too light for thin lines and text on a projector."""
    rgb = np.array(to_rgb(colour))
    return to_hex(rgb * 0.6 / max(rgb @ (0.3, 0.59, 0.11), 0.6))


@dataclass(frozen=True)
class Canvas:
    renderer: Any
    zoom: Affine2D  # from the picture's pixels to the screen's
    rect: Rect
    x: Range
    y: Range

    def within(self, rect: Rect, x: Range | None = None, y: Range | None = None) -> Self:
        """Another canvas; without ranges, its coordinates are the picture's pixels."""
        left, bottom, width, height = rect
        x, y = x or (left, left + width), y or (bottom, bottom + height)
        return replace(self, rect=rect, x=x, y=y)

    @cached_property
    def unit(self) -> Array:
        """The pixels in one step of each coordinate."""
        return np.divide(self.rect[2:], (self.x[1] - self.x[0], self.y[1] - self.y[0]))

    def pixels(self, points: ArrayLike) -> Array:
        offsets = (np.asarray(points, dtype=float) - (self.x[0], self.y[0])) * self.unit
        return np.clip(offsets + self.rect[:2], -FAR, FAR)

    def lines(
        self, points: ArrayLike, colour: str, width: float, alpha: float = 1, dashed: bool = False
    ) -> None:
        """One line [T, 2], or many [N, T, 2]; NaN leaves a gap."""
        pixels = self.pixels(points)
        gaps = np.full((*pixels.shape[:-2], 1, 2), np.nan)
        pen = self._pen(colour, width, alpha)
        if dashed:
            pen.set_dashes(0, np.array([2.4, 1.6]) * pen.get_linewidth())
            pen.set_capstyle("butt")
        path = Path(np.concatenate([pixels, gaps], axis=-2).reshape(-1, 2))
        self.renderer.draw_path(pen, path, self.zoom)

    def dots(self, points: ArrayLike, colour: str, radius: float = 3, alpha: float = 1) -> None:
        where = Path(self.pixels(np.reshape(points, (-1, 2))))
        size = Affine2D().scale(radius * self.zoom.get_matrix()[0, 0])
        pen, fill = self._pen(colour, 0, alpha), to_rgba(colour, alpha)
        self.renderer.draw_markers(pen, Path.unit_circle(), size, where, self.zoom, fill)

    def shape(self, corners: ArrayLike, colour: str, alpha: float = 1, edge: str = "") -> None:
        """One polygon [K, 2], or many [N, K, 2]."""
        pixels = self.pixels(corners)
        path = Path.make_compound_path_from_polys(pixels.reshape(-1, *pixels.shape[-2:]))
        pen = self._pen(edge or colour, 1.5 if edge else 0)
        self.renderer.draw_path(pen, path, self.zoom, to_rgba(colour, alpha))

    def fill(self, colour: str, edge: str = "") -> None:
        self.shape(box(self.x[0], self.y[0], self.x[1], self.y[1]), colour, edge=edge)

    @cached_property
    def to_screen(self) -> Affine2D:
        """From these coordinates to the screen's pixels."""
        corner = Affine2D().translate(-self.x[0], -self.y[0]).scale(*self.unit)
        return Affine2D(self.zoom.get_matrix() @ corner.translate(*self.rect[:2]).get_matrix())

    def image(self, corner: Array, rgba: Array) -> None:
        """Bytes [rows, columns, 4] in the screen's pixels, from the bottom left corner."""
        self.renderer.draw_image(self._pen(INK, 0), *corner, rgba)

    def arrow(self, start: ArrayLike, end: ArrayLike, colour: str, width: float = 3) -> None:
        tail, tip = self.pixels(start), self.pixels(end)
        if (length := np.hypot(*(tip - tail))) > 2:
            along = (tip - tail) / length * min(3.5 * width, length)
            across, flat = 0.5 * along[::-1] * (1, -1), self.within(self.rect)
            flat.lines([tail, tip - along], colour, width)
            flat.shape([tip, tip - along + across, tip - along - across], colour)

    def text(
        self,
        at: ArrayLike,
        text: str,
        size: float = 15,
        colour: str = INK,
        align: float = 0,
        *,
        bold: bool = False,
        shift: tuple[float, float] = (0, 0),
        most: float = np.inf,
    ) -> float:
        """Write one line, centred in height, and give its width. `align` is 0 for left and 1 for
        right. Text wider than `most` is made smaller, and if that is not enough, cut short."""
        path, width = outline(text, bold)
        while 0.75 * size * width > most and len(text) > 2:
            text = text[: min(len(text) - 2, int(1.5 * len(text) * most / (size * width)))] + "…"
            path, width = outline(text, bold)
        size = min(size, most / width)
        x, y = self.pixels(at) + shift - (align * width * size, 0.36 * size)
        place = Affine2D(self.zoom.get_matrix() @ [[size, 0, x], [0, size, y], [0, 0, 1]])
        self.renderer.draw_path(self._pen(colour, 0, clip=False), path, place, to_rgba(colour))
        return width * size

    def chart(
        self, rect: Rect, title: str, x: Range, y: Range, marks: Ticks, margin: float = 0.05
    ) -> Self:
        """Draw axes in `rect`, with these marks along the bottom, and give the canvas inside."""
        margin *= y[1] - y[0]
        canvas = self.within(rect.inset(54, 24, 18, 28), x, (y[0] - margin, y[1] + margin))
        canvas.text((x[0], canvas.y[1]), title, 16, shift=(-36, 16), most=rect.width - 22)
        levels = [*y, 0.0] if 0.2 < -y[0] / (y[1] - y[0]) < 0.8 else y
        canvas.lines([[(x[0], level), (x[1], level)] for level in levels], PALE, 1)
        exact = [n for n in (3, 4, 5) if all(float(f"{v:.{n}g}") == round(v, 9) for v in y)]
        digits = min(exact, default=3)
        for level in levels:
            canvas.text((x[0], level), number(level, digits), 14, GREY, 1, shift=(-6, 0), most=50)
        for at, mark in marks.items():
            canvas.text((at, canvas.y[0]), mark, 14, GREY, 0.5, shift=(0, -10))
        return canvas

    @cached_property
    def on_screen(self) -> Bbox:
        return Bbox.from_bounds(*self.rect.inset(-1, -1, -1, -1)).transformed(self.zoom)

    def _pen(self, colour: str, width: float, alpha: float = 1, clip: bool = True) -> Any:
        pen = self.renderer.new_gc()
        pen.set_foreground(to_rgba(colour, alpha), isRGBA=True)
        pen.set_linewidth(width * self.zoom.get_matrix()[0, 0] / self.renderer.points_to_pixels(1))
        pen.set_capstyle("round")
        pen.set_snap(False)
        pen.set_clip_rectangle(self.on_screen if clip else None)
        return pen


def pairs(x: ArrayLike, y: ArrayLike) -> Array:
    """Points [..., 2] from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y), axis=-1)


def turned(points: ArrayLike, angle: float) -> Array:
    """Points [N, 2] rotated anticlockwise about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(points) @ np.array([[cos, sin], [-sin, cos]])


def box(left: float, bottom: float, right: float, top: float) -> Array:
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])


TURN = np.linspace(0, 2 * np.pi, 49)
CIRCLE = pairs(np.cos(TURN), np.sin(TURN))
