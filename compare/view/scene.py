"""`Scene`: how a task is drawn, and how the mouse pushes it."""

from typing import Any

import numpy as np

from compare.view.canvas import PAPER, Canvas, Rect
from compare.view.frame import Frame
from tasks.settings import Array


class Scene:
    """Subclasses work on whole stacks of states, with the coordinates along the last axis."""

    centre, reach = (0.0, 0.0), (1.0, 1.0)  # at least this far each way is in view
    watched = "x[0]"  # what `watch` gives
    hint = ""  # how to read the drawing
    most_paths = 30  # in one series of a search
    shows_time = False  # `place` spreads a path out by time, so only the recent past fits

    def __init__(self, task: Any) -> None:
        self.task, self.idle = task, task.actions.rest  # the action drawn before a plan is made

    @property
    def limits(self) -> tuple[float, ...]:
        """The values that a constraint keeps `watch` from crossing."""
        return ()

    def place(self, states: Array, ahead: Any) -> Array:
        """The point that stands for each state; `ahead` is 0 now and 1 at the horizon."""
        return states[..., :2]

    def watch(self, states: Array) -> Array:
        """One number for each state, to plot against time."""
        return states[..., 0]

    def backdrop(self, canvas: Canvas, frame: Frame) -> None:
        """What lies under the paths."""

    def body(self, canvas: Canvas, x: Array, u: Array) -> None:
        """The system in state x, about to play u."""
        raise NotImplementedError

    def pushed(self, x: Array, drag: Array) -> Array:
        """The state after a drag, whose length is about 1 for a firm one."""
        return np.concatenate([x[:2] + 0.4 * min(self.reach) * drag, x[2:]])

    def middle(self, x: Array, half: Array) -> Array:
        """Of a picture that reaches this far each way. It moves if the system would leave."""
        here = self.place(x, 0.0)
        return np.clip(self.centre, here - 0.85 * half, here + 0.85 * half)

    def canvas(self, sheet: Canvas, rect: Rect, x: Array) -> Canvas:
        """With equal scales both ways."""
        half = np.array(rect[2:]) * np.max(np.divide(self.reach, rect[2:]))
        centre = self.middle(x, half)
        canvas = sheet.within(rect, *zip(centre - half, centre + half, strict=True))
        canvas.fill(PAPER)
        return canvas
