"""The drawings of MuJoCo robots."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from gymnasium.envs.mujoco.mujoco_env import expand_model_path
from PIL import Image

from compare import run_episode
from compare.view.animation import frame_of, image, picture, save_gif
from compare.view.mujoco.camera import Camera, axes
from compare.view.mujoco.geoms import solids
from compare.view.mujoco.raster import draw_solids
from compare.view.mujoco.robot import Robot
from compare.view.scenes import scene_for
from planners import CEM, Random
from tasks.mujoco import Arm, Biped

SCENE = np.s_[50:405, 12:420]  # in a frame of the GIF
HEAP = """<mujoco>
  <asset>
    <mesh name="wedge" vertex="0 0 0  .7 0 0  0 .5 0  0 0 .6"/>
    <hfield name="hills" nrow="2" ncol="3" size=".5 .3 .3 .1" elevation="0 1 0 .5 0 1"/>
  </asset>
  <worldbody>
    <geom type="box" size=".5 .3 .2" euler="20 30 40"/>
    <geom type="sphere" size=".3" pos=".4 -.1 .1"/>
    <geom type="capsule" size=".1" fromto="-.9 0 -.2 .2 -.5 .6"/>
    <geom type="cylinder" size=".25 .15" pos="-.5 0 .5" euler="50 0 0"/>
    <geom type="ellipsoid" size=".1 .2 .4" pos=".7 0 .5" euler="0 40 0"/>
    <geom type="mesh" mesh="wedge" pos="-.8 -.3 -.7"/>
    <geom type="hfield" hfield="hills" pos=".4 0 -.7"/>
  </worldbody>
</mujoco>"""


def gymnasium_robot(name):
    model = mujoco.MjModel.from_xml_path(expand_model_path(f"{name}.xml"))
    return Robot(model, model.qpos0)


def test_each_pixel_shows_the_geom_that_mujocos_ray_hits():
    model, size, view = mujoco.MjModel.from_xml_string(HEAP), 100, axes(110, -25)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    reds = [
        solid._replace(colour=np.array([i / 8, 0, 0, 1]))
        for i, (_, solid) in enumerate(solids(model, data))
    ]

    def paint(sheet):
        draw_solids(sheet.within(sheet.rect, (-1, 1), (-1, 1)), view, reds, flat=True)

    drawn = np.round(np.asarray(image(paint, size, 1280))[::-1, :, 0] * 8.0 / 255)
    hits, geom = np.empty_like(drawn), np.zeros(1, np.int32)
    for row, column in np.ndindex(size, size):
        eye = np.array([2 * (column + 0.5) / size - 1, 2 * (row + 0.5) / size - 1, 5]) @ view
        mujoco.mj_ray(model, data, eye, -view[2], None, True, -1, geom)
        hits[row, column] = geom[0] % 9  # a miss is -1, and white paper 8
    for i in range(model.ngeom):
        assert np.sum((hits == i) != (drawn == i)) < 0.04 * np.sum(hits == i)


@pytest.mark.parametrize(
    ("name", "seen", "travels"),
    [
        ("inverted_pendulum", "side", False),
        ("inverted_double_pendulum", "side", False),
        ("reacher", "top", False),
        ("pusher_v5", "oblique", False),
        ("swimmer", "top", True),
        ("hopper", "side", True),
        ("walker2d_v5", "side", True),
        ("half_cheetah", "side", True),
        ("ant", "oblique", True),
        ("humanoid", "oblique", True),
        ("humanoidstandup", "oblique", True),
    ],
)
def test_the_camera_suits_the_robot_and_shows_all_of_it(name, seen, travels):
    camera = Camera(robot := gymnasium_robot(name))
    assert {0: "side", 1: "top"}.get(camera.view[2, 2].round(6), "oblique") == seen
    assert robot.travels == travels
    assert name == "pusher_v5" or camera.view[0, 0] > 0.8  # x runs to the right
    shares = np.abs(camera.project(robot.vertices - camera.centre)) / camera.reach
    assert 0.4 < shares.max() < 1


def test_tips_and_targets_are_where_the_geometry_puts_them():
    tip, target = gymnasium_robot("reacher").points(np.array([0.5, 1.0, -0.1, 0.2]))[:, :2]
    exact = 0.1 * np.exp(0.5j) + 0.11 * np.exp(1.5j)
    assert tip == pytest.approx([exact.real, exact.imag], abs=0.011)  # the fingertip's radius
    assert target == pytest.approx([-0.1, 0.2])
    task = Arm(goal=(0.3, -0.2, 0.5))
    x = task.start(np.random.default_rng(1))
    assert scene_for(task).watch(x) ** 2 == pytest.approx(task.squared_distance(x))


def test_a_file_can_choose_the_camera_and_the_point_that_is_traced():
    model = mujoco.MjModel.from_xml_string("""<mujoco>
      <visual><global azimuth="180" elevation="0"/></visual>
      <worldbody><body>
        <joint name="j"/><geom size=".1"/><site name="trace" pos="0 .2 .3"/><site pos="1 0 0"/>
      </body></worldbody>
      <actuator><motor joint="j"/></actuator>
    </mujoco>""")
    robot = Robot(model, model.qpos0)
    assert Camera(robot).project(robot.points(model.qpos0)[0]) == pytest.approx([0.2, 0.3])


@pytest.mark.parametrize("task", [Arm(), Biped()], ids=str)
@pytest.mark.parametrize("drag", [(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0)])
def test_a_push_moves_the_traced_point_along_the_drag(task, drag):
    scene, x = scene_for(task), task.start(np.random.default_rng(0))
    states = [x, scene.pushed(x, np.array(drag))]
    alone, pushed = (scene.place(task.dynamics(x, task.actions.rest, None, 0), 0) for x in states)
    assert (pushed - alone) @ drag > 0.8 * np.linalg.norm(pushed - alone) > 0


def test_the_camera_follows_and_the_ground_shows_it():
    task = Biped(steps=1)
    frame = frame_of(run_episode(task, Random(), keep_plans=True), 0)
    frames = [replace(frame, plan=None, states=frame.states.copy()) for _ in range(2)]
    task.qpos(frames[1].states, "x")[:] += 100.2
    here, far = (np.asarray(picture(frame), float)[SCENE] for frame in frames)
    robots = [pixels[..., 0] - pixels[..., 2] > 30 for pixels in (here, far)]  # all else is grey
    assert np.sum(robots[0] != robots[1]) < 0.02 * robots[0].sum()
    assert np.mean(np.abs(here - far).max(axis=-1) > 20) > 0.005


def test_a_plan_that_blows_up_can_be_drawn():
    frame = frame_of(run_episode(Biped(steps=3), Random(), keep_plans=True), 0)
    frame.plan.states[1:, 3:9], frame.plan.states[2:] = 1e200, [[np.nan], [np.inf]]
    assert np.ptp(picture(frame)) > 0


def test_a_robots_episode_becomes_a_gif(tmp_path):
    episode = run_episode(Biped(steps=2), CEM(iterations=1), 40, trace=True)
    save_gif(episode, tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as gif:
        gif.seek(2)
        frame = np.asarray(gif.convert("RGB"), dtype=float)
    assert np.abs(frame - np.asarray(picture(frame_of(episode, 1))))[SCENE].mean() < 2
