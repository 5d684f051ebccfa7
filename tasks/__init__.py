"""What is true and what is scored."""

from tasks.cartpole import Cartpole
from tasks.errors import InputError
from tasks.frozenlake import Frozenlake
from tasks.linear import Linear
from tasks.maths import choice, runge_kutta, vector, wrap
from tasks.parking import Parking
from tasks.pendulum import Balance, Pendulum
from tasks.point_mass import PointMass
from tasks.spaces import Box, Discrete
from tasks.task import Task
from tasks.unicycle import Unicycle
from tasks.world import Simulation, World

TASKS: dict[str, type[Task]] = {
    task.name(): task
    for task in (PointMass, Linear, Pendulum, Balance, Cartpole, Unicycle, Parking, Frozenlake)
}

__all__ = [
    "TASKS",
    "Balance",
    "Box",
    "Cartpole",
    "Discrete",
    "Frozenlake",
    "InputError",
    "Linear",
    "Parking",
    "Pendulum",
    "PointMass",
    "Simulation",
    "Task",
    "Unicycle",
    "World",
    "choice",
    "runge_kutta",
    "vector",
    "wrap",
]
