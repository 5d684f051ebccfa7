"""Robots in MuJoCo's XML as tasks. Nothing else imports this package until a robot is asked for."""

from importlib.util import find_spec

from tasks.errors import InputError

if not find_spec("mujoco"):
    raise InputError("this needs MuJoCo; in planlab's folder, run: pip install '.[mujoco]'")

from tasks.mujoco.arm import Arm
from tasks.mujoco.biped import Biped
from tasks.mujoco.task import MujocoTask

ROBOTS: dict[str, type[MujocoTask]] = {robot.name(): robot for robot in (Arm, Biped)}

__all__ = ["ROBOTS", "Arm", "Biped", "MujocoTask"]
