"""The slippery 4 x 4 lake of Gymnasium's FrozenLake-v1."""

import numpy as np

from tasks.maths import choice
from tasks.settings import Array
from tasks.spaces import Discrete
from tasks.task import Numbers, Task

LAKE = ("SFFF", "FHFH", "FFFH", "HFFG")  # start, frozen, hole, goal
ENDS = np.array([[cell in "HG" for cell in row] for row in LAKE])
MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up


class Frozenlake(Task):
    """Cross slippery ice between holes. State: row, column. Success: the goal is reached."""

    kind = "discrete"
    actions = Discrete(4)
    steps = 100
    horizon = 20
    states = 16
    noise_size = 1

    def start(self, rng: np.random.Generator) -> Numbers:
        return 0.0, 0.0

    def dynamics(self, x: Array, u: int, w: Array, t: int) -> Numbers:
        veer = choice(w[0], 3) - 1  # to either side as often as straight on
        down, right = MOVES[(u + veer) % 4]
        return min(max(x[0] + down, 0.0), 3.0), min(max(x[1] + right, 0.0), 3.0)

    def reward(self, x: Array, u: int, x_next: Array, t: int) -> float:
        return 1.0 if x_next[0] == 3 and x_next[1] == 3 else 0.0

    def done(self, x: Array, u: int, x_next: Array, t: int) -> bool:
        return ENDS[int(x_next[0]), int(x_next[1])]

    def success(self, x: Array) -> bool:
        return tuple(x) == (3, 3)
