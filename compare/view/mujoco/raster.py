"""Draw solids on a canvas with a depth buffer, so that whatever is nearer hides what is behind."""

from collections.abc import Sequence
from math import ceil, floor, sqrt
from typing import NamedTuple

import numpy as np

from compare.view.canvas import Canvas
from models.kernels.jit import compiled, inline
from tasks.settings import Array

LIGHT = (-0.36, 0.48, 0.8)  # right, up and towards the viewer
OUTLINE = 1.5  # pixels
NEIGHBOURS = (1, 0), (-1, 0), (0, 1), (0, -1)


class Solid(NamedTuple):
    vertices: Array  # [V, 3]
    faces: Array  # [F, 3]: the vertices of each triangle
    colour: Array  # red, green, blue and opacity, from 0 to 1


def draw_solids(
    canvas: Canvas, view: Array, solids: Sequence[Solid], obstacles: Sequence[Solid] = (),
    flat: bool = False,
) -> None:  # fmt: skip
    """The rows of `view` point right, up and at the viewer. Obstacles hide, but are not drawn.

    Flat solids have no shading and no outline.
    """
    if not solids:
        return
    screen = canvas.to_screen.get_matrix()
    scale, shift = screen[0, 0], screen[:, 2:]
    everything = [*solids, *obstacles]
    points = [scale * view @ solid.vertices.T + shift for solid in everything]  # each [3, V]
    drawn = np.hstack(points[: len(solids)])[:2]
    low = np.floor(np.maximum(drawn.min(axis=1) - 2, canvas.on_screen.min))
    high = np.ceil(np.minimum(drawn.max(axis=1) + 2, canvas.on_screen.max))
    if not (low < high).all():  # out of sight, or not finite
        return

    columns, rows = (high - low).astype(int)
    samples = 1 if flat else 2  # along each side of a pixel, for smooth edges
    depth = np.full((samples * rows, samples * columns), -np.inf, np.float32)
    owner, light = np.zeros(depth.shape, np.uint16), np.empty_like(depth)
    first = np.append(low + 0.5 / samples, 0)[:, None]  # the middle of the first sample
    for i, (solid, vertices) in enumerate(zip(everything, points, strict=True), 1):
        _fill(samples * (vertices - first), solid.faces, i, depth, owner, light)
    colours = np.zeros((1 + len(everything), 4))  # the background and the obstacles stay clear
    colours[1 : 1 + len(solids)] = [solid.colour for solid in solids]
    outline = 0 if flat else max(1, round(OUTLINE * samples * scale / canvas.unit[0]))
    image = np.zeros((rows, columns, 4), np.uint8)
    _shade(depth, owner, light, colours, outline, image)
    canvas.image(low, image)


@inline
def _between(low: float, high: float, size: int) -> range:
    """The indices from low to high, which may be far out of range or NaN."""
    if low < size and high >= 0:
        return range(ceil(max(low, 0)), floor(min(high, size - 1)) + 1)
    return range(0)


@compiled
def _fill(
    points: Array, faces: Array, solid: int, depth: Array, owner: Array, light: Array
) -> None:
    """Give this solid the samples at which its triangles are nearer than anything so far."""
    rows, columns = depth.shape
    for f in range(len(faces)):
        a, b, c = points[:, faces[f, 0]], points[:, faces[f, 1]], points[:, faces[f, 2]]
        ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx  # the normal
        if not abs(nz) > 1e-9:  # seen edge on
            continue
        facing = (nx * LIGHT[0] + ny * LIGHT[1] + nz * LIGHT[2]) / sqrt(nx**2 + ny**2 + nz**2)
        brightness = 0.62 + 0.48 * (facing if nz > 0 else -facing)
        for row in _between(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), rows):
            left, right = np.inf, -np.inf  # where this row crosses the triangle's edges
            for p, q in (a, b), (b, c), (c, a):
                if min(p[1], q[1]) <= row <= max(p[1], q[1]) and p[1] != q[1]:
                    x = p[0] + (row - p[1]) * (q[0] - p[0]) / (q[1] - p[1])
                    left, right = min(left, x), max(right, x)
            for column in _between(left, right, columns):
                z = a[2] - (nx * (column - a[0]) + ny * (row - a[1])) / nz
                if z > depth[row, column]:
                    depth[row, column], owner[row, column] = z, solid
                    light[row, column] = brightness


@compiled
def _shade(
    depth: Array, owner: Array, light: Array, colours: Array, outline: int, image: Array
) -> None:
    """Average each pixel's samples. A solid is dark along its edge against what lies behind it."""
    (rows, columns), samples = depth.shape, len(depth) // len(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            red = green = blue = cover = 0.0
            for row in range(samples * y, samples * (y + 1)):
                for column in range(samples * x, samples * (x + 1)):
                    solid = owner[row, column]
                    opacity = colours[solid, 3]
                    if opacity == 0:
                        continue
                    brightness = light[row, column] if outline else 1.0
                    for up, across in NEIGHBOURS:
                        i = min(max(row + outline * up, 0), rows - 1)
                        j = min(max(column + outline * across, 0), columns - 1)
                        if owner[i, j] != solid and depth[i, j] < depth[row, column]:
                            brightness = 0.3
                    red += opacity * min(brightness * colours[solid, 0], 1)
                    green += opacity * min(brightness * colours[solid, 1], 1)
                    blue += opacity * min(brightness * colours[solid, 2], 1)
                    cover += opacity
            if cover:
                image[y, x, 0], image[y, x, 1] = 255 * red / cover, 255 * green / cover
                image[y, x, 2], image[y, x, 3] = 255 * blue / cover, 255 * cover / samples**2
