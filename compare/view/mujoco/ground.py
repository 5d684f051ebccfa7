"""The floor under a robot, with marks that show its motion when the camera follows."""

from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from compare.view.canvas import GREY, INK, PALE, Canvas, box, number, pairs
from compare.view.mujoco.raster import Solid
from tasks.settings import Array

SUN, SHADOW = np.array([-0.15, 0.12, 1.0]), np.array([0, 0, 0, 0.17])
SQUARE = box(0, 0, 1, 1)
TILES = MaxNLocator(8, steps=[1, 2.5, 5, 10])  # across the picture, of a round size


class Floor(NamedTuple):
    origin: Array
    axes: Array  # as rows

    @property
    def up(self) -> Array:
        return self.axes[2]

    def edge_on(self, view: Array) -> bool:
        return bool(abs(view[2] @ self.up) < 0.08)

    def shadow(self, solid: Solid) -> Solid:
        along_sun = np.eye(3) - np.outer(self.up, SUN @ self.axes)
        return Solid((solid.vertices - self.origin) @ along_sun + self.origin, solid.faces, SHADOW)

    def draw(self, canvas: Canvas, view: Array) -> None:
        """It has no end, as for MuJoCo's contacts."""
        origin, axes = view[:2] @ self.origin, self.axes @ view[:2].T
        tile = TILES.tick_values(0, np.ptp(canvas.x))[1]
        corners = box(canvas.x[0], canvas.y[0], canvas.x[1], canvas.y[1]) - origin
        if self.edge_on(view):
            _ruler(canvas, origin, axes[2], tile, corners)
        else:
            _chequers(canvas, origin, tile * axes[:2], corners)


def _covering(values: Array) -> Array:
    return np.arange(np.floor(values.min()), np.ceil(values.max()) + 1)


def _chequers(canvas: Canvas, origin: Array, sides: Array, corners: Array) -> None:
    i, j = np.meshgrid(*map(_covering, (corners @ np.linalg.inv(sides)).T))
    dark = pairs(i, j)[(i + j) % 2 == 0]
    canvas.shape(origin + (dark[:, None] + SQUARE) @ sides, INK, 0.08)


def _ruler(canvas: Canvas, origin: Array, up: Array, tile: float, corners: Array) -> None:
    """A striped edge, marked in metres."""
    along, down = tile * up[::-1] * (1, -1), -14 * up / canvas.unit[0]
    marks = _covering(corners @ along / tile**2)
    line = origin + np.outer(marks, along)
    canvas.shape(line[0] + SQUARE @ [line[-1] - line[0], 100 * down], INK, 0.05)
    for mark, at in zip(marks, line, strict=True):
        canvas.shape(at + SQUARE @ [along, down], PALE if mark % 2 else "#a9a9a9")
        if not mark % 2 and canvas.rect.inset(30, 30, 30, 0).holds(canvas.pixels(at + 2 * down)):
            canvas.text(at + 2 * down, f"{number(mark * tile, 5)} m", 14, GREY, 0.5)
    canvas.lines(line, GREY, 2)
