"""Drawings of MuJoCo robots, made from their models without OpenGL."""

import tasks.mujoco  # noqa: F401  (it says how to install MuJoCo, if that is missing)
