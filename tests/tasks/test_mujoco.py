"""`MujocoTask`, against MuJoCo itself and against mechanics."""

import pickle

import cloudpickle
import numpy as np
import pytest

from compare import Controller, run_episode
from compare.cli.catalogue import catalogue
from compare.specs import resolve
from compare.storage.identity import fingerprint
from models import Known
from planners import ICEM, ILQR, Problem, Random
from tasks import Box, InputError

mujoco = pytest.importorskip("mujoco")

from tasks.mujoco import Arm, Biped, MujocoTask  # noqa: E402

# A free body on the floor, with a ball joint, an activation, and sensors of every stage.
XML = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body name="base" pos="0 0 0.099">
      <freejoint name="root"/><geom type="box" size=".3 .3 .1" mass="4"/>
      <site name="base" type="box" size=".31 .31 .11"/>
      <body name="rod" pos="0 0 0.2">
        <joint name="ball" type="ball" damping="0.1"/>
        <geom type="capsule" fromto="0 0 0 0.05 0 0.3" size="0.03" mass="1"/>
        <site name="tip" pos="0.05 0 0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="ball" gear="3 0 0" ctrlrange="-1 1"/>
    <general joint="ball" gear="0 3 0" ctrlrange="-1 2" dyntype="filter" dynprm="0.05"/>
  </actuator>
  <sensor>
    <touch name="floor" site="base"/>
    <framepos name="tip" objtype="site" objname="tip"/>
    <clock name="clock"/>
    <subtreelinvel name="velocity" body="base"/>
  </sensor>
</mujoco>
"""


class Rod(MujocoTask):
    goal: float = 0.1

    xml = XML
    substeps = 3
    steps = 20
    horizon = 12

    def reward(self, x, u, x_next, t):
        tip, floor = self.sensor(x_next, "tip"), self.sensor(x_next, "floor")[0]
        return -((tip[0] - 0.05) ** 2) - (tip[1] - self.goal) ** 2 - 1e-4 * u @ u - 1e-6 * floor

    def done(self, x, u, x_next, t):
        return self.sensor(x_next, "tip")[1] < -0.01

    def tail(self, x):
        return self.qvel(x, "ball")[0]


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file


@pytest.fixture
def x():
    """A state of `Rod` in motion."""
    return run_episode(Rod(steps=2), Random()).states[-1]


def data_at(task, x):
    data = mujoco.MjData(task.mj_model())
    data.qpos, data.qvel, data.act = task.qpos(x), task.qvel(x), task.act(x)
    mujoco.mj_forward(data.model, data)
    return data


@pytest.mark.parametrize("substeps", [1, 3])
def test_places_are_read_at_the_state_and_forces_in_the_step_before(substeps, x):
    task, u = Rod(substeps=substeps), np.array([0.5, -0.5])
    x_next, data = task.dynamics(x, u, None, 0), data_at(task, x)
    data.ctrl = u
    mujoco.mj_step(data.model, data, substeps)
    force, lagging = data.sensor("floor").data.copy(), data.sensor("tip").data.copy()
    mujoco.mj_forward(data.model, data)
    expected = [data.qpos, data.qvel, data.act, force, data.site("tip").xpos, data.sensordata[-3:]]
    assert x_next == pytest.approx(np.concatenate(expected), abs=1e-6)
    assert force > 10 and np.abs(lagging - data.site("tip").xpos).max() > 1e-4
    assert task.sensor(task.state(data), "tip") == pytest.approx(data.site("tip").xpos)


def test_rollouts_are_the_steps_of_the_world_with_their_end_and_tail():
    task, world = Rod(), Rod().world()
    problem = Problem(task, tail=True)
    candidates, expected, steps = problem.sample_actions(np.random.default_rng(0), 12), [], []
    for actions in candidates:
        world.reset(0)
        done = any(world.step(u)[2] for u in actions)
        expected += [sum(step.reward for step in world.log) + (0 if done else task.tail(world.x))]
        steps += [world.t]
    assert problem.returns(world.reset(0), candidates) == pytest.approx(expected, abs=1e-5)
    assert problem.meter.transitions == sum(steps)
    assert min(steps) < 10 < max(steps) == 12  # before and after the first look at which ended


def test_jacobians_are_mujocos_own_in_the_tangent_space(x):
    task, u = Rod(substeps=1), np.array([0.3, 0.2])
    data, A, B = data_at(task, x), np.empty((19, 19)), np.empty((19, 2))
    data.ctrl, model, problem = u, data.model, Problem(task)
    mujoco.mjd_transitionFD(model, data, 1e-6, True, A, B, None, None)

    def tangent(x):
        """[nx, 19]: how a state changes with each of MuJoCo's coordinates."""
        columns = []
        for change in 1e-7 * np.eye(19):
            qpos = task.qpos(x).copy()
            mujoco.mj_integratePos(model, qpos, change[:9], 1)
            columns += [task.state(qpos, task.qvel(x) + change[9:18], task.act(x) + change[18:])]
        return 1e7 * (columns - task.state(data_at(task, x))).T

    F, moving = problem.linearise(x[None], u[None], 0)[0], np.arange(task.size) != 21  # no force
    ours = np.hstack([F[:, :-2] @ tangent(x), F[:, -2:]])
    theirs = tangent(task.dynamics(x, u, None, 0)) @ np.hstack([A, B])
    assert ours[moving] == pytest.approx(theirs[moving], abs=2e-3)
    assert (problem.meter.transitions, task.size) == (19 + 2, 28)


def test_feedback_does_not_mind_a_quaternions_sign():
    task = Rod(goal=0.01)
    x = task.start(None)
    plan = ILQR(iterations=3, restarts=0).decide(Problem(task), x)
    moved = task.with_noise(x, 1e-3, np.random.default_rng(0))
    flipped = task.state(
        task.qpos(moved) * np.repeat([1, -1], [3, 8]), *np.split(moved[11:21], [9])
    )
    assert np.abs(plan.action(0, moved) - plan.actions[0]).max() > 1e-3
    assert plan.action(0, flipped) == pytest.approx(plan.action(0, moved))
    totals = [plan.followed(Problem(task), start).total for start in (moved, flipped)]
    assert totals[0] == pytest.approx(totals[1])


def test_noise_and_pushes_leave_a_state_that_a_robot_can_be_in(x):
    task, rng = Rod(), np.random.default_rng(0)
    noisy, pushed = task.with_noise(x, 0.1, rng), task.with_push(x, 0.7, rng)
    for joint in "root", "ball":
        assert np.linalg.norm(task.qpos(noisy, joint)[-4:]) == pytest.approx(1)
    assert (noisy != x)[:21].all()
    assert task.sensor(noisy, "tip") == pytest.approx(data_at(task, noisy).site("tip").xpos)
    change = task.sensor(pushed, "velocity") - task.sensor(x, "velocity")
    assert (np.hypot(*change[:2]), change[2]) == pytest.approx((0.7, 0), abs=1e-5)
    assert np.array_equal(task.qpos(pushed), task.qpos(x))


def test_a_planar_robot_is_pushed_in_its_plane_with_the_whole_impulse():
    task, rng = Biped(scatter=0), np.random.default_rng(0)
    speeds = [task.sensor(task.with_push(task.start(rng), 2, rng), "velocity") for _ in range(8)]
    assert {round(speed[0], 3) for speed in speeds} == {-2, 2}


def test_a_wrong_parameter_changes_the_belief_alone():
    class Loaded(Rod):
        load: float = 0.0

        def edit(self, model):
            model.body("base").mass += self.load

    def weight(model):
        """What the floor bears, after the robot has settled on the model."""
        dynamics, x = model.bind(task), np.array([task.start(None)])
        for _ in range(10):
            x = dynamics.step(x, np.zeros((1, 2))).x_next
        return task.sensor(x[0], "floor")[0] / 9.81

    task = Loaded(load=1)
    weights = [weight(model) for model in (Known(mass=2), Known(load=3), Known())]
    assert weights == pytest.approx([12, 8, 6], rel=0.03)


def test_the_file_is_read_once_and_travels_with_the_task(tmp_path):
    (folder := tmp_path / "robot").mkdir()
    (file := folder / "rod.xml").write_text(XML)
    (folder / "rod.py").write_text(
        "from tasks.mujoco import MujocoTask\n"
        "class Rod(MujocoTask):\n"
        "    xml = 'rod.xml'\n"
        "    def reward(self, x, u, x_next, t): return self.sensor(x_next, 'tip')[0]\n"
    )
    task = resolve("task", "robot/rod.py:Rod(steps=3)")[1]
    usual, states = fingerprint(task), run_episode(task, Random()).states
    file.write_text(XML.replace('size="1 1 1"', 'size="2 1 1"'))  # which no short episode shows
    assert fingerprint(type(task)(steps=3)) != usual
    file.unlink()
    copy = pickle.loads(cloudpickle.dumps(task)).replace(horizon=9)
    assert np.array_equal(run_episode(copy, Random()).states, states)
    assert copy.label == "rod(steps=3, horizon=9)"


def test_the_first_keyframe_gives_the_start_and_the_rest_action():
    key = '<keyframe><key qpos="0 0 1 1 0 0 0 0 1 0 0" act=".2" ctrl=".5 3"/></keyframe></mujoco>'
    task = Rod(xml=XML.replace("</mujoco>", key))
    assert task.sensor(task.start(None), "tip") == pytest.approx([0.05, 0, 0.9])
    assert (task.act(task.start(None)).tolist(), task.actions.rest.tolist()) == ([0.2], [0.5, 2])


def test_an_unstable_rollout_has_no_return_whatever_the_reward_reads():
    class Idle(MujocoTask):
        xml = XML

        def reward(self, x, u, x_next, t):
            return 1.0

    task = Idle()
    (x := np.array(task.start(None)))[12] = 1e12
    dynamics = Known().bind(task)
    assert np.isnan(dynamics.rollout(dynamics.whole, x, 0, np.zeros((1, 2, 3)), None)[0]).all()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"xml": "missing.xml"}, "there is no file .*missing.xml"),
        ({"xml": ""}, "needs `xml`"),
        ({"xml": mujoco.MjModel.from_xml_string(XML)}, "needs `xml`"),
        ({"xml": "<mujoco><bdy/></mujoco>"}, "MuJoCo cannot load the XML: .*bdy"),
        ({"xml": "<mujoco/>"}, "has no actuators"),
        ({"xml": XML.replace('ctrlrange="-1 2"', "")}, "control 1 of Bad has no range"),
        ({"xml": XML.replace("<motor", '<motor delay=".01" nsample="4"')}, "remove its delays"),
        ({"xml": XML.replace('name="tip" obj', 'name="top" obj')}, "no sensor 'tip'; did you mean"),
        ({"sensors": ("tip", "clock")}, "no sensor 'clock'"),
        ({"pushed_body": "bas"}, "no body 'bas'; did you mean 'base'"),
        ({"actions": Box(-1, 1)}, "must be a Box of size 2"),
        ({"start": lambda self, rng: np.zeros(21)}, "use self.state"),
        ({"start": lambda self, rng: self.state([0, 0])}, "qpos must be 11 finite numbers"),
        ({"start": lambda self, rng: self.state(self.mj_model())}, "qpos must be 11 finite"),
        ({"edit": lambda self, model: model.body("arm")}, "Bad.edit fails"),
        ({"edit": print, "__annotations__": {"mass": float}}, "`mass` is already a factor"),
    ],
)
def test_a_mistake_gets_a_short_error(members, message):
    with pytest.raises(InputError, match=message) as error:
        type("Bad", (Rod,), members)().verify()
    assert "\n" not in str(error.value)


def test_a_controller_says_how_to_make_a_state(x):
    controller, data = Controller(Rod(), Random()), data_at(Rod(), x)
    for wrong in data, np.append(data.qpos, data.qvel):
        with pytest.raises(InputError, match=r"pass task.state\(data\)"):
            controller(wrong)


def test_the_examples_are_listed():
    rows = dict(catalogue("tasks")[0].rows)
    assert "speed=0.0" in rows["mujoco:biped"] and "mjb" not in rows["mujoco:arm"]
    assert catalogue("mujoco:arm")[0].rows[-1][0] == "goal"


def test_an_edit_gives_the_constants_of_the_same_change_in_the_file():
    hook = '<body name="hook" mocap="true" pos="0 0 {}"/></worldbody>'
    rope = '<equality><connect body1="rod" body2="hook" anchor="0 0 0"/></equality></mujoco>'
    xml = XML.replace("</worldbody>", hook).replace("</mujoco>", rope)

    class Hung(Rod):
        def edit(self, model):
            model.body("hook").pos[2] = self.goal

    for height in 2.0, 3.0:
        edited = Hung(xml=xml.format(1), goal=height).mj_model()
        assert edited.eq_data == pytest.approx(Rod(xml=xml.format(height)).mj_model().eq_data)


def test_the_arm_reaches_its_goal_and_the_biped_stays_up():
    assert run_episode(Arm(steps=30), ILQR(), 500, hold=2).success
    biped = Biped(steps=40)
    assert run_episode(biped, ICEM(), 600, hold=2).success
    assert not run_episode(biped, Random()).success


def test_an_edit_moves_what_is_fixed_to_the_world():
    class Moved(Rod):
        xml = XML.replace('"plane"', '"plane" name="floor"').replace(
            "</sensor>", '<framepos name="plane" objtype="geom" objname="floor"/></sensor>'
        )

        def edit(self, model):
            model.geom("floor").pos[2] = self.goal

    for height in 0.0, -0.5:
        task = Moved(goal=height, steps=1)
        x = run_episode(task, Random()).states[-1]
        assert task.sensor(x, "plane")[2] == height
        assert (task.sensor(x, "floor") > 0) == (height == 0)
