"""The window's picture as an animated GIF, which needs no display."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageColor

from compare.harness import Episode
from compare.storage.files import write_whole
from compare.view.canvas import PAPER, Canvas
from compare.view.frame import Frame
from compare.view.picture import HEIGHT, WIDTH, Sheet, paint
from compare.view.search import stages
from tasks import InputError

MOST_STEPS, MOST_STAGES = 200, 16  # frames of the episode, and of its first decision
INKS, GREYS = 96, range(24, 240, 8)  # in the palette; with too few greys, shadows take a tint
STEP_MS, STAGE_MS, END_MS = 50, 600, 1500


def image(painter: Callable[[Canvas], None], width: int, height: float = HEIGHT) -> Image.Image:
    """What is painted on a sheet of this height, scaled to `width` pixels across."""
    figure = Figure((WIDTH / 100, height / 100), dpi=100 * width / WIDTH)
    figure.add_artist(Sheet(painter, height))
    agg = FigureCanvasAgg(figure)
    agg.draw()
    return Image.fromarray(np.asarray(agg.buffer_rgba())).convert("RGB")


def picture(frame: Frame, width: int = 960) -> Image.Image:
    return image(lambda sheet: paint(sheet, sheet.rect, frame), width)


def frame_of(episode: Episode, t: int) -> Frame:
    """Step t of an episode that kept its plans."""
    made = [plan for plan in episode.plans if plan.start <= t]  # none yet, under a delay
    return Frame(
        episode.planner, episode.dynamics, episode.plans[0].problem.horizon,
        episode.states[: t + 1], episode.actions[:t], float(episode.rewards[:t].sum()),
        made[-1] if made and t < episode.steps else None,
        [(plan.start, plan.states) for plan in made],
    )  # fmt: skip


def storyboard(episode: Episode) -> Iterator[tuple[Frame, int]]:
    """The first decision slowly, then the episode; each frame with its milliseconds."""
    first = frame_of(episode, 0)
    for stage in range(min(len(stages(first.plan)), MOST_STAGES)):
        yield replace(first, stage=stage), STAGE_MS
    for t in range(0, episode.steps, -(-episode.steps // MOST_STEPS)):
        yield frame_of(episode, t), STEP_MS if t else STAGE_MS
    yield frame_of(episode, episode.steps), END_MS


def _palette(samples: Sequence[Frame]) -> Image.Image:
    """One for all frames, so that nothing flickers and what stays still is stored once."""
    montage = Image.fromarray(np.vstack([np.asarray(picture(frame)) for frame in samples]))
    palette = montage.quantize(INKS, Image.Quantize.MAXCOVERAGE)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))[:INKS]  # some Pillows add to it
    inks = colours[colours.min(axis=1) < 235].ravel().tolist()  # the two backgrounds are exact
    inks += np.repeat(GREYS, 3).tolist()
    palette.putpalette([*ImageColor.getrgb("white"), *ImageColor.getrgb(PAPER), *inks])
    return palette


def save_gif(episode: Episode, path: str | Path) -> None:
    if not episode.plans:
        raise InputError("this episode kept no plans to draw; run it with trace=True")
    frames, durations = zip(*storyboard(episode), strict=True)
    palette = _palette(frames[:: len(frames) // 5 + 1])
    images = [picture(m).quantize(palette=palette, dither=Image.Dither.NONE) for m in frames]
    content = io.BytesIO()
    images[0].save(
        content, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0
    )
    write_whole(Path(path), content.getvalue())
