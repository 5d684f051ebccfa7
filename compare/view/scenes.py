"""Which drawing goes with which task."""

from compare.view import machines, vehicles
from compare.view.scene import Scene
from tasks import TASKS, Task

SCENES: dict[str, type[Scene]] = {
    "point-mass": vehicles.PointMassScene,
    "linear": vehicles.LinearScene,
    "pendulum": machines.PendulumScene,
    "balance": machines.BalanceScene,
    "cartpole": machines.CartpoleScene,
    "acrobot": machines.AcrobotScene,
    "obstacles": vehicles.ObstaclesScene,
    "quadrotor": vehicles.QuadrotorScene,
    "unicycle": vehicles.UnicycleScene,
    "parking": vehicles.ParkingScene,
    "frozenlake": vehicles.FrozenlakeScene,
    "bryson-denham": vehicles.BrysonDenhamScene,
    "van-der-pol": vehicles.VanDerPolScene,
    "swing-up": machines.SwingUpScene,
    "rail": machines.RailScene,
    "discs": vehicles.DiscsScene,
    "rocket": vehicles.RocketScene,
}


def scene_for(task: Task) -> Scene | None:
    """None for a task that gets plain state plots: any but a robot or a built-in one."""
    if hasattr(type(task), "physics_of"):  # by name, since `MujocoTask` needs MuJoCo
        from compare.view.mujoco.scene import robot_scene

        return robot_scene(task)
    drawn = TASKS.get(task.name()) is type(task) and task.size > 1
    return SCENES[task.name()](task) if drawn else None
