"""The picture of a search tree, which grows from left to right."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from compare.view.branches import Branch
from compare.view.moment import Moment
from compare.view.pad import GREY, INK, ORANGE, PALE, Pad, Rect, box, number, pairs
from compare.view.thought import Thought
from tasks.settings import Array

CARD = np.array([142.0, 38.0])  # the label on an action
GAP = 26.0  # between one column of cards and the next
MERGED = (
    "Equal states are merged into one table,",
    "and this is the present state's row.",
    "uct(merge=False) grows a tree instead.",
)


class Seat(NamedTuple):
    branch: Branch
    depth: int  # states are at even depths, actions at odd ones
    y: float
    room: float  # the height that it shares with its descendants
    parent_y: float


def seats(branch: Branch, bottom: float, room: float, depth: int = 0) -> Iterator[Seat]:
    """Each child gets the height of a card if there is that much, and the rest goes by size."""
    if not depth:
        yield Seat(branch, 0, bottom + room / 2, room, bottom + room / 2)
    if not branch.children:
        return
    sizes = [_leaves(child) for child in branch.children]
    least = min(CARD[1] + 3, room / len(sizes))
    spare, top = (room - least * len(sizes)) / sum(sizes), bottom + room
    for child, size in zip(branch.children, sizes, strict=True):
        share = least + spare * size
        yield Seat(child, depth + 1, top - share / 2, share, bottom + room / 2)
        yield from seats(child, top - share, share, depth + 1)
        top -= share


def _leaves(branch: Branch) -> int:
    return sum(map(_leaves, branch.children)) or 1


def columns(rect: Rect, deepest: int) -> tuple[Array, int]:
    """Where each depth lies, and the last depth with cards. Deeper ones share what is left."""
    carded = 2 * int((rect.width - 110) // (CARD[0] + GAP))
    wide = 14 + (CARD[0] + GAP) / 2 * np.arange(carded + 1)
    rest = np.linspace(wide[-1], rect.width - 50, max(deepest - carded, 4) + 1)
    return rect.left + np.append(wide, rest[1:]), carded


def tree_chart(sheet: Pad, rect: Rect, moment: Moment, thought: Thought) -> None:
    assert thought.root
    pad = sheet.within(rect)
    title = "each action u: its mean return Q, its visits N, and its bonus"
    pad.text((rect.left + 18, rect.bottom + rect.height - 12), title, 16, most=rect.width - 22)
    rect = rect.inset(10, 0, 0, 28)
    for i, line in enumerate(MERGED if thought.merged else ()):
        pad.text((rect.left + 220, rect.bottom + rect.height / 2 + 22 * (1 - i)), line, 16, GREY)
    placed = list(seats(thought.root, rect.bottom, rect.height))
    x, carded = columns(rect, max(seat.depth for seat in placed))
    shown = [seat for seat in placed if not seat.branch.hidden]
    cards = [s for s in shown if s.depth % 2 and s.depth < carded and s.room >= CARD[1]]

    def edges(chosen: list[Seat]) -> Array:
        """Each bends outside the cards, and runs level through them."""
        depth, y, above = np.reshape([(s.depth, s.y, s.parent_y) for s in chosen], (-1, 3)).T
        start, end = x[np.maximum(depth - 1, 0).astype(int)], x[depth.astype(int)]
        bend = np.where(
            depth % 2, np.minimum(end, start + GAP / 2), np.maximum(start, end - GAP / 2)
        )
        return pairs(np.c_[start, bend, end], np.c_[above, np.where(depth % 2, y, above), y])

    pad.lines(edges(shown), moment.colour, 1.3, 0.7)
    pad.lines(edges([seat for seat in shown if seat.branch.lit]), ORANGE, 4.5)
    for radius, near in (4.5, True), (2.2, False):
        states = [s for s in shown if not s.depth % 2 and (s.room > 14) == near]
        pad.dots([(x[s.depth], s.y) for s in states], moment.colour, radius)
    for seat in shown:
        if seat.branch.playout is not None:
            _playout(pad, x[seat.depth], seat.y, seat.branch.playout)
    played = moment.plan.actions[0] if moment.plan and thought.finished else None
    for seat in cards:
        action = seat.branch.label[: moment.task.actions.size]
        chosen = seat.depth == 1 and played is not None and np.array_equal(action, played)
        edge = ORANGE if seat.branch.lit else INK if chosen else PALE
        _card(pad, np.array([x[seat.depth], seat.y]), seat.branch, action, edge, chosen)


def _card(pad: Pad, at: Array, branch: Branch, action: Array, edge: str, chosen: bool) -> None:
    half = CARD / 2
    pad.shape(at + box(*-half, *half), "#fff3d6" if branch.lit else "white", edge=edge)
    tried = branch.visits > 0
    for text, side, line, colour, most in (
        (f"Q {number(branch.q, 4)}" if tried else "Q ?", 0, 1, INK, 84),
        (f"N {branch.visits:.0f}", 1, 1, INK, 46),
        (f"bonus {number(branch.bonus, 2)}" if tried else "untried", 0, -1, INK, 80),
        (f"u {number(round(action[0], 1), 2)}" if len(action) == 1 else "", 1, -1, GREY, 48),
    ):
        shift = ((2 * side - 1) * (half[0] - 5), 8.5 * line)
        pad.text(at, text, 14, colour, side, bold=chosen and line > 0, shift=shift, most=most)


def _playout(pad: Pad, x: float, y: float, value: float) -> None:
    along = np.arange(x, pad.x[1] - 8, 1.5)
    pad.lines(pairs(along, y + 4 * np.sin((along - x) / 3)), ORANGE, 2.5)
    pad.dots((x, y), ORANGE, 6)
    pad.text((pad.x[1] - 8, y + 17), number(value), 16, INK, 1, bold=True)


def tree_paths(root: Branch, size: int) -> tuple[Array, Array, Array]:
    """Every step in the tree: its two states [N, 2, nx], their depths [N, 2], and if it is lit."""
    steps, waiting = [], [(root, 0)]
    while waiting:
        state, depth = waiting.pop()
        for outcome in (o for action in state.children for o in action.children if not o.hidden):
            steps.append(((state.label[:size], outcome.label[:size]), depth, outcome.lit))
            waiting.append((outcome, depth + 1))
    states, depths, lit = zip(*steps, strict=True) if steps else ((), (), ())
    return np.reshape(states, (-1, 2, size)), np.add.outer(depths, [0, 1]), np.array(lit, bool)
