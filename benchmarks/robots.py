"""Planning with a learned value and policy on Gymnasium's six running robots, on known dynamics.

    python benchmarks/robots.py [ROBOT ...] [--out FOLDER] [--train-only]

Every round of training is stored, so the same command goes on after a stop.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from compare import fitting, run_episode
from models import Guided, Known, Model, load_model, save_model
from planners import MPPI
from tasks import Task
from tasks.gym import gym_task

# The rounds of training. Then SAC's return and the best agent's, on v3, from the benchmark of RL
# Baselines3 Zoo (Raffin 2020).
ROBOTS = {
    "Swimmer": (4, 346, 366),
    "Hopper": (3, 2326, 3754),
    "Walker2d": (6, 3863, 4933),
    "Ant": (2, 4616, 5813),
    "HalfCheetah": (2, 9535, 12_090),
    "Humanoid": (1, 6232, 7239),
}
LEARNER = Guided(model=Known(), training=500_000, discount=0.999)  # one round
PLANNER, BUDGET, HORIZON, SEEDS = MPPI(iterations=1), 400, 20, range(3)
PROPOSALS = 0.6


def trained(task: Task, rounds: int, stem: Path) -> Model:
    data, model = fitting.collect(task, 1000), None
    for number in range(1, rounds + 1):
        if not (file := Path(f"{stem}-{number}.npz")).exists():
            began = time.process_time()
            save_model(fitting.fit(LEARNER, data, number, task, model), file)
            print(f"{file.stem}: trained in {time.process_time() - began:.0f} CPU s", flush=True)
        model = load_model(file)
    assert model
    return model.replace(proposals=PROPOSALS)


def policy_alone(task: Task, model: Model, seed: int) -> float:
    world, rng = task.world(), np.random.default_rng(seed)
    x, total, done = world.reset(seed), 0.0, False
    while not done:
        x, reward, done = world.step(model.actor(x[None], world.t, task.actions, rng, spread=0)[0])
        total += reward
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=list(ROBOTS))
    parser.add_argument("--out", type=Path, default=Path("results/robots"))
    parser.add_argument("--train-only", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.robots:
        (rounds, sac, best), task = ROBOTS[name], gym_task(f"{name}-v5")
        model = trained(task, rounds, options.out / name)
        alone = [round(policy_alone(task, model, seed)) for seed in SEEDS]
        print(f"{name}: SAC {sac:,}, best {best:,}, the policy alone {alone}", flush=True)
        for seed in () if options.train_only else SEEDS:
            episode = run_episode(task, PLANNER, BUDGET, seed, model=model, horizon=HORIZON)
            print(f"  seed {seed}: {episode}", flush=True)


if __name__ == "__main__":
    main()
