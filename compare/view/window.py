"""`planlab explore`: the live window."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends import backend_registry
from matplotlib.figure import Figure

from compare.conditions import Conditions
from compare.view.canvas import ALERT, PALE, Canvas, Rect, round_range
from compare.view.charts import state_rows
from compare.view.controls import STRIP, Controls, Slider
from compare.view.picture import HEIGHT, WIDTH, Sheet, layout, paint
from compare.view.scenes import scene_for
from compare.view.session import Run, Session
from models import Model
from planners import CEM, ILQR, Planner
from tasks import InputError, Task
from tasks.errors import explain
from tasks.settings import Array

FRAME = 0.04  # seconds
FIRM_DRAG, LEAST_DRAG = 150, 6  # pixels


class Window:
    """Joins a session to a figure's keys, mouse and timer. Any canvas will do."""

    def __init__(self, session: Session, figure: Figure) -> None:
        self.session, self.canvas, self.controls = session, figure.canvas, Controls(session)
        self.scene = scene_for(session.task)
        self.sheet = Sheet(self.paint, HEIGHT + STRIP.height)
        figure.add_artist(self.sheet)
        self.slider: Slider | None = None  # the one being dragged
        self.drag: Array | None = None  # [2, 2]: the ends of a push being aimed
        self.timer = self.canvas.new_timer(1)
        self.timer.add_callback(self.tick)
        self.canvas.mpl_connect("key_press_event", self.on_key)
        self.canvas.mpl_connect("button_press_event", self.on_press)
        self.canvas.mpl_connect("motion_notify_event", self.on_motion)
        self.canvas.mpl_connect("button_release_event", self.on_release)
        self.canvas.mpl_connect("close_event", lambda _: self.timer.stop())
        self.changed = False

    def sides(self) -> list[Rect]:
        whole, n = Rect(0, STRIP.height, WIDTH, HEIGHT), len(self.session.runs)
        return [whole.part(i / n, 0, 1 / n, 1) for i in range(n)]

    def paint(self, sheet: Canvas) -> None:
        session, sides = self.session, self.sides()
        for run, rect in zip(session.runs, sides, strict=True):
            try:
                paint(sheet, rect, run.frame(session.stage))
            except Exception as error:  # forecasts run a user's plan and model
                run.plan, run.error, self.changed = None, explain(error), True
        self.controls.paint(sheet)
        if len(sides) > 1:
            sheet.lines([(WIDTH / 2, STRIP.height), (WIDTH / 2, sheet.y[1])], PALE, 1.5)
            chosen = sides[session.side]._replace(height=3)
            sheet.within(chosen).fill(session.runs[session.side].frame().colour)
        if self.drag is not None:
            sheet.arrow(self.drag[0], self.drag[1], ALERT, 6)

    def tick(self) -> None:
        """Events only note that there is a change, so a burst of them costs one drawing."""
        began = time.perf_counter()
        if not self.session.paused:
            self.session.tick()
        if self.changed or not self.session.paused:
            self.changed = False
            self.canvas.draw()
        self.timer.interval = max(2, int(1000 * (began + FRAME - time.perf_counter())))

    def on_key(self, event: Any) -> None:
        session, manager = self.session, self.canvas.manager
        second = CEM() if session.runs[0].planner == ILQR() else ILQR()
        actions: dict[str, Callable[[], Any]] = {
            " ": session.toggle_pause,
            "right": partial(session.step_through, 1),
            "left": partial(session.step_through, -1),
            "down": lambda: setattr(session, "stage", None),
            "enter": self.one_step,
            "backspace": session.restart,
            "n": session.next_seed,
            "v": partial(session.toggle_second, second),
            "tab": lambda: setattr(session, "side", (session.side + 1) % len(session.runs)),
            **{button.key: button.press for button in self.controls.buttons()},
        }
        if manager:
            actions |= {"f": manager.full_screen_toggle, "q": self.close, "escape": self.close}
        if action := actions.get((event.key or "").lower()):
            session.notice, self.changed = "", True
            action()

    def one_step(self) -> None:
        self.session.paused = True
        self.session.advance()

    def close(self) -> None:
        import matplotlib.pyplot as plt

        self.timer.stop()
        plt.close(self.canvas.figure)

    def point(self, event: Any) -> Array:
        return np.asarray(self.sheet.zoom.inverted().transform((event.x, event.y)))

    def on_press(self, event: Any) -> None:
        point, self.session.notice, self.changed = self.point(event), "", True
        for button in self.controls.buttons():
            if button.rect.holds(point):
                return button.press()
        for side, rect in enumerate(self.sides()):
            if rect.holds(point):
                self.session.side, self.drag = side, np.array([point, point])
        self.slider = next((s for s in self.controls.sliders if s.rect.holds(point)), None)
        return self.on_motion(event)

    def on_motion(self, event: Any) -> None:
        if self.slider:
            self.controls.slide(self.slider, self.point(event))
        elif self.drag is not None:
            self.drag[1] = self.point(event)
        self.changed |= bool(self.slider) or self.drag is not None

    def on_release(self, event: Any) -> None:
        self.on_motion(event)
        if self.drag is not None and np.hypot(*(self.drag[1] - self.drag[0])) > LEAST_DRAG:
            self.push(self.drag[0], (self.drag[1] - self.drag[0]) / FIRM_DRAG)
        self.slider = self.drag = None

    def push(self, start: Array, drag: Array) -> None:
        session = self.session
        if self.scene:
            return session.push(partial(self.scene.pushed, drag=drag))
        if session.task.states or session.task.opaque:
            session.notice = f"{session.task.label} has a state that cannot be pushed"
            return None
        # On plain state plots, a firm drag moves that plot's coordinate by its range so far.
        plots = layout(self.sides()[session.side], drawn=False)[0]
        for i, row in enumerate(state_rows(plots, session.task)):
            if row.holds(start):
                low, high = round_range([x[i] for x in session.runs[session.side].states])
                kick = np.eye(session.task.size)[i] * drag[1] * (high - low)
                session.push(partial(np.add, kick))
        return None


def warm_up(session: Session, planners: Sequence[Planner]) -> None:
    """Try every planner on every model, so that no swap has to wait for the compiler."""
    models = [choice.dynamics for choice in session.models.values() if choice.dynamics]
    for dynamics, planner in product(models, planners):
        run = Run(planner, dynamics, session.conditions, session.seed)
        if run.error:  # the sliders may yet make room for it
            run.switch(planner, dynamics, Conditions(budget=10_000, horizon=2))
        run.advance()


def explore(task: Task, planners: Sequence[Planner], model: Model, **settings: Any) -> None:
    """Open the window, and return when it is closed. The keywords are those of `Session`."""
    import matplotlib.pyplot as plt

    _need_display()
    print("Compiling and fitting; only the first time is slow.", file=sys.stderr)
    session = Session(task, planners, model, **settings)
    warm_up(session, list(Controls(session).planners.values()))
    with mpl.rc_context({"toolbar": "none"}):
        size = WIDTH / 100, (HEIGHT + STRIP.height) / 100
        figure = plt.figure("planlab explore", size, dpi=90, facecolor="white")
    manager: Any = figure.canvas.manager
    figure.canvas.mpl_disconnect(manager.key_press_handler_id)  # Matplotlib's own keys
    window = Window(session, figure)
    window.timer.start()
    plt.show(block=True)


def _need_display() -> None:
    import matplotlib.pyplot as plt

    try:
        plt.switch_backend(mpl.get_backend())
        live = backend_registry.resolve_backend(mpl.get_backend())[1] is not None  # its toolkit
    except ImportError:  # a backend was named that cannot start
        live = False
    if not live:
        raise InputError(
            "explore needs a display, and Tk or Qt to draw on it; "
            "`planlab run --gif` writes the same view to a file"
        )
